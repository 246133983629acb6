//! Schedules for the step size, the threshold and β₁. Each is a pure function of the step
//! number, counted from 0, so a resumed run needs no schedule state.

use core::f64::consts::PI;

use crate::Error;
use crate::error::Limits;
use crate::update::power;

/// The shape of the step size's fall after the warm-up. The paper names both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Decay {
    /// Half a cosine wave.
    #[default]
    Cosine,
    /// A straight line.
    Linear,
}

/// A linear warm-up, then a fall to a fraction of the peak.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepSizeSchedule {
    warmup_steps: u64,
    total_steps: u64,
    final_fraction: f64,
    decay: Decay,
}

impl StepSizeSchedule {
    /// Reaches the peak on the last warm-up step, and `final_fraction` of it on the last step.
    pub fn new(
        warmup_steps: u64,
        total_steps: u64,
        final_fraction: f64,
        decay: Decay,
    ) -> Result<Self, Error> {
        Error::check_setting(warmup_steps <= total_steps, "warmup_steps", "at most total_steps")?;
        Limits::FRACTION.check("final_fraction", final_fraction)?;
        Ok(Self { warmup_steps, total_steps, final_fraction, decay })
    }

    /// What to multiply the peak step size by. Past the end it stays at the final fraction.
    pub fn factor(&self, step: u64) -> f64 {
        let Some(since_warmup) = step.checked_sub(self.warmup_steps) else {
            return progress(step + 1, self.warmup_steps);
        };
        let done = progress(since_warmup.saturating_add(1), self.total_steps - self.warmup_steps);
        let left = match self.decay {
            Decay::Cosine => 0.5 * (1.0 + libm::cos(PI * done)),
            Decay::Linear => 1.0 - done,
        };
        self.final_fraction + (1.0 - self.final_fraction) * left
    }
}

/// A threshold that moves log-linearly and then stays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThresholdSchedule {
    start: f64,
    end: f64,
    steps: u64,
}

impl ThresholdSchedule {
    /// Where the paper's threshold starts.
    pub const PAPER_START: f64 = 3e-4;

    /// Is `start` at step 0, and `end` from step `steps` on.
    pub fn new(start: f64, end: f64, steps: u64) -> Result<Self, Error> {
        Limits::THRESHOLD.check("start", start)?;
        Limits::THRESHOLD.check("end", end)?;
        Ok(Self { start, end, steps })
    }

    /// The paper's: from 3e-4 to 1e-11 over the warm-up.
    pub fn paper(warmup_steps: u64) -> Self {
        Self { start: Self::PAPER_START, end: 1e-11, steps: warmup_steps }
    }

    /// The threshold ε.
    pub fn at(&self, step: u64) -> f64 {
        let done = progress(step, self.steps);
        between(libm::pow(self.start, 1.0 - done) * libm::pow(self.end, done), self.start, self.end)
    }
}

/// A β₁ that moves linearly and then stays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beta1Schedule {
    start: f64,
    end: f64,
    steps: u64,
}

impl Beta1Schedule {
    /// Is `start` at step 0, and `end` from step `steps` on.
    pub fn new(start: f64, end: f64, steps: u64) -> Result<Self, Error> {
        Limits::AVERAGING.check("start", start)?;
        Limits::AVERAGING.check("end", end)?;
        Ok(Self { start, end, steps })
    }

    /// β₁.
    pub fn at(&self, step: u64) -> f64 {
        let done = progress(step, self.steps);
        between(self.start * (1.0 - done) + self.end * done, self.start, self.end)
    }

    /// The product of β₁ over the steps before `step`, for
    /// [`crate::TheoPouLa::earlier_beta1_product`].
    pub fn product_before(&self, step: u64) -> f64 {
        let ramp = step.min(self.steps);
        let mut product = power(self.end, step - ramp);
        for earlier in 0..ramp {
            // The correction is 1 minus the product, so a smaller one changes nothing.
            if product < f64::EPSILON / 4.0 {
                return 0.0;
            }
            product *= self.at(earlier);
        }
        product
    }
}

fn progress(step: u64, steps: u64) -> f64 {
    if step < steps { step as f64 / steps as f64 } else { 1.0 }
}

/// Keeps rounding from taking an interpolated setting past its ends, and so out of its limits.
fn between(value: f64, start: f64, end: f64) -> f64 {
    value.max(start.min(end)).min(start.max(end))
}
