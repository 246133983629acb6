//! Warm-up, sampling and the verdict.
//!
//! After the *approach*, *shaping* windows each end with a new whitening, and grow until the chains mix
//! in one. *Tuning* windows then settle the step size. All chains share the scales and the step
//! size.

use std::ops::ControlFlow;
use std::time::Duration;

use sgtula_sampler::{bias, unadjusted};
use sgtula_wgpu::{ChainSettings, Chains, Moments};

use crate::{Error, Gpu, Problem, Settings, Summary, Target, estimates};

const WINDOW_DRAWS: u32 = 64;
const FIRST_STEP_SIZE: f64 = 0.02;
/// Times are steps times the step size. A standard normal chain forgets its place in about 2.
const FIRST_WINDOW_TIME: f64 = 2.0;
const LONGEST_WINDOW_TIME: f64 = 1000.0;
/// The pull to its centre holds a chain within about ten deviations of it, which it covers in this
/// time. So chains that are still on their way need more windows, and not longer ones.
const TRAVEL_TIME: f64 = 8.0;
const MOST_SHAPING_WINDOWS: u32 = 256;
const MOST_TUNING_WINDOWS: u32 = 8;
/// The times that a chain must forget its place: in the last window of warm-up, and in each half of the
/// run. R-hat comes to about 1 + 1/(2 · that).
const FORGETTINGS_IN_WINDOW: f64 = 4.0;
const FORGETTINGS_IN_HALF: f64 = 80.0;
/// The effective draws, over all chains, that it takes to measure the bias well enough to tune by.
const TUNING_DRAWS: f64 = 2048.0;

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// Counted from 1.
    pub attempt: u32,
    /// Each chain's steps so far.
    pub steps: u64,
    /// The share of this attempt's draws that has been taken, once warm-up is over.
    pub share: Option<f64>,
}

/// The result of a run.
#[derive(Debug)]
pub struct Sampled {
    /// The moments and the verdict. There are no quantiles.
    pub summary: Summary,
    /// The chains where they ended. Their positions are one independent draw each.
    pub chains: Chains,
}

/// Samples `target`. Check [`Summary::converged`] before you use the result.
pub fn sample(gpu: &Gpu, target: &Target, settings: &Settings) -> Result<Sampled, Error> {
    sample_watched(gpu, target, settings, |_| ControlFlow::Continue(()))
}

/// The same, calling `watch` after each dispatch. If that breaks, the run is cancelled.
pub fn sample_watched(
    gpu: &Gpu,
    target: &Target,
    settings: &Settings,
    mut watch: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Sampled, Error> {
    let starts = settings.check().and_then(|()| settings.starts(target.dimension));
    let starts = &starts.map_err(sgtula_wgpu::Error::Invalid)?;
    let Settings { scheme, inverse_temperature, seed, .. } = *settings;
    let reach = unadjusted::reach(scheme, target.dimension);
    let mut run = Run {
        chains: gpu
            .chains(target, &ChainSettings { scheme, inverse_temperature, reach, seed, starts })?,
        settings,
        watch: &mut watch,
        step_size: FIRST_STEP_SIZE,
        forgetting_time: FIRST_WINDOW_TIME,
        attempt: 1,
    };
    // Until the scales are known, the pull of μ = 1 keeps the chains from straying.
    run.shape()?;
    run.chains.set_mu(unadjusted::MU);
    run.tune()?;
    Ok(Sampled { summary: run.sample()?, chains: run.chains })
}

struct Run<'a> {
    chains: Chains,
    settings: &'a Settings,
    watch: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
    step_size: f64,
    /// That of the slowest coordinate.
    forgetting_time: f64,
    attempt: u32,
}

impl Run<'_> {
    fn shape(&mut self) -> Result<(), Error> {
        let approach =
            self.chains.approach(|steps| (self.watch)(Progress { attempt: 1, steps, share: None }));
        approach?.continue_value().ok_or(Error::Cancelled)?;
        let mut time = FIRST_WINDOW_TIME;
        for _ in 0..MOST_SHAPING_WINDOWS {
            let moments = self.window(time, WINDOW_DRAWS)?;
            let moves: Vec<_> = estimates::whitening_moves(&moments).collect();
            let is_settled = moves
                .iter()
                .all(|[shift, stretch]| shift.abs() < 0.5 && (0.8..1.25).contains(stretch));
            self.chains.rewhiten(&self.chains.whitening().moved(moves))?;
            let has_mixed = estimates::memory(&moments) * FORGETTINGS_IN_WINDOW <= 1.0;
            let have_arrived = estimates::have_arrived(&moments);
            if have_arrived || time < TRAVEL_TIME {
                time *= 1.5;
            }
            if is_settled && has_mixed && have_arrived || time > LONGEST_WINDOW_TIME {
                break;
            }
        }
        Ok(())
    }

    fn tune(&mut self) -> Result<(), Error> {
        self.step_size = self.settings.step_size.unwrap_or(self.step_size);
        let forgettings =
            (TUNING_DRAWS / self.settings.chains as f64).max(2.0 * FORGETTINGS_IN_WINDOW);
        let draws = WINDOW_DRAWS.max(4 * forgettings as u32);
        for windows in 1.. {
            let moments = self.window(forgettings * self.forgetting_time, draws)?;
            let mut is_settled = true;
            // Chains that do not mix give no measure, and shorter steps would mix even less.
            let has_mixed = estimates::memory(&moments) < 1.0;
            if self.settings.step_size.is_none() && windows <= MOST_TUNING_WINDOWS && has_mixed {
                let effective_draws = self.settings.chains as f64 / estimates::memory(&moments);
                let measure = estimates::bias(&[moments], effective_draws);
                (self.step_size, is_settled) = bias::retune(self.step_size, measure);
            }
            if is_settled && self.chains.steps() >= self.settings.min_warmup {
                break;
            }
        }
        Ok(())
    }

    /// Warms up for about this long, and learns how soon the chains forget.
    fn window(&mut self, time: f64, draws: u32) -> Result<Moments, Error> {
        let thin = self.thin_for(time, draws);
        let moments = self.advance(draws, thin, None)?;
        self.learn_pace(&moments, draws, thin);
        Ok(moments)
    }

    fn learn_pace(&mut self, moments: &Moments, draws: u32, thin: u32) {
        let time = self.step_size * f64::from(draws) * f64::from(thin);
        // Of chains that have not mixed, all that is known is that they need longer.
        self.forgetting_time = (time * estimates::memory(moments).min(0.25)).max(1.0);
    }

    fn thin_for(&self, time: f64, draws: u32) -> u32 {
        let thin = time / (self.step_size * f64::from(draws));
        thin.ceil().clamp(1.0, self.settings.max_thin as f64) as u32
    }

    /// `half` says which half of the run this is, unless it is warm-up.
    fn advance(&mut self, draws: u32, thin: u32, half: Option<u8>) -> Result<Moments, Error> {
        let (attempt, before) = (self.attempt, self.chains.steps());
        let moments = self.chains.advance(self.step_size, draws, thin, |steps| {
            let done = steps as f64 / (f64::from(draws) * f64::from(thin));
            let share = half.map(|half| (f64::from(half) + done) / 2.0);
            (self.watch)(Progress { attempt, steps: before + steps, share })
        });
        moments?.ok_or(Error::Cancelled)
    }

    /// Makes attempts until one passes, or another would be no different.
    fn sample(&mut self) -> Result<Summary, Error> {
        let draws = self.settings.draws.div_ceil(2) as u32;
        let thin_of = |run: &Self| match run.settings.thin {
            Some(thin) => thin as u32,
            None => run.thin_for(FORGETTINGS_IN_HALF * run.forgetting_time, draws),
        };
        loop {
            let (thin, warmup) = (thin_of(self), self.chains.steps());
            let halves = [self.advance(draws, thin, Some(0))?, self.advance(draws, thin, Some(1))?];
            let summary = self.summary(&halves, draws, thin, warmup);
            self.learn_pace(&halves[1], draws, thin);
            let mut can_do_better = false;
            for problem in &summary.problems {
                match problem {
                    Problem::Undiagnosable { .. } | Problem::Model(_) => return Ok(summary),
                    Problem::Biased { bias } if self.settings.step_size.is_none() => {
                        self.step_size = bias::retune(self.step_size, *bias).0;
                        can_do_better = true;
                    }
                    Problem::Biased { .. } => {}
                    _ => can_do_better |= thin_of(self) > thin,
                }
            }
            if !can_do_better || self.attempt >= self.settings.attempts {
                return Ok(summary);
            }
            self.attempt += 1;
        }
    }

    fn summary(&self, halves: &[Moments; 2], draws: u32, thin: u32, warmup: u64) -> Summary {
        let (chains, steps, whitening) =
            (self.settings.chains, self.chains.steps(), self.chains.whitening());
        let statistics = estimates::statistics(halves, whitening, chains, draws);
        let least_ess =
            statistics.iter().map(|quantity| quantity.ess_bulk).fold(f64::NAN, f64::min);
        let bias = estimates::bias(halves, least_ess);
        let name = |coordinate| self.settings.name(coordinate);
        let mut problems = Problem::find(&statistics, steps - warmup, Some(bias), name);
        if halves.iter().any(|half| half.met_undefined) {
            let text = "The subgradient was NaN or overflowed, so some steps were skipped. Define it \
                        everywhere, or change variables.";
            problems.push(Problem::Model(text.into()));
        }
        let is_coarse = |index: &usize| {
            let spread = f64::from(whitening.scales[*index]).min(statistics[*index].sd);
            8.0 * f64::from(f32::EPSILON * whitening.centres[*index].abs()) > spread
        };
        problems.extend((0..statistics.len()).find(is_coarse).map(|index| {
            Problem::Model(format!(
                "{} is too far from zero for f32 to resolve its spread. Shift it in the target.",
                name(index)
            ))
        }));
        Summary {
            problems,
            statistics,
            bias,
            draws: 2 * u64::from(draws),
            thin: thin.into(),
            attempts: self.attempt,
            evaluations: steps * chains as u64,
            warmup,
            step_size: self.step_size,
            acceptance: 1.0,
            undefined: 0,
            rank: 0,
            diagnostics_time: Duration::ZERO,
            chains,
        }
    }
}
