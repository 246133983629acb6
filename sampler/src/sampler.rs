//! Several chains, from their starts to a verdict.

use std::iter;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sgtula_core::Oracle;

use crate::chain::{Chain, SavedChain};
use crate::checkpoint::{Checkpoint, Directory};
use crate::draws::Store;
use crate::model::Model;
use crate::parallel::{advance_all, threads_or_cores};
use crate::{Draws, Error, Keep, Method, Sampleable, Settings, Summary};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// The steps of all chains so far.
    pub steps: u64,
    /// The draws of all chains so far, unless they are warming up.
    pub draws: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub number: u32,
    /// Known once every chain has warmed up.
    pub thin: Option<u64>,
    least_thin: u64,
    /// Once draws have been reported, they are never given up for a new attempt.
    is_final: bool,
}

/// Chains on one potential.
pub struct Sampler<'a> {
    settings: Settings,
    chains: Vec<Chain<'a>>,
    attempt: Attempt,
    directory: Option<Directory>,
    /// A file may then end in a part of a draw, and only the last checkpoint can be trusted.
    has_failed_write: bool,
}

impl<'a> Sampler<'a> {
    /// Chains whose draws stay in memory.
    pub fn new(potential: &(impl Sampleable + 'a), settings: Settings) -> Result<Self, Error> {
        let mut sampler = Self::started(potential, settings)?;
        sampler.open_stores(iter::repeat(0))?;
        Ok(sampler)
    }

    /// Chains that stream their draws to `directory`, and keep a checkpoint there. It is written
    /// every 30 seconds, and whenever [`Self::run`] returns.
    pub fn in_directory(
        potential: &(impl Sampleable + 'a),
        settings: Settings,
        directory: &Path,
    ) -> Result<Self, Error> {
        let mut sampler = Self::started(potential, settings)?;
        sampler.directory = Some(Directory::create(directory)?);
        sampler.save()?;
        sampler.open_stores(iter::repeat(0))?;
        Ok(sampler)
    }

    /// Continues the run in `directory`, as if it had never stopped. The potential and the settings
    /// must be the same, except for the draws and the threads.
    pub fn resume(
        potential: &(impl Sampleable + 'a),
        settings: Settings,
        directory: &Path,
    ) -> Result<Self, Error> {
        settings.check()?;
        let (directory, checkpoint) = Directory::open(directory)?;
        let refusal = |reason| Error::CannotResume { path: directory.checkpoint(), reason };
        if let Some(reason) = settings.conflict_with(&checkpoint.settings) {
            return Err(refusal(reason));
        }
        let (mut chains, mut checksums) = (Vec::new(), Vec::new());
        for (index, saved) in checkpoint.chains.into_iter().enumerate() {
            checksums.push(saved.checksum);
            let chain = saved.restore(model(potential, &settings)?, &settings, index)?;
            chains.push(chain.ok_or_else(|| {
                refusal("it was made with another potential or other data".into())
            })?);
        }
        // A chain that is ahead of the others can give its first draws, but not their summaries.
        let drawn = chains.iter().map(|chain| chain.tally.draws);
        let drawn = if settings.keep == Keep::Draws { drawn.min() } else { drawn.max() };
        if let Some(drawn) = drawn.filter(|&drawn| drawn > settings.draws) {
            return Err(refusal(format!(
                "it has {drawn} draws already, so ask for at least those"
            )));
        }
        let mut sampler = Self {
            settings,
            chains,
            attempt: checkpoint.attempt,
            directory: Some(directory),
            has_failed_write: false,
        };
        sampler.open_stores(checksums)?;
        Ok(sampler)
    }

    fn started(potential: &(impl Sampleable + 'a), settings: Settings) -> Result<Self, Error> {
        settings.check()?;
        let chains = (0..settings.chains)
            .map(|index| Chain::start(model(potential, &settings)?, &settings, index))
            .collect::<Result<_, _>>()?;
        let attempt = Attempt { number: 1, thin: None, least_thin: 1, is_final: false };
        Ok(Self { settings, chains, attempt, directory: None, has_failed_write: false })
    }

    fn open_stores(&mut self, checksums: impl IntoIterator<Item = u32>) -> Result<(), Error> {
        let quantities = self.quantities();
        for ((index, chain), checksum) in self.chains.iter_mut().enumerate().zip(checksums) {
            chain.store = match (self.settings.keep, &self.directory) {
                (Keep::Summaries, _) => None,
                (Keep::Draws, None) => Some(Store::in_memory(self.settings.draws, quantities)?),
                (Keep::Draws, Some(directory)) => Some(Store::in_file(
                    directory.draws(index),
                    chain.tally.draws * quantities as u64,
                    checksum,
                )?),
            };
        }
        Ok(())
    }

    /// Warms up, samples and judges the draws. See [`Summary::problems`] before trusting them.
    pub fn run(&mut self) -> Result<Summary, Error> {
        self.run_watched(|_| ControlFlow::Continue(()))
    }

    /// [`Self::run`], with `watch` called on this thread about every 50 ms. If it breaks, the run
    /// ends with [`Error::Cancelled`], and can be taken up again.
    pub fn run_watched(
        &mut self,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Summary, Error> {
        if self.has_failed_write {
            return Err(Error::EarlierWrite);
        }
        let outcome = self.attempt_until_converged(&mut watch);
        self.has_failed_write = matches!(outcome, Err(Error::File { .. }));
        outcome
    }

    fn attempt_until_converged(
        &mut self,
        watch: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Summary, Error> {
        loop {
            if self.attempt.thin.is_none() {
                self.advance(watch)?;
                self.attempt.thin = Some(self.settings.thin.unwrap_or_else(|| self.tuned_thin()));
            }
            self.advance(watch)?;
            let summary = Summary::of(&self.chains, self.draws(), &self.settings, self.attempt)?;
            let Settings { thin, max_thin, attempts, .. } = self.settings;
            let may_retry =
                thin.is_none() && summary.thin < max_thin && self.attempt.number < attempts;
            let Some(factor) =
                summary.more_thinning().filter(|_| may_retry && !self.attempt.is_final)
            else {
                self.attempt.is_final = true;
                return self.save().map(|()| summary);
            };
            self.chains.iter_mut().for_each(|chain| chain.reopen(&self.settings, summary.thin));
            let least_thin = (summary.thin as f64 * factor).ceil() as u64;
            self.attempt = Attempt {
                number: self.attempt.number + 1,
                thin: None,
                least_thin,
                is_final: false,
            };
            self.chains
                .iter_mut()
                .filter_map(|chain| chain.store.as_mut())
                .try_for_each(Store::rewind)?;
            // Now, so that the checkpoint never counts draws that have been overwritten.
            self.save()?;
        }
    }

    fn tuned_thin(&self) -> u64 {
        let total: f64 = self.chains.iter().map(|chain| chain.tuning.mixing_time).sum();
        let thin = (total / self.chains.len() as f64 + 0.3).round() as u64;
        thin.max(self.attempt.least_thin).min(self.settings.max_thin)
    }

    /// Takes every chain to the end of warm-up, or of sampling if that has begun.
    fn advance(&mut self, watch: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<(), Error> {
        let Attempt { number: attempt, thin, .. } = self.attempt;
        let counts = |chain: &Chain| [chain.mover.steps, chain.tally.draws];
        let totals = [0, 1].map(|count| {
            AtomicU64::new(self.chains.iter().map(|chain| counts(chain)[count]).sum())
        });
        loop {
            let (settings, began, mut is_cancelled) = (&self.settings, Instant::now(), false);
            let advance = |chain: &mut Chain, budget| {
                let before = counts(chain);
                let is_done = match thin {
                    Some(thin) => chain.sample(settings, thin, budget),
                    None => chain.warm_up(settings, budget),
                };
                for (total, (after, before)) in
                    totals.iter().zip(counts(chain).into_iter().zip(before))
                {
                    total.fetch_add(after - before, Ordering::Relaxed);
                }
                is_done
            };
            let mut carry_on = || {
                let [steps, draws] = totals.each_ref().map(|total| total.load(Ordering::Relaxed));
                is_cancelled |=
                    watch(Progress { attempt, steps, draws: thin.map(|_| draws) }).is_break();
                !is_cancelled && (self.directory.is_none() || began.elapsed() < CHECKPOINT_INTERVAL)
            };
            let outcome = advance_all(
                &mut self.chains,
                threads_or_cores(settings.threads),
                &advance,
                &mut carry_on,
            );
            if matches!(outcome, Err(Error::File { .. })) {
                return outcome.map(drop);
            }
            let saved = self.save();
            let is_done = outcome?;
            saved?;
            if is_cancelled {
                return Err(Error::Cancelled);
            } else if is_done {
                return Ok(());
            }
        }
    }

    fn save(&mut self) -> Result<(), Error> {
        let Some(directory) = &self.directory else { return Ok(()) };
        self.chains
            .iter_mut()
            .filter_map(|chain| chain.store.as_mut())
            .try_for_each(Store::sync)?;
        directory.save(&Checkpoint {
            settings: self.settings.clone(),
            attempt: self.attempt,
            chains: self.chains.iter_mut().map(SavedChain::of).collect(),
        })
    }

    /// Makes the next [`Self::run`] go on until each chain has `draws`.
    pub fn extend_to(&mut self, draws: u64) -> Result<(), Error> {
        let settings = Settings { draws: draws.max(self.settings.draws), ..self.settings.clone() };
        settings.check()?;
        self.settings = settings;
        Ok(())
    }

    /// As many draws as every chain has, unless only summaries are kept.
    pub fn draws(&self) -> Option<Draws<'_>> {
        Some(Draws {
            stores: self.chains.iter().map(|chain| chain.store.as_ref()).collect::<Option<_>>()?,
            draws: self.chains.iter().map(|chain| chain.tally.draws).min()?.min(self.settings.draws)
                as usize,
            quantities: self.quantities(),
        })
    }

    /// The name of each value in a draw.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let model = &self.chains[0].mover.target.model;
        (0..model.quantities).map(|quantity| model.potential.name(quantity))
    }

    fn quantities(&self) -> usize {
        self.chains[0].mover.target.model.quantities
    }
}

fn model<'a>(potential: &(impl Sampleable + 'a), settings: &Settings) -> Result<Model<'a>, Error> {
    if settings.method == Method::Metropolis && potential.oracle() != Oracle::Exact {
        return Err(Error::NeedsValues);
    }
    Model::new(potential)
}
