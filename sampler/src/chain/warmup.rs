//! The plan of warm-up, window by window.
//!
//! After the *approach*, *shaping* windows run Metropolis, whatever the method, and each ends with a
//! new whitening. They stay short while the potential is still falling, and then double until one is
//! long enough for the chain to mix in. *Tuning* windows run the chosen method under the last
//! whitening, and settle its step size and thinning.

use serde::{Deserialize, Serialize};
use sgtula_core::approach::QUIET_STEPS;
use sgtula_core::shaping::{self, FIRST_STEP_SIZE, FIRST_WINDOW, LEAST_MOVES};
use sgtula_core::{Metropolis, StepAdaptation};

use super::mover::Mover;
use super::window::{Motion, Window};
use crate::unadjusted::Step;
use crate::whitening::Evidence;
use crate::{Error, Preconditioner, Settings, bias};

const MAX_APPROACH: u64 = 3000;
const FIRST_SHAPING: Stage = Stage::Shaping { steps: FIRST_WINDOW as u64, repeats: 0 };
/// Windows that are repeated because the chain is still on its way in.
const MAX_REPEATS: u32 = 200;
/// The mixing times that the last shaping window must last.
const SHAPING_TIMES: f64 = 48.0;
const MAX_BIAS_ROUNDS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Approaching { quiet_steps: u32 },
    Shaping { steps: u64, repeats: u32 },
    Tuning { rounds: u32 },
    Done,
}

/// What warm-up has found so far, besides the whitening.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Tuning {
    pub stage: Stage,
    pub step_size: f64,
    pub friction: f64,
    /// The steps that it takes to lose most of the correlation.
    pub mixing_time: f64,
}

impl Tuning {
    pub fn new(settings: &Settings) -> Self {
        let is_whitened = settings.preconditioner != Preconditioner::None;
        let stage = if is_whitened { Stage::Approaching { quiet_steps: 0 } } else { FIRST_SHAPING };
        let mut tuning =
            Self { stage, step_size: FIRST_STEP_SIZE, friction: most_friction(), mixing_time: 1.0 };
        if !is_whitened && settings.step_size.is_some() {
            tuning.begin_tuning(settings);
        }
        tuning
    }

    /// Goes back to shaping, with a window that is long enough to see a mixing time of `thin`.
    pub fn reopen(&mut self, settings: &Settings, thin: u64) {
        self.mixing_time = thin as f64;
        self.stage = match Self::new(settings).stage {
            stage @ Stage::Tuning { .. } => stage,
            _ => Stage::Shaping { steps: 128 * thin, repeats: MAX_REPEATS },
        };
    }

    pub fn metropolis(&self) -> Metropolis {
        Metropolis { friction: self.friction, ..Metropolis::new(self.step_size) }
    }

    /// Takes one step of the approach.
    pub(super) fn approach(&mut self, mover: &mut Mover) -> Result<(), Error> {
        let Stage::Approaching { quiet_steps } = &mut self.stage else { return Ok(()) };
        *quiet_steps = if mover.approach_step()? { *quiet_steps + 1 } else { 0 };
        if *quiet_steps >= QUIET_STEPS || mover.steps >= MAX_APPROACH {
            self.stage = FIRST_SHAPING;
        }
        Ok(())
    }

    /// The window that comes next, unless warm-up is over.
    pub(super) fn open(&self, mover: &Mover, settings: &Settings) -> Result<Option<Window>, Error> {
        let dimension = mover.target.model.dimension;
        let adapting = || {
            // The shorter the steps, the more of them a rejection undoes.
            let rejections = 0.26 * (2.0 * self.step_size).powf(0.15).clamp(0.25, 1.0);
            let adaptation = StepAdaptation::new(self.step_size, 1.0 - rejections)?;
            Ok::<_, Error>(Motion::Adapting(adaptation, self.metropolis()))
        };
        Ok(Some(match self.stage {
            Stage::Shaping { steps, .. } => {
                let points = steps.min(Evidence::points_wanted(dimension, settings.preconditioner));
                let evidence = (settings.preconditioner != Preconditioner::None)
                    .then(|| Evidence::new(dimension, settings.preconditioner));
                Window::new(mover, adapting()?, evidence, points, steps.div_ceil(points))
            }
            Stage::Tuning { rounds } => {
                // The bias measure is noisy, so after a rough first window they are long.
                let is_fine = rounds > 0 && settings.step_size.is_none();
                let (motion, points) = match Step::new(settings, dimension, self.step_size) {
                    Some(step) => (
                        Motion::Unadjusted(step, bias::BiasTerms::new(dimension)),
                        if is_fine { 1024 } else { 256 },
                    ),
                    None if settings.step_size.is_some() => (Motion::Fixed(self.metropolis()), 96),
                    None => (adapting()?, 48),
                };
                let stride = (self.mixing_time.round() as u64).clamp(1, settings.max_stride());
                let owed = settings.min_warmup.saturating_sub(mover.steps).div_ceil(stride);
                // Bounded, since a cancelled run resumes from the start of its window.
                Window::new(mover, motion, None, owed.clamp(points, 4096), stride)
            }
            Stage::Approaching { .. } | Stage::Done => return Ok(None),
        }))
    }

    /// Learns from a window that is over.
    pub(super) fn close(
        &mut self,
        window: Window,
        mover: &mut Mover,
        settings: &Settings,
    ) -> Result<(), Error> {
        if let Motion::Adapting(adaptation, _) = &window.motion {
            self.step_size = adaptation.result();
        }
        self.mixing_time = window.mixing_time();
        match self.stage {
            Stage::Shaping { steps, repeats } => {
                self.close_shaping(window, mover, settings, steps, repeats)?
            }
            Stage::Tuning { rounds } => self.close_tuning(&window, mover.steps, settings, rounds),
            Stage::Approaching { .. } | Stage::Done => {}
        }
        Ok(())
    }

    fn close_shaping(
        &mut self,
        window: Window,
        mover: &mut Mover,
        settings: &Settings,
        steps: u64,
        repeats: u32,
    ) -> Result<(), Error> {
        let dimension = mover.target.model.dimension;
        let has_moved = window.accepted >= LEAST_MOVES.into();
        if window.points == Evidence::points_wanted(dimension, settings.preconditioner) {
            self.tune_friction(&window);
            self.stage = Stage::Shaping { steps: 2 * steps, repeats };
            let has_mixed = has_moved && SHAPING_TIMES * self.mixing_time <= steps as f64;
            if has_mixed || window.stride >= settings.max_stride() {
                self.begin_tuning(settings);
            }
        } else {
            let change = mover.walker.current.point.value - window.first_value;
            let is_arriving = shaping::is_arriving(change, dimension) || !has_moved;
            self.stage = if is_arriving && repeats < MAX_REPEATS {
                Stage::Shaping { steps, repeats: repeats + 1 }
            } else {
                Stage::Shaping { steps: 2 * steps, repeats }
            };
        }
        match window.evidence {
            Some(evidence) if has_moved => mover.rebase(evidence.estimate(&mover.target.whitening)),
            _ => Ok(()),
        }
    }

    fn close_tuning(&mut self, window: &Window, steps: u64, settings: &Settings, rounds: u32) {
        let has_mixed = self.mixing_time <= 2.5 * window.stride as f64
            || window.stride >= settings.max_stride();
        let is_settled = match &window.motion {
            Motion::Unadjusted(.., terms)
                if settings.step_size.is_none() && rounds < MAX_BIAS_ROUNDS =>
            {
                self.tune_bias(terms, window) && rounds > 0
            }
            Motion::Adapting(..)
                if !has_mixed && self.mixing_time > 8.0 && steps < 128 * settings.max_stride() =>
            {
                // Shaping ended on a window that only seemed to mix.
                self.stage = Stage::Shaping { steps, repeats: MAX_REPEATS };
                return;
            }
            _ => true,
        };
        self.stage = if has_mixed && is_settled && steps >= settings.min_warmup {
            Stage::Done
        } else {
            Stage::Tuning { rounds: rounds.saturating_add(1) }
        };
    }

    fn begin_tuning(&mut self, settings: &Settings) {
        self.stage = Stage::Tuning { rounds: 0 };
        if settings.method.unadjusted().is_some() {
            // On a standard normal, the bias is λ/2 and the mixing time about 1/λ.
            self.step_size =
                settings.step_size.unwrap_or((0.25 * self.step_size).min(2.0 * bias::GOAL));
            self.mixing_time = self.step_size.recip().min(32.0);
        } else {
            self.step_size = settings.step_size.unwrap_or(self.step_size);
        }
    }

    /// Noise should last about as long as the slowest quantity takes to forget.
    fn tune_friction(&mut self, window: &Window) {
        let stride = (2.0 * self.step_size).sqrt();
        let fitting = 1.5 / (window.quantity_time() * stride);
        let steps = window.points * window.stride;
        let least = shaping::wall_friction(window.excluded, steps, self.step_size);
        self.friction = (self.friction * fitting).sqrt().clamp(0.05, most_friction()).max(least);
    }

    /// Moves the step size towards [`bias::GOAL`], and returns whether it was near enough already.
    fn tune_bias(&mut self, terms: &bias::BiasTerms, window: &Window) -> bool {
        let effective_draws =
            window.points as f64 * (0.6 * window.stride as f64 / self.mixing_time).min(1.0);
        let measure = bias::measure(&[terms], effective_draws, bias::UNADJUSTED_CAUTION);
        let (step_size, is_near) = bias::retune(self.step_size, measure);
        self.mixing_time *= self.step_size / step_size;
        self.step_size = step_size;
        is_near
    }
}

/// The default, which suits a target that is as round as a standard normal.
fn most_friction() -> f64 {
    Metropolis::new(FIRST_STEP_SIZE).friction
}
