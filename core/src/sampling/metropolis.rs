//! SG-TULAc as a Metropolis proposal, which removes its bias.
//!
//! The proposal `y = x − λh_λ(x) + √(2λ) ξ` is one leapfrog step with momentum ξ. So ξ may carry
//! over from step to step (Horowitz, 1991), and the chain then travels where it would otherwise
//! diffuse. Each rejection turns it round. To bunch those together, the uniform number that decides
//! them also changes slowly (Neal, 2020). Both leave the target exactly invariant.

use core::mem;

use crate::linear::sum_of;
use crate::{CoordinatewiseDrift, Drift, Error, Langevin, Noise, Oracle, Potential, Real};

/// Settings of the transition, for a target `exp(−u)` that is roughly centred and of unit scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metropolis<T = f64> {
    /// λ. The paper's limit of 1/(4μ) is not needed here.
    pub step_size: T,
    /// μ: the part `μx` of the subgradient is left untamed.
    pub mu: T,
    /// A step keeps `exp(−friction · √(2λ))` of the noise. Infinity draws it afresh.
    pub friction: T,
}

impl<T: Real> Metropolis<T> {
    pub(crate) const STEP_SIZES: [f32; 2] = [1e-30, 1.0];

    /// Settings with μ = 1 and a friction of 1.
    pub fn new(step_size: T) -> Self {
        Self { step_size, mu: T::ONE, friction: T::ONE }
    }

    /// Checks the settings, and works out the coefficients.
    #[inline]
    pub fn kernel(&self) -> Result<MetropolisKernel<T>, Error> {
        let Self { step_size, mu, friction } = *self;
        let [least, most] = Self::STEP_SIZES.map(T::from_f32);
        let in_range = least <= step_size && step_size <= most;
        Error::check_setting(in_range, "step_size", "from 1e-30 to 1")?;
        let in_range = T::ZERO <= mu && mu * step_size <= T::ONE;
        Error::check_setting(in_range, "mu", "from 0 to 1 / step_size")?;
        Error::check_setting(friction > T::ZERO, "friction", "above 0")?;
        let stride = (step_size + step_size).sqrt();
        let kept = (-friction * stride).exp();
        let fresh = (T::ONE - kept * kept).sqrt();
        let drift = CoordinatewiseDrift::new(&Langevin::new(step_size, mu));
        Ok(MetropolisKernel { drift, stride, kept, fresh })
    }
}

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

/// A chain between steps. `B` is any buffer, such as a borrowed slice or an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Walker<T, B> {
    /// Where the chain is.
    pub current: Point<T, B>,
    /// The standard normal noise that carries over.
    pub momentum: B,
    /// Uniform from −1 to 1. A move is accepted if the density ratio is above its magnitude.
    pub threshold: T,
    /// Room for the proposal.
    pub trial: Point<T, B>,
    /// Room for the change of momentum.
    pub kick: B,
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

/// What became of a proposal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome<T> {
    /// Whether the chain moved.
    pub accepted: bool,
    /// The probability with which it does, which [`crate::StepAdaptation`] needs.
    pub acceptance: T,
    /// Whether the move was rejected for a NaN or a value of −∞.
    pub undefined: bool,
}

impl<T: Real, B: AsRef<[T]> + AsMut<[T]>> Walker<T, B> {
    /// Starts at `position`. The other buffers need its length, and may hold anything.
    pub fn start<P: Potential<T> + ?Sized>(
        potential: &mut P,
        position: B,
        [subgradient, momentum, trial_position, trial_subgradient, kick]: [B; 5],
        noise: &mut impl Noise,
    ) -> Result<Self, StepError<P::Error>> {
        let exact = potential.oracle() == Oracle::Exact;
        Error::check_setting(exact, "potential", "exact in value and subgradient for Metropolis")?;
        let mut walker = Self {
            current: Point { position, subgradient, value: T::ZERO },
            momentum,
            threshold: T::from_f32(0.5),
            trial: Point {
                position: trial_position,
                subgradient: trial_subgradient,
                value: T::ZERO,
            },
            kick,
        };
        walker.check(potential.dimension())?;
        walker.current.evaluate(potential).map_err(StepError::Potential)?;
        let usable = walker.current.is_usable();
        Error::check_setting(usable, "start", "a point with a finite value and no NaN")?;
        noise.fill(walker.momentum.as_mut());
        Ok(walker)
    }

    /// Refuses buffers of another length than `dimension`.
    #[inline(always)]
    pub fn check(&self, dimension: usize) -> Result<(), Error> {
        let Self { current, momentum, trial, kick, .. } = self;
        Error::check_length("position", dimension, current.position.as_ref().len())?;
        [&current.subgradient, momentum, &trial.position, &trial.subgradient, kick]
            .iter()
            .try_for_each(|buffer| {
                Error::check_length("a buffer", dimension, buffer.as_ref().len())
            })
    }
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

/// [`Metropolis`] with its coefficients worked out.
#[derive(Clone, Copy, Debug)]
pub struct MetropolisKernel<T> {
    drift: CoordinatewiseDrift<T>,
    /// √(2λ).
    stride: T,
    /// The weights of the old noise and the new.
    kept: T,
    fresh: T,
}

impl<T: Real> MetropolisKernel<T> {
    /// Proposes a move, evaluates the potential once, and accepts or rejects.
    #[inline(always)]
    pub fn step<P: Potential<T> + ?Sized, B: AsRef<[T]> + AsMut<[T]>>(
        &self,
        walker: &mut Walker<T, B>,
        potential: &mut P,
        noise: &mut impl Noise,
    ) -> Result<Outcome<T>, StepError<P::Error>> {
        walker.check(potential.dimension())?;
        self.propose(walker, noise);
        walker.trial.evaluate(potential).map_err(StepError::Potential)?;
        Ok(self.decide(walker, noise))
    }

    /// The first half of [`Self::step`]: sets the trial position.
    #[inline(always)]
    pub fn propose<B: AsRef<[T]> + AsMut<[T]>>(
        &self,
        walker: &mut Walker<T, B>,
        noise: &mut impl Noise,
    ) {
        let Walker { current, momentum, trial, kick, .. } = walker;
        noise.fill(trial.position.as_mut());
        let from = current.position.as_ref().iter().zip(current.subgradient.as_ref());
        let to = trial.position.as_mut().iter_mut().zip(momentum.as_mut()).zip(kick.as_mut());
        for ((&x, &h), ((proposal, momentum), kick)) in from.zip(to) {
            *momentum = self.kept * *momentum + self.fresh * *proposal;
            *kick = self.drift.at(x, h);
            *proposal = x + (self.stride * *momentum - *kick);
        }
    }

    /// The second half of [`Self::step`], once the trial point has been evaluated.
    #[inline(always)]
    pub fn decide<B: AsRef<[T]> + AsMut<[T]>>(
        &self,
        walker: &mut Walker<T, B>,
        noise: &mut impl Noise,
    ) -> Outcome<T> {
        let Walker { current, momentum, threshold, trial, kick } = walker;
        let (momentum, kick) = (momentum.as_mut(), kick.as_mut());
        let (half, per_stride) = (T::from_f32(0.5), T::ONE / self.stride);
        let to = trial.position.as_ref().iter().zip(trial.subgradient.as_ref());
        for (kick, (&x, &h)) in kick.iter_mut().zip(to) {
            *kick = (*kick + self.drift.at(x, h)) * per_stride;
        }
        let slowing = sum_of([&*momentum, &*kick], |[p, kick]| kick * (p - half * kick));
        let ratio = (current.value - trial.value + slowing).exp();
        let usable = trial.value.is_finite() && ratio >= T::ZERO;
        // At +∞ the subgradient may be anything.
        let undefined = !usable && trial.value != T::INFINITY;
        let ratio = ratio.only_where(usable);

        // Any shift round the circle keeps the threshold uniform. The random part keeps it ergodic.
        let shift = half * self.fresh * self.fresh * (T::ONE + half * T::from_f32(noise.normal()));
        *threshold = wrap(*threshold + shift);
        let accepted = threshold.abs() < ratio;
        if accepted {
            *threshold = *threshold / ratio;
            mem::swap(current, trial);
            momentum.iter_mut().zip(&*kick).for_each(|(p, &kick)| *p = *p - kick);
        } else {
            momentum.iter_mut().for_each(|p| *p = -*p);
        }
        Outcome { accepted, acceptance: ratio.at_most(T::ONE), undefined }
    }
}

/// Brings a value within ±5 onto the circle from −1 to 1.
#[inline(always)]
fn wrap<T: Real>(value: T) -> T {
    let once = |value: T| value - T::from_f32(2.0).copysign(value).only_where(value.abs() > T::ONE);
    once(once(value))
}
