//! What Muon does before and after its matrix products.

use core::array::from_fn;

use sgtula_cuda::abi::training::{MuonFinish, MuonShrink, MuonSquares, MuonStart};

use super::team::{Stored, Team, add_scaled, element, scaled};
use crate::intrinsics::{atomic_add, exchange, fma_f32, fma_f64, read, sqrt_f64, write};

#[inline(always)]
fn sum_f64<const N: usize>(team: Team<N>, value: f64) -> f64 {
    team.reduce(value, |own, distance| {
        let half =
            |shift: u32| u64::from(exchange((own.to_bits() >> shift) as u32, distance)) << shift;
        own + f64::from_bits(half(0) | half(32))
    })
}

/// Gives `consume` the new momentum, and Nesterov's direction.
#[inline(always)]
fn with_directions<const N: usize>(
    team: Team<N>,
    job: &MuonSquares,
    mut consume: impl FnMut(u32, [f32; N], [f32; N]),
) {
    let (gradient, momentum) = (team.own::<f32>(job.gradient), team.own::<f32>(job.momentum));
    team.stream(
        |at| (gradient.get(at), momentum.get(at)),
        |at, (gradient, old)| {
            let share = scaled(job.gain, gradient);
            let new = add_scaled(share, job.keep, old);
            consume(at, new, add_scaled(share, job.keep, new));
        },
    );
}

/// In `f64`, where no finite values overflow it.
#[inline(always)]
pub fn muon_squares<S: Stored, const N: usize>(team: Team<N>, job: &MuonSquares) {
    let mut sum = 0.0;
    with_directions(team, job, |_, _, direction| {
        sum = direction.into_iter().fold(sum, |sum, x| fma_f64(x.into(), x.into(), sum));
    });
    let sum = sum_f64(team, sum);
    if team.leads() {
        write(job.squares + 8 * u64::from(team.row), sum);
    }
}

#[inline(always)]
pub fn muon_shrink<S: Stored, const N: usize>(team: Team<N>, job: &MuonShrink) {
    let mut sum = 0.0;
    team.stream(|at| element::<f64>(job.squares, at), |_, squares| sum += squares);
    let norm = sqrt_f64(sum_f64(team, sum));
    let shrink = fma_f64(job.margin, norm, job.epsilon).recip() as f32;
    team.note(job.shrink, if norm.is_finite() { shrink } else { f32::NAN });
    if team.leads() && !norm.is_finite() {
        atomic_add(job.skipped, job.size);
    }
}

#[inline(always)]
pub fn muon_start<S: Stored, const N: usize>(team: Team<N>, job: &MuonStart) {
    let shrink: f32 = read(job.shrink);
    if !shrink.is_nan() {
        with_directions(team, &job.first, |at, momentum, direction| {
            team.own::<f32>(job.first.momentum).set(at, momentum);
            team.own::<S>(job.direction).set(at, scaled(shrink, direction));
        });
    }
}

#[inline(always)]
pub fn muon_finish<S: Stored, const N: usize>(team: Team<N>, job: &MuonFinish) {
    if read::<f32>(job.shrink).is_nan() {
        return;
    }
    let (weights, direction) = (team.own::<f32>(job.weights), team.own::<S>(job.direction));
    let stepped = |old: f32, direction: f32| {
        let decayed = if direction * old >= 0.0 { fma_f32(-job.decay, old, old) } else { old };
        fma_f32(-job.rate, direction, decayed)
    };
    team.stream(
        |at| (weights.get(at), direction.get(at)),
        |at, (old, direction)| {
            let new = from_fn(|value| stepped(old[value], direction[value]));
            weights.set(at, new);
            if job.copy != 0 {
                team.own::<S>(job.copy).set(at, new);
            }
        },
    );
}
