//! What users implement.

use core::fmt;

use crate::{Interval, Real, StepKey};

/// What [`Potential::evaluate`] delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oracle {
    /// The value and a subgradient. Metropolis needs this.
    Exact,
    /// A subgradient. The value means nothing.
    SubgradientOnly,
    /// An unbiased estimate of a subgradient. The value means nothing.
    Minibatch,
}

/// The function `u` of a target `exp(−βu)`.
pub trait Potential<T: Real = f64> {
    /// Stops the run. To rule a point out and go on, return +∞ as its value.
    type Error;

    /// The number of coordinates.
    fn dimension(&self) -> usize;

    /// Returns `u(position)`, and overwrites `subgradient`. Both have [`Self::dimension`] elements.
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, Self::Error>;

    /// What [`Self::evaluate`] delivers.
    fn oracle(&self) -> Oracle {
        Oracle::Exact
    }

    /// Called before each evaluation of an [`Oracle::Minibatch`]. Batches drawn from `key` differ
    /// between chains and steps, and are the same when a run is repeated or resumed.
    fn select_batch(&mut self, _key: StepKey) {}

    /// Where a coordinate may lie.
    fn support(&self, _coordinate: usize) -> Interval<T> {
        Interval::UNBOUNDED
    }

    /// How many quantities [`Self::identify`] writes.
    fn quantities(&self) -> usize {
        self.dimension()
    }

    /// What to report and diagnose at `position`. A potential with a symmetry removes it here.
    fn identify(&self, position: &[T], quantities: &mut [T]) {
        for (quantity, &coordinate) in quantities.iter_mut().zip(position) {
            *quantity = coordinate;
        }
    }

    /// Writes a quantity's name.
    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        write!(out, "x[{quantity}]")
    }
}

/// A potential that is a closure, with the meaning of [`Potential::evaluate`].
pub fn from_fn<T: Real, F: FnMut(&[T], &mut [T]) -> T>(dimension: usize, evaluate: F) -> FromFn<F> {
    FromFn { dimension, evaluate }
}

#[derive(Clone, Copy, Debug)]
pub struct FromFn<F> {
    dimension: usize,
    evaluate: F,
}

impl<T: Real, F: FnMut(&[T], &mut [T]) -> T> Potential<T> for FromFn<F> {
    type Error = !;

    fn dimension(&self) -> usize {
        self.dimension
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, Self::Error> {
        Ok((self.evaluate)(position, subgradient))
    }
}
