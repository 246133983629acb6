//! A run in progress.

use std::ops::ControlFlow;
use std::path::Path;

use serde_json::Value;
use sgtula_data::{Corpus, Position};
use sgtula_gpt::{Batch, Gradients, Model, Ops};

use crate::feed::Feed;
use crate::health::Health;
use crate::losses::target_lengths;
use crate::optimiser::Optimiser;
use crate::saved::{Contents, Progress};
use crate::{Divergence, Error, Losses, Saved, Settings, Team, Trained, Validation, validate};

const SECOND_OPINION_TOKENS: u64 = 4096;

/// A run in progress. After an error from [`Self::step`] it must not be saved or go on.
///
/// Every rank of its [`Team`] must start it, step, validate and finish together, and each then
/// gets the same figures and the same divergence. Checking and saving need only one of them.
pub struct Trainer<O: Ops> {
    ops: O,
    team: Team<O>,
    settings: Settings,
    corpus: Corpus,
    model: Model<O>,
    batch: Batch<O>,
    gradients: Gradients<O>,
    optimiser: Optimiser<O>,
    feed: Feed,
    /// The lengths of this rank's targets in the step, looked up while a device works, and their losses.
    step_lengths: Vec<Option<u32>>,
    step_losses: O::Floats,
    health: Health,
    steps_done: u64,
}

/// What one step saw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepReport {
    /// The batch's, before the update.
    pub losses: Losses,
    /// The block matrices' step size.
    pub rate: f64,
    /// The pass over the data, from 0.
    pub epoch: u64,
    /// Coordinates that the update skipped because their gradient was not finite.
    pub skipped: u64,
}

impl<O: Ops> Trainer<O> {
    /// A run at step 0.
    pub fn new(
        mut ops: O,
        mut team: Team<O>,
        settings: Settings,
        corpus: Corpus,
    ) -> Result<Self, Error> {
        let feed = agreed_feed(&mut team, &settings, &corpus, None)?;
        let model = Model::new(&mut ops, settings.shape.clone(), settings.seed)?;
        Self::around((ops, team), settings, corpus, model, feed)
    }

    /// The run that wrote `checkpoint`, on any number of ranks. The settings are
    /// [`Saved::settings`], whose micro-batch and folding may be changed, and the corpus must hold
    /// the same data.
    pub fn resume(
        mut ops: O,
        mut team: Team<O>,
        settings: Settings,
        corpus: Corpus,
        checkpoint: &mut Saved,
    ) -> Result<Self, Error> {
        settings.check()?;
        let progress = checkpoint.progress_of(&settings, &corpus)?;
        let from = Some((&progress.position, progress.rows_from_bos));
        let feed = agreed_feed(&mut team, &settings, &corpus, from)?;
        let model = checkpoint.model(&mut ops)?;
        let mut trainer = Self::around((ops, team), settings, corpus, model, feed)?;
        let Self { ops, model, gradients, optimiser, .. } = &mut trainer;
        let mut values = Vec::new();
        for (name, parameter, buffer) in optimiser.state(model, &mut gradients.buffers) {
            values.resize(parameter.size(), 0.0);
            checkpoint.read_tensor(&name, &parameter.dimensions, &mut values)?;
            ops.write_floats(&values, buffer)?;
        }
        trainer.steps_done = checkpoint.step();
        Ok(trainer)
    }

    fn around(
        (mut ops, team): (O, Team<O>),
        settings: Settings,
        corpus: Corpus,
        model: Model<O>,
        feed: Feed,
    ) -> Result<Self, Error> {
        let fits = settings.shape.vocabulary == corpus.tokenizer().vocabulary();
        sgtula_core::Error::check_setting(fits, "vocabulary", "the tokenizer's")?;
        let batch = Batch::new(&mut ops, &model, settings.pass_tokens())?;
        Ok(Self {
            gradients: Gradients::new(&mut ops, &model, &batch)?,
            optimiser: Optimiser::new(&mut ops, &model, &settings)?,
            step_lengths: Vec::with_capacity(feed.step_tokens()),
            step_losses: ops.floats(feed.step_tokens())?,
            health: Health::new(&settings),
            steps_done: 0,
            ops,
            team,
            settings,
            corpus,
            model,
            batch,
            feed,
        })
    }

    /// Takes one step. It waits for a device only once all of the step has been queued, and has
    /// the next step's first rows ready by then.
    pub fn step(&mut self) -> Result<StepReport, Error> {
        let step = self.steps_done;
        self.queue_gradients()?;
        let Self { ops, team, model, gradients, feed, step_lengths, .. } = self;
        self.optimiser.update(ops, model, &mut gradients.buffers, step)?;
        feed.end_step();

        let mut losses = Losses::NONE;
        let each = ops.read_floats(&self.step_losses, step_lengths.len())?;
        losses.add(step_lengths.iter().copied(), &each);
        let (losses, skipped) = losses.across(team, ops.take_skipped()?)?;
        if !losses.per_token().is_finite() {
            return Err(Error::Diverged { step: step + 1, cause: Divergence::LossNotFinite });
        }
        self.steps_done += 1;

        let symptom = self.health.symptom(&losses);
        let symptom = symptom.or((skipped > 0).then_some(Divergence::GradientsNotFinite));
        self.health.observe(self.steps_done, symptom)?;
        let (rate, epoch) = (self.optimiser.rate(step), feed.after_step.epoch);
        Ok(StepReport { losses, rate, epoch, skipped })
    }

    /// Each rank's gradient is scaled up by their number, so that the mean is the whole batch's.
    /// A mean also keeps the part of a folded momentum that all ranks share, which a sum would not.
    fn queue_gradients(&mut self) -> Result<(), Error> {
        let Self { ops, team: Team(ranks), settings, model, batch, gradients, feed, .. } = self;
        let scale = ranks.count() as f32 / settings.batch_tokens as f32;
        let mut accumulations = self.optimiser.accumulations(self.steps_done)?;
        self.step_lengths.clear();
        for pass in 0..feed.passes() {
            let is_last = pass + 1 == feed.passes();
            let rows = feed.next(pass)?;
            batch.load(ops, &rows.inputs, &rows.targets, settings.shape.context)?;
            let pending = model.train(ops, batch, gradients, scale, accumulations)?;
            pending.copy_losses(ops, &mut self.step_losses, self.step_lengths.len())?;
            pending.backward(ops, |ops, place, buffer| match is_last {
                true => ranks.start_mean(ops, buffer, model.parameters()[place].size()),
                false => Ok(()),
            })?;
            self.step_lengths.extend(target_lengths(self.corpus.tokenizer(), &rows.targets));
            accumulations = accumulations.continued();
        }
        Ok(ranks.finish_means(ops)?)
    }

    /// [`validate`] for the run's model and corpus.
    pub fn validate(
        &mut self,
        most_tokens: u64,
        watch: impl FnMut(&Losses) -> ControlFlow<()>,
    ) -> Result<Option<Validation>, Error> {
        let Self { ops, team, model, batch, corpus, settings, .. } = self;
        validate((ops, team), model, (batch, settings.pass_tokens()), corpus, most_tokens, watch)
            .map_err(|error| self.as_divergence(error))
    }

    fn as_divergence(&self, error: Error) -> Error {
        match error {
            Error::NotFinite => {
                Error::Diverged { step: self.steps_done, cause: Divergence::LossNotFinite }
            }
            other => other,
        }
    }

    /// Gives [`Error::Diverged`] if the weights are not worth keeping: if they fail on the rows
    /// that they were last trained on, and on some held-out rows too.
    pub fn check_weights(&mut self) -> Result<(), Error> {
        let Self { ops, model, batch, feed: Feed { rows, .. }, corpus, .. } = self;
        if rows.inputs.is_empty() {
            return Ok(());
        }
        let mut losses = Losses::NONE;
        losses.evaluate(ops, model, batch, corpus.tokenizer(), rows)?;
        let Some(cause) = self.health.symptom(&losses) else { return Ok(()) };
        let (backend, batch) = ((ops, &mut Team::alone()), (batch, self.settings.pass_tokens()));
        let watch = |_: &Losses| ControlFlow::Continue(());
        let held_out = validate(backend, model, batch, corpus, SECOND_OPINION_TOKENS, watch)
            .map_err(|error| self.as_divergence(error))?;
        match held_out.and_then(|held_out| self.health.symptom(&held_out.losses)) {
            Some(_) => Err(Error::Diverged { step: self.steps_done, cause }),
            None => Ok(()),
        }
    }

    /// Writes all that [`Self::resume`] needs, with the caller's `notes`, whole or not at all.
    pub fn save_checkpoint(&mut self, path: &Path, notes: Value) -> Result<(), Error> {
        let progress = Progress {
            settings: self.settings.clone(),
            data: self.corpus.fingerprint(),
            position: self.feed.after_step.position.clone(),
            rows_from_bos: self.feed.after_step.rows_from_bos,
            notes,
        };
        self.save(path, Some(progress))
    }

    /// Writes the weights and the tokenizer, whole or not at all.
    pub fn save_model(&mut self, path: &Path) -> Result<(), Error> {
        self.save(path, None)
    }

    fn save(&mut self, path: &Path, progress: Option<Progress>) -> Result<(), Error> {
        let starts_with_bos = self.starts_with_bos();
        let mut state = self.optimiser.state(&self.model, &mut self.gradients.buffers);
        state.retain(|_| progress.is_some());
        let (model, tokenizer, step) = (&self.model, self.corpus.tokenizer(), self.steps_done);
        Contents { model, tokenizer, step, starts_with_bos, state, progress }
            .write(&mut self.ops, path)
    }

    /// Whether most rows have begun with a document, and not in the middle of a long text.
    fn starts_with_bos(&self) -> bool {
        let rows = (self.settings.batch_tokens / self.settings.shape.context) as u64;
        2 * self.feed.after_step.rows_from_bos > self.steps_done * rows
    }

    /// How many steps it has taken.
    pub fn steps_done(&self) -> u64 {
        self.steps_done
    }

    /// Its ranks.
    pub fn team(&mut self) -> &mut Team<O> {
        &mut self.team
    }

    /// Leaves the team, and gives the backend and the model. All that only training needs is freed.
    pub fn finish(mut self) -> (O, Trained<O>) {
        self.team.0.leave();
        let (starts_with_bos, tokenizer) =
            (self.starts_with_bos(), self.corpus.tokenizer().clone());
        (self.ops, Trained { model: self.model, tokenizer, starts_with_bos })
    }
}

/// This rank's feed, once the ranks have found that they start from the same point.
fn agreed_feed<O: Ops>(
    team: &mut Team<O>,
    settings: &Settings,
    corpus: &Corpus,
    from: Option<(&Position, u64)>,
) -> Result<Feed, Error> {
    settings.check()?;
    settings.sequences_per_rank(team.0.count())?;
    // Another release may have another number of settings.
    team.check_same(&[("release of sgtula", env!("CARGO_PKG_VERSION").into())])?;
    let named = settings.named_values();
    let shared = named.iter().filter(|entry| entry.0 != "micro_batch_tokens");
    let mut values: Vec<_> = shared.map(|(name, value)| (&name[..], value.to_string())).collect();
    values.push(("data or tokenizer", corpus.fingerprint().digest()));
    values.push(("checkpoint", format!("{from:?}")));
    team.check_same(&values)?;
    Ok(Feed::new(settings, corpus, team.rank_and_count(), from)?)
}
