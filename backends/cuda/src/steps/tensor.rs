//! One tensor's buffers, checked to agree in length.

use sgtula_core::Error as Invalid;
use sgtula_core::storage::BLOCK_LEN;

use crate::Format::{Bf16, F16, F32, F64, U8};
use crate::{Error, Slice};

/// Weights, or a chain's position.
#[derive(Clone, Copy, Debug)]
pub enum Weights<'a> {
    /// `f32` or `f64`; or bfloat16 or binary16, rounded stochastically.
    Plain(Slice<'a>),
    /// Master weights, and a 16-bit copy that each step overwrites with the nearest values.
    Master(Slice<'a>, Slice<'a>),
}

/// A momentum, or AdamW's variance. All zeros is the starting state in every format.
#[derive(Clone, Copy, Debug)]
pub enum State<'a> {
    /// `f32` or `f64`; or bfloat16, rounded stochastically.
    Plain(Slice<'a>),
    /// Eight bits a value, rounded stochastically.
    Blockwise {
        /// One `u8` per weight.
        codes: Slice<'a>,
        /// One `f32` per [`BLOCK_LEN`] weights, rounded up.
        scales: Slice<'a>,
    },
}

impl<'a, S: Into<Slice<'a>>> From<S> for Weights<'a> {
    fn from(values: S) -> Self {
        Self::Plain(values.into())
    }
}

impl<'a, S: Into<Slice<'a>>> From<S> for State<'a> {
    fn from(values: S) -> Self {
        Self::Plain(values.into())
    }
}

/// The buffers that a step needs for one tensor: its weights, `GRADIENTS` gradient buffers and
/// `STATES` state buffers. Gradients may have any floating-point format.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a, const GRADIENTS: usize, const STATES: usize> {
    pub(super) weights: Slice<'a>,
    pub(super) copy: Option<Slice<'a>>,
    pub(super) gradients: [Slice<'a>; GRADIENTS],
    pub(super) states: [Slice<'a>; STATES],
    pub(super) scales: Option<Slice<'a>>,
}

impl<'a> Tensor<'a, 1, 0> {
    /// For [`crate::Stream::langevin`].
    pub fn langevin(
        position: impl Into<Weights<'a>>,
        subgradient: impl Into<Slice<'a>>,
    ) -> Result<Self, Error> {
        Self::checked(position.into(), [subgradient.into()], [], &[])
    }
}

impl<'a> Tensor<'a, 1, 1> {
    /// For [`crate::Stream::theopoula`].
    pub fn theopoula(
        weights: impl Into<Weights<'a>>,
        gradients: impl Into<Slice<'a>>,
        momentum: impl Into<State<'a>>,
    ) -> Result<Self, Error> {
        let (weights, gradients) = (weights.into(), [gradients.into()]);
        match momentum.into() {
            State::Plain(values) => Self::checked(weights, gradients, [values], &[F32, F64, Bf16]),
            State::Blockwise { codes, scales } => {
                let tensor = Self::checked(weights, gradients, [codes], &[U8])?;
                scales.check_format("scales", &[F32])?;
                Invalid::check_length("scales", codes.len().div_ceil(BLOCK_LEN), scales.len())?;
                Ok(Self { scales: Some(scales), ..tensor })
            }
        }
    }
}

impl<'a> Tensor<'a, 0, 1> {
    /// For [`crate::Stream::theopoula_folded`]. The momentum is `f32` or `f64`, because a narrower
    /// one loses much of each micro-batch that is added to it.
    pub fn folded(
        weights: impl Into<Weights<'a>>,
        momentum: impl Into<Slice<'a>>,
    ) -> Result<Self, Error> {
        Self::checked(weights.into(), [], [momentum.into()], &[F32, F64])
    }
}

impl<'a> Tensor<'a, 1, 2> {
    /// For [`crate::Stream::adamw`]. Each state is `f32`, `f64` or bfloat16.
    pub fn adamw(
        weights: impl Into<Weights<'a>>,
        gradients: impl Into<Slice<'a>>,
        momentum: impl Into<Slice<'a>>,
        variance: impl Into<Slice<'a>>,
    ) -> Result<Self, Error> {
        let states = [momentum.into(), variance.into()];
        Self::checked(weights.into(), [gradients.into()], states, &[F32, F64, Bf16])
    }
}

impl<'a, const G: usize, const S: usize> Tensor<'a, G, S> {
    fn checked(
        weights: Weights<'a>,
        gradients: [Slice<'a>; G],
        states: [Slice<'a>; S],
        state_formats: &[crate::Format],
    ) -> Result<Self, Error> {
        let (weights, copy) = match weights {
            Weights::Plain(values) => (values, None),
            Weights::Master(master, copy) => (master, Some(copy)),
        };
        let check = |slice: &Slice<'_>, name, formats: &[crate::Format]| {
            slice.check_format(name, formats)?;
            Ok::<(), Error>(Invalid::check_length(name, weights.len(), slice.len())?)
        };
        check(&weights, "weights", &[F32, F64, Bf16, F16])?;
        if let Some(copy) = &copy {
            check(&weights, "master weights", &[F32, F64])?;
            check(copy, "the copy of the master weights", &[Bf16, F16])?;
        }
        for slice in &gradients {
            check(slice, "gradients", &[F32, F64, Bf16, F16])?;
        }
        for (slice, name) in states.iter().zip(["momentum", "variance"]) {
            check(slice, name, state_formats)?;
        }
        Ok(Self { weights, copy, gradients, states, scales: None })
    }

    /// The buffers that a step writes to.
    pub(super) fn written(&self) -> impl Iterator<Item = &Slice<'a>> {
        [&self.weights].into_iter().chain(&self.copy).chain(&self.states).chain(&self.scales)
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Slice<'a>> {
        self.written().chain(&self.gradients)
    }
}
