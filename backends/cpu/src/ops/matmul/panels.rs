//! Copies of a product's operands, in the order in which the kernel reads them.

use std::array;
use std::ops::Range;

use fearless_simd::f32x4;
use fearless_simd::prelude::*;
use ndarray::Axis;

use super::views::{Matrix, is_by_rows, row};
use crate::instruction_set::{InstructionSet, vectorised};
use crate::ops::slices::LANES;
use crate::prefetch::prefetch;

/// The columns of a panel. AVX-512 has room in its registers for four times the usual.
#[inline(always)]
pub fn panel_width<S: Simd>(_simd: S) -> usize {
    // Unit tests give the wide panels to the narrowest set too, since few machines have AVX-512.
    let bytes = size_of::<S::f32s>();
    if bytes == 64 || cfg!(test) && bytes == 16 { WIDEST_PANEL } else { LANES }
}

/// A multiple of every [`panel_width`].
pub const WIDEST_PANEL: usize = 4 * LANES;

/// A right operand cut into narrow panels, each stored row after row and padded with zeros.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    values: &'a [f32],
    /// The rows stored per panel.
    stored_rows: usize,
    /// The row and the column at which this part starts.
    corner: [usize; 2],
    pub rows: usize,
    pub columns: usize,
}

impl<'a> Panels<'a> {
    /// The values that a matrix of this size needs.
    pub fn room(rows: usize, columns: usize) -> usize {
        rows * columns.next_multiple_of(WIDEST_PANEL)
    }

    pub fn pack(set: InstructionSet, source: Matrix, room: &'a mut [f32]) -> Self {
        let (rows, columns) = source.dim();
        vectorised!(set, |simd| match panel_width(simd) {
            LANES => pack::<_, LANES>(simd, source, room),
            _ => pack::<_, WIDEST_PANEL>(simd, source, room),
        });
        Self { values: room, stored_rows: rows, corner: [0; 2], rows, columns }
    }

    /// The columns must start at a multiple of [`WIDEST_PANEL`].
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        assert!(columns.start.is_multiple_of(WIDEST_PANEL));
        let corner = [self.corner[0] + rows.start, self.corner[1] + columns.start];
        Self { corner, rows: rows.len(), columns: columns.len(), ..self }
    }

    /// The panel that starts at `column`, if panels are `width` wide.
    #[inline(always)]
    pub fn panel(&self, column: usize, width: usize) -> &'a [f32] {
        let start = (self.corner[1] + column) * self.stored_rows + self.corner[0] * width;
        &self.values[start..][..self.rows * width]
    }
}

#[inline(always)]
fn pack<S: Simd, const WIDTH: usize>(simd: S, source: Matrix, room: &mut [f32]) {
    let (rows, columns) = source.dim();
    let lines = &mut room.as_chunks_mut::<WIDTH>().0[..rows * columns.div_ceil(WIDTH)];
    if is_by_rows(&source) {
        return copy_lines::<WIDTH, WIDTH>(source, lines);
    }
    let panels = source.axis_chunks_iter(Axis(1), WIDTH).zip(lines.chunks_exact_mut(rows));
    for (source, panel) in panels {
        transpose(simd, source.reversed_axes(), panel);
    }
}

/// Fills one panel from a matrix whose rows are its columns, in squares of four.
#[inline(always)]
fn transpose<S: Simd, const WIDTH: usize>(simd: S, source: Matrix, panel: &mut [[f32; WIDTH]]) {
    let (width, in_squares) = (source.nrows(), source.nrows() / 4 * 4);
    if width < WIDTH {
        panel.fill([0.0; WIDTH]);
    }
    let squares = panel.as_chunks_mut::<4>().0;
    for place in (0..in_squares.min(WIDTH - 3)).step_by(4) {
        let runs = |at: usize| &row(source, place + at).as_chunks::<4>().0[..squares.len()];
        let runs = [runs(0), runs(1), runs(2), runs(3)];
        for (index, lines) in squares.iter_mut().enumerate() {
            let load = |at: usize| f32x4::load_array_ref(simd, &runs[at][index]);
            let (even, odd) = (load(0).interleave(load(2)), load(1).interleave(load(3)));
            let (upper, lower) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
            for (line, turned) in lines.iter_mut().zip([upper.0, upper.1, lower.0, lower.1]) {
                turned.store_slice(&mut line[place..place + 4]);
            }
        }
    }
    for place in 0..width {
        let done = if place < in_squares { panel.len() / 4 * 4 } else { 0 };
        for (step, line) in panel.iter_mut().enumerate().skip(done) {
            line[place] = source[[place, step]];
        }
    }
}

/// Fills `lines` with panels of `WIDTH` columns, one for every `STEP` columns of a matrix that is
/// stored by rows.
#[inline(always)]
pub fn copy_lines<const WIDTH: usize, const STEP: usize>(
    source: Matrix,
    lines: &mut [[f32; WIDTH]],
) {
    // Several rows at a time, so that the writes to a panel fill whole cache lines.
    const ROWS: usize = 8;

    let (rows, stride) = (source.nrows(), source.strides()[0]);
    for top in (0..rows).step_by(ROWS) {
        let sources: [_; ROWS] = array::from_fn(|at| row(source, (top + at).min(rows - 1)));
        for (panel, lines) in lines.chunks_exact_mut(rows).enumerate() {
            for (line, source) in lines[top..].iter_mut().zip(sources) {
                let source = &source[panel * STEP..];
                if STEP >= LANES {
                    let ahead = source.as_ptr().wrapping_offset(ROWS as isize * stride);
                    (0..STEP).step_by(LANES).for_each(|at| prefetch(ahead.wrapping_add(at)));
                }
                match source.first_chunk() {
                    Some(whole) => *line = *whole,
                    None => *line = array::from_fn(|at| source.get(at).copied().unwrap_or(0.0)),
                }
            }
        }
    }
}
