//! The rows that predict the held-out tokens.

use std::sync::Arc;

use crate::ahead::{Ahead, Outlet};
use crate::pack::pack;
use crate::part::Part;
use crate::passage::{Passage, PassageReader};
use crate::rows::check_context;
use crate::{Error, IGNORED, Rows};

/// More text than a token is likely to stand for. It decides how much is read for a sample.
const BYTES_PER_TOKEN: u64 = 8;
/// Even a small sample is drawn from this much data, in this many places.
const LEAST_WEIGHT: u64 = 1 << 20;
const LEAST_BLOCKS: usize = 16;

#[derive(Default)]
struct Pool {
    /// Rows of one token more than the context, padded with [`IGNORED`].
    tokens: Vec<i32>,
    is_sample: bool,
}

/// Rows of held-out data in a fixed order. Padding and BOS are not predicted.
pub struct ValidationRows {
    pools: Ahead<Pool>,
    pool: Pool,
    taken: usize,
    width: usize,
    bos: i32,
    is_whole: bool,
}

impl ValidationRows {
    pub(crate) fn new(part: Arc<Part>, context: usize, most_tokens: u64) -> Result<Self, Error> {
        check_context(context)?;
        let bos = part.options.tokenizer.bos();
        let mut pools = Ahead::spawn(move |outlet| produce(&part, context, most_tokens, outlet))?;
        let pool = pools.next()?.ok_or(Error::NothingHeldOut)?;
        Ok(Self { pools, is_whole: !pool.is_sample, pool, taken: 0, width: context + 1, bos })
    }

    /// Replaces `rows` with the next `most`, or all that are left, and returns their number.
    pub fn fill(&mut self, most: usize, rows: &mut Rows) -> Result<usize, Error> {
        rows.clear();
        let mut count = 0;
        while count < most {
            if let Some(row) = self.pool.tokens.get(self.taken..self.taken + self.width) {
                rows.push(row);
                self.taken += self.width;
                count += 1;
            } else {
                let Some(pool) = self.pools.next()? else { break };
                self.is_whole &= !pool.is_sample;
                (self.pool, self.taken) = (pool, 0);
            }
        }
        rows.targets.iter_mut().filter(|token| **token == self.bos).for_each(|bos| *bos = IGNORED);
        Ok(count)
    }

    /// Whether the rows covered all the held-out data. This is known once they have ended.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }
}

/// Sends pools, of which the first has rows. A sample is thinned by blocks, then by documents, and
/// then by rows, so that little more is read and tokenised than is used.
fn produce(
    part: &Part,
    context: usize,
    most_tokens: u64,
    outlet: &Outlet<Pool>,
) -> Result<(), Error> {
    let (width, bos) = (context + 1, part.options.tokenizer.bos());
    let wanted = most_tokens.saturating_mul(BYTES_PER_TOKEN).max(LEAST_WEIGHT);
    let count = share(part.len() as u64, wanted, part.size) as usize;
    let blocks: Vec<_> = spread(part.len(), count.max(LEAST_BLOCKS)).collect();
    let mut weight_left = part.weight(&blocks);
    let stride = (share(part.size, blocks.len() as u64, part.len() as u64) / wanted).max(1);

    let reader = PassageReader { part, context, check: &|| outlet.check() };
    let (mut tokens_left, mut has_rows) = (most_tokens, false);
    let mut is_sample = blocks.len() < part.len();
    for pool in part.pools(&blocks) {
        let mut documents = 0..;
        let passages = reader.read(&pool, || {
            let is_kept = documents.next().is_some_and(|number| number % stride == 0);
            is_sample |= !is_kept;
            is_kept
        })?;
        let mut tokens = cut_rows(passages, context);

        let predicted = |rows: &[i32]| {
            let targets = rows.chunks(width).flat_map(|row| &row[1..]);
            targets.filter(|&&token| token != IGNORED && token != bos).count() as u64
        };
        let (weight, rows) = (part.weight(&pool), tokens.len() / width);
        let allowed = share(tokens_left, weight, weight_left);
        let kept = share(rows as u64, allowed, predicted(&tokens)).max((!has_rows).into()) as usize;
        if kept < rows {
            tokens = spread(rows, kept)
                .flat_map(|row| &tokens[row * width..][..width])
                .copied()
                .collect();
            is_sample = true;
        }
        tokens_left = tokens_left.saturating_sub(predicted(&tokens));
        weight_left -= weight;
        has_rows |= !tokens.is_empty();
        if has_rows {
            outlet.send(Pool { tokens, is_sample })?;
        }
    }
    Ok(())
}

/// Rows of `context + 1` tokens that predict each token of the passages once.
fn cut_rows(passages: Vec<Passage>, context: usize) -> Vec<i32> {
    let width = context + 1;
    let pad = |rows: &mut Vec<i32>| rows.resize(rows.len().next_multiple_of(width), IGNORED);
    let mut rows = Vec::new();
    for passage in passages.iter().filter(|passage| !passage.is_document) {
        // Each block predicts the first token of the next.
        let last = passage.own.min(passage.tokens.len() - 1);
        for start in (0..last).step_by(context) {
            rows.extend_from_slice(&passage.tokens[start..=last.min(start + context)]);
            pad(&mut rows);
        }
    }
    let documents = passages.iter().filter(|passage| passage.is_document);
    pack(documents.map(|document| &document.tokens[..]), width, &mut rows);
    pad(&mut rows);
    rows
}

/// The fraction `part / whole` of `amount`, rounded up, and at most all of it.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    if part >= whole {
        return amount;
    }
    (u128::from(amount) * u128::from(part)).div_ceil(whole.into()) as u64
}

/// Up to `most` evenly spaced numbers below `count`.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let (count, taken) = (count as u64, most.min(count) as u64);
    (0..taken).map(move |at| ((2 * at + 1) * count / (2 * taken)) as usize)
}
