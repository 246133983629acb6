//! A table's gradient: each token's rows are added in order, with no atomics.
//!
//! The host sorts the rows by token, once for all tables, while the device is busy with the forward
//! pass. A frequent token's rows are cut into pieces, whose sums a second launch adds up.

use sgtula_core::Accumulation;
use sgtula_gpt::ops::Sink;

use super::queue::Grid;
use super::{CudaOps, Tokens};
use crate::Format::{F32, U32};
use crate::abi::WARP_LEN;
use crate::abi::training::{PARTIAL, Piece, Scatter, WIDE};
use crate::{Error, Slice};

const PIECE_LEN: usize = 32;
const PIECE_WORDS: usize = size_of::<Piece>() / 4;
/// The columns that one team takes.
const STRIP_LEN: usize = WARP_LEN as usize * WIDE;

/// What the device has been told of some tokens. Its words are the sorted rows, and then each
/// launch's pieces.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sorted {
    /// The tokens' version and number.
    of: (u64, usize),
    pieces: [usize; 2],
}

/// The most words that describe `rows` rows. A token with several pieces has fewer than its rows.
pub fn most_words(rows: usize) -> usize {
    rows * (1 + PIECE_WORDS)
}

/// The most pieces that are only part of a token's rows.
pub fn most_partial_sums(rows: usize) -> usize {
    2 * rows / PIECE_LEN
}

fn sort(tokens: &[u32]) -> (Vec<u32>, [usize; 2]) {
    let mut pairs: Vec<_> =
        (0..).zip(tokens).map(|(row, &token)| u64::from(token) << 32 | row).collect();
    pairs.sort_unstable();
    let (mut long, mut short, mut totals, mut first) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for run in pairs.chunk_by(|a, b| a >> 32 == b >> 32) {
        let (target, sums_before) = ((run[0] >> 32) as u32, long.len() as u32);
        for count in run.chunks(PIECE_LEN).map(|piece| piece.len() as u32) {
            match run.len() > PIECE_LEN {
                true => long.push(Piece { first, count, target: PARTIAL | long.len() as u32 }),
                false => short.push(Piece { first, count, target }),
            }
            first += count;
        }
        if let count @ 1.. = long.len() as u32 - sums_before {
            totals.push(Piece { first: sums_before, count, target });
        }
    }
    let counts = [long.len() + short.len(), totals.len()];
    // The long pieces start first, so that the launch does not end waiting for one.
    let pieces = [long, short, totals].into_iter().flatten();
    let words = pieces.flat_map(|Piece { first, count, target }| [first, count, target]);
    (pairs.into_iter().map(|pair| pair as u32).chain(words).collect(), counts)
}

impl CudaOps {
    /// Adds the first `rows` rows of `source` to their tokens' rows of the sink.
    pub(super) fn scatter(
        &mut self,
        (tokens, rows): (&Tokens, usize),
        (source, width): (Slice, usize),
        Sink { buffer: table, accumulation: how }: Sink<Self>,
    ) -> Result<(), Error> {
        let (queue, table) = (&self.queue, table.as_slice());
        tokens.address(0, rows, 0..(table.len() / width) as i32)?;
        let [words] = self.sorted_words.cut(&queue.stream, [(U32, most_words(rows))])?;
        if self.sorted.of != (tokens.version, rows) {
            let (sorted, pieces) = sort(&tokens.host[..rows]);
            self.sorted = Sorted::default();
            self.uploads.queue(&queue.stream, words.part(0, sorted.len())?, &sorted)?;
            self.sorted = Sorted { of: (tokens.version, rows), pieces };
        }
        if how.keep == 0.0 {
            queue.stream.clear(table)?;
            queue.queued(|| "clear".into())?;
        } else if how.keep != 1.0 {
            // Empty rows add nothing, which leaves the scaling.
            queue.add_up([table.len(), 0], table, (table, Accumulation { gain: 0.0, ..how }))?;
        }

        let [sums] = self.scratch.cut(&queue.stream, [(F32, most_partial_sums(rows) * width)])?;
        let (order, [pieces, totals]) =
            (queue.address(words, U32, most_words(rows))?, self.sorted.pieces);
        let grid = |pieces: usize| {
            let grid = Grid::new(pieces * width.div_ceil(STRIP_LEN), width.min(STRIP_LEN));
            grid.narrow_if(!width.is_multiple_of(WIDE))
        };
        let job = Scatter {
            pieces: order + 4 * rows as u64,
            order,
            source: queue.rows(source, Grid::new(rows, width))?,
            table: queue.floats(table, table.len())?,
            partial_sums: queue.floats(sums, sums.len())?,
            width: width as u32,
            gain: how.gain as f32,
        };
        queue.launch(grid(pieces), job)?;
        if totals > 0 {
            let pieces = job.pieces + (pieces * size_of::<Piece>()) as u64;
            queue.launch(
                grid(totals).of(F32),
                Scatter { pieces, order: 0, source: job.partial_sums, ..job },
            )?;
        }
        Ok(())
    }
}
