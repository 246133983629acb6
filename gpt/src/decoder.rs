//! Decoding one sequence with a cache of keys and values.

use sgtula_core::Error as Invalid;

use crate::batch::check_tokens;
use crate::forward::{Cache, Trace};
use crate::ops::Pass;
use crate::{Error, Model, Ops};

/// Prompts are fed in pieces of this many tokens, which bounds the room for activations.
const PIECE: usize = 128;
/// Scoring holds at most this many logits at once, or one position's if that is more.
const MOST_LOGITS: usize = 1 << 21;

/// One growing sequence. Each token that it takes costs one position's work.
pub struct Decoder<'a, O: Ops> {
    model: &'a Model<O>,
    trace: Trace<O>,
    cache: Cache<O>,
    logits: O::Floats,
    /// How many positions' logits fit. Only scoring needs more than one.
    logit_rows: usize,
    position: usize,
}

impl<'a, O: Ops> Decoder<'a, O> {
    /// An empty sequence, with room for the model's context.
    pub fn new(ops: &mut O, model: &'a Model<O>) -> Result<Self, Error> {
        let shape = &model.shape;
        let mut history = |width: usize| ops.activations(shape.context * width);
        let embedded = history(shape.width)?;
        let layers =
            (0..shape.depth).map(|_| Ok([history(shape.kv_width())?, history(shape.kv_width())?]));
        let cache = Cache { embedded, keys_and_values: layers.collect::<Result<_, Error>>()? };
        let trace = Trace { tokens: ops.tokens(shape.context)?, ..Trace::new(ops, shape, PIECE)? };
        let logits = ops.floats(shape.vocabulary)?;
        Ok(Self { model, trace, cache, logits, logit_rows: 1, position: 0 })
    }

    /// How many more tokens fit in the context.
    pub fn room(&self) -> usize {
        self.model.shape.context - self.position
    }

    /// Forgets the sequence.
    pub fn clear(&mut self) {
        self.position = 0;
    }

    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.position = self.position.min(len);
    }

    /// Appends `tokens`, and returns the logits of the token after them.
    pub fn feed(&mut self, ops: &mut O, tokens: &[i32]) -> Result<Vec<f32>, Error> {
        let mut last = Vec::new();
        self.feed_each(ops, tokens, 1, |logits| last = logits.to_vec())?;
        Ok(last)
    }

    /// Appends `tokens`. For each of the last `scored` of them in turn, `visit` gets the logits of
    /// the token after it. No other position's logits are worked out.
    pub fn feed_each(
        &mut self,
        ops: &mut O,
        tokens: &[i32],
        scored: usize,
        mut visit: impl FnMut(&[f32]),
    ) -> Result<(), Error> {
        let (model, shape) = (self.model, &self.model.shape);
        let fits = (1..=self.room()).contains(&tokens.len());
        Invalid::check_setting(fits, "tokens", "one or more, and fit in the context")?;
        Invalid::check_setting(scored <= tokens.len(), "scored", "at most the number of tokens")?;
        check_tokens(tokens, 0, shape)?;
        ops.write_tokens(tokens, &mut self.trace.tokens, self.position)?;

        let rows_wanted = scored.min(PIECE).min(MOST_LOGITS / shape.vocabulary);
        if rows_wanted > self.logit_rows {
            self.logits = ops.floats(rows_wanted * shape.vocabulary)?;
            self.logit_rows = rows_wanted;
        }

        let end = self.position + tokens.len();
        while self.position < end {
            let (start, first_scored) = (self.position, self.position.max(end - scored));
            let stop = end.min(start + PIECE).min(first_scored + self.logit_rows);
            let pass = Pass { shape, sequences: 1, start, length: stop - start };
            model.forward(ops, pass, &mut self.trace, Some(&mut self.cache))?;
            self.position = stop;
            if stop > first_scored {
                let rows = stop - first_scored;
                let operands = (&self.trace.head_input.values, &model.weights[model.layout.head]);
                ops.last_logits(pass, rows, operands, &mut self.logits)?;
                let logits = ops.read_floats(&self.logits, rows * shape.vocabulary)?;
                logits.chunks(shape.vocabulary).for_each(&mut visit);
            }
        }
        Ok(())
    }
}
