//! What the model is fed.

use crate::Error;

/// Every block in memory is followed by a context of tokens, which has to fit too.
pub(crate) const MOST_CONTEXT: usize = 1 << 20;

/// A target that takes no part in the loss.
pub const IGNORED: i32 = -1;

/// Rows of one context each, one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    /// The tokens that the model sees.
    pub inputs: Vec<i32>,
    /// The token after each of them, or [`IGNORED`].
    pub targets: Vec<i32>,
}

impl Rows {
    /// Deals the rows out to `hands` in turn, and keeps those of number `hand`.
    pub fn keep_dealt(&mut self, context: usize, hand: usize, hands: usize) {
        for tokens in [&mut self.inputs, &mut self.targets] {
            let mut kept = 0;
            for start in (hand * context..tokens.len()).step_by(hands * context) {
                tokens.copy_within(start..start + context, kept);
                kept += context;
            }
            tokens.truncate(kept);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.inputs.clear();
        self.targets.clear();
    }

    /// Adds the row that predicts all of `tokens` but the first. Padding is [`IGNORED`].
    pub(crate) fn push(&mut self, tokens: &[i32]) {
        self.inputs.extend(tokens[..tokens.len() - 1].iter().map(|&token| token.max(0)));
        self.targets.extend_from_slice(&tokens[1..]);
    }
}

pub(crate) fn check_context(context: usize) -> Result<(), Error> {
    if (1..=MOST_CONTEXT).contains(&context) { Ok(()) } else { Err(Error::Context { context }) }
}
