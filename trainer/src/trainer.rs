//! A run in progress.

use std::ops::ControlFlow;
use std::path::Path;

use serde_json::Value;
use sgtula_data::{Corpus, Rows, TrainingRows};
use sgtula_gpt::{Batch, Gradients, Model, Ops};

use crate::health::Health;
use crate::optimiser::Optimiser;
use crate::saved::{Contents, Progress};
use crate::{Divergence, Error, Losses, Saved, Settings, Trained, Validation, validate};

const SECOND_OPINION_TOKENS: u64 = 4096;

/// A run in progress. After an error from [`Self::step`] it must not be saved or go on.
pub struct Trainer<O: Ops> {
    ops: O,
    settings: Settings,
    corpus: Corpus,
    model: Model<O>,
    batch: Batch<O>,
    gradients: Gradients<O>,
    optimiser: Optimiser<O>,
    source: TrainingRows,
    rows: Rows,
    health: Health,
    steps_done: u64,
    rows_from_bos: u64,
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
    pub fn new(mut ops: O, settings: Settings, corpus: Corpus) -> Result<Self, Error> {
        settings.check()?;
        let source = corpus.training(settings.shape.context, settings.seed, None)?;
        let model = Model::new(&mut ops, settings.shape.clone(), settings.seed)?;
        Self::around(ops, settings, corpus, model, source)
    }

    /// The run that wrote `checkpoint`. The settings are [`Saved::settings`], whose micro-batch
    /// and folding may be changed, and the corpus must hold the same data.
    pub fn resume(
        mut ops: O,
        settings: Settings,
        corpus: Corpus,
        checkpoint: &mut Saved,
    ) -> Result<Self, Error> {
        settings.check()?;
        let progress = checkpoint.progress_of(&settings, &corpus)?;
        let position = Some(&progress.position);
        let source = corpus.training(settings.shape.context, settings.seed, position)?;
        let model = checkpoint.model(&mut ops)?;
        let mut trainer = Self::around(ops, settings, corpus, model, source)?;
        let Self { ops, model, gradients, optimiser, .. } = &mut trainer;
        for (name, parameter, buffer) in optimiser.state(model, &mut gradients.buffers) {
            ops.write_floats(&checkpoint.tensor(&name, &parameter.dimensions)?, buffer)?;
        }
        (trainer.steps_done, trainer.rows_from_bos) = (checkpoint.step(), progress.rows_from_bos);
        Ok(trainer)
    }

    fn around(
        mut ops: O,
        settings: Settings,
        corpus: Corpus,
        model: Model<O>,
        source: TrainingRows,
    ) -> Result<Self, Error> {
        let fits = settings.shape.vocabulary == corpus.tokenizer().vocabulary();
        sgtula_core::Error::check_setting(fits, "vocabulary", "the tokenizer's")?;
        let batch = Batch::new(&mut ops, &model, settings.pass_tokens())?;
        Ok(Self {
            gradients: Gradients::new(&mut ops, &model, &batch)?,
            optimiser: Optimiser::new(&mut ops, &model, &settings)?,
            health: Health::new(&settings),
            rows: Rows::default(),
            steps_done: 0,
            rows_from_bos: 0,
            ops,
            settings,
            corpus,
            model,
            batch,
            source,
        })
    }

    /// Takes one step.
    pub fn step(&mut self) -> Result<StepReport, Error> {
        let Self { ops, settings, corpus, model, batch, gradients, rows, .. } = self;
        let (step, context) = (self.steps_done, settings.shape.context);
        let mut accumulations = self.optimiser.accumulations(step)?;
        let mut losses = Losses::NONE;
        for first in (0..settings.batch_tokens).step_by(settings.pass_tokens()) {
            let tokens = settings.pass_tokens().min(settings.batch_tokens - first);
            self.source.fill(tokens / context, rows)?;
            let firsts = rows.inputs.iter().step_by(context);
            self.rows_from_bos +=
                firsts.filter(|&&first| first == corpus.tokenizer().bos()).count() as u64;
            batch.load(ops, &rows.inputs, &rows.targets, context)?;
            let scale = 1.0 / settings.batch_tokens as f32;
            let pending = model.train(ops, batch, gradients, scale, accumulations)?;
            losses.add(corpus.tokenizer(), &rows.targets, &pending.read_losses(ops)?);
            if !losses.per_token().is_finite() {
                return Err(Error::Diverged { step: step + 1, cause: Divergence::LossNotFinite });
            }
            pending.backward(ops, |_, _, _| Ok(()))?;
            accumulations = accumulations.continued();
        }
        self.optimiser.update(ops, model, &mut gradients.buffers, step)?;
        self.steps_done += 1;

        let skipped = ops.take_skipped()?;
        let symptom = self.health.symptom(&losses);
        let symptom = symptom.or((skipped > 0).then_some(Divergence::GradientsNotFinite));
        self.health.observe(self.steps_done, symptom)?;
        Ok(StepReport {
            losses,
            rate: self.optimiser.rate(step),
            epoch: self.source.epoch(),
            skipped,
        })
    }

    /// [`validate`] for the run's model and corpus.
    pub fn validate(
        &mut self,
        most_tokens: u64,
        watch: impl FnMut(&Losses) -> ControlFlow<()>,
    ) -> Result<Option<Validation>, Error> {
        let batch = (&mut self.batch, self.settings.pass_tokens());
        match validate(&mut self.ops, &self.model, batch, &self.corpus, most_tokens, watch) {
            Err(Error::NotFinite) => {
                Err(Error::Diverged { step: self.steps_done, cause: Divergence::LossNotFinite })
            }
            outcome => outcome,
        }
    }

    /// Gives [`Error::Diverged`] if the weights are not worth keeping: if they fail on the rows
    /// that they were last trained on, and on some held-out rows too.
    pub fn check_weights(&mut self) -> Result<(), Error> {
        let Self { ops, model, batch, rows, corpus, .. } = self;
        if rows.inputs.is_empty() {
            return Ok(());
        }
        let mut losses = Losses::NONE;
        losses.evaluate(ops, model, batch, corpus.tokenizer(), rows)?;
        let Some(cause) = self.health.symptom(&losses) else { return Ok(()) };
        let held_out = self.validate(SECOND_OPINION_TOKENS, |_| ControlFlow::Continue(()))?;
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
            position: self.source.position(),
            rows_from_bos: self.rows_from_bos,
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
        2 * self.rows_from_bos > self.steps_done * rows
    }

    /// How many steps it has taken.
    pub fn steps_done(&self) -> u64 {
        self.steps_done
    }

    /// The backend and the model. All that only training needs is freed.
    pub fn finish(self) -> (O, Trained<O>) {
        let (starts_with_bos, tokenizer) =
            (self.starts_with_bos(), self.corpus.tokenizer().clone());
        (self.ops, Trained { model: self.model, tokenizer, starts_with_bos })
    }
}
