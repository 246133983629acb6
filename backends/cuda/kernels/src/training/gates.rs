//! The smear and the value tables, and the sigmoid gates that both have.

use core::f32::consts::LOG2_E;

use sgtula_cuda::abi::training::*;

use super::constants::GATE_RANGE;
use super::team::{
    Row, Stored, Team, add_dot, add_scaled, element, in_batches, position, scaled, set_float,
    value_of,
};
use crate::intrinsics::{fma_f32, rough_exp2, rough_reciprocal};

#[inline(always)]
fn gate_inputs<S: Stored>(gates: Gates, buffer: u64, row: u32) -> Row<S, 1> {
    Row::at(buffer, u64::from(row) * u64::from(gates.width))
}

#[inline(always)]
fn weight(gates: Gates, gate: u32, input: u32) -> f32 {
    element(gates.weights, gate * gates.inputs + input)
}

#[inline(always)]
pub fn open_gates<S: Stored, const N: usize>(team: Team<N>, job: &OpenGates) {
    let (gates, mut logit) = (job.gates, 0.0);
    let inputs = gate_inputs::<S>(gates, job.input, team.row / gates.count);
    in_batches::<4, _>(
        [0, gates.inputs, 1],
        |at| (weight(gates, team.row % gates.count, at), inputs.get(at)),
        |_, (weight, [input])| logit = fma_f32(weight, input, logit),
    );
    team.note(job.openings, rough_reciprocal(1.0 + rough_exp2(-LOG2_E * logit)));
}

#[inline(always)]
pub fn gate_inputs_backward<S: Stored, const N: usize>(team: Team<N>, job: &GateInputsBackward) {
    let (gates, d_inputs) = (job.gates, gate_inputs::<S>(job.gates, job.d_input, team.row));
    team.each(|at| {
        let [mut sum] = d_inputs.get(at);
        in_batches::<4, _>(
            [0, gates.count, 1],
            |gate| (element(job.d_logits, team.row * gates.count + gate), weight(gates, gate, at)),
            |_, (d_logit, weight)| sum = fma_f32(d_logit, weight, sum),
        );
        d_inputs.set(at, [sum]);
    });
}

#[inline(always)]
pub fn gate_weights_backward<S: Stored, const N: usize>(team: Team<N>, job: &GateWeightsBackward) {
    let (gates, parts) = (job.gates, team.rows.count);
    team.each(|at| {
        let (gate, input, mut sum) = (at / gates.inputs, at % gates.inputs, 0.0);
        in_batches::<4, _>(
            [team.row, job.input_rows, parts],
            |row| {
                let d_logit = element(job.d_logits, row * gates.count + gate);
                (d_logit, gate_inputs::<S>(gates, job.input, row).get(input))
            },
            |_, (d_logit, [input])| sum = fma_f32(d_logit, input, sum),
        );
        set_float(job.sums, u64::from(at) * u64::from(parts) + u64::from(team.row), sum);
    });
}

/// How much of the row before is added to `row`.
#[inline(always)]
fn share(job: &Smear, row: u32) -> f32 {
    value_of(job.strength) * element::<f32>(job.openings, row)
}

#[inline(always)]
pub fn smear<S: Stored, const N: usize>(team: Team<N>, job: &Smear) {
    let (follows, place) = (position(job.positions, team.row) > 0, job.positions.start + team.row);
    let [current, before] =
        [place, place - u32::from(follows)].map(|row| team.other::<S>(job.embedded, row));
    let (share, output) =
        (if follows { share(job, team.row) } else { 0.0 }, team.own::<S>(job.output));
    team.stream(
        |at| (current.get(at), before.get(at)),
        |at, (current, before)| output.set(at, add_scaled(current, share, before)),
    );
}

#[inline(always)]
pub fn smear_backward<S: Stored, const N: usize>(team: Team<N>, job: &SmearBackward) {
    let (forward, row) = (&job.forward, team.row);
    let position = position(forward.positions, row);
    let (follows, precedes) = (position > 0, position + 1 < forward.positions.length);
    let [dy, d_next] =
        [row, row + u32::from(precedes)].map(|row| team.other::<S>(forward.output, row));
    let before = team.other::<S>(forward.embedded, row - u32::from(follows));
    let next_share = if precedes { share(forward, row + 1) } else { 0.0 };
    let (d_embedded, mut product) = (team.own::<S>(job.d_embedded), 0.0);
    team.stream(
        |at| (dy.get(at), d_next.get(at), before.get(at)),
        |at, (dy, d_next, before)| {
            product = add_dot(product, dy, before);
            d_embedded.set(at, add_scaled(dy, next_share, d_next));
        },
    );
    let (opening, product) = (element::<f32>(forward.openings, row), team.sum(product));
    let d_strength = if follows { opening * product } else { 0.0 };
    team.note(job.d_strengths, d_strength);
    team.note(job.d_logits, value_of(forward.strength) * (1.0 - opening) * d_strength);
}

/// The team's head of its token's entry.
#[inline(always)]
fn entry<const N: usize>(team: Team<N>, job: &AddGatedTable) -> Row<f32, N> {
    let token = u64::from(element::<u32>(job.tokens, team.row / job.heads));
    let head = token * u64::from(job.heads) + u64::from(team.row % job.heads);
    Row::at(job.table, head * u64::from(team.rows.len))
}

#[inline(always)]
pub fn add_gated_table<S: Stored, const N: usize>(team: Team<N>, job: &AddGatedTable) {
    let (entry, values) = (entry(team, job), team.own::<S>(job.values));
    let gate = GATE_RANGE * element::<f32>(job.openings, team.row);
    team.each(|at| values.set(at, add_scaled(values.get(at), gate, entry.get(at))));
}

#[inline(always)]
pub fn gated_table_backward<S: Stored, const N: usize>(team: Team<N>, job: &GatedTableBackward) {
    let (entry, d_values) = (entry(team, &job.forward), team.own::<S>(job.forward.values));
    let (opening, mut product) = (element::<f32>(job.forward.openings, team.row), 0.0);
    team.each(|at| {
        let dy = d_values.get(at);
        product = add_dot(product, dy, entry.get(at));
        d_values.set(at, scaled(GATE_RANGE * opening, dy));
    });
    team.note(job.d_logits, GATE_RANGE * opening * (1.0 - opening) * team.sum(product));
}
