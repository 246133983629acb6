//! The operations that treat each row, or each value, on its own.

use fearless_simd::Simd;
use sgtula_core::{Accumulation, Lanes};
use sgtula_gpt::ops::{NORM_EPSILON, Pass, QUERY_KEY_GAIN, Write};

use super::slices::{assign, dot};
use crate::Cpu;
use crate::instruction_set::vectorised;

/// Values per job. It is fixed, so that sums over jobs do not depend on the thread count.
pub const JOB_LEN: usize = 1 << 14;

/// Rows per job.
pub fn job_rows(width: usize) -> usize {
    JOB_LEN.div_ceil(width)
}

/// Runs `$body` on the threads for each of `$rows` rows, with that row of each target. A target
/// is given with its width.
macro_rules! for_each_row {
    ($cpu:expr, $rows:expr, [$first:ident: $first_width:expr $(, $target:ident: $width:expr)*], |$simd:ident, $row:ident| $body:block) => {{
        let (rows, per_job) = ($rows, $crate::ops::rowwise::job_rows($first_width));
        let mut $first = $first[..rows * $first_width].chunks_mut(per_job * $first_width);
        $(let mut $target = $target[..rows * $width].chunks_mut(per_job * $width);)*
        let jobs = (0..rows).step_by(per_job).map(move |start| {
            (start, $first.next().unwrap_or_default() $(, $target.next().unwrap_or_default())*)
        });
        $cpu.pool.for_each_by_rows(jobs, |(start, $first $(, $target)*)| {
            $crate::instruction_set::vectorised!($cpu.instruction_set, |$simd| {
                for (place, $first) in $first.chunks_exact_mut($first_width).enumerate() {
                    $(let $target = &mut $target[place * $width..][..$width];)*
                    let $row = start + place;
                    $body
                }
            })
        });
    }};
}
pub(super) use for_each_row;

#[inline(always)]
pub fn row_of(values: &[f32], row: usize, width: usize) -> &[f32] {
    &values[row * width..][..width]
}

#[inline(always)]
fn norm_factor<S: Simd>(simd: S, row: &[f32]) -> f32 {
    1.0 / (dot(simd, row, row) / row.len() as f32 + NORM_EPSILON).sqrt()
}

/// `keep · old + gain · gradient`, where a `keep` of zero ignores even a NaN.
pub fn accumulate(slot: &mut f32, gradient: f64, how: Accumulation) {
    let kept = if how.keep == 0.0 { 0.0 } else { how.keep * f64::from(*slot) };
    *slot = (kept + how.gain * gradient) as f32;
}

impl Cpu {
    pub(super) fn copy(&self, source: &[f32], target: &mut [f32]) {
        let jobs = target.chunks_mut(JOB_LEN).zip(source.chunks(JOB_LEN));
        self.pool.for_each_by_rows(jobs, |(target, source)| target.copy_from_slice(source));
    }

    pub(super) fn norm(&self, pass: Pass, input: &[f32], output: &mut [f32], factors: &mut [f32]) {
        let width = pass.shape.width;
        for_each_row!(self, pass.rows(), [output: width, factors: 1], |simd, row| {
            let input = row_of(input, row, width);
            let factor = norm_factor(simd, input);
            factors[0] = factor;
            assign!(simd, output, |_, input| input.times(factor));
        });
    }

    pub(super) fn norm_backward(
        &self,
        pass: Pass,
        (output, factors): (&[f32], &[f32]),
        d_output: &[f32],
        (d_input, write): (&mut [f32], Write),
    ) {
        let width = pass.shape.width;
        for_each_row!(self, pass.rows(), [d_input: width], |simd, row| {
            let (y, dy, factor) = (row_of(output, row, width), row_of(d_output, row, width), factors[row]);
            let along = -dot(simd, y, dy) / width as f32;
            assign!(simd, d_input, |old, y, dy| {
                let kept = if write == Write::Add { old } else { old.splat(0.0) };
                y.times_plus(along, dy).times_plus(factor, kept)
            });
        });
    }

    pub(super) fn blend(
        &self,
        first: Option<(f32, &[f32])>,
        (factor, second): (f32, &[f32]),
        output: &mut [f32],
    ) {
        self.pool.for_each_by_rows(output.chunks_mut(JOB_LEN).enumerate(), |(job, output)| {
            let second = &second[job * JOB_LEN..];
            vectorised!(self.instruction_set, |simd| match first {
                Some((first_factor, first)) => {
                    let first = &first[job * JOB_LEN..];
                    assign!(simd, output, |_, first, second| second
                        .times_plus(factor, first.times(first_factor)));
                }
                None => assign!(simd, output, |old, second| second.times_plus(factor, old)),
            });
        });
    }

    /// Returns the gradient of the factor. `sums` has one slot per job.
    pub(super) fn term_backward(
        &self,
        (factor, values): (f32, &[f32]),
        d_output: &[f32],
        (d_values, write): (&mut [f32], Write),
        sums: &mut [f32],
    ) -> f64 {
        let reads = values.chunks(JOB_LEN).zip(d_output.chunks(JOB_LEN));
        let jobs = d_values.chunks_mut(JOB_LEN).zip(&mut *sums).zip(reads);
        self.pool.for_each_by_rows(jobs, |((d_values, sum), (values, dy))| {
            vectorised!(self.instruction_set, |simd| {
                *sum = dot(simd, &values[..d_values.len()], dy);
                match write {
                    Write::Replace => assign!(simd, d_values, |_, dy| dy.times(factor)),
                    Write::Add => assign!(simd, d_values, |old, dy| dy.times_plus(factor, old)),
                }
            });
        });
        sums.iter().copied().map(f64::from).sum()
    }

    pub(super) fn squared_relu(&self, values: &mut [f32]) {
        vectorised!(self.instruction_set, |simd| {
            assign!(simd, values, |x| x.at_least(0.0).flushed_square());
        });
    }

    pub(super) fn squared_relu_backward(&self, output: &[f32], d_values: &mut [f32]) {
        vectorised!(self.instruction_set, |simd| {
            assign!(simd, d_values, |dy, output| (dy + dy) * output.sqrt());
        });
    }

    pub(super) fn rotate_and_norm(
        &self,
        pass: Pass,
        heads: usize,
        angles: &[f32],
        values: &mut [f32],
        factors: &mut [f32],
    ) {
        let dim = pass.shape.head_dim();
        for_each_row!(self, pass.rows(), [values: heads * dim, factors: heads], |simd, row| {
            let angles = row_of(angles, pass.start + row % pass.length, dim);
            for (head, factor) in values.chunks_exact_mut(dim).zip(factors) {
                // A rotation keeps the norm, so the factor can be found first.
                *factor = norm_factor(simd, head);
                rotate(simd, head, angles, QUERY_KEY_GAIN * *factor, 1.0);
            }
        });
    }

    pub(super) fn rotate_and_norm_backward(
        &self,
        pass: Pass,
        heads: usize,
        angles: &[f32],
        (output, factors): (&[f32], &[f32]),
        d_rows: &mut [f32],
    ) {
        let dim = pass.shape.head_dim();
        for_each_row!(self, pass.rows(), [d_rows: heads * dim], |simd, row| {
            let angles = row_of(angles, row % pass.length, dim);
            for (head, dy) in d_rows.chunks_exact_mut(dim).enumerate() {
                let y = row_of(output, row * heads + head, dim);
                let along = -dot(simd, y, dy) / (dim as f32 * QUERY_KEY_GAIN * QUERY_KEY_GAIN);
                assign!(simd, dy, |dy, y| y.times_plus(along, dy));
                rotate(simd, dy, angles, QUERY_KEY_GAIN * factors[row * heads + head], -1.0);
            }
        });
    }
}

/// Turns channel `i` with channel `i + half`, backwards if `direction` is -1, and scales both.
#[inline(always)]
fn rotate<S: Simd>(simd: S, head: &mut [f32], angles: &[f32], scale: f32, direction: f32) {
    use super::slices::LANES;
    use crate::vector::{F32s, Vector, for_each_run};

    let (firsts, seconds) = head.split_at_mut(head.len() / 2);
    let (cosines, sines) = angles.split_at(firsts.len());
    for_each_run!(firsts.len(), LANES, |span| {
        let (first, second) =
            (F32s::load(simd, &firsts[span()]), F32s::load(simd, &seconds[span()]));
        let cosine = F32s::load(simd, &cosines[span()]).times(scale);
        let sine = F32s::load(simd, &sines[span()]).times(scale * direction);
        first.multiply_add(cosine, second * sine).store(&mut firsts[span()]);
        second.multiply_add(cosine, -first * sine).store(&mut seconds[span()]);
    });
}
