//! The inner loops of a product. Each value is one chain of multiply-adds along the inner
//! dimension, so its bits do not depend on where in a tile it falls.

use std::{array, hint};

use fearless_simd::{Simd, SimdBase, f32x16};
use ndarray::s;
use sgtula_core::{Accumulation, Lanes};

use super::panels::{Panels, copy_lines, panel_width};
use super::views::{Matrix, MatrixMut, is_by_rows, row, rows_mut};
use crate::instruction_set::{InstructionSet, out_of_line, vectorised};
use crate::ops::slices::{LANES, zeros};
use crate::prefetch::prefetch;
use crate::vector::{F32s, Vector};

/// The rows of the target that are summed at once. With a panel's width, they fill three
/// quarters of the vector registers on AVX2, AVX-512 and NEON alike.
pub const STRIP: usize = 6;
/// A strip's column is packed with two values more, so that one vector moves it.
const PACKED_STRIP: usize = 8;
/// The rows of a transposed left operand that are packed at once: whole strips and cache lines.
const BAND: usize = 48;
/// The values that a packed band takes for each step along the inner dimension.
pub const PACKED_BAND: usize = BAND / STRIP * PACKED_STRIP;

/// Takes each finished row of a target, with its number, while that row is still in cache.
pub type FinishRow<'a> = &'a dyn Fn(usize, &mut [f32]);

/// `target ← keep · target + gain · left · right`. `room` holds a packed band of `left`.
pub fn multiply_block(
    set: InstructionSet,
    (target, how, finish): (MatrixMut, Accumulation, Option<FinishRow>),
    (left, right): (Matrix, Panels),
    room: &mut [f32],
) {
    assert!(left.dim() == (target.nrows(), right.rows) && right.columns == target.ncols());
    let factors = [how.keep as f32, how.gain as f32];
    vectorised!(set, |simd| match panel_width(simd) {
        LANES => strips::<_, 1>(simd, (target, factors, finish), (left, right), room),
        _ => strips::<_, 4>(simd, (target, factors, finish), (left, right), room),
    });
}

#[inline(always)]
fn strips<S: Simd, const VECTORS: usize>(
    simd: S,
    (mut target, factors, finish): (MatrixMut, [f32; 2], Option<FinishRow>),
    (left, right): (Matrix, Panels),
    room: &mut [f32],
) {
    let (rows, inner) = left.dim();
    let (mut targets, band) = (rows_mut(&mut target), room.as_chunks_mut::<PACKED_STRIP>().0);
    for top in (0..rows).step_by(STRIP) {
        let mut strip: [_; STRIP] = array::from_fn(|_| targets.next().unwrap_or_default());
        if is_by_rows(&left) {
            // A short strip repeats its last row, and has nowhere to store the repeats.
            let lefts: [_; STRIP] = array::from_fn(|at| row(left, (top + at).min(rows - 1)));
            sweep_apart::<S, VECTORS>(simd, &mut strip, factors, lefts, right);
        } else {
            if top % BAND == 0 {
                let strips = BAND.min(rows - top).div_ceil(STRIP);
                let source = left.slice(s![top.., ..]).reversed_axes();
                copy_lines::<PACKED_STRIP, STRIP>(source, &mut band[..strips * inner]);
            }
            prefetch_next_band(left, top);
            let lefts = &band[top % BAND / STRIP * inner..];
            sweep_apart::<S, VECTORS>(simd, &mut strip, factors, lefts, right);
        }
        if let Some(finish) = finish {
            (top..rows).zip(strip).for_each(|(number, row)| finish(number, row));
        }
    }
}

/// Each strip asks for a share of the next band, whose lines are too far apart for the CPU to guess.
#[inline(always)]
fn prefetch_next_band(left: Matrix, top: usize) {
    let next = left.as_ptr().wrapping_add((top / BAND + 1) * BAND);
    for step in (top % BAND / STRIP..left.ncols()).step_by(BAND / STRIP) {
        let column = next.wrapping_offset(step as isize * left.strides()[1]);
        (0..BAND).step_by(LANES).for_each(|line| prefetch(column.wrapping_add(line)));
    }
}

/// A strip of the left operand. It hands out one value at a time: the compiler would load an
/// array of them in pairs, and shuffle those on the units that the multiply-adds need.
trait Strip: Copy {
    /// Its first `len` columns, so that [`Self::at`] needs no check of its own.
    fn first(self, len: usize) -> Self;
    fn at(&self, row: usize, column: usize) -> f32;
}

impl Strip for [&[f32]; STRIP] {
    #[inline(always)]
    fn first(self, len: usize) -> Self {
        // Spelt out, because `map` is not always inlined.
        let [a, b, c, d, e, f] = self;
        [&a[..len], &b[..len], &c[..len], &d[..len], &e[..len], &f[..len]]
    }
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> f32 {
        self[row][column]
    }
}

impl Strip for &[[f32; PACKED_STRIP]] {
    #[inline(always)]
    fn first(self, len: usize) -> Self {
        &self[..len]
    }
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> f32 {
        self[column][row]
    }
}

/// [`sweep`] as a function of its own, so that its sums have the registers to themselves.
#[inline(always)]
fn sweep_apart<S: Simd, const VECTORS: usize>(
    simd: S,
    strip: &mut [&mut [f32]; STRIP],
    factors: [f32; 2],
    left: impl Strip,
    right: Panels,
) {
    out_of_line(|| {
        simd.vectorize(
            #[inline(always)]
            || sweep::<S, VECTORS>(simd, strip, factors, left, right),
        )
    });
}

/// One strip against every panel. The strip's left values stay in the first cache.
#[inline(always)]
fn sweep<S: Simd, const VECTORS: usize>(
    simd: S,
    strip: &mut [&mut [f32]; STRIP],
    factors: [f32; 2],
    left: impl Strip,
    right: Panels,
) {
    let (width, left) = (VECTORS * LANES, left.first(right.rows));
    for start in (0..right.columns).step_by(width) {
        for target in strip.iter() {
            let target = target.as_ptr().wrapping_add(start);
            (0..VECTORS).for_each(|vector| prefetch(target.wrapping_add(vector * LANES)));
        }
        let panel = right.panel(start, width).as_chunks::<LANES>().0.as_chunks::<VECTORS>().0;
        let mut sums = [[zeros(simd); VECTORS]; STRIP];
        for (step, rights) in (0..right.rows).zip(panel) {
            // Spelt out: below the highest optimisation, a loop would keep the sums in memory.
            let [a, b, c, d, e, f] = &mut sums;
            add_products(simd, a, left.at(0, step), rights);
            add_products(simd, b, left.at(1, step), rights);
            add_products(simd, c, left.at(2, step), rights);
            add_products(simd, d, left.at(3, step), rights);
            add_products(simd, e, left.at(4, step), rights);
            add_products(simd, f, left.at(5, step), rights);
        }
        // Hidden until now, or their vectors would push a sum out of its register in the loop.
        let [keep, gain] = hint::black_box(factors);
        // A tile that overhangs the target goes through a whole one, for the same roundings.
        if strip[STRIP - 1].len() < start + width {
            let mut tile = [[[0.0; LANES]; VECTORS]; STRIP];
            for (vectors, sums) in tile.iter_mut().zip(sums) {
                store(simd, vectors, [0.0, gain], sums);
            }
            store_overhanging(strip, start, keep, &tile);
        } else {
            for (target, sums) in strip.iter_mut().zip(sums) {
                store(simd, target[start..start + width].as_chunks_mut().0, [keep, gain], sums);
            }
        }
    }
}

#[inline(always)]
fn add_products<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: &mut [F32s<S>; VECTORS],
    left: f32,
    rights: &[[f32; LANES]; VECTORS],
) {
    for vector in 0..VECTORS {
        let right = F32s(f32x16::load_array(simd, rights[vector]));
        sums[vector] = right.times_plus(left, sums[vector]);
    }
}

#[inline(always)]
fn store<S: Simd, const VECTORS: usize>(
    simd: S,
    vectors: &mut [[f32; LANES]],
    [keep, gain]: [f32; 2],
    sums: [F32s<S>; VECTORS],
) {
    for (vector, sum) in vectors.iter_mut().zip(sums) {
        kept_plus(F32s::load(simd, vector), keep, sum.times(gain)).store(vector);
    }
}

#[inline(never)]
fn store_overhanging<const VECTORS: usize>(
    strip: &mut [&mut [f32]; STRIP],
    start: usize,
    keep: f32,
    tile: &[[[f32; LANES]; VECTORS]; STRIP],
) {
    for (target, addends) in strip.iter_mut().zip(tile) {
        for (value, &addend) in target.iter_mut().skip(start).zip(addends.as_flattened()) {
            *value = kept_plus(*value, keep, addend);
        }
    }
}

/// A `keep` of zero ignores even a NaN.
#[inline(always)]
pub fn kept_plus<L: Lanes<Scalar = f32>>(old: L, keep: f32, addend: L) -> L {
    if keep == 0.0 { addend } else { old.times(keep) + addend }
}
