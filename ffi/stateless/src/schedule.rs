//! The schedules.

use sgtula_core::{Beta1Schedule, Decay, StepSizeSchedule, ThresholdSchedule};

use crate::boundary::{Refusal, boundary};
use crate::config::{Growable, SGTULA_AUTO, given, sgtula_theopoula_config};
use crate::pointer::{Array, Output};
use crate::status::sgtula_status;

/// The shape of the step size's fall: one of the SGTULA_DECAY values.
pub type sgtula_decay = u32;
/// Half a cosine wave.
pub const SGTULA_DECAY_COSINE: sgtula_decay = 1;
/// A straight line.
pub const SGTULA_DECAY_LINEAR: sgtula_decay = 2;

/// How settings change over a run. It is a function of the step number, and holds no state.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_schedule {
    /// The step size rises linearly to its peak over these.
    pub warmup_steps: u64,
    /// It has fallen to final_fraction of the peak by the last of these, and then stays.
    pub total_steps: u64,
    /// From 0 to 1; by default 0.05.
    pub final_fraction: f64,
    /// The threshold moves log-linearly from this to the config's over the warm-up. By default the
    /// paper's 3e-4; SGTULA_AUTO keeps it constant.
    pub first_threshold: f64,
    /// beta1 moves linearly from this to the config's. By default SGTULA_AUTO: it is constant.
    pub first_beta1: f64,
    /// The steps that beta1 takes to get there. By default the warm-up's.
    pub beta1_steps: u64,
    /// By default SGTULA_DECAY_COSINE.
    pub decay: sgtula_decay,
    /// Room for later versions.
    pub reserved: [u32; 15],
}
crate::growable!(sgtula_schedule);

/// The paper's schedule for a run of this length.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_default_schedule(warmup_steps: u64, total_steps: u64) -> sgtula_schedule {
    sgtula_schedule {
        warmup_steps,
        total_steps,
        final_fraction: 0.05,
        first_threshold: ThresholdSchedule::PAPER_START,
        first_beta1: SGTULA_AUTO,
        beta1_steps: warmup_steps,
        decay: SGTULA_DECAY_COSINE,
        reserved: [0; _],
    }
}

/// Gives what to multiply any peak step size by at this step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_schedule_factor(
    schedule: *const sgtula_schedule,
    step: u64,
    factor: *mut f64,
) -> sgtula_status {
    boundary(|| {
        // SAFETY: by the header's rules.
        let (schedule, factor) =
            unsafe { (Growable::read("schedule", schedule)?, Output::required("factor", factor)?) };
        schedule.factor(step).map(|value| factor.set(value))
    })
}

/// Gives SG-TheoPouLA's settings at this step. `base` has the peak step size and the final
/// threshold and beta1, and may not be `scheduled` itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_schedule_theopoula(
    schedule: *const sgtula_schedule,
    base: *const sgtula_theopoula_config,
    step: u64,
    scheduled: *mut sgtula_theopoula_config,
) -> sgtula_status {
    boundary(|| {
        // SAFETY: by the header's rules.
        let (schedule, config, scheduled) = unsafe {
            let schedule = Growable::read("schedule", schedule)?;
            (schedule, Growable::read("base", base)?, Output::required("scheduled", scheduled)?)
        };
        // In place, each step's factor would be applied on top of the last one's.
        scheduled.place().check_apart(&Array::new("base", base, 1)?)?;
        schedule.applied_to(config, step).map(|config| scheduled.set(config))
    })
}

impl sgtula_schedule {
    fn factor(&self, step: u64) -> Result<f64, Refusal> {
        let decay = match self.decay {
            SGTULA_DECAY_COSINE => Decay::Cosine,
            SGTULA_DECAY_LINEAR => Decay::Linear,
            _ => return Err(Refusal::invalid("decay", "one of the SGTULA_DECAY values")),
        };
        let Self { warmup_steps, total_steps, final_fraction, .. } = *self;
        Ok(StepSizeSchedule::new(warmup_steps, total_steps, final_fraction, decay)?.factor(step))
    }

    fn applied_to(
        &self,
        mut config: sgtula_theopoula_config,
        step: u64,
    ) -> Result<sgtula_theopoula_config, Refusal> {
        // So a peak that is out of range shows at the first step, and not at the warm-up's end.
        config.settings().kernel::<f64>(0)?;
        config.step_size *= self.factor(step)?;
        if let Some(first) = given(self.first_threshold) {
            let threshold = ThresholdSchedule::new(first, config.threshold, self.warmup_steps);
            config.threshold = threshold.map_err(renamed("first_threshold"))?.at(step);
        }
        if let Some(first) = given(self.first_beta1) {
            let beta1 = Beta1Schedule::new(first, config.beta1, self.beta1_steps);
            let beta1 = beta1.map_err(renamed("first_beta1"))?;
            config.beta1 = beta1.at(step);
            config.next_beta1 = beta1.at(step.saturating_add(1));
            config.earlier_beta1_product = beta1.product_before(step);
        }
        Ok(config)
    }
}

/// Puts the C name of a setting in the core's error.
fn renamed(name: &'static str) -> impl Fn(sgtula_core::Error) -> Refusal {
    move |error| {
        let Refusal(status, [_, verb, requirement]) = error.into();
        Refusal(status, [name, verb, requirement])
    }
}
