//! The model's dimensions.

use serde::{Deserialize, Serialize};
use sgtula_core::Error;

use crate::ops::SMEAR_INPUTS;

/// The model's dimensions. It serialises with the names of nanochat's configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The number of layers.
    #[serde(rename = "n_layer")]
    pub depth: usize,
    /// The width of the residual stream.
    #[serde(rename = "n_embd")]
    pub width: usize,
    /// The number of query heads.
    #[serde(rename = "n_head")]
    pub heads: usize,
    /// The number of key and value heads, each shared by as many query heads.
    #[serde(rename = "n_kv_head")]
    pub kv_heads: usize,
    /// The longest sequence.
    #[serde(rename = "sequence_len")]
    pub context: usize,
    /// The number of distinct tokens.
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    /// Repeats over the layers: `L` attends to the whole context and `S` to about a quarter of it.
    /// The last layer is always `L`.
    pub window_pattern: String,
}

impl Shape {
    /// Refuses a shape that the model cannot take. The other methods assume that this passed.
    pub fn check(&self) -> Result<(), Error> {
        let Self { depth, width, heads, kv_heads, context, vocabulary, ref window_pattern } = *self;
        let check = Error::check_setting;
        check((1..=1024).contains(&depth), "depth", "from 1 to 1024")?;
        check((SMEAR_INPUTS..=1 << 16).contains(&width), "width", "from 24 to 65536")?;
        check((1..=1 << 20).contains(&context), "context", "from 1 to 1048576")?;
        check((1..=1 << 24).contains(&vocabulary), "vocabulary", "from 1 to 16777216")?;
        check(width.is_multiple_of(heads), "heads", "a divisor of the width")?;
        check(self.head_dim().is_multiple_of(2), "the head width", "even")?;
        check(heads.is_multiple_of(kv_heads), "kv_heads", "a divisor of heads")?;
        let letters = window_pattern.bytes().all(|letter| matches!(letter, b'S' | b'L'));
        check(letters && !window_pattern.is_empty(), "window_pattern", "made of S and L")
    }

    /// The width of one head.
    pub fn head_dim(&self) -> usize {
        self.width / self.heads
    }

    /// The width of a position's keys, or of its values.
    pub fn kv_width(&self) -> usize {
        self.kv_heads * self.head_dim()
    }

    /// About how many activations and their gradients training holds per token.
    pub fn values_per_token(&self) -> usize {
        let layer = 5 * self.width + 2 * self.kv_width() + self.hidden_width();
        (self.depth + 1) * layer + 4 * self.width
    }

    /// How many of a step's `sequences` a CPU should take at once. Micro-batches come out as even as
    /// they can. The answer orders a step's sums, so it does not depend on the machine.
    pub fn micro_batch_sequences(&self, sequences: usize) -> usize {
        // With fewer tokens the products wait on their weights, and more gain nothing.
        const LEAST_TOKENS: usize = 1024;
        const MOST_TOKENS: usize = 2048;
        const AMPLE_VALUES: usize = 1 << 24;

        let tokens = (AMPLE_VALUES / self.values_per_token()).clamp(LEAST_TOKENS, MOST_TOKENS);
        even_share(sequences, tokens / self.context)
    }

    /// The width inside a layer's MLP.
    pub fn hidden_width(&self) -> usize {
        4 * self.width
    }

    /// The rows of the embedding tables and the head.
    pub fn padded_vocabulary(&self) -> usize {
        self.vocabulary.next_multiple_of(64)
    }

    /// How many positions back `layer` may look.
    pub fn window(&self, layer: usize) -> usize {
        let pattern = self.window_pattern.as_bytes();
        let short = pattern[layer % pattern.len()] == b'S' && layer + 1 < self.depth;
        if short { self.context.div_ceil(4).next_multiple_of(128) } else { self.context }
    }

    /// Every other layer has a value table, the last one included.
    pub(crate) fn has_value_table(&self, layer: usize) -> bool {
        layer % 2 == (self.depth - 1) % 2
    }

    /// The layer whose output is partly taken back out before the head.
    pub(crate) fn backout_layer(&self) -> usize {
        self.depth / 2
    }
}

/// The size of the parts if `total` is cut as evenly as can be into the fewest of at most `most`.
/// Both count as at least one.
pub fn even_share(total: usize, most: usize) -> usize {
    total.max(1).div_ceil(total.max(1).div_ceil(most.max(1)))
}
