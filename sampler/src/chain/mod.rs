//! One chain, as a machine that can stop after any step.

mod mover;
mod saved;
mod start;
mod target;
mod warmup;
mod window;

use serde::{Deserialize, Serialize};
use sgtula_core::{Noise, StepKey, Verdict};

use mover::Mover;
pub(crate) use saved::SavedChain;
use saved::SavedMover;
pub(crate) use target::Best;
use target::Target;
pub(crate) use warmup::Stage;
use warmup::Tuning;
use window::Window;

use crate::batches::Batches;
use crate::bias::BiasTerms;
use crate::draws::Store;
use crate::model::Model;
use crate::unadjusted::Step;
use crate::whitening::Whitening;
use crate::{Error, Keep, Settings};

/// What a chain uses random numbers for.
enum Stream {
    Noise,
    Start,
    Batch,
}

fn stream_key(settings: &Settings, index: usize, stream: Stream) -> StepKey {
    StepKey {
        seed: settings.seed,
        stream: (stream as u64) << 32 | index as u64,
        step: 0,
        offset: 0,
    }
}

/// What has been seen since warm-up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub steps: u64,
    pub draws: u64,
    pub accepted: u64,
    pub undefined: u64,
    pub bias: BiasTerms,
    /// If the draws themselves are not kept.
    pub batches: Option<Batches>,
}

impl Tally {
    fn new(model: &Model, keep: Keep) -> Self {
        Self {
            steps: 0,
            draws: 0,
            accepted: 0,
            undefined: 0,
            bias: BiasTerms::new(model.dimension),
            batches: (keep == Keep::Summaries).then(|| Batches::new(model.quantities)),
        }
    }
}

pub(crate) struct Chain<'a> {
    pub mover: Mover<'a>,
    pub tuning: Tuning,
    pub tally: Tally,
    pub store: Option<Store>,
    /// A window under way, and the state from which it began, which is what a checkpoint keeps.
    window: Option<(Window, SavedMover)>,
}

impl<'a> Chain<'a> {
    pub fn start(model: Model<'a>, settings: &Settings, index: usize) -> Result<Self, Error> {
        let tally = Tally::new(&model, settings.keep);
        let unset = Whitening::diagonal(Vec::new(), Vec::new());
        let batch = stream_key(settings, index, Stream::Batch);
        let mut target = Target::new(model, settings.inverse_temperature, unset, batch);
        let current = start::find(&mut target, settings, index)?;
        let momentum = current.position.clone();
        let mut mover =
            Mover::new(target, current, momentum, 0.5, stream_key(settings, index, Stream::Noise));
        mover.noise.fill(&mut mover.walker.current.momentum);
        Ok(Self { mover, tuning: Tuning::new(settings), tally, store: None, window: None })
    }

    /// Takes up to `budget` steps of warm-up, and returns whether that is over.
    pub fn warm_up(&mut self, settings: &Settings, mut budget: u64) -> Result<bool, Error> {
        while self.tuning.stage != Stage::Done {
            if let Stage::Approaching { .. } = self.tuning.stage {
                let Some(left) = budget.checked_sub(1) else { return Ok(false) };
                budget = left;
                self.tuning.approach(&mut self.mover)?;
            } else if !self.finish_window(settings, &mut budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes up to `budget` steps off it, and returns whether they completed a window.
    pub fn finish_window(&mut self, settings: &Settings, budget: &mut u64) -> Result<bool, Error> {
        if self.window.is_none() {
            self.window = self
                .tuning
                .open(&self.mover, settings)?
                .map(|window| (window, SavedMover::of(&mut self.mover)));
        }
        if let Some((window, _)) = &mut self.window
            && !window.advance(&mut self.mover, budget)?
        {
            return Ok(false);
        }
        if let Some((window, _)) = self.window.take() {
            self.tuning.close(window, &mut self.mover, settings)?;
        }
        Ok(true)
    }

    /// Takes up to `budget` steps of sampling, and returns whether the chain has all its draws.
    pub fn sample(&mut self, settings: &Settings, thin: u64, budget: u64) -> Result<bool, Error> {
        let Self { mover, tuning, tally, store, .. } = self;
        let unadjusted = Step::new(settings, mover.target.model.dimension, tuning.step_size);
        let kernel = tuning.metropolis().kernel()?;
        let mut until_draw = thin - tally.steps % thin;
        for _ in 0..budget.min((settings.draws * thin).saturating_sub(tally.steps)) {
            let verdict = match unadjusted {
                Some(step) => mover.unadjusted_step(&step)?,
                None => mover.adjusted_step(&kernel)?.verdict,
            };
            tally.steps += 1;
            tally.accepted += u64::from(verdict == Verdict::Accepted);
            tally.undefined += u64::from(verdict == Verdict::Undefined);
            until_draw -= 1;
            if until_draw > 0 {
                continue;
            }
            until_draw = thin;
            mover.vectorised(
                #[inline(always)]
                |Mover { target, walker, .. }| {
                    let current = &walker.current.point;
                    let draw = target.identify(&current.position);
                    store.as_mut().map_or(Ok(()), |store| store.push(draw))?;
                    tally.batches.as_mut().map_or(Ok(()), |batches| batches.add(draw))?;
                    Ok::<_, Error>(tally.bias.add(current, unadjusted)?)
                },
            )?;
            tally.draws += 1;
        }
        Ok(tally.draws >= settings.draws)
    }

    /// Forgets the draws, which the store still holds, and goes back to warm-up.
    pub fn reopen(&mut self, settings: &Settings, thin: u64) {
        self.tally = Tally::new(&self.mover.target.model, settings.keep);
        self.tuning.reopen(settings, thin);
    }
}
