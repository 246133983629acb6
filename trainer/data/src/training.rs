//! The endless sequence of training rows.

use std::iter;

use serde::{Deserialize, Serialize};

use crate::ahead::{Ahead, Outlet};
use crate::hold_out::{Rule, Split};
use crate::pack::pack;
use crate::part::Part;
use crate::passage::{Passage, PassageReader};
use crate::random::Random;
use crate::rows::check_context;
use crate::{Error, Rows};

/// Names the way that rows are made. A release that makes them differently needs a new number.
const VERSION: u32 = 1;

/// A place in the training rows, to be stored and resumed from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    version: u32,
    data: String,
    context: usize,
    seed: u64,
    epoch: u64,
    pool: u32,
    /// How many of the pool's rows have been taken.
    row: usize,
}

impl Position {
    pub(crate) fn start(data: String, context: usize, seed: u64) -> Self {
        Self { version: VERSION, data, context, seed, epoch: 0, pool: 0, row: 0 }
    }

    fn check_against(&self, start: &Self) -> Result<(), Error> {
        let problems = [
            (self.version != start.version, "another release of sgtula saved it"),
            (self.data != start.data, "it is for other data, or another tokenizer"),
            (self.context != start.context, "it is for another context"),
            (self.seed != start.seed, "it is for another seed"),
            (self.epoch > u64::MAX / 2, "its epoch is out of range"),
        ];
        let problem = problems.into_iter().find(|&(applies, _)| applies);
        problem.map_or(Ok(()), |(_, problem)| Err(Error::Position { problem }))
    }
}

/// Rows that are prepared together.
#[derive(Default)]
struct Pool {
    epoch: u64,
    number: u32,
    /// Rows of one token more than the context.
    tokens: Vec<i32>,
    order: Vec<usize>,
}

/// Full rows without end. They depend only on the data, the tokenizer, the context and the seed.
pub struct TrainingRows {
    pools: Ahead<Pool>,
    pool: Pool,
    position: Position,
}

impl TrainingRows {
    pub(crate) fn new(
        split: &Split,
        start: Position,
        from: Option<&Position>,
    ) -> Result<Self, Error> {
        if split.training.files.is_empty() {
            return Err(Error::NoData { purpose: "training" });
        }
        check_context(start.context)?;
        let position = from.unwrap_or(&start).clone();
        position.check_against(&start)?;

        // A held-out tenth should fill a row.
        let contexts = if split.rule == Rule::LastTenth { 9 } else { 1 };
        let needed = start.context * contexts;
        let (part, first) = (split.training.clone(), position.clone());
        let mut pools = Ahead::spawn(move |outlet| produce(&part, &first, needed, outlet))?;
        let pool = pools.next()?.ok_or(Error::Stopped)?;
        if (pool.epoch, pool.number) != (position.epoch, position.pool)
            || position.row > pool.order.len()
        {
            return Err(Error::Position { problem: "it lies beyond the data" });
        }
        Ok(Self { pools, pool, position })
    }

    /// Replaces `rows` with the next `count`.
    pub fn fill(&mut self, count: usize, rows: &mut Rows) -> Result<(), Error> {
        rows.clear();
        let Self { pools, pool, position } = self;
        let width = position.context + 1;
        for _ in 0..count {
            while position.row >= pool.order.len() {
                // Frees the spent rows before the producer starts on yet more.
                *pool = Pool::default();
                *pool = pools.next()?.ok_or(Error::Stopped)?;
                (position.epoch, position.pool, position.row) = (pool.epoch, pool.number, 0);
            }
            rows.push(&pool.tokens[pool.order[position.row] * width..][..width]);
            position.row += 1;
        }
        Ok(())
    }

    /// The place after the rows taken so far.
    pub fn position(&self) -> Position {
        self.position.clone()
    }

    /// Which pass over the data the latest row was from, counted from 0.
    pub fn epoch(&self) -> u64 {
        self.position.epoch
    }
}

/// Sends the pools from `first` on. The data must have at least `needed` tokens.
fn produce(
    part: &Part,
    first: &Position,
    needed: usize,
    outlet: &Outlet<Pool>,
) -> Result<(), Error> {
    let &Position { context, seed, .. } = first;
    let reader = PassageReader { part, context, check: &|| outlet.check() };
    for epoch in first.epoch.. {
        let pools = part.pools(&Random::for_epoch(seed, epoch).order(part.len()));
        let skipped = if epoch == first.epoch { first.pool } else { 0 };
        let (mut found, mut has_rows) = (0, skipped > 0);
        for (number, blocks) in (0..).zip(&pools).skip(skipped as usize) {
            let passages = reader.read(blocks, || true)?;
            let own = |passage: &Passage| passage.own - usize::from(!passage.continues);
            found += passages.iter().map(own).sum::<usize>();
            if pools.len() == 1 && found < needed {
                break;
            }
            let mut random = Random::for_pool(seed, epoch, number);
            let tokens = cut_rows(passages, context, part.options.tokenizer.bos(), &mut random);
            let order = random.order(tokens.len() / (context + 1));
            has_rows |= !order.is_empty();
            outlet.send(Pool { epoch, number, tokens, order })?;
        }
        if !has_rows {
            return Err(Error::TooLittle { found, context, needed });
        }
    }
    Ok(())
}

/// Full rows of `context + 1` tokens, one after another.
fn cut_rows(mut passages: Vec<Passage>, context: usize, bos: i32, random: &mut Random) -> Vec<i32> {
    let width = context + 1;
    random.shuffle(&mut passages);
    let mut rows = Vec::new();
    for passage in passages.iter().filter(|passage| !passage.is_document) {
        for start in window_starts(passage, context, random) {
            rows.extend_from_slice(&passage.tokens[start..][..width]);
        }
    }
    let documents = passages.iter().filter(|passage| passage.is_document);
    pack(documents.map(|document| &document.tokens[..]), width, &mut rows);

    // Repeating a little completes the last row, so that nothing is dropped or carried over.
    let again = passages.iter().cycle().flat_map(|passage| {
        iter::once(&bos).chain(&passage.tokens[usize::from(!passage.continues)..])
    });
    rows.extend(again.take(rows.len().next_multiple_of(width) - rows.len()));
    rows
}

/// One start in every stretch of `context` tokens. Where in its stretch differs from one to the
/// next: on lines of a fixed width, a shared offset would teach the model that a position has a
/// fixed place in its line.
fn window_starts(passage: &Passage, context: usize, random: &mut Random) -> Vec<usize> {
    let Some(last) = passage.tokens.len().checked_sub(context + 1) else { return Vec::new() };
    let starts = (0..passage.own).step_by(context).map(|first| first + random.below(context));
    // A file's first and last tokens lie in few windows, so those at its ends are favoured.
    let opening = (!passage.continues).then_some(0);
    let starts = starts.filter(|&start| start < passage.own).map(|start| start.min(last));
    opening.into_iter().chain(starts).collect()
}
