//! Finding the step size at which a given share of proposals is accepted.

use crate::{Error, Metropolis, Real};

/// Stochastic approximation of ln λ.
///
/// The gain falls only when the error changes sign (Kesten's rule), so a first guess that is wrong
/// by many orders of magnitude is left behind in a few dozen steps.
#[derive(Clone, Copy, Debug)]
pub struct StepAdaptation<T> {
    target: T,
    step_size: T,
    average: T,
    crossings: T,
    gain: T,
    was_above: bool,
}

impl<T: Real> StepAdaptation<T> {
    /// Starts from `step_size`, and aims at a mean acceptance probability of `target`.
    pub fn new(step_size: T, target: T) -> Result<Self, Error> {
        Metropolis::new(step_size).kernel()?;
        Error::check_setting(T::ZERO < target && target < T::ONE, "target", "between 0 and 1")?;
        let (crossings, gain) = (T::ZERO, T::ONE);
        Ok(Self { target, step_size, average: step_size, crossings, gain, was_above: true })
    }

    /// Takes in the acceptance probability of a step.
    #[inline]
    pub fn update(&mut self, acceptance: T) {
        let is_above = acceptance > self.target;
        if is_above != self.was_above {
            self.was_above = is_above;
            self.crossings = self.crossings + T::ONE;
            let root = (self.crossings + T::ONE).sqrt();
            self.gain = T::ONE / (root * root.sqrt());
        }
        // Scaled so that a step size that is far too small grows as fast whatever the target.
        let error = (acceptance - self.target) / (T::ONE - self.target);
        let change = (error * self.gain * T::from_f32(0.5)).at_least(-T::from_f32(2.0));
        let [least, most] = Metropolis::<T>::STEP_SIZES.map(T::from_f32);
        self.step_size = (self.step_size * change.exp()).at_least(least).at_most(most);
        self.average = self.average + (self.step_size - self.average) / (self.crossings + T::ONE);
    }

    /// The step size to try next.
    #[inline]
    pub fn step_size(&self) -> T {
        self.step_size
    }

    /// The step size to keep when adaptation ends: an average of the later ones.
    pub fn result(&self) -> T {
        self.average
    }
}
