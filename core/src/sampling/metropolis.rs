//! SG-TULAc as a Metropolis proposal, which removes its bias.
//!
//! The proposal `y = x − λh_λ(x) + √(2λ) ξ` is one leapfrog step with momentum ξ. Three things are
//! built on that, and each leaves the target exactly invariant.
//!
//! - ξ partly carries over from step to step, so the chain travels where it would diffuse.
//! - A rejection turns the chain round. To bunch rejections together, the uniform number that
//!   decides them changes slowly too. It stands for a level under the density, which a move keeps.
//! - A proposal that lands far below that level is made again in several shorter steps, so the
//!   chain can enter narrow parts of the target. That counts only if, on the way back, the coarser
//!   proposals would have been passed over in the same way.

use core::mem;

use crate::linear::sum_of;
use crate::{
    CoordinatewiseDrift, Drift, Error, Langevin, Noise, Potential, Real, State, StepError, Walker,
};

/// A density ratio under this share of the threshold is far below the level.
const FAR_BELOW: f32 = 0.125;
/// Each retry splits a move into this many times more steps.
const SPLIT: u32 = 3;

/// Settings of the transition, for a target `exp(−u)` that is roughly centred and of unit scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metropolis<T = f64> {
    /// λ. The paper's limit of 1/(4μ) is not needed here.
    pub step_size: T,
    /// μ: the part `μx` of the subgradient is left untamed.
    pub mu: T,
    /// A step keeps `exp(−friction · √(2λ))` of the noise. Infinity draws it afresh.
    pub friction: T,
    /// Taming holds a coordinate's drift below `reach · √λ`. The proposal is SG-TULAc for the
    /// potential u/β at inverse temperature β = `reach²`, which is the same target.
    pub reach: T,
    /// How often a proposal may be made again, each time in three times as many steps. A step
    /// evaluates the potential fewer than `2 · 3^retries` times, and usually once.
    pub retries: u8,
}

impl<T: Real> Metropolis<T> {
    pub(crate) const STEP_SIZES: [f32; 2] = [1e-30, 1.0];

    /// Settings with μ = 1, a friction of 0.45, a reach of 100 and 4 retries.
    pub fn new(step_size: T) -> Self {
        Self {
            step_size,
            mu: T::ONE,
            friction: T::from_f32(0.45),
            reach: T::from_f32(100.0),
            retries: 4,
        }
    }

    /// Checks the settings, and works out the coefficients.
    #[inline]
    pub fn kernel(&self) -> Result<MetropolisKernel<T>, Error> {
        let Self { step_size, mu, friction, reach, retries } = *self;
        let within = |value: T, [least, most]: [f32; 2]| {
            T::from_f32(least) <= value && value <= T::from_f32(most)
        };
        Error::check_setting(within(step_size, Self::STEP_SIZES), "step_size", "from 1e-30 to 1")?;
        Error::check_setting(within(mu * step_size, [0.0, 1.0]), "mu", "from 0 to 1 / step_size")?;
        Error::check_setting(friction > T::ZERO, "friction", "above 0")?;
        Error::check_setting(within(reach, [1.0, 1000.0]), "reach", "from 1 to 1000")?;
        Error::check_setting(retries <= 6, "retries", "at most 6")?;
        let leap = self.leap(0);
        let kept = (-friction * leap.stride).exp();
        Ok(MetropolisKernel { settings: *self, leap, kept, fresh: (T::ONE - kept * kept).sqrt() })
    }

    #[inline]
    fn leap(&self, retry: u8) -> Leap<T> {
        let steps = SPLIT.wrapping_pow(retry.into());
        let step_size = self.step_size / T::from_f32((steps * steps) as f32);
        let scaled = Langevin::new(step_size, self.mu).reaching(self.reach);
        Leap {
            drift: CoordinatewiseDrift::new(&scaled),
            stride: (step_size + step_size).sqrt(),
            steps,
        }
    }
}

/// What became of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The chain moved.
    Accepted,
    /// It stayed, by chance.
    Rejected,
    /// It stayed, since the potential was +∞.
    Excluded,
    /// It stayed, since the potential was −∞, or it or its subgradient was NaN.
    Undefined,
}

/// The result of a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome<T> {
    /// What became of it.
    pub verdict: Verdict,
    /// The first proposal's probability of acceptance, which [`crate::StepAdaptation`] needs.
    pub acceptance: T,
}

/// Leapfrog steps under the tamed drift.
#[derive(Clone, Copy, Debug)]
struct Leap<T> {
    drift: CoordinatewiseDrift<T>,
    /// √(2λ), which is negative for the way back.
    stride: T,
    steps: u32,
}

impl<T: Real> Leap<T> {
    /// Sets `to`, and returns its density over that of `from`, which is NaN if it is undefined.
    #[inline(always)]
    fn take<P: Potential<T> + ?Sized, B: AsRef<[T]> + AsMut<[T]>>(
        &self,
        from: &State<T, B>,
        to: &mut State<T, B>,
        potential: &mut P,
    ) -> Result<T, P::Error> {
        let Self { drift, stride, steps } = *self;
        let per_stride = T::ONE / stride;
        let old = from.point.position.as_ref().iter().zip(from.point.subgradient.as_ref());
        let new = to.point.position.as_mut().iter_mut().zip(to.momentum.as_mut());
        for (((&x, &h), &p), (y, q)) in old.zip(from.momentum.as_ref()).zip(new) {
            *q = p - drift.at(x, h) * per_stride;
            *y = x + stride * *q;
        }
        for later_steps in (0..steps).rev() {
            to.point.evaluate(potential)?;
            if !to.point.value.is_finite() {
                return Ok(T::from_f32(f32::NAN));
            }
            // Between two steps, the kick that ends one also begins the next.
            let (kick, onward) = if later_steps > 0 {
                (per_stride + per_stride, stride)
            } else {
                (per_stride, T::ZERO)
            };
            let new = to.point.position.as_mut().iter_mut().zip(to.momentum.as_mut());
            for ((y, q), &h) in new.zip(to.point.subgradient.as_ref()) {
                *q = *q - drift.at(*y, h) * kick;
                *y = *y + onward * *q;
            }
        }
        let momenta = [from.momentum.as_ref(), to.momentum.as_ref()];
        let slowing = sum_of(momenta, |[p, q]| (p - q) * (p + q));
        Ok((from.point.value - to.point.value + T::from_f32(0.5) * slowing).exp())
    }
}

/// [`Metropolis`] with its coefficients worked out.
#[derive(Clone, Copy, Debug)]
pub struct MetropolisKernel<T> {
    settings: Metropolis<T>,
    leap: Leap<T>,
    /// The weights of the old noise and the new.
    kept: T,
    fresh: T,
}

impl<T: Real> MetropolisKernel<T> {
    /// Proposes a move, and accepts or rejects it.
    #[inline(always)]
    pub fn step<P: Potential<T> + ?Sized, B: AsRef<[T]> + AsMut<[T]>>(
        &self,
        walker: &mut Walker<T, B>,
        potential: &mut P,
        noise: &mut impl Noise,
    ) -> Result<Outcome<T>, StepError<P::Error>> {
        walker.check(potential.dimension())?;
        self.refresh(walker, noise);
        let first = self
            .leap
            .take(&walker.current, &mut walker.trial, potential)
            .map_err(StepError::Potential)?;
        let ratio = if is_far_below(first, walker.threshold) {
            self.retry(walker, potential).map_err(StepError::Potential)?
        } else {
            first
        };
        let verdict = if walker.threshold.abs() < ratio {
            walker.threshold = walker.threshold / ratio;
            mem::swap(&mut walker.current, &mut walker.trial);
            Verdict::Accepted
        } else {
            walker.current.momentum.as_mut().iter_mut().for_each(|p| *p = -*p);
            match ratio >= T::ZERO {
                true => Verdict::Rejected,
                false if walker.trial.point.value == T::INFINITY => Verdict::Excluded,
                false => Verdict::Undefined,
            }
        };
        Ok(Outcome { verdict, acceptance: first.at_most(T::ONE).only_where(first >= T::ZERO) })
    }

    #[inline(always)]
    fn refresh<B: AsMut<[T]>>(&self, walker: &mut Walker<T, B>, noise: &mut impl Noise) {
        let normals = walker.trial.momentum.as_mut();
        noise.fill(normals);
        for (p, &normal) in walker.current.momentum.as_mut().iter_mut().zip(&*normals) {
            *p = self.kept * *p + self.fresh * normal;
        }
        // Any shift round the circle keeps the threshold uniform. The random part keeps it ergodic.
        let half = T::from_f32(0.5);
        let shift = half * self.fresh * self.fresh * (T::ONE + half * T::from_f32(noise.normal()));
        let wrap =
            |value: T| value - T::from_f32(2.0).copysign(value).only_where(value.abs() > T::ONE);
        walker.threshold = wrap(wrap(walker.threshold + shift));
    }

    /// Sets the trial to the coarsest proposal that is not far below the level, and returns its
    /// density ratio, or zero if that move could not be reversed.
    #[cold]
    fn retry<P: Potential<T> + ?Sized, B: AsRef<[T]> + AsMut<[T]>>(
        &self,
        walker: &mut Walker<T, B>,
        potential: &mut P,
    ) -> Result<T, P::Error> {
        let Walker { current, threshold, trial, reverse } = walker;
        for retry in 1..=self.settings.retries {
            let ratio = self.settings.leap(retry).take(current, trial, potential)?;
            if is_far_below(ratio, *threshold) {
                continue;
            }
            for coarser in (0..retry).take_while(|_| threshold.abs() < ratio) {
                let leap = self.settings.leap(coarser);
                let back = Leap { stride: -leap.stride, ..leap }.take(trial, reverse, potential)?;
                if !is_far_below(back, *threshold / ratio) {
                    return Ok(T::ZERO);
                }
            }
            return Ok(ratio);
        }
        Ok(T::ZERO)
    }
}

#[inline(always)]
fn is_far_below<T: Real>(ratio: T, threshold: T) -> bool {
    ratio < T::from_f32(FAR_BELOW) * threshold.abs()
}
