//! The rotation and norm of queries and keys. Channel `i` of a head turns with channel `i + half`.

use sgtula_cuda::abi::training::{Rotate, RotateBackward};

use super::constants::QUERY_KEY_GAIN;
use super::rowwise::norm_factor;
use super::team::{Row, Stored, Team, add_dot, add_scaled, element, position, scaled};
use crate::intrinsics::fma_f32;

type Pair<const N: usize> = [[f32; N]; 2];

/// Both halves of a head, or a position's cosines and sines.
#[derive(Clone, Copy)]
struct Halves<S, const N: usize>([Row<S, N>; 2]);

impl<S: Stored, const N: usize> Halves<S, N> {
    #[inline(always)]
    fn of(team: Team<N>, buffer: u64, row: u32) -> Self {
        Self([team.other(buffer, 2 * row), team.other(buffer, 2 * row + 1)])
    }

    #[inline(always)]
    fn get(self, at: u32) -> Pair<N> {
        [self.0[0].get(at), self.0[1].get(at)]
    }

    #[inline(always)]
    fn set(self, at: u32, [first, second]: Pair<N>) {
        self.0[0].set(at, first);
        self.0[1].set(at, second);
    }
}

#[inline(always)]
fn angles<const N: usize>(team: Team<N>, job: &Rotate) -> Halves<f32, N> {
    Halves::of(team, job.angles, position(job.positions, team.row / job.heads))
}

/// Backwards if `direction` is -1.
#[inline(always)]
fn turned<const N: usize>(
    [first, second]: Pair<N>,
    [cosines, sines]: Pair<N>,
    scale: f32,
    direction: f32,
) -> Pair<N> {
    let (cosines, sines) = (scaled(scale, cosines), scaled(scale * direction, sines));
    [
        core::array::from_fn(|i| fma_f32(first[i], cosines[i], second[i] * sines[i])),
        core::array::from_fn(|i| fma_f32(second[i], cosines[i], -first[i] * sines[i])),
    ]
}

#[inline(always)]
fn dot<S: Stored, const N: usize>(team: Team<N>, left: Halves<S, N>, right: Halves<S, N>) -> f32 {
    let mut sum = 0.0;
    team.each(|at| {
        let (left, right) = (left.get(at), right.get(at));
        sum = add_dot(add_dot(sum, left[0], right[0]), left[1], right[1]);
    });
    team.sum(sum)
}

#[inline(always)]
pub fn rotate<S: Stored, const N: usize>(team: Team<N>, job: &Rotate) {
    let (head, angles) = (Halves::<S, N>::of(team, job.values, team.row), angles(team, job));
    // A rotation keeps the norm, so the factor can be found first.
    let factor = norm_factor(dot(team, head, head), 2 * team.rows.len);
    team.each(|at| {
        head.set(at, turned(head.get(at), angles.get(at), QUERY_KEY_GAIN * factor, 1.0))
    });
    team.note(job.factors, factor);
}

#[inline(always)]
pub fn rotate_backward<S: Stored, const N: usize>(team: Team<N>, job: &RotateBackward) {
    let [y, dy] =
        [job.forward.values, job.d_values].map(|buffer| Halves::<S, N>::of(team, buffer, team.row));
    let scale = QUERY_KEY_GAIN * element::<f32>(job.forward.factors, team.row);
    let angles = angles(team, &job.forward);
    let along = -dot(team, y, dy) / (2.0 * team.rows.len as f32 * QUERY_KEY_GAIN * QUERY_KEY_GAIN);
    team.each(|at| {
        let (y, old) = (y.get(at), dy.get(at));
        let across = [add_scaled(old[0], along, y[0]), add_scaled(old[1], along, y[1])];
        dy.set(at, turned(across, angles.get(at), scale, -1.0));
    });
}
