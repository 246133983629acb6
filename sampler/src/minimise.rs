//! Minimising, by sampling at a rising inverse temperature.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use sgtula_core::Oracle;

use crate::chain::{Best, Chain, Stage};
use crate::model::Model;
use crate::parallel::{advance_all, threads_or_cores};
use crate::settings::check_inverse_temperature;
use crate::{Error, Sampleable, Settings, Start};

/// The most by which β rises from one stage to the next.
const RISE: f64 = 1.5;

/// The settings of a minimisation.
#[derive(Clone, Debug, PartialEq)]
pub struct Annealing {
    /// How many chains to run.
    pub starts: usize,
    /// Where they begin.
    pub start: Start,
    /// The first β. Barriers much higher than its inverse are not crossed.
    pub first_inverse_temperature: f64,
    /// The last β. The result is within about d/β of a local minimum's value.
    pub last_inverse_temperature: f64,
    /// The steps at each β.
    pub stage_steps: u64,
    /// The seed of all randomness.
    pub seed: u64,
    /// By default, one per core. The result does not depend on it.
    pub threads: Option<usize>,
}

impl Default for Annealing {
    fn default() -> Self {
        Self {
            starts: 8,
            start: Start::default(),
            first_inverse_temperature: 0.1,
            last_inverse_temperature: 1e10,
            stage_steps: 512,
            seed: 0,
            threads: None,
        }
    }
}

/// The best point that any start evaluated.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Minimum {
    /// The point.
    pub position: Vec<f64>,
    /// The potential there.
    pub value: f64,
    /// The best value of each start. If few agree with the best, a lower one may well exist.
    pub values: Vec<f64>,
    /// The potential's evaluations in all chains.
    pub evaluations: u64,
}

/// A chain, and how many stages it has finished.
type Descent<'a> = (Chain<'a>, u32);

impl Annealing {
    /// Looks for the potential's lowest point.
    pub fn minimise(&self, potential: &impl Sampleable) -> Result<Minimum, Error> {
        self.minimise_watched(potential, |_| ControlFlow::Continue(()))
    }

    /// [`Self::minimise`], with `watch` called on this thread about every 50 ms, with the share of
    /// stages done. If it breaks, the result is the best point so far.
    pub fn minimise_watched(
        &self,
        potential: &impl Sampleable,
        mut watch: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<Minimum, Error> {
        let exact = potential.oracle() == Oracle::Exact;
        sgtula_core::Error::check_setting(exact, "potential", "exact in value to be minimised")?;
        let settings = self.settings()?;
        let start = |index| Ok((Chain::start(Model::new(potential)?, &settings, index)?, 0));
        let descents = (0..self.starts).map(start).collect::<Result<_, Error>>()?;
        self.descend(descents, &settings, &mut watch)
    }

    fn settings(&self) -> Result<Settings, sgtula_core::Error> {
        let check = sgtula_core::Error::check_setting;
        let (first, last) = (self.first_inverse_temperature, self.last_inverse_temperature);
        check_inverse_temperature("first_inverse_temperature", first)?;
        check_inverse_temperature("last_inverse_temperature", last)?;
        check(first <= last, "last_inverse_temperature", "at least the first")?;
        check((1..=1024).contains(&self.starts), "starts", "from 1 to 1024")?;
        check((16..=1_000_000_000).contains(&self.stage_steps), "stage_steps", "from 16 to 1e9")?;
        let settings = Settings {
            inverse_temperature: first,
            start: self.start.clone(),
            seed: self.seed,
            threads: self.threads,
            max_thin: self.stage_steps.div_ceil(128),
            ..Settings::default()
        };
        settings.check().map(|()| settings)
    }

    fn descend(
        &self,
        mut descents: Vec<Descent>,
        settings: &Settings,
        watch: &mut dyn FnMut(f64) -> ControlFlow<()>,
    ) -> Result<Minimum, Error> {
        let range = self.last_inverse_temperature / self.first_inverse_temperature;
        let stages = range.log(RISE).ceil().max(1.0) as u32;
        let rise = range.powf(f64::from(stages).recip());
        for (Chain { mover, .. }, _) in &mut descents {
            mover.target.best = Some(Best { value: f64::INFINITY, position: Vec::new() });
            mover.walker.current.point.evaluate(&mut mover.target)?;
        }
        let finished = AtomicU64::new(0);
        let advance = |(chain, stage): &mut Descent, mut budget| {
            let is_over = match stage {
                0 => chain.warm_up(settings, budget)?,
                _ => chain.finish_window(settings, &mut budget)?,
            };
            if !is_over {
                return Ok(false);
            }
            finished.fetch_add(1, Ordering::Relaxed);
            *stage += 1;
            if *stage <= stages {
                chain.mover.cool(rise)?;
                chain.tuning.stage = Stage::Shaping { steps: self.stage_steps, repeats: 0 };
            }
            Ok(*stage > stages)
        };
        let total = f64::from(stages + 1) * self.starts as f64;
        let mut carry_on = || watch(finished.load(Ordering::Relaxed) as f64 / total).is_continue();
        advance_all(&mut descents, threads_or_cores(self.threads), &advance, &mut carry_on)?;

        let evaluations = descents.iter().map(|(chain, _)| chain.mover.target.batch.step).sum();
        let bests: Vec<Best> =
            descents.into_iter().filter_map(|(chain, _)| chain.mover.target.best).collect();
        let values = bests.iter().map(|best| best.value).collect();
        let best =
            bests.into_iter().min_by(|a, b| a.value.total_cmp(&b.value)).ok_or(Error::NoStart)?;
        Ok(Minimum { position: best.position, value: best.value, values, evaluations })
    }
}
