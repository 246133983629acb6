//! One run, from its first step or its checkpoint to its report.

use std::time::Instant;

use anyhow::{Context, Result};
use sgtula_gpt::Ops;
use sgtula_trainer::{Error, Team, Trainer};

use super::device::{Description, Join, with_ops};
use super::directory::REPORT;
use super::job::{Inputs, Job};
use super::keeper::Keeper;
use super::metrics::{History, Record, Step, Validated};
use super::options::Existing;
use super::plan::Plan;
use super::progress::{Progress, log};
use super::summary::{Status, Summary};
use super::{eval, generate};
use crate::interrupt;

/// A run's results. Among several ranks, only the first has them.
type Results = Option<(Summary, History)>;

/// Trains to the end, or to the step `stop_at`. Divergence and Ctrl-C are in the summary.
pub fn run(job: &mut Job, inputs: &Inputs, stop_at: Option<u64>) -> Result<Results> {
    let settings = &job.plan.settings;
    let sequences = settings.pass_tokens() / settings.shape.context;
    let (ops, description) = job.device.open(Some((&settings.shape, sequences)))?;
    with_ops!(ops, |ops| run_on(ops, description, job, inputs, stop_at))
}

fn run_on<O: Join>(
    ops: O,
    description: Description,
    job: &mut Job,
    inputs: &Inputs,
    stop_at: Option<u64>,
) -> Result<Results> {
    let mut team =
        job.device.launch.as_ref().map_or(Ok(Team::alone()), |launch| ops.join(launch))?;
    let [rank, _] = team.rank_and_count();
    team.check_same(&[
        ("precision", format!("{:?}", description.precision)),
        ("--stop-at", format!("{stop_at:?}")),
    ])?;
    let (settings, corpus) = (job.plan.settings.clone(), inputs.corpus.clone());
    let mut trainer = match &mut job.checkpoint {
        Some(checkpoint) => Trainer::resume(ops, team, settings, corpus, checkpoint)?,
        None => Trainer::new(ops, team, settings, corpus)?,
    };
    trainer.team().check_same(&[
        ("validate_every", job.plan.validate_every.to_string()),
        ("validation_tokens", job.plan.validation_tokens.to_string()),
    ])?;
    interrupt::catch()?;
    let mut keeper = (rank == 0).then(|| Keeper::enter(job)).transpose()?;
    // While it is open, the file keeps its room on the disk after being replaced.
    job.checkpoint = None;
    keeper.iter().for_each(|keeper| announce(job, inputs, keeper));

    let mut run = Run { trainer: &mut trainer, plan: &job.plan, keeper: keeper.as_mut() };
    let trained = run.train(stop_at);
    let is_divergence =
        |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Error::Diverged { .. }));
    let Some(Keeper { directory, mut metrics, saved_at, .. }) = keeper else {
        if let Some(error) = trained.err().filter(|error| !is_divergence(error)) {
            return Err(error.context(format!("on rank {rank}")));
        }
        trainer.finish();
        return Ok(None);
    };
    let kept = saved_at.map_or("it has no checkpoint".into(), |step| {
        format!("its checkpoint of step {step} is kept")
    });
    let (status, problem) = match trained {
        Ok(Status::Finished) => (Status::Finished, None),
        Ok(status) => {
            (status, Some(format!("the run was stopped, and {kept}; add --resume to continue it")))
        }
        Err(error) if is_divergence(&error) => {
            (Status::Diverged, Some(format!("{error}; {kept}; try a lower --rate")))
        }
        Err(error) => anyhow::bail!("{error:#}; the run has stopped, and {kept}"),
    };
    let history = &metrics.history;
    let mut summary =
        Summary::new((status, problem), &job.plan, description, history, &directory.path);
    summary.steps = trainer.steps_done();

    let (mut ops, trained) = trainer.finish();
    if status == Status::Finished {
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
    let report = summary.report(&job.plan, &metrics.history, &inputs.corpus.describe());
    directory.write(REPORT, &report.context("cannot make the report")?)?;
    Ok(Some((summary, metrics.history)))
}

fn announce(job: &Job, inputs: &Inputs, keeper: &Keeper) {
    log(format_args!("data: {}", inputs.corpus.describe()));
    log(format_args!("micro-batches: {}", job.plan.micro_batches()));
    log(format_args!(
        "training {} parameters with {}, in {:?}",
        job.plan.settings.parameters(),
        job.plan.settings.optimizer.name(),
        keeper.directory.path
    ));
    match keeper.saved_at {
        Some(step) => log(format_args!("resuming after step {step}")),
        None if job.existing == Existing::Resume => {
            log(format_args!("there is no checkpoint yet, so it starts from the beginning"))
        }
        None => {}
    }
}

/// Every rank takes the same path through this, apart from what the keeper does.
struct Run<'a, O: Ops> {
    trainer: &'a mut Trainer<O>,
    plan: &'a Plan,
    keeper: Option<&'a mut Keeper>,
}

impl<O: Ops> Run<'_, O> {
    fn train(&mut self, stop_at: Option<u64>) -> Result<Status> {
        let steps = self.plan.settings.steps;
        let progress = Progress::new(steps, self.trainer.steps_done(), "steps");
        while self.trainer.steps_done() < steps {
            self.validate(&progress)?;
            let saved = self.keep(Keeper::save_if_due);
            let start = Instant::now();
            let is_interrupted = self.any_rank_stops(saved, interrupt::happened())?;
            if is_interrupted || stop_at.is_some_and(|stop| self.trainer.steps_done() >= stop) {
                self.keep(Keeper::save_if_sound)?;
                return Ok(if is_interrupted { Status::Interrupted } else { Status::Stopped });
            }
            self.step(start, &progress)?;
        }
        // Saves first, since the last validation can be long.
        let saved = self.keep(Keeper::save_results);
        let is_finished = !self.any_rank_stops(saved, false)? && self.validate(&progress)?;
        Ok(if is_finished { Status::Finished } else { Status::Interrupted })
    }

    fn keep(
        &mut self,
        work: impl FnOnce(&mut Keeper, &mut Trainer<O>) -> Result<()>,
    ) -> Result<()> {
        self.keeper.as_deref_mut().map_or(Ok(()), |keeper| work(keeper, self.trainer))
    }

    /// The other ranks hear of a failure to save before this one gives up.
    fn any_rank_stops(&mut self, saved: Result<()>, wants_to: bool) -> Result<bool> {
        let stops = self.trainer.team().any(wants_to || saved.is_err());
        saved.and(stops.map_err(Into::into))
    }

    /// A step ends by waiting for its losses, so its time is the device's too.
    fn step(&mut self, start: Instant, progress: &Progress) -> Result<()> {
        let report = self.trainer.step()?;
        let (seconds, step) = (start.elapsed().as_secs_f64(), self.trainer.steps_done());
        let (batch, bits) = (self.plan.settings.batch_tokens, report.losses.bits_per_byte());
        progress
            .advance(format!("{bits:.2} bits per byte, {:.0} tokens/s", batch as f64 / seconds));
        self.record(Record::Step(Step {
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

    /// Whether a validation was due and ran to its end.
    fn validate(&mut self, progress: &Progress) -> Result<bool> {
        let step = self.trainer.steps_done();
        let Some(tokens) = self.plan.validation_after(step) else { return Ok(false) };
        let Some(validation) = self.trainer.validate(tokens, |_| interrupt::flow())? else {
            return Ok(false);
        };
        let part = if validation.is_whole { "" } else { " (on a part)" };
        let bits = validation.losses.bits_per_byte();
        progress.log(format_args!("step {step:>6}  validation {bits:.3} bits per byte{part}"));
        self.record(Record::Validated(Validated { step, figures: validation.into() }))?;
        Ok(true)
    }

    fn record(&mut self, record: Record) -> Result<()> {
        self.keep(|keeper, _| keeper.metrics.add(record))
    }
}
