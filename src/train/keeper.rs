//! Writing a run's metrics and checkpoints, which among several ranks falls to the first.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use sgtula_gpt::Ops;
use sgtula_trainer::{Error, Trainer};

use super::directory::{CHECKPOINT, Directory, MODEL};
use super::job::Job;
use super::metrics::Metrics;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// A slow disk stretches the interval, until saving takes one part in this many of the time.
const TRAINING_PER_SAVING: u32 = 50;

pub struct Keeper {
    pub directory: Directory,
    pub metrics: Metrics,
    /// The options, which a resumed run may have changed.
    notes: Value,
    notes_are_saved: bool,
    /// The step of the checkpoint in the directory.
    pub saved_at: Option<u64>,
    checkpoint_every: Option<u64>,
    next_save: Instant,
}

impl Keeper {
    /// Takes the job's directory.
    pub fn enter(job: &Job) -> Result<Self> {
        let notes = serde_json::to_value(job.options.clone().for_storing()?)?;
        let saved_notes =
            job.checkpoint.as_ref().map(|saved| saved.notes::<Value>()).transpose()?;
        let saved_at = job.checkpoint.as_ref().map(|saved| saved.step());
        let directory = Directory::enter(job.options.out.as_deref(), job.existing)?;
        Ok(Self {
            metrics: Metrics::continuing(&directory, saved_at.unwrap_or(0))?,
            notes_are_saved: saved_notes.as_ref() == Some(&notes),
            checkpoint_every: job.options.checkpoint_every,
            next_save: Instant::now(),
            directory,
            notes,
            saved_at,
        })
    }

    pub fn save_if_due<O: Ops>(&mut self, trainer: &mut Trainer<O>) -> Result<()> {
        let is_due = match self.checkpoint_every {
            Some(0) => false,
            Some(interval) => trainer.steps_done().is_multiple_of(interval),
            None => Instant::now() >= self.next_save,
        };
        if is_due { self.save_if_sound(trainer) } else { Ok(()) }
    }

    /// Weights that look ruined never replace good ones. The run goes on, since they may recover.
    pub fn save_if_sound<O: Ops>(&mut self, trainer: &mut Trainer<O>) -> Result<()> {
        match trainer.check_weights() {
            Err(Error::Diverged { .. }) => Ok(()),
            outcome => outcome.map_err(Into::into).and_then(|()| self.save(trainer)),
        }
    }

    /// The last checkpoint, and the model.
    pub fn save_results<O: Ops>(&mut self, trainer: &mut Trainer<O>) -> Result<()> {
        trainer.check_weights()?;
        self.save(trainer)?;
        Ok(trainer.save_model(&self.directory.path.join(MODEL))?)
    }

    fn save<O: Ops>(&mut self, trainer: &mut Trainer<O>) -> Result<()> {
        let (start, step) = (Instant::now(), trainer.steps_done());
        if self.saved_at != Some(step) || !self.notes_are_saved {
            self.metrics.sync()?;
            trainer.save_checkpoint(&self.directory.path.join(CHECKPOINT), self.notes.clone())?;
            (self.saved_at, self.notes_are_saved) = (Some(step), true);
        }
        self.next_save = start + CHECKPOINT_INTERVAL.max(TRAINING_PER_SAVING * start.elapsed());
        Ok(())
    }
}
