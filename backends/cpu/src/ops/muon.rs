//! Muon's step on one matrix, on one thread.

use sgtula_core::{Accumulation, Lanes};
use sgtula_gpt::ops::Muon;

use super::matmul::{Right, matrix, matrix_mut, multiply, multiply_symmetric};
use super::slices::{assign, zeros};
use crate::instruction_set::{InstructionSet, vectorised};

/// Smaller momenta are zeroed, before they decay into subnormals and slow the step.
const LEAST_MOMENTUM: f32 = 1e-30;

/// The values of scratch space that a matrix needs.
pub fn room([rows, columns]: [usize; 2]) -> usize {
    rows * columns + 2 * rows.min(columns).pow(2)
}

/// In `f64`, where no finite values overflow it.
fn norm(values: &[f32]) -> f64 {
    let mut sums = [0.0; 16];
    for run in values.chunks(16) {
        sums.iter_mut().zip(run).for_each(|(sum, &value)| *sum += f64::from(value).powi(2));
    }
    sums.iter().sum::<f64>().sqrt()
}

/// Overwrites `gradient`. Returns how many values it skipped: all of them if any is not finite.
pub fn step(
    set: InstructionSet,
    settings: &Muon,
    [rows, columns]: [usize; 2],
    [weights, gradient, momentum]: [&mut [f32]; 3],
    room: &mut [f32],
) -> usize {
    if !norm(gradient).is_finite() {
        return weights.len();
    }
    let (keep, gain) = (settings.momentum as f32, (1.0 - settings.momentum) as f32);
    vectorised!(set, |simd| {
        assign!(simd, momentum, |old, gradient| {
            let new = old.times_plus(keep, gradient.times(gain));
            Lanes::select(new.abs().is_at_most(LEAST_MOMENTUM), zeros(simd), new)
        });
        assign!(simd, gradient, |old, momentum| momentum.times_plus(keep, old.times(gain)));
    });
    let shrink = (1.0 / (Muon::NORM_MARGIN * norm(gradient) + Muon::NORM_EPSILON)) as f32;
    vectorised!(set, |simd| assign!(simd, gradient, |old| old.times(shrink)));

    let direction = orthogonalise(set, [rows, columns], gradient, room);
    let rate = settings.rate_for(rows, columns);
    let (rate, decay) = (rate as f32, (rate * settings.weight_decay) as f32);
    vectorised!(set, |simd| {
        assign!(simd, weights, |old, direction| {
            let agrees = (-(direction * old)).is_at_most(0.0);
            let decayed = Lanes::select(agrees, old.times_plus(-decay, old), old);
            direction.times_plus(-rate, decayed)
        });
    });
    0
}

/// The Polar Express rounds, through the Gram matrix of the shorter side.
fn orthogonalise<'a>(
    set: InstructionSet,
    [rows, columns]: [usize; 2],
    mut current: &'a mut [f32],
    room: &'a mut [f32],
) -> &'a [f32] {
    let side = rows.min(columns);
    let (mut next, squares) = room.split_at_mut(rows * columns);
    let (gram, factor) = squares[..2 * side * side].split_at_mut(side * side);
    for [a, b, c] in Muon::POLAR_EXPRESS {
        let source = matrix(current, rows, columns);
        let wide = if rows > columns { source.t() } else { source };
        let target = (matrix_mut(gram, side, side), Accumulation::OVERWRITE);
        multiply_symmetric(set, target, wide);
        factor.copy_from_slice(gram);
        let gram = matrix(gram, side, side);
        let target = (matrix_mut(factor, side, side), Accumulation { keep: b, gain: c });
        multiply_symmetric(set, target, gram);
        factor.iter_mut().step_by(side + 1).for_each(|diagonal| *diagonal += a as f32);
        let target = (matrix_mut(next, rows, columns), Accumulation::OVERWRITE, None);
        let factor = matrix(factor, side, side);
        let (left, right) = if rows > columns { (source, factor) } else { (factor, source) };
        multiply(set, target, left, Right::Plain(right));
        (current, next) = (next, current);
    }
    current
}
