//! Plain attention's softmax, and the soft-capped cross-entropy.

use core::array::from_fn;
use core::f32::consts::{LN_2, LOG2_E};

use sgtula_cuda::abi::training::{Cap, Exponentiate, FinishLoss, Softmax};

use super::constants::SOFT_CAP;
use super::team::{Row, Stored, Team, add_dot, element, position, set_float};
use crate::intrinsics::{fma_f32, rough_exp2, rough_log2, rough_reciprocal};

#[inline(always)]
pub fn softmax<S: Stored, const N: usize>(team: Team<N>, job: &Softmax) {
    let (own, backward) = (position(job.positions, team.row), job.d_scores != 0);
    let seen = |key: u32| own.wrapping_sub(key) <= job.window.min(own);
    let scores = team.own::<f32>(job.scores);
    let d_probabilities = if backward { team.own::<f32>(job.d_probabilities) } else { scores };
    // What lies outside the window may never have been written.
    let masked = |row: Row<f32, N>, at: u32, otherwise: f32| -> [f32; N] {
        let values = row.get(at);
        from_fn(|value| if seen(at + value as u32) { values[value] } else { otherwise })
    };
    let fetch = |at| (masked(scores, at, f32::NEG_INFINITY), masked(d_probabilities, at, 0.0));

    let mut most = f32::NEG_INFINITY;
    team.stream(|at| fetch(at).0, |_, scores| most = scores.into_iter().fold(most, f32::max));
    let (most, mut sum, mut product) = (team.largest(most), 0.0, 0.0);
    let weights = |scores: [f32; N]| -> [f32; N] {
        from_fn(|value| rough_exp2((scores[value] - most) * (job.scale * LOG2_E)))
    };
    team.stream(fetch, |_, (scores, dp)| {
        let weights = weights(scores);
        (sum, product) = (add_dot(sum, weights, [1.0; N]), add_dot(product, weights, dp));
    });
    let inverse = team.sum(sum).recip();
    let mean = team.sum(product) * inverse;
    team.stream(fetch, |at, (scores, dp)| {
        let weights = weights(scores);
        let p: [f32; N] = from_fn(|value| weights[value] * inverse);
        team.own::<S>(job.probabilities).set(at, p);
        if backward {
            let d_scores = from_fn(|value| job.scale * p[value] * (dp[value] - mean));
            team.own::<S>(job.d_scores).set(at, d_scores);
        }
    });
}

/// `tanh(raw / SOFT_CAP)`. An exponential that overflows gives 1.
#[inline(always)]
fn squash(raw: f32) -> f32 {
    fma_f32(-2.0, rough_reciprocal(rough_exp2(raw * (2.0 * LOG2_E / SOFT_CAP)) + 1.0), 1.0)
}

/// Capped logits cannot overflow an exponential, so none is subtracted first.
#[inline(always)]
fn weight(squashed: f32) -> f32 {
    rough_exp2(squashed * (SOFT_CAP * LOG2_E))
}

#[inline(always)]
fn slope(squashed: f32) -> f32 {
    fma_f32(-squashed, squashed, 1.0)
}

#[inline(always)]
fn logits<S: Stored, const N: usize>(job: &Exponentiate, row: u32, first: u32) -> Row<S, N> {
    Row::at(job.logits, u64::from(row) * u64::from(job.stride) + u64::from(first))
}

/// The gradient is left without its row's factor, so that one pass over the logits is enough.
#[inline(always)]
pub fn exponentiate<S: Stored, const N: usize>(team: Team<N>, job: &Exponentiate) {
    let (row, first) = (team.row / job.parts, team.row % job.parts * team.rows.len);
    let (part, target) = (logits::<S, N>(job, row, first), element::<u32>(job.targets, row));
    let mut sum = 0.0;
    team.up_to(job.stride - first).stream(
        |at| part.get(at),
        |at, raw| {
            let column = first + at;
            if target.wrapping_sub(column) < N as u32 {
                let [raw] = logits::<S, 1>(job, row, target).get(0);
                set_float(job.losses, row, squash(raw));
            }
            let squashed: [f32; N] = from_fn(|value| squash(raw[value]));
            let mut weights: [f32; N] = from_fn(|value| weight(squashed[value]));
            if column + N as u32 > job.vocabulary {
                let real = |value: usize| column + (value as u32) < job.vocabulary;
                weights = from_fn(|value| if real(value) { weights[value] } else { 0.0 });
            }
            sum = add_dot(sum, weights, [1.0; N]);
            if job.with_gradient {
                part.set(at, from_fn(|value| weights[value] * slope(squashed[value])));
            }
        },
    );
    team.note(job.sums, team.sum(sum));
}

#[inline(always)]
pub fn finish_loss<S: Stored, const N: usize>(team: Team<N>, job: &FinishLoss) {
    let (first, mut sum) = (&job.first, 0.0);
    team.each(|at| sum = add_dot(sum, team.own::<f32>(first.sums).get(at), [1.0; N]));
    let (sum, target) = (team.sum(sum), element::<i32>(first.targets, team.row));
    let (mut loss, mut factor) = (0.0, 0.0);
    if team.leads() && target >= 0 {
        let squashed = element(first.losses, team.row);
        (loss, factor) = (fma_f32(LN_2, rough_log2(sum), -SOFT_CAP * squashed), job.scale / sum);
        let gradient = (weight(squashed) - sum) * slope(squashed);
        logits::<S, 1>(first, team.row, target as u32).set(0, [gradient]);
    }
    team.note(first.losses, loss);
    team.note(job.factors, factor);
}

#[inline(always)]
pub fn cap<S: Stored, const N: usize>(team: Team<N>, job: &Cap) {
    let logits = team.own::<f32>(job.logits);
    team.stream(
        |at| logits.get(at),
        |at, raw| logits.set(at, from_fn(|value| SOFT_CAP * squash(raw[value]))),
    );
}
