//! Loss per token and bits per byte.

use std::f64::consts::LN_2;
use std::ops::ControlFlow;

use sgtula_data::{Corpus, Rows};
use sgtula_gpt::{Batch, IGNORED, Model, Ops};
use sgtula_tokenizer::Tokenizer;

use crate::{Error, Team};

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

    /// `lengths` are from [`target_lengths`].
    pub(crate) fn add(&mut self, lengths: impl Iterator<Item = Option<u32>>, losses: &[f32]) {
        // In registers, since a GPU waits for this.
        let mut total = *self;
        for (length, &loss) in lengths.zip(losses) {
            let Some(bytes) = length.map(u64::from) else { continue };
            let nats = f64::from(loss);
            let text_nats = if bytes > 0 { nats } else { 0.0 };
            total.merge(Self { tokens: 1, bytes, nats, text_nats, extremes: [loss; 2] });
        }
        *self = total;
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
        self.add(target_lengths(tokenizer, &rows.targets), &batch.read_losses(ops)?);
        Ok(())
    }

    /// The totals of all ranks, with the same bits on each, and the largest of their `counts`.
    pub(crate) fn across<O: Ops>(
        self,
        team: &mut Team<O>,
        count: u64,
    ) -> Result<(Self, u64), Error> {
        let [least, most] = self.extremes.map(f64::from);
        let [nats, text_nats, least, most] =
            [self.nats, self.text_nats, least, most].map(f64::to_bits);
        let all = team.gather(&[self.tokens, self.bytes, count, nats, text_nats, least, most])?;
        let (mut total, mut largest) = (Self::NONE, 0);
        for &[tokens, bytes, count, ref floats @ ..] in all.as_chunks::<7>().0 {
            let [nats, text_nats, least, most] = floats.map(f64::from_bits);
            total.merge(Self {
                tokens,
                bytes,
                nats,
                text_nats,
                extremes: [least as f32, most as f32],
            });
            largest = largest.max(count);
        }
        Ok((total, largest))
    }

    fn merge(&mut self, Self { tokens, bytes, nats, text_nats, extremes: [least, most] }: Self) {
        self.tokens += tokens;
        self.bytes += bytes;
        self.nats += nats;
        self.text_nats += text_nats;
        // `min` and `max` would cost more than the sums do.
        let [low, high] = self.extremes;
        self.extremes =
            [if least < low { least } else { low }, if most > high { most } else { high }];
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

/// The bytes of text that each target stands for, or `None` for one that is ignored.
pub(crate) fn target_lengths(
    tokenizer: &Tokenizer,
    targets: &[i32],
) -> impl Iterator<Item = Option<u32>> {
    let length = |target| tokenizer.token_bytes(target).len() as u32;
    targets.iter().map(move |&target| (target != IGNORED).then(|| length(target)))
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
/// time on each rank. `watch` sees this rank's totals after each, and can stop it, which gives
/// `None` on all.
pub fn validate<O: Ops>(
    (ops, team): (&mut O, &mut Team<O>),
    model: &Model<O>,
    (batch, batch_tokens): (&mut Batch<O>, usize),
    corpus: &Corpus,
    most_tokens: u64,
    mut watch: impl FnMut(&Losses) -> ControlFlow<()>,
) -> Result<Option<Validation>, Error> {
    let (context, [rank, ranks]) = (model.shape().context, team.rank_and_count());
    let mut source = corpus.validation(context, most_tokens)?;
    let (mut rows, mut losses, mut is_stopped) = (Rows::default(), Losses::NONE, false);
    while !is_stopped
        && losses.nats.is_finite()
        && source.fill(ranks * (batch_tokens / context), &mut rows)? > rank
    {
        rows.keep_dealt(context, rank, ranks);
        losses.evaluate(ops, model, batch, corpus.tokenizer(), &rows)?;
        is_stopped = watch(&losses).is_break();
    }
    let (losses, stopped) = losses.across(team, is_stopped.into())?;
    if !losses.nats.is_finite() {
        return Err(Error::NotFinite);
    }
    if stopped > 0 {
        return Ok(None);
    }
    match losses.bytes {
        0 => Err(Error::NothingToPredict),
        _ => Ok(Some(Validation { losses, is_whole: source.is_whole() })),
    }
}
