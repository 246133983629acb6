//! Decoding one sequence with a cache of keys and values.

use crate::batch::check_tokens;
use crate::forward::{Cache, Trace};
use crate::ops::Pass;
use crate::{Error, Model, Ops};

/// Prompts are fed in pieces of this many tokens, which bounds the room for activations.
const PIECE: usize = 128;

/// One growing sequence. Each token that it takes costs one position's work.
pub struct Decoder<'a, O: Ops> {
    model: &'a Model<O>,
    trace: Trace<O>,
    cache: Cache<O>,
    logits: O::Floats,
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
        Ok(Self { model, trace, cache, logits: ops.floats(shape.vocabulary)?, position: 0 })
    }

    /// How many more tokens fit in the context.
    pub fn room(&self) -> usize {
        self.model.shape.context - self.position
    }

    /// Forgets the sequence.
    pub fn clear(&mut self) {
        self.position = 0;
    }

    /// Appends `tokens`, and returns the logits of the token after them.
    pub fn feed(&mut self, ops: &mut O, tokens: &[i32]) -> Result<Vec<f32>, Error> {
        let (model, shape) = (self.model, &self.model.shape);
        let fits = (1..=self.room()).contains(&tokens.len());
        sgtula_core::Error::check_setting(fits, "tokens", "one or more, and fit in the context")?;
        check_tokens(tokens, 0, shape)?;
        ops.write_tokens(tokens, &mut self.trace.tokens, self.position)?;

        let mut pass = Pass { shape, sequences: 1, start: 0, length: 0 };
        for piece in tokens.chunks(PIECE) {
            pass = Pass { start: self.position, length: piece.len(), ..pass };
            model.forward(ops, pass, &mut self.trace, Some(&mut self.cache))?;
            self.position += piece.len();
        }
        let operands = (&self.trace.head_input.values, &model.weights[model.layout.head]);
        ops.last_logits(pass, 1, operands, &mut self.logits)?;
        ops.read_floats(&self.logits, shape.vocabulary)
    }
}
