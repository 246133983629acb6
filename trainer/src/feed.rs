//! One rank's micro-batches, step after step.

use std::mem;

use sgtula_data::{Corpus, Error, Position, Rows, TrainingRows};

use crate::Settings;

/// Every rank reads the rows that a lone one would, and keeps those that are dealt to it.
pub(crate) struct Feed {
    reader: Reader,
    /// The latest micro-batch.
    pub rows: Rows,
    spare: Rows,
    /// How filling `spare` with the next step's first micro-batch went, once that has been tried.
    prefetched: Option<Result<(), Error>>,
    /// Prefetching does not move this.
    pub after_step: Place,
}

/// How far a run has come in its data.
pub(crate) struct Place {
    pub position: Position,
    pub epoch: u64,
    pub rows_from_bos: u64,
}

struct Reader {
    source: TrainingRows,
    rows_from_bos: u64,
    bos: i32,
    context: usize,
    rank: usize,
    ranks: usize,
    /// Over all ranks.
    step_rows: usize,
    /// On this rank.
    pass_rows: usize,
}

impl Feed {
    /// `from` is a checkpoint's position, and its count of the rows that began with BOS.
    pub fn new(
        settings: &Settings,
        corpus: &Corpus,
        [rank, ranks]: [usize; 2],
        from: Option<(&Position, u64)>,
    ) -> Result<Self, Error> {
        let (context, (position, rows_from_bos)) = (settings.shape.context, from.unzip());
        let reader = Reader {
            source: corpus.training(context, settings.seed, position)?,
            rows_from_bos: rows_from_bos.unwrap_or(0),
            bos: corpus.tokenizer().bos(),
            step_rows: settings.batch_tokens / context,
            pass_rows: settings.pass_tokens() / context,
            context,
            rank,
            ranks,
        };
        let (rows, spare) = Default::default();
        Ok(Self { after_step: reader.place(), reader, rows, spare, prefetched: None })
    }

    /// This rank's micro-batches in a step.
    pub fn passes(&self) -> usize {
        self.reader.passes()
    }

    /// This rank's tokens in a step.
    pub fn step_tokens(&self) -> usize {
        self.reader.own_rows() * self.reader.context
    }

    /// The rows of micro-batch number `pass`. A step must ask for each in turn.
    pub fn next(&mut self, pass: usize) -> Result<&Rows, Error> {
        self.prefetched.take().unwrap_or_else(|| self.reader.read(pass, &mut self.spare))?;
        mem::swap(&mut self.rows, &mut self.spare);
        Ok(&self.rows)
    }

    /// Notes the place, and prefetches. If that fails, it is the next step that does.
    pub fn end_step(&mut self) {
        self.after_step = self.reader.place();
        self.prefetched = Some(self.reader.read(0, &mut self.spare));
    }
}

impl Reader {
    fn own_rows(&self) -> usize {
        (self.step_rows - self.rank).div_ceil(self.ranks)
    }

    fn passes(&self) -> usize {
        self.own_rows().div_ceil(self.pass_rows)
    }

    fn read(&mut self, pass: usize, rows: &mut Rows) -> Result<(), Error> {
        let round = self.pass_rows * self.ranks;
        // The last pass also reads past any rows that are left for other ranks alone.
        let count = if pass + 1 == self.passes() { self.step_rows - pass * round } else { round };
        self.source.fill(count, rows)?;
        let firsts = rows.inputs.iter().step_by(self.context);
        self.rows_from_bos += firsts.filter(|&&first| first == self.bos).count() as u64;
        rows.keep_dealt(self.context, self.rank, self.ranks);
        Ok(())
    }

    fn place(&self) -> Place {
        let Self { ref source, rows_from_bos, .. } = *self;
        Place { position: source.position(), epoch: source.epoch(), rows_from_bos }
    }
}

#[cfg(test)]
mod tests {
    use sgtula_gpt::Shape;
    use sgtula_tokenizer::Tokenizer;

    use super::*;
    use crate::MatrixOptimiser;

    #[test]
    fn the_ranks_share_out_a_lone_ranks_rows_and_end_each_step_where_it_does() {
        const CONTEXT: usize = 4;
        const ROWS: usize = 7;

        let text: String = (0..99).map(|number| format!("{number} ")).collect();
        let corpus = Corpus::from_text(&text, Tokenizer::bytes()).unwrap();
        let shape = Shape {
            depth: 1,
            width: 24,
            heads: 1,
            kv_heads: 1,
            context: CONTEXT,
            vocabulary: corpus.tokenizer().vocabulary(),
            window_pattern: "L".into(),
        };
        let mut settings = Settings::new(shape, MatrixOptimiser::AdamW, ROWS * CONTEXT, 20);
        for (ranks, pass_rows) in [(1, 7), (1, 3), (2, 3), (2, 7), (3, 1), (3, 2), (7, 1)] {
            settings.micro_batch_tokens = pass_rows * CONTEXT;
            for rank in 0..ranks {
                let mut feed = Feed::new(&settings, &corpus, [rank, ranks], None).unwrap();
                let mut lone = corpus.training(CONTEXT, settings.seed, None).unwrap();
                for _ in 0..settings.steps {
                    let (mut all, mut own) = (Rows::default(), Vec::<i32>::new());
                    lone.fill(ROWS, &mut all).unwrap();
                    for pass in 0..feed.passes() {
                        let targets = &feed.next(pass).unwrap().targets;
                        assert!((1..=pass_rows * CONTEXT).contains(&targets.len()));
                        own.extend(targets);
                    }
                    feed.end_step();
                    let dealt = all.targets.chunks(CONTEXT).skip(rank).step_by(ranks);
                    assert!(own.chunks(CONTEXT).eq(dealt) && own.len() == feed.step_tokens());
                    assert_eq!(feed.after_step.position, lone.position());
                }
            }
        }
    }
}
