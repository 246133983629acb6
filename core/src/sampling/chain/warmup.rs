//! The plan of warm-up.
//!
//! After the *approach*, *shaping* windows each end with a new frame. They stay short while the
//! potential is still falling, and then double. A last *tuning* window settles the step size.

use super::ChainSettings;
use super::frame::Frame;
use crate::shaping::{self, FIRST_STEP_SIZE, FIRST_WINDOW, LEAST_MOVES};
use crate::{Error, Metropolis, Moments, Outcome, Point, Real, StepAdaptation, Verdict, approach};

const MAX_APPROACH: u32 = 500;
/// Windows that are repeated because the chain is still on its way in.
const MAX_REPEATS: u32 = 100;
/// A window of so many steps is taken to have mixed.
const LONG_WINDOW: u32 = 256;
const ACCEPTANCE: f32 = 0.8;
const LEAST_FRICTION: f32 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Approaching { quiet_steps: u32 },
    Shaping { repeats: u32 },
    Tuning,
    Done,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WarmUp<T> {
    pub stage: Stage,
    /// For the next step.
    pub metropolis: Metropolis<T>,
    /// [`ChainSettings::warm_up`].
    budget: u32,
    window: Window<T>,
}

#[derive(Clone, Copy, Debug)]
struct Window<T> {
    len: u32,
    steps: u32,
    accepted: u32,
    excluded: u32,
    first_value: T,
    adaptation: StepAdaptation<T>,
}

impl<T: Real> Window<T> {
    fn new(len: u32, step_size: T, first_value: T) -> Result<Self, Error> {
        let adaptation = StepAdaptation::new(step_size, T::from_f32(ACCEPTANCE))?;
        Ok(Self { len, steps: 0, accepted: 0, excluded: 0, first_value, adaptation })
    }
}

impl<T: Real> WarmUp<T> {
    pub fn new(settings: &ChainSettings) -> Result<Self, Error> {
        let is_valid = (100..=1_000_000).contains(&settings.warm_up);
        Error::check_setting(is_valid, "warm_up", "from 100 to 1e6")?;
        let step_size = T::from_f64(FIRST_STEP_SIZE);
        Ok(Self {
            stage: Stage::Approaching { quiet_steps: 0 },
            metropolis: Metropolis { retries: settings.retries, ..Metropolis::new(step_size) },
            budget: settings.warm_up,
            window: Window::new(MAX_APPROACH, step_size, T::ZERO)?,
        })
    }

    /// Counts a step of the approach, which ended at a potential of `value`.
    pub fn count_approach(&mut self, was_quiet: bool, value: T) -> Result<(), Error> {
        let Stage::Approaching { quiet_steps } = &mut self.stage else { return Ok(()) };
        *quiet_steps = if was_quiet { *quiet_steps + 1 } else { 0 };
        self.window.steps += 1;
        if *quiet_steps >= approach::QUIET_STEPS || self.window.steps >= self.window.len {
            self.stage = Stage::Shaping { repeats: 0 };
            self.window = Window::new(FIRST_WINDOW, self.metropolis.step_size, value)?;
        }
        Ok(())
    }

    /// Learns from a Metropolis step that ended at `point`. `moments` holds the window's positions
    /// and gradients.
    pub fn learn<B: AsRef<[T]> + AsMut<[T]>>(
        &mut self,
        outcome: Outcome<T>,
        point: &mut Point<T, B>,
        frame: &mut Frame<B>,
        [positions, gradients]: [&mut Moments<B>; 2],
    ) -> Result<(), Error> {
        let window = &mut self.window;
        window.steps += 1;
        window.accepted += u32::from(outcome.verdict == Verdict::Accepted);
        window.excluded += u32::from(outcome.verdict == Verdict::Excluded);
        window.adaptation.update(shaping::adaptation_signal(outcome));
        let is_over = window.steps >= window.len;
        self.metropolis.step_size =
            if is_over { window.adaptation.result() } else { window.adaptation.step_size() };
        let Stage::Shaping { repeats } = self.stage else {
            self.stage = if is_over { Stage::Done } else { self.stage };
            return Ok(());
        };
        positions.add(point.position.as_ref())?;
        gradients.add(point.subgradient.as_ref())?;
        if !is_over {
            return Ok(());
        }

        let Window { len, accepted, first_value, .. } = *window;
        let has_moved = accepted >= LEAST_MOVES;
        let is_arriving = !has_moved
            || shaping::is_arriving(point.value - first_value, point.position.as_ref().len());
        if has_moved {
            let has_mixed = len >= LONG_WINDOW && !is_arriving;
            self.fit_friction(frame.refit([positions, gradients], has_mixed, point));
        }
        positions.clear();
        gradients.clear();
        let (stage, len) = if is_arriving && len == FIRST_WINDOW && repeats < MAX_REPEATS {
            (Stage::Shaping { repeats: repeats + 1 }, len)
        } else if 4 * len <= self.budget {
            (self.stage, 2 * len)
        } else {
            (Stage::Tuning, self.budget / 4)
        };
        (self.stage, self.window) =
            (stage, Window::new(len, self.metropolis.step_size, point.value)?);
        Ok(())
    }

    /// Noise should last about as long as the widest coordinate takes to cross.
    fn fit_friction(&mut self, widest: T) {
        let step_size = self.metropolis.step_size;
        let [excluded, steps] = [self.window.excluded, self.window.steps].map(u64::from);
        let least = shaping::wall_friction(excluded, steps, step_size);
        let fitting = Metropolis::new(step_size).friction / T::ONE.at_least(widest);
        self.metropolis.friction = fitting.at_least(T::from_f32(LEAST_FRICTION)).at_least(least);
    }
}
