//! A self-tuning chain in fixed memory, which advances one bounded step at a time.

mod fixed;
mod frame;
mod tally;
mod warmup;

use core::{array, mem};

pub use fixed::FixedChain;
use frame::{Frame, Framed};
use tally::{Counts, Tally};
pub use tally::{Estimate, Health};
use warmup::{Stage, WarmUp};

use crate::{
    Error, MetropolisKernel, Moments, Noise, Outcome, Potential, Real, RngNoise, StepError,
    Verdict, Walker, approach,
};

/// How many buffers of the potential's dimension a [`Chain`] needs.
pub const CHAIN_BUFFERS: usize = 19;

/// The fewest draws for each proposal that rounds onto a bound, in a chain that is trusted.
const DRAWS_PER_BOUND: u64 = 200;

/// Settings of a [`Chain`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChainSettings {
    /// About how many steps tune the chain, from 100 to 1e6. The way in from the start takes at most
    /// 2900 more, and usually under 200. The default is 1000.
    pub warm_up: u32,
    /// As [`crate::Metropolis::retries`]. More let the chain into narrower parts of the target, and
    /// raise [`Self::max_evaluations`]. The default is 1.
    pub retries: u8,
}

impl Default for ChainSettings {
    fn default() -> Self {
        Self { warm_up: 1000, retries: 1 }
    }
}

impl ChainSettings {
    /// The most evaluations of the potential in one step: `2 · 3^retries − 1`, so 5 by default.
    pub fn max_evaluations(&self) -> u32 {
        3_u32.saturating_pow(self.retries.into()).saturating_mul(2) - 1
    }
}

/// Samples `exp(−u)` by [`crate::Metropolis`], after finding each coordinate's centre and scale.
///
/// `B` is any buffer, such as a borrowed slice or an array; [`FixedChain`] is the convenient form.
/// The chain keeps no reference to the potential, but every step must be given the same function.
/// When that changes, start again from the last position.
#[derive(Clone, Debug)]
pub struct Chain<T, B, N = RngNoise> {
    walker: Walker<T, B>,
    frame: Frame<B>,
    warm_up: WarmUp<T>,
    kernel: MetropolisKernel<T>,
    tally: Tally<B>,
    draw: B,
    noise: N,
    /// Known once warm-up is over.
    is_resolved: bool,
}

impl<'a, T: Real, N: Noise> Chain<T, &'a mut [T], N> {
    /// As [`Self::start`], in `memory` of [`CHAIN_BUFFERS`] times the length of `position`.
    pub fn start_in<P: Potential<T> + ?Sized>(
        potential: &mut P,
        position: &[T],
        mut memory: &'a mut [T],
        settings: &ChainSettings,
        noise: N,
    ) -> Result<Self, StepError<P::Error>> {
        Error::check_length("memory", position.len().saturating_mul(CHAIN_BUFFERS), memory.len())?;
        let buffers = array::from_fn(|_| {
            let buffer;
            (buffer, memory) =
                mem::take(&mut memory).split_at_mut_checked(position.len()).unwrap_or_default();
            buffer
        });
        Self::start(potential, position, buffers, settings, noise)
    }
}

impl<T: Real, B: AsRef<[T]> + AsMut<[T]>, N: Noise> Chain<T, B, N> {
    /// Evaluates the potential once at `position`, which must be inside its support. The buffers need
    /// that length, and may hold anything. The potential must have one quantity per coordinate.
    pub fn start<P: Potential<T> + ?Sized>(
        potential: &mut P,
        position: &[T],
        buffers: [B; CHAIN_BUFFERS],
        settings: &ChainSettings,
        mut noise: N,
    ) -> Result<Self, StepError<P::Error>> {
        let warm_up = WarmUp::new(settings)?;
        let kernel = warm_up.metropolis.kernel()?;
        check_start(potential, position)?;
        for buffer in &buffers {
            Error::check_length("a chain's buffer", position.len(), buffer.as_ref().len())?;
        }
        let [centres, scales, placed, mut free, draw, origin, within, a, b, c, d, rest @ ..] =
            buffers;
        let (open, between) = (Moments::new(a, b)?, Moments::new(c, d)?);
        let tally = Tally { origin, open, between, within, counts: Counts::default() };
        let mut frame = Frame { centres, scales, placed, on_bounds: 0 };
        frame.axes_mut().for_each(|(centre, scale)| (*centre, *scale) = (T::ZERO, T::ONE));
        for (index, (y, &x)) in free.as_mut().iter_mut().zip(position).enumerate() {
            *y = potential.support(index).free(x);
        }
        let mut failure = None;
        let framed = &mut Framed { frame: &mut frame, potential, failure: &mut failure };
        let walker = Walker::start(framed, free, rest, &mut noise).map_err(invalid);
        let mut walker = unless_failed(failure, walker)?;
        approach::begin(&mut walker.current.point, frame.axes_mut());
        let mut chain =
            Self { walker, frame, warm_up, kernel, tally, draw, noise, is_resolved: false };
        chain.identify(potential);
        Ok(chain)
    }

    /// Takes one step, which evaluates the potential at most [`ChainSettings::max_evaluations`] times
    /// and usually once. Returns its outcome if it made a draw, and `None` during warm-up.
    ///
    /// A point where the potential fails is ruled out, as by +∞. The step is still completed and
    /// counted, and then returns the error. The chain can go on.
    pub fn step<P: Potential<T> + ?Sized>(
        &mut self,
        potential: &mut P,
    ) -> Result<Option<Outcome<T>>, StepError<P::Error>> {
        Error::check_length("the potential", self.draw.as_ref().len(), potential.dimension())?;
        let mut failure = None;
        let outcome = match self.warm_up.stage {
            Stage::Approaching { .. } => self.approach(potential, &mut failure).map(|()| None),
            _ => self.transition(potential, &mut failure),
        };
        unless_failed(failure, outcome)
    }

    fn transition<P: Potential<T> + ?Sized>(
        &mut self,
        potential: &mut P,
        failure: &mut Option<P::Error>,
    ) -> Result<Option<Outcome<T>>, Error> {
        let framed = &mut Framed { frame: &mut self.frame, potential, failure };
        let outcome =
            self.kernel.step(&mut self.walker, framed, &mut self.noise).map_err(invalid)?;
        if outcome.verdict == Verdict::Accepted {
            self.identify(potential);
        }
        if self.is_warm() {
            self.tally.add(outcome, self.draw.as_ref(), self.frame.placed.as_mut())?;
            return Ok(Some(outcome));
        }
        let moments = [&mut self.tally.open, &mut self.tally.between];
        self.warm_up.learn(outcome, &mut self.walker.current.point, &mut self.frame, moments)?;
        self.kernel = self.warm_up.metropolis.kernel()?;
        if self.is_warm() {
            self.tally.clear();
            (self.is_resolved, self.frame.on_bounds) = (self.frame.is_resolved(potential), 0);
        }
        Ok(None)
    }

    /// Whether warm-up is over.
    pub fn is_warm(&self) -> bool {
        self.warm_up.stage == Stage::Done
    }

    /// The potential's quantities where the chain is. Unless it overrides [`Potential::identify`],
    /// they are the position.
    pub fn draw(&self) -> &[T] {
        self.draw.as_ref()
    }

    /// A quantity's estimate from all draws so far, or `None` before the first or past the dimension.
    pub fn estimate(&self, quantity: usize) -> Option<Estimate<T>> {
        self.has_draws().then(|| self.tally.estimate(quantity)).flatten()
    }

    /// Whether to trust the estimates. It costs a few divisions per coordinate.
    pub fn health(&self) -> Health<T> {
        if !self.has_draws() {
            return Health::default();
        }
        // A few wild proposals land on a bound. Many mean that the target has mass there.
        let is_clear_of_bounds = self.frame.on_bounds <= self.tally.draws() / DRAWS_PER_BOUND;
        self.tally.health(self.is_resolved && is_clear_of_bounds)
    }

    fn has_draws(&self) -> bool {
        self.is_warm() && self.tally.draws() > 0
    }

    fn approach<P: Potential<T> + ?Sized>(
        &mut self,
        potential: &mut P,
        failure: &mut Option<P::Error>,
    ) -> Result<(), Error> {
        let (current, trial) = (&mut self.walker.current.point, &mut self.walker.trial.point);
        approach::propose(current, trial);
        let framed = &mut Framed { frame: &mut self.frame, potential, failure };
        let Ok(()) = trial.evaluate(framed);
        let was_quiet = approach::settle(current, trial, self.frame.axes_mut());
        self.warm_up.count_approach(was_quiet, current.value)?;
        self.identify(potential);
        Ok(())
    }

    fn identify<P: Potential<T> + ?Sized>(&mut self, potential: &P) {
        let position = self.walker.current.point.position.as_ref();
        if let Some(placed) = self.frame.place(potential, position) {
            potential.identify(placed, self.draw.as_mut());
        }
    }
}

fn invalid(error: StepError<!>) -> Error {
    let StepError::Invalid(error) = error;
    error
}

fn unless_failed<R, E>(failure: Option<E>, outcome: Result<R, Error>) -> Result<R, StepError<E>> {
    failure.map_or(outcome.map_err(StepError::Invalid), |error| Err(StepError::Potential(error)))
}

fn check_start<T: Real, P: Potential<T> + ?Sized>(
    potential: &P,
    position: &[T],
) -> Result<(), Error> {
    Error::check_length("start", potential.dimension(), position.len())?;
    Error::check_setting(!position.is_empty(), "dimension", "at least 1")?;
    let is_square = potential.quantities() == position.len();
    Error::check_setting(is_square, "quantities", "as many as the coordinates")?;
    position.iter().enumerate().try_for_each(|(index, &x)| {
        let support = potential.support(index);
        support.check()?;
        Error::check_setting(support.contains(x), "start", "finite and inside the support")
    })
}
