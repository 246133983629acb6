//! One run, from its first step or its checkpoint to its report.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use sgtula_cpu::CpuOps;
use sgtula_gpt::Ops;
use sgtula_trainer::{Error, Saved, Team, Trainer};

use super::directory::{CHECKPOINT, Directory, MODEL, REPORT};
use super::job::{Inputs, Job};
use super::metrics::{History, Metrics, Record, Step, Validated};
use super::options::{Backend, Existing};
use super::progress::{Progress, log};
use super::summary::{Status, Summary};
use super::{eval, generate};
use crate::{interrupt, machine};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// A slow disk stretches the interval, until saving takes one part in this many of the time.
const TRAINING_PER_SAVING: u32 = 50;

/// Trains to the end, or to the step `stop_at`. Divergence and Ctrl-C are in the summary.
pub fn run(job: &mut Job, inputs: &Inputs, stop_at: Option<u64>) -> Result<(Summary, History)> {
    let cpu = match job.options.backend.unwrap_or(Backend::Auto) {
        Backend::Auto | Backend::Cpu => machine::cpu(job.options.threads)?,
    };
    let device = machine::describe(&cpu);
    run_on(CpuOps::new(cpu), &device, job, inputs, stop_at)
}

fn run_on<O: Ops>(
    ops: O,
    device: &str,
    job: &mut Job,
    inputs: &Inputs,
    stop_at: Option<u64>,
) -> Result<(Summary, History)> {
    let (settings, corpus) = (job.plan.settings.clone(), inputs.corpus.clone());
    let notes = serde_json::to_value(job.options.clone().with_absolute_paths()?)?;
    let saved_at = job.checkpoint.as_ref().map(Saved::step);
    let saved_notes = job.checkpoint.as_ref().map(Saved::notes::<Value>).transpose()?;
    let trainer = match job.checkpoint.take() {
        Some(mut checkpoint) => {
            Trainer::resume(ops, Team::alone(), settings, corpus, &mut checkpoint)?
        }
        None => Trainer::new(ops, Team::alone(), settings, corpus)?,
    };
    interrupt::catch()?;
    let directory = Directory::enter(job.options.out.as_deref(), job.existing)?;
    let data = inputs.corpus.describe();
    log(format_args!("data: {data}"));
    log(format_args!(
        "training {} parameters with {} on {device}, in {:?}",
        job.plan.settings.parameters(),
        job.plan.settings.optimizer.name(),
        directory.path
    ));
    match saved_at {
        Some(step) => log(format_args!("resuming after step {step}")),
        None if job.existing == Existing::Resume => {
            log(format_args!("there is no checkpoint yet, so it starts from the beginning"))
        }
        None => {}
    }

    let mut run = Run {
        metrics: Metrics::continuing(&directory, trainer.steps_done())?,
        next_save: Instant::now(),
        trainer,
        job,
        directory: &directory,
        notes_are_saved: saved_notes.as_ref() == Some(&notes),
        notes,
        saved_at,
    };
    let trained = run.train(stop_at);
    let Run { trainer, mut metrics, saved_at, .. } = run;
    let kept = saved_at.map_or("it has no checkpoint".into(), |step| {
        format!("its checkpoint of step {step} is kept")
    });
    let (status, problem) = match trained {
        Ok(Status::Finished) => (Status::Finished, None),
        Ok(status) => {
            (status, Some(format!("the run was stopped, and {kept}; add --resume to continue it")))
        }
        Err(error) if matches!(error.downcast_ref(), Some(Error::Diverged { .. })) => {
            (Status::Diverged, Some(format!("{error}; {kept}; try a lower --rate")))
        }
        Err(error) => anyhow::bail!("{error:#}; the run has stopped, and {kept}"),
    };
    let mut summary = Summary::new(status, problem, &job.plan, &metrics.history, &directory.path);
    summary.steps = trainer.steps_done();

    if status == Status::Finished {
        let (mut ops, trained) = trainer.finish();
        summary.sample = generate::sample(&mut ops, &trained, &job.options)?;
        if let Some(bundle) = &inputs.bundle {
            summary.scores = eval::core(&mut ops, &trained, bundle, job.options.core_items)?;
            match summary.scores.clone() {
                Some(scores) => metrics.add(Record::Scored { step: summary.steps, scores })?,
                None => {
                    summary.interrupt("CORE was not scored to the end; add --resume to score it")
                }
            }
        }
    }
    let report = summary.report(&job.plan, &metrics.history, [("data", &data), ("device", device)]);
    directory.write(REPORT, &report.context("cannot make the report")?)?;
    Ok((summary, metrics.history))
}

struct Run<'a, O: Ops> {
    trainer: Trainer<O>,
    job: &'a Job,
    directory: &'a Directory,
    metrics: Metrics,
    /// The options, which a resumed run may have changed.
    notes: Value,
    notes_are_saved: bool,
    saved_at: Option<u64>,
    next_save: Instant,
}

impl<O: Ops> Run<'_, O> {
    fn train(&mut self, stop_at: Option<u64>) -> Result<Status> {
        let steps = self.job.plan.settings.steps;
        let progress = Progress::new(steps, self.trainer.steps_done(), "steps");
        loop {
            let step = self.trainer.steps_done();
            if step == steps {
                return self.finish(&progress);
            }
            self.validate(&progress)?;
            if interrupt::happened() || stop_at.is_some_and(|stop| step >= stop) {
                self.save_if_sound()?;
                return Ok(if interrupt::happened() {
                    Status::Interrupted
                } else {
                    Status::Stopped
                });
            }
            let is_due = match self.job.options.checkpoint_every {
                Some(0) => false,
                Some(interval) => step.is_multiple_of(interval),
                None => Instant::now() >= self.next_save,
            };
            if is_due {
                self.save_if_sound()?;
            }
            self.step(&progress)?;
        }
    }

    fn step(&mut self, progress: &Progress) -> Result<()> {
        let start = Instant::now();
        let report = self.trainer.step()?;
        let (seconds, step) = (start.elapsed().as_secs_f64(), self.trainer.steps_done());
        let (batch, bits) = (self.job.plan.settings.batch_tokens, report.losses.bits_per_byte());
        progress
            .advance(format!("{bits:.2} bits per byte, {:.0} tokens/s", batch as f64 / seconds));
        self.metrics.add(Record::Step(Step {
            step,
            tokens: step * batch as u64,
            loss: report.losses.per_token(),
            train_bpb: bits.is_finite().then_some(bits),
            rate: report.rate,
            seconds,
            epoch: report.epoch,
            skipped: report.skipped,
        }))
    }

    /// Saves first, since the last validation can be long.
    fn finish(&mut self, progress: &Progress) -> Result<Status> {
        self.trainer.check_weights()?;
        self.save()?;
        self.trainer.save_model(&self.directory.path.join(MODEL))?;
        Ok(if self.validate(progress)? { Status::Finished } else { Status::Interrupted })
    }

    /// Whether a validation was due and ran to its end.
    fn validate(&mut self, progress: &Progress) -> Result<bool> {
        let step = self.trainer.steps_done();
        let Some(tokens) = self.job.plan.validation_after(step) else { return Ok(false) };
        let Some(validation) = self.trainer.validate(tokens, |_| interrupt::flow())? else {
            return Ok(false);
        };
        let part = if validation.is_whole { "" } else { " (on a part)" };
        let bits = validation.losses.bits_per_byte();
        progress.log(format_args!("step {step:>6}  validation {bits:.3} bits per byte{part}"));
        self.metrics.add(Record::Validated(Validated { step, figures: validation.into() }))?;
        Ok(true)
    }

    /// Weights that look ruined never replace good ones. The run goes on, since they may recover.
    fn save_if_sound(&mut self) -> Result<()> {
        match self.trainer.check_weights() {
            Err(Error::Diverged { .. }) => Ok(()),
            outcome => outcome.map_err(Into::into).and_then(|()| self.save()),
        }
    }

    fn save(&mut self) -> Result<()> {
        let (start, step) = (Instant::now(), self.trainer.steps_done());
        if self.saved_at != Some(step) || !self.notes_are_saved {
            self.metrics.sync()?;
            self.trainer
                .save_checkpoint(&self.directory.path.join(CHECKPOINT), self.notes.clone())?;
            (self.saved_at, self.notes_are_saved) = (Some(step), true);
        }
        self.next_save = start + CHECKPOINT_INTERVAL.max(TRAINING_PER_SAVING * start.elapsed());
        Ok(())
    }
}
