//! Loss per token and bits per byte.

use std::f64::consts::LN_2;
use std::ops::ControlFlow;

use sgtula_data::{Corpus, Rows};
use sgtula_gpt::{Batch, IGNORED, Model, Ops};
use sgtula_tokenizer::Tokenizer;

use crate::Error;

const _: () = assert!(IGNORED == sgtula_data::IGNORED);

/// Totals over predicted tokens. They are summed a token at a time, so batches do not matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Losses {
    /// How many tokens were predicted.
    pub tokens: u64,
    /// The bytes of text that they stand for.
    pub bytes: u64,
    nats: f64,
    /// Without the special tokens.
    text_nats: f64,
    pub(crate) extremes: [f32; 2],
}

impl Losses {
    pub(crate) const NONE: Self =
        Self { tokens: 0, bytes: 0, nats: 0.0, text_nats: 0.0, extremes: [f32::MAX, f32::MIN] };

    pub(crate) fn add(&mut self, tokenizer: &Tokenizer, targets: &[i32], losses: &[f32]) {
        for (&target, &loss) in targets.iter().zip(losses).filter(|pair| *pair.0 != IGNORED) {
            let bytes = tokenizer.token_bytes(target).len() as u64;
            self.tokens += 1;
            self.bytes += bytes;
            self.nats += f64::from(loss);
            self.text_nats += if bytes > 0 { f64::from(loss) } else { 0.0 };
            self.extremes = [self.extremes[0].min(loss), self.extremes[1].max(loss)];
        }
    }

    pub(crate) fn evaluate<O: Ops>(
        &mut self,
        ops: &mut O,
        model: &Model<O>,
        batch: &mut Batch<O>,
        tokenizer: &Tokenizer,
        rows: &Rows,
    ) -> Result<(), Error> {
        batch.load(ops, &rows.inputs, &rows.targets, model.shape().context)?;
        model.evaluate(ops, batch)?;
        self.add(tokenizer, &rows.targets, &batch.read_losses(ops)?);
        Ok(())
    }

    /// The mean loss in nats.
    pub fn per_token(&self) -> f64 {
        self.nats / self.tokens as f64
    }

    /// The loss of the tokens that stand for text, over that text's length.
    pub fn bits_per_byte(&self) -> f64 {
        self.text_nats / LN_2 / self.bytes as f64
    }
}

/// The loss on held-out data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Validation {
    /// Over the tokens that were taken.
    pub losses: Losses,
    /// Whether those were all of them.
    pub is_whole: bool,
}

/// The loss on the corpus's held-out part, or on a spread `most_tokens` of it, a `batch` at a
/// time. `watch` sees the totals after each, and can stop it, which gives `None`.
pub fn validate<O: Ops>(
    ops: &mut O,
    model: &Model<O>,
    (batch, batch_tokens): (&mut Batch<O>, usize),
    corpus: &Corpus,
    most_tokens: u64,
    mut watch: impl FnMut(&Losses) -> ControlFlow<()>,
) -> Result<Option<Validation>, Error> {
    let context = model.shape().context;
    let mut source = corpus.validation(context, most_tokens)?;
    let (mut rows, mut losses) = (Rows::default(), Losses::NONE);
    while source.fill(batch_tokens / context, &mut rows)? > 0 {
        losses.evaluate(ops, model, batch, corpus.tokenizer(), &rows)?;
        if !losses.nats.is_finite() {
            return Err(Error::NotFinite);
        }
        if watch(&losses).is_break() {
            return Ok(None);
        }
    }
    match losses.bytes {
        0 => Err(Error::NothingToPredict),
        _ => Ok(Some(Validation { losses, is_whole: source.is_whole() })),
    }
}
