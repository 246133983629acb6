//! The state of a Metropolis chain.

use crate::linear::sum_of;
use crate::{Error, Noise, Oracle, Potential, Real};

/// A position, with the potential there.
#[derive(Clone, Debug, PartialEq)]
pub struct Point<T, B> {
    /// The coordinates.
    pub position: B,
    /// The potential's subgradient.
    pub subgradient: B,
    /// The potential's value.
    pub value: T,
}

impl<T: Real, B: AsRef<[T]> + AsMut<[T]>> Point<T, B> {
    /// Brings the value and the subgradient up to date with the position.
    #[inline(always)]
    pub fn evaluate<P: Potential<T> + ?Sized>(
        &mut self,
        potential: &mut P,
    ) -> Result<(), P::Error> {
        self.value = potential.evaluate(self.position.as_ref(), self.subgradient.as_mut())?;
        Ok(())
    }

    /// Whether a tamed step can be taken from here.
    #[inline(always)]
    pub fn is_usable(&self) -> bool {
        self.value.is_finite()
            && sum_of([self.subgradient.as_ref()], |[h]| h.abs()).is_at_most(T::INFINITY)
    }
}

/// A point with a momentum, which is the standard normal noise of the next step.
#[derive(Clone, Debug, PartialEq)]
pub struct State<T, B> {
    /// The point.
    pub point: Point<T, B>,
    /// The momentum.
    pub momentum: B,
}

/// A chain between steps. `B` is any buffer, such as a borrowed slice or an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Walker<T, B> {
    /// Where the chain is.
    pub current: State<T, B>,
    /// Uniform from −1 to 1. A move is accepted if the density ratio is above its magnitude.
    pub threshold: T,
    /// Room for a proposal.
    pub trial: State<T, B>,
    /// Room for the way back from it.
    pub reverse: State<T, B>,
}

/// Why a chain could not start or move. It is where it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StepError<E> {
    /// A buffer or the start is unusable.
    #[error(transparent)]
    Invalid(#[from] Error),
    /// The potential's own error.
    #[error(transparent)]
    Potential(E),
}

impl<T: Real, B: AsRef<[T]> + AsMut<[T]>> Walker<T, B> {
    /// Starts at `position`. The other buffers need its length, and may hold anything.
    pub fn start<P: Potential<T> + ?Sized>(
        potential: &mut P,
        position: B,
        [a, b, c, d, e, f, g, h]: [B; 8],
        noise: &mut impl Noise,
    ) -> Result<Self, StepError<P::Error>> {
        let exact = potential.oracle() == Oracle::Exact;
        Error::check_setting(exact, "potential", "exact in value and subgradient for Metropolis")?;
        let state = |position, subgradient, momentum| State {
            point: Point { position, subgradient, value: T::ZERO },
            momentum,
        };
        let mut walker = Self {
            current: state(position, a, b),
            threshold: T::from_f32(0.5),
            trial: state(c, d, e),
            reverse: state(f, g, h),
        };
        walker.check(potential.dimension())?;
        walker.current.point.evaluate(potential).map_err(StepError::Potential)?;
        let usable = walker.current.point.is_usable();
        Error::check_setting(usable, "start", "a point with a finite value and no NaN")?;
        noise.fill(walker.current.momentum.as_mut());
        Ok(walker)
    }

    /// Refuses buffers of another length than `dimension`.
    #[inline(always)]
    pub(super) fn check(&self, dimension: usize) -> Result<(), Error> {
        for State { point, momentum } in [&self.current, &self.trial, &self.reverse] {
            for buffer in [&point.position, &point.subgradient, momentum] {
                Error::check_length("a walker's buffer", dimension, buffer.as_ref().len())?;
            }
        }
        Ok(())
    }
}
