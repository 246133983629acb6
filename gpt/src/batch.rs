//! A batch of sequences, and its loss.

use sgtula_core::Error as Invalid;

use crate::forward::Trace;
use crate::ops::{LossGradients, Pass};
use crate::{Error, Model, Ops, Shape};

/// A target that adds nothing to the loss.
pub const IGNORED: i32 = -1;

/// Room for a batch's tokens, activations and losses. It is allocated once and reused.
pub struct Batch<O: Ops> {
    shape: Shape,
    pub(crate) capacity: usize,
    sequences: usize,
    length: usize,
    pub(crate) trace: Trace<O>,
    targets: O::Tokens,
    pub(crate) losses: O::Floats,
}

impl<O: Ops> Batch<O> {
    /// Room for `capacity` tokens.
    pub fn new(ops: &mut O, model: &Model<O>, capacity: usize) -> Result<Self, Error> {
        Invalid::check_setting((1..=1 << 30).contains(&capacity), "capacity", "from 1 to 2^30")?;
        Ok(Self {
            shape: model.shape.clone(),
            capacity,
            sequences: 0,
            length: 0,
            trace: Trace::new(ops, &model.shape, capacity)?,
            targets: ops.tokens(capacity)?,
            losses: ops.floats(capacity)?,
        })
    }

    /// Takes sequences of `length` tokens each, one after another, and the token that should
    /// follow each input or [`IGNORED`].
    pub fn load(
        &mut self,
        ops: &mut O,
        inputs: &[i32],
        targets: &[i32],
        length: usize,
    ) -> Result<(), Error> {
        Invalid::check_length("targets", inputs.len(), targets.len())?;
        Invalid::check_setting(
            (1..=self.shape.context).contains(&length),
            "length",
            "from 1 to the context",
        )?;
        let fits =
            (1..=self.capacity).contains(&inputs.len()) && inputs.len().is_multiple_of(length);
        Invalid::check_setting(fits, "inputs", "one or more whole sequences within the capacity")?;
        check_tokens(inputs, 0, &self.shape)?;
        check_tokens(targets, IGNORED, &self.shape)?;
        (self.sequences, self.length) = (inputs.len() / length, length);
        ops.write_tokens(inputs, &mut self.trace.tokens, 0)?;
        ops.write_tokens(targets, &mut self.targets, 0)
    }

    /// Each target's loss in nats, from the last pass over this batch.
    pub fn read_losses(&self, ops: &mut O) -> Result<Vec<f32>, Error> {
        ops.read_floats(&self.losses, self.sequences * self.length)
    }

    pub(crate) fn pass<'a>(&self, model: &'a Model<O>) -> Result<Pass<'a>, Error> {
        Invalid::check_setting(self.shape == model.shape, "the batch", "made for this model")?;
        Invalid::check_setting(self.sequences > 0, "the batch", "loaded")?;
        Ok(Pass { shape: &model.shape, sequences: self.sequences, start: 0, length: self.length })
    }
}

impl<O: Ops> Model<O> {
    /// Works out the batch's losses, without gradients.
    pub fn evaluate(&self, ops: &mut O, batch: &mut Batch<O>) -> Result<(), Error> {
        self.loss(ops, batch, None)
    }

    pub(crate) fn loss(
        &self,
        ops: &mut O,
        batch: &mut Batch<O>,
        gradients: Option<LossGradients<O>>,
    ) -> Result<(), Error> {
        let pass = batch.pass(self)?;
        self.forward(ops, pass, &mut batch.trace, None)?;
        let operands = (&batch.trace.head_input.values, &self.weights[self.layout.head]);
        ops.loss(pass, operands, &batch.targets, &mut batch.losses, gradients)
    }
}

pub(crate) fn check_tokens(tokens: &[i32], least: i32, shape: &Shape) -> Result<(), Error> {
    let vocabulary = shape.vocabulary;
    match tokens.iter().position(|token| !(least..vocabulary as i32).contains(token)) {
        Some(position) => {
            Err(Error::TokenOutOfRange { token: tokens[position], position, vocabulary })
        }
        None => Ok(()),
    }
}
