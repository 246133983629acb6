//! Lookups, and sums whose order does not vary.

use sgtula_cuda::abi::training::{AddUp, LookUp, PARTIAL, Piece, Scatter};

use super::team::{Row, Stored, Team, add_dot, add_scaled, element, in_batches, set_float};
use crate::intrinsics::fma_f32;

/// Element `place` of a list of row numbers, or `place` itself if there is no list.
#[inline(always)]
fn listed(list: u64, place: u32) -> u32 {
    if list == 0 { place } else { element(list, place) }
}

#[inline(always)]
pub fn look_up<S: Stored, const N: usize>(team: Team<N>, job: &LookUp) {
    let entry = team.other::<f32>(job.table, listed(job.tokens, team.row));
    let output = team.own::<S>(job.output);
    team.stream(|at| entry.get(at), |at, values| output.set(at, values));
}

#[inline(always)]
pub fn scatter<S: Stored, const N: usize>(team: Team<N>, job: &Scatter) {
    let strips = job.width.div_ceil(team.rows.len);
    let Piece { first, count, target } = element(job.pieces, team.row / strips);
    let column = team.row % strips * team.rows.len;
    let start = |row: u32| u64::from(row) * u64::from(job.width) + u64::from(column);
    team.up_to(job.width - column).each(|at| {
        let mut sum = [0.0; N];
        in_batches::<4, _>(
            [first, first + count, 1],
            |place| Row::<S, N>::at(job.source, start(listed(job.order, place))).get(at),
            |_, values| sum = add_scaled(sum, 1.0, values),
        );
        if target & PARTIAL == 0 {
            let entry = Row::<f32, N>::at(job.table, start(target));
            entry.set(at, add_scaled(entry.get(at), job.gain, sum));
        } else {
            Row::<f32, N>::at(job.partial_sums, start(target & !PARTIAL)).set(at, sum);
        }
    });
}

#[inline(always)]
pub fn add_up<S: Stored, const N: usize>(team: Team<N>, job: &AddUp) {
    let left = job.total_len - u64::from(team.row) * u64::from(team.rows.len);
    let (values, mut sum) = (team.own::<f32>(job.values), 0.0);
    team.up_to(left.min(u32::MAX.into()) as u32)
        .stream(|at| values.get(at), |_, values| sum = add_dot(sum, values, [1.0; N]));
    let sum = team.sum(sum);
    if team.leads() {
        // A `keep` of zero ignores even a NaN.
        let kept =
            if job.keep == 0.0 { 0.0 } else { job.keep * element::<f32>(job.target, team.row) };
        set_float(job.target, team.row, fma_f32(job.gain, sum, kept));
    }
}
