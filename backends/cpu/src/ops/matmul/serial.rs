//! A product on one thread, cut into blocks that stay in cache.

use std::cell::RefCell;
use std::ops::Range;

use ndarray::s;
use sgtula_core::{Accumulation, Lanes};

use super::kernel::{PACKED_BAND, kept_plus, multiply_block};
use super::panels::{Panels, WIDEST_PANEL};
use super::views::{Matrix, MatrixMut, is_by_rows, row, rows_mut};
use crate::instruction_set::{InstructionSet, vectorised};
use crate::ops::Buffer;
use crate::ops::slices::{add_scaled, assign, dots};

/// The longest run along the inner dimension. It alone decides the order of a product's sums.
const BLOCK_INNER: usize = 384;
/// The values in a block of the right operand, which every strip reads from the second cache.
const BLOCK_LEN: usize = BLOCK_INNER * 256;
/// What a thread holds for packing.
pub const ROOM_LEN: usize = BLOCK_LEN + BLOCK_INNER * PACKED_BAND;

thread_local! {
    static ROOM: RefCell<Buffer> =
        RefCell::new(Buffer::zeros(ROOM_LEN).expect("memory for a thread's packed blocks"));
}

/// Takes each finished run of a target's row, with its row and first column, while it is in cache.
pub type Finish<'a> = &'a (dyn Fn([usize; 2], &mut [f32]) + Sync);

/// A right operand.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// Packed a block at a time, as it is needed.
    Plain(Matrix<'a>),
    /// Packed already, since several products read it.
    Packed(Panels<'a>),
    /// Read in place, once for each row of the target. The sums round differently.
    Streamed(Matrix<'a>),
}

impl<'a> Right<'a> {
    /// With so few rows on the left, as in decoding, packing costs more than it saves.
    const MOST_STREAMED_ROWS: usize = 2;

    /// For a left operand of `rows` rows.
    pub fn new(matrix: Matrix<'a>, rows: usize) -> Self {
        if rows <= Self::MOST_STREAMED_ROWS { Self::Streamed(matrix) } else { Self::Plain(matrix) }
    }

    /// Packs all of it now, if it is worth packing.
    pub fn packed(self, set: InstructionSet, room: &'a mut [f32]) -> Self {
        match self {
            Self::Plain(matrix) => Self::Packed(Panels::pack(set, matrix, room)),
            other => other,
        }
    }

    /// The columns must start at a multiple of [`WIDEST_PANEL`].
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        match self {
            Self::Plain(matrix) => Self::Plain(matrix.slice_move(s![rows, columns])),
            Self::Packed(panels) => Self::Packed(panels.part(rows, columns)),
            Self::Streamed(matrix) => Self::Streamed(matrix.slice_move(s![rows, columns])),
        }
    }
}

/// Cuts `0..len` into as few runs as are at most `most` long, all but the last a multiple of `unit`.
fn even_runs(len: usize, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let run = len.div_ceil(len.div_ceil(most / unit * unit)).next_multiple_of(unit);
    (0..len).step_by(run).map(move |start| start..len.min(start + run))
}

/// `target ← keep · target + gain · left · right`, and then `finish`.
pub fn multiply(
    set: InstructionSet,
    (mut target, how, finish): (MatrixMut, Accumulation, Option<Finish>),
    left: Matrix,
    right: Right,
) {
    if let Right::Streamed(right) = right {
        for (number, target) in rows_mut(&mut target).enumerate() {
            multiply_row(set, (target, how), left.slice(s![number..=number, ..]), right);
            finish.inspect(|finish| finish([number, 0], target));
        }
        return;
    }
    let inner_runs = || even_runs(left.ncols(), BLOCK_INNER, 1);
    let longest = inner_runs().next().map_or(1, |run| run.len());
    ROOM.with_borrow_mut(|room| {
        let (block_room, band_room) = room.split_at_mut(BLOCK_LEN);
        for columns in even_runs(target.ncols(), BLOCK_LEN / longest, WIDEST_PANEL) {
            let finish_row = finish.map(|finish| {
                move |number: usize, values: &mut [f32]| finish([number, columns.start], values)
            });
            for inner in inner_runs() {
                let block = match right.part(inner.clone(), columns.clone()) {
                    Right::Packed(panels) => panels,
                    Right::Plain(block) | Right::Streamed(block) => {
                        Panels::pack(set, block, block_room)
                    }
                };
                let how = if inner.start == 0 { how } else { how.continued() };
                let finish = finish_row.as_ref().filter(|_| inner.end == left.ncols());
                let target =
                    (target.slice_mut(s![.., columns.clone()]), how, finish.map(|f| f as _));
                multiply_block(set, target, (left.slice(s![.., inner]), block), band_room);
            }
        }
    });
}

/// [`multiply`] of `left` and its transpose, for little over half the work. The target must be
/// symmetric, if any of it is kept.
pub fn multiply_symmetric(
    set: InstructionSet,
    (mut target, how): (MatrixMut, Accumulation),
    left: Matrix,
) {
    for start in (0..target.ncols()).step_by(WIDEST_PANEL) {
        let end = target.ncols().min(start + WIDEST_PANEL);
        let right = Right::Plain(left.t()).part(0..left.ncols(), start..end);
        let strip = target.slice_mut(s![..end, start..end]);
        multiply(set, (strip, how, None), left.slice(s![..end, ..]), right);
        let (above, mut beside) =
            target.multi_slice_mut((s![..start, start..end], s![start..end, ..start]));
        beside.assign(&above.t());
    }
}

/// A product whose left operand is one row.
fn multiply_row(
    set: InstructionSet,
    (target, how): (&mut [f32], Accumulation),
    left: Matrix,
    right: Matrix,
) {
    let (keep, gain, left) = (how.keep as f32, how.gain as f32, left.as_standard_layout());
    let left = row(left.view(), 0);
    vectorised!(set, |simd| if is_by_rows(&right.t()) {
        // Columns from far apart, since one core reads memory twice as fast in four streams as in one.
        let (columns, quarter) = (target.len(), target.len().div_ceil(4));
        for first in 0..quarter {
            let places = [0, 1, 2, 3].map(|stream| first + stream * quarter);
            let sums = dots(simd, left, places.map(|at| row(right.t(), at.min(columns - 1))));
            for (at, sum) in places.into_iter().zip(sums).filter(|&(at, _)| at < columns) {
                target[at] = kept_plus(target[at], keep, gain * sum);
            }
        }
    } else {
        assign!(simd, target, |old| kept_plus(old, keep, old.splat(0.0)));
        for (step, factor) in left.iter().enumerate() {
            add_scaled(simd, target, gain * factor, row(right, step));
        }
    });
}
