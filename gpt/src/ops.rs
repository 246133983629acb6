//! What a backend provides to run and train the model.
//!
//! Buffers are opaque, and may be longer than an operation needs. Activations hold one row per
//! position, sequence after sequence. Only the `read_` and `take_` methods hand values to the host,
//! so a device can queue a whole step without waiting.

use std::borrow::Cow;

use sgtula_core::{Accumulation, AdamW, StepKey, TheoPouLa};

pub use crate::constants::*;
pub use crate::muon::Muon;
use crate::{Error, Parameter, Shape};

type Done = Result<(), Error>;

/// The positions that one pass computes.
///
/// When decoding, `start` is above zero and there is one sequence. Buffers called a *history*
/// then also hold the earlier positions, in rows `0..start`. Backward passes start at zero.
#[derive(Clone, Copy, Debug)]
pub struct Pass<'a> {
    /// The model's dimensions.
    pub shape: &'a Shape,
    /// The number of sequences.
    pub sequences: usize,
    /// The position of each sequence's first new token.
    pub start: usize,
    /// The new tokens per sequence.
    pub length: usize,
}

impl Pass<'_> {
    /// The number of new positions.
    pub fn rows(&self) -> usize {
        self.sequences * self.length
    }
}

/// The sizes of `output = input · weightsᵀ`.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// The rows of the input and the output.
    pub rows: usize,
    /// The input's width.
    pub inputs: usize,
    /// The output's width.
    pub outputs: usize,
}

/// Whether a result replaces what its buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// It does.
    Replace,
    /// It is added.
    Add,
}

/// Where a parameter's gradient goes, and how: a GEMM's output with its β and α.
pub struct Sink<'a, O: Ops + ?Sized> {
    /// A gradient buffer, or a folded momentum.
    pub buffer: &'a mut O::Floats,
    /// The factors on the buffer and on the gradient.
    pub accumulation: Accumulation,
}

/// `sign · weights[index] · values`.
pub struct Term<'a, O: Ops + ?Sized> {
    /// The learned scalars.
    pub weights: &'a O::Weights,
    /// Which of them.
    pub index: usize,
    /// 1 or -1.
    pub sign: f32,
    /// What it multiplies.
    pub values: &'a O::Activations,
}

/// Rows divided by their root mean square.
pub struct Normed<O: Ops + ?Sized> {
    /// The rows.
    pub values: O::Activations,
    /// What each row was multiplied by.
    pub factors: O::Floats,
}

/// What attention reads.
pub struct Attention<'a, O: Ops + ?Sized> {
    /// Position `t` sees the keys from `t − window` to `t`.
    pub window: usize,
    /// The new positions' queries.
    pub queries: &'a O::Activations,
    /// A history of keys.
    pub keys: &'a O::Activations,
    /// A history of values.
    pub values: &'a O::Activations,
}

/// What attention writes.
pub struct Attended<O: Ops + ?Sized> {
    /// The weighted values.
    pub values: O::Activations,
    /// The log of each softmax's denominator, in an order of the backend's choosing.
    pub log_sums: O::Floats,
}

/// What the smear reads.
pub struct Smear<'a, O: Ops + ?Sized> {
    /// A history of normed embeddings.
    pub embedded: &'a O::Activations,
    /// [`SMEAR_INPUTS`] weights.
    pub gate: &'a O::Weights,
    /// One weight.
    pub strength: &'a O::Weights,
}

/// What a value table reads.
pub struct GatedTable<'a, O: Ops + ?Sized> {
    /// A history of tokens.
    pub tokens: &'a O::Tokens,
    /// The attention's normed input.
    pub input: &'a O::Activations,
    /// One row of values per token.
    pub table: &'a O::Weights,
    /// [`GATE_INPUTS`] weights per key and value head.
    pub gate: &'a O::Weights,
}

/// The gradients that the loss leaves behind.
pub struct LossGradients<'a, O: Ops + ?Sized> {
    /// The factor on each token's loss.
    pub scale: f32,
    /// The gradient of the head's input.
    pub d_input: &'a mut O::Activations,
    /// The gradient of the head.
    pub head: Sink<'a, O>,
}

/// An optimiser's step.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// Algorithm 1, where backward has decayed the momentum and added the gradient to it.
    FoldedTheoPouLa(TheoPouLa),
    /// Algorithm 1 with a gradient buffer.
    TheoPouLa(TheoPouLa),
    /// AdamW.
    AdamW(AdamW),
    /// Muon, for matrices. It overwrites their gradient buffers.
    Muon(Muon),
}

impl Rule {
    /// How many buffers of state a parameter needs beside its gradient buffer.
    pub fn state_buffers(&self) -> usize {
        match self {
            Self::FoldedTheoPouLa(_) => 0,
            Self::TheoPouLa(_) | Self::Muon(_) => 1,
            Self::AdamW(_) => 2,
        }
    }
}

/// One parameter's buffers in an optimiser's step.
pub struct Updated<'a, O: Ops + ?Sized> {
    /// What the tensor is.
    pub parameter: &'a Parameter,
    /// The weights.
    pub weights: &'a mut O::Weights,
    /// What backward wrote to.
    pub gradient: &'a mut O::Floats,
    /// [`Rule::state_buffers`] buffers: the momentum, then the variance.
    pub state: &'a mut [O::Floats],
}

impl<O: Ops + ?Sized> Updated<'_, O> {
    /// Refuses state that is not what `rule` needs.
    pub fn check_state(&self, rule: &Rule) -> Result<(), sgtula_core::Error> {
        let name = "the list of state buffers";
        sgtula_core::Error::check_length(name, rule.state_buffers(), self.state.len())
    }
}

/// A backend. `d_x` is the loss's gradient with respect to `x`.
pub trait Ops {
    /// Values in the type that the backend computes in.
    type Activations;
    /// `f32` values.
    type Floats;
    /// `f32` master weights, with any narrower copy that the backend computes from.
    type Weights;
    /// Token numbers.
    type Tokens;

    /// A new buffer.
    fn activations(&mut self, len: usize) -> Result<Self::Activations, Error>;
    /// A new buffer of zeros.
    fn floats(&mut self, len: usize) -> Result<Self::Floats, Error>;
    /// Zeros for the gradient of a token table. A step touches few of its rows, so a backend may
    /// store just those, as long as every operation treats it like any other buffer.
    fn table_floats(&mut self, rows: usize, width: usize) -> Result<Self::Floats, Error> {
        self.floats(rows * width)
    }
    /// New weights, with the values that `fill` writes over zeros.
    fn weights<E: From<Error>>(
        &mut self,
        parameter: &Parameter,
        fill: impl FnOnce(&mut [f32]) -> Result<(), E>,
    ) -> Result<Self::Weights, E>;
    /// A new buffer.
    fn tokens(&mut self, len: usize) -> Result<Self::Tokens, Error>;
    /// Fills the start of `buffer`.
    fn write_floats(&mut self, values: &[f32], buffer: &mut Self::Floats) -> Done;
    /// Fills `buffer` from index `start` on.
    fn write_tokens(&mut self, tokens: &[i32], buffer: &mut Self::Tokens, start: usize) -> Done;
    /// The first `len` values.
    fn read_floats(&mut self, buffer: &Self::Floats, len: usize) -> Result<Vec<f32>, Error>;
    /// [`Self::read_floats`], without a copy if the host can do without one.
    fn view_floats<'a>(
        &mut self,
        buffer: &'a Self::Floats,
        len: usize,
    ) -> Result<Cow<'a, [f32]>, Error> {
        self.read_floats(buffer, len).map(Cow::Owned)
    }
    /// The master weights.
    fn read_weights<'a>(&mut self, weights: &'a Self::Weights) -> Result<Cow<'a, [f32]>, Error>;

    /// Copies the first `len` values of `source` to `target`, from index `start` on.
    fn copy(
        &mut self,
        len: usize,
        source: &Self::Activations,
        target: &mut Self::Activations,
        start: usize,
    ) -> Done;

    /// [`Self::copy`] for `f32` values.
    fn copy_floats(
        &mut self,
        len: usize,
        source: &Self::Floats,
        target: &mut Self::Floats,
        start: usize,
    ) -> Done;

    /// The rows of `table` for the new positions of a history of tokens.
    fn look_up(
        &mut self,
        pass: Pass,
        tokens: &Self::Tokens,
        table: &Self::Weights,
        output: &mut Self::Activations,
    ) -> Done;
    /// Sums the rows of `d_output` by token, in an order that does not vary.
    fn look_up_backward(
        &mut self,
        pass: Pass,
        tokens: &Self::Tokens,
        d_output: &Self::Activations,
        table: Sink<Self>,
    ) -> Done;

    /// Divides each row by `√(mean square + NORM_EPSILON)`.
    fn norm(&mut self, pass: Pass, input: &Self::Activations, output: &mut Normed<Self>) -> Done;
    /// The gradient of [`Self::norm`].
    fn norm_backward(
        &mut self,
        pass: Pass,
        output: &Normed<Self>,
        d_output: &Self::Activations,
        d_input: &mut Self::Activations,
        write: Write,
    ) -> Done;

    /// `aₜ + strength · σ(gate · aₜ) · aₜ₋₁`, and `a₀` at a sequence's start.
    fn smear(&mut self, pass: Pass, smear: Smear<Self>, output: &mut Self::Activations) -> Done;
    /// Replaces `d_embedded`. The sinks are the gate's and the strength's.
    fn smear_backward(
        &mut self,
        pass: Pass,
        smear: Smear<Self>,
        d_output: &Self::Activations,
        d_embedded: &mut Self::Activations,
        sinks: [Sink<Self>; 2],
    ) -> Done;

    /// `first + second`. Without `first`, adds `second` to `output`.
    fn blend(
        &mut self,
        pass: Pass,
        first: Option<Term<Self>>,
        second: Term<Self>,
        output: &mut Self::Activations,
    ) -> Done;
    /// The gradients of one term of a blend. Only the term's own element of `weights` is touched.
    fn term_backward(
        &mut self,
        pass: Pass,
        term: Term<Self>,
        d_output: &Self::Activations,
        d_values: (&mut Self::Activations, Write),
        weights: Sink<Self>,
    ) -> Done;

    /// Adds `source` to `target`.
    fn add(
        &mut self,
        pass: Pass,
        source: &Self::Activations,
        target: &mut Self::Activations,
    ) -> Done;

    /// A blend, and then its norm. A backend may save a pass over memory.
    fn blend_and_norm(
        &mut self,
        pass: Pass,
        [first, second]: [Term<Self>; 2],
        sum: &mut Self::Activations,
        normed: &mut Normed<Self>,
    ) -> Done {
        self.blend(pass, Some(first), second, sum)?;
        self.norm(pass, sum, normed)
    }
    /// The gradients of [`Self::blend_and_norm`], from those of both its results. That of the first
    /// term's values replaces `d_normed`, and `d_sum` may be overwritten.
    fn blend_and_norm_backward(
        &mut self,
        pass: Pass,
        ([first, second], normed): ([Term<Self>; 2], &Normed<Self>),
        [d_sum, d_normed]: [&mut Self::Activations; 2],
        d_second: (&mut Self::Activations, Write),
        [first_sink, second_sink]: [Sink<Self>; 2],
    ) -> Done {
        self.norm_backward(pass, normed, d_normed, d_sum, Write::Add)?;
        self.term_backward(pass, second, d_sum, d_second, second_sink)?;
        self.term_backward(pass, first, d_sum, (d_normed, Write::Replace), first_sink)
    }

    /// `input · weightsᵀ`.
    fn linear(
        &mut self,
        product: Product,
        input: &Self::Activations,
        weights: &Self::Weights,
        output: (&mut Self::Activations, Write),
    ) -> Done;
    /// Both gradients of [`Self::linear`].
    fn linear_backward(
        &mut self,
        product: Product,
        operands: (&Self::Activations, &Self::Weights),
        d_output: &Self::Activations,
        d_input: (&mut Self::Activations, Write),
        weights: Sink<Self>,
    ) -> Done;

    /// Adds `GATE_RANGE · σ(gate · input) · table[token]` to each head of `values`.
    fn add_gated_table(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        values: &mut Self::Activations,
    ) -> Done;
    /// Adds to `d_input`, and overwrites `d_values`. The sinks are the table's and the gate's.
    fn gated_table_backward(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        d_values: &mut Self::Activations,
        d_input: &mut Self::Activations,
        sinks: [Sink<Self>; 2],
    ) -> Done;

    /// In place, for each of a row's `heads`: rotates, norms, and multiplies by
    /// [`QUERY_KEY_GAIN`]. Row `t` of `angles` holds position `t`'s cosines, then its sines.
    fn rotate_and_norm(
        &mut self,
        pass: Pass,
        heads: usize,
        angles: &Self::Floats,
        rows: &mut Normed<Self>,
    ) -> Done;
    /// The gradient of [`Self::rotate_and_norm`], in place.
    fn rotate_and_norm_backward(
        &mut self,
        pass: Pass,
        heads: usize,
        angles: &Self::Floats,
        rows: &Normed<Self>,
        d_rows: &mut Self::Activations,
    ) -> Done;

    /// Causal softmax attention, with scores divided by the root of the head width.
    fn attend(&mut self, pass: Pass, input: Attention<Self>, output: &mut Attended<Self>) -> Done;
    /// Replaces the gradients of the queries, the keys and the values.
    fn attend_backward(
        &mut self,
        pass: Pass,
        input: Attention<Self>,
        output: &Attended<Self>,
        d_output: &Self::Activations,
        d_inputs: &mut [Self::Activations; 3],
    ) -> Done;

    /// `max(input · weightsᵀ, 0)²`.
    fn expand(
        &mut self,
        product: Product,
        input: &Self::Activations,
        weights: &Self::Weights,
        hidden: &mut Self::Activations,
    ) -> Done;
    /// [`Self::linear_backward`] for an input that [`Self::expand`] made. It replaces `d_raw` by
    /// the gradient of that input before its squared ReLU, which is `2√hidden` times the one after.
    fn contract_backward(
        &mut self,
        product: Product,
        operands: (&Self::Activations, &Self::Weights),
        d_output: &Self::Activations,
        d_raw: &mut Self::Activations,
        weights: Sink<Self>,
    ) -> Done;

    /// Each row's cross-entropy under the soft-capped head, and zero where its target is negative.
    /// It works through the rows in chunks, so gradients are made here or never.
    fn loss(
        &mut self,
        pass: Pass,
        operands: (&Self::Activations, &Self::Weights),
        targets: &Self::Tokens,
        losses: &mut Self::Floats,
        gradients: Option<LossGradients<Self>>,
    ) -> Done;
    /// The soft-capped logits of the pass's last `rows` rows, without the vocabulary's padding.
    fn last_logits(
        &mut self,
        pass: Pass,
        rows: usize,
        operands: (&Self::Activations, &Self::Weights),
        logits: &mut Self::Floats,
    ) -> Done;

    /// One step on a group of parameters, whose coordinates are numbered on from `key.offset`.
    fn update<'a>(
        &mut self,
        rule: &Rule,
        key: StepKey,
        group: impl Iterator<Item = Updated<'a, Self>>,
    ) -> Done
    where
        Self: 'a;
    /// How many coordinates the updates have skipped since the last call.
    fn take_skipped(&mut self) -> Result<u64, Error>;
}
