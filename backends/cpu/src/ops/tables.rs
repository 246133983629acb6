//! The operations around the token tables: lookup, the smear, and gated value tables.

use sgtula_core::{Accumulation, Lanes};
use sgtula_gpt::ops::{GATE_INPUTS, GATE_RANGE, GatedTable, Pass, SMEAR_INPUTS, Sink, Smear};

use super::CpuOps;
use super::rowwise::{accumulate, for_each_row, row_of};
use super::slices::{add_scaled, assign, dot, sigmoid};
use crate::Cpu;
use crate::instruction_set::vectorised;

/// A gate's few inputs are not worth a vector.
#[inline(always)]
fn gate_value(weights: &[f32], inputs: &[f32]) -> f32 {
    sigmoid(weights.iter().zip(inputs).map(|(weight, input)| weight * input).sum())
}

/// Adds up, row after row, the gradients of gates that read the leading `inputs` of each row.
/// `d_logits` holds, for each row, the gradient of each gate's argument.
fn gate_gradients<const INPUTS: usize>(
    d_logits: impl Iterator<Item = f32> + Clone,
    inputs: std::slice::Chunks<f32>,
    sink: Sink<CpuOps>,
) {
    let gates = sink.buffer.len() / INPUTS;
    for (gate, slots) in sink.buffer.chunks_mut(INPUTS).enumerate() {
        let mut sums = [0.0; INPUTS];
        for (d_logit, inputs) in d_logits.clone().skip(gate).step_by(gates).zip(inputs.clone()) {
            for (sum, input) in sums.iter_mut().zip(&inputs[..INPUTS]) {
                *sum += f64::from(d_logit * input);
            }
        }
        slots.iter_mut().zip(sums).for_each(|(slot, sum)| accumulate(slot, sum, sink.accumulation));
    }
}

impl Cpu {
    pub(super) fn look_up(&self, pass: Pass, tokens: &[i32], table: &[f32], output: &mut [f32]) {
        let width = pass.shape.width;
        for_each_row!(self, pass.rows(), [output: width], |_simd, row| {
            output.copy_from_slice(row_of(table, tokens[pass.start + row] as usize, width));
        });
    }

    /// Each job owns a band of the table and takes its tokens in order, so no sum's order varies.
    pub(super) fn scatter(&self, tokens: &[i32], width: usize, d_rows: &[f32], sink: Sink<CpuOps>) {
        let Accumulation { keep, gain } = sink.accumulation;
        let places = sink.buffer.store_rows(tokens, keep == 0.0);
        let band = (sink.buffer.len() / width).div_ceil(4 * self.threads());
        self.pool.for_each(sink.buffer.chunks_mut(band * width).enumerate(), |(job, table)| {
            vectorised!(self.instruction_set, |simd| {
                if keep == 0.0 {
                    table.fill(0.0);
                } else if keep != 1.0 {
                    assign!(simd, table, |old| old.times(keep as f32));
                }
                for (&place, d_row) in places.iter().zip(d_rows.chunks_exact(width)) {
                    let place = (place as usize).wrapping_sub(job * band);
                    if place < band {
                        add_scaled(simd, &mut table[place * width..][..width], gain as f32, d_row);
                    }
                }
            });
        });
    }

    pub(super) fn smear(&self, pass: Pass, smear: Smear<CpuOps>, output: &mut [f32]) {
        let (Smear { embedded, gate, strength }, width) = (smear, pass.shape.width);
        for_each_row!(self, pass.rows(), [output: width], |simd, row| {
            let current = row_of(embedded, pass.start + row, width);
            if pass.start + row % pass.length == 0 {
                output.copy_from_slice(current);
            } else {
                let before = row_of(embedded, pass.start + row - 1, width);
                let share = strength[0] * gate_value(gate, current);
                assign!(simd, output, |_, current, before| before.times_plus(share, current));
            }
        });
    }

    /// `notes` has two slots per row.
    pub(super) fn smear_backward(
        &self,
        pass: Pass,
        smear: Smear<CpuOps>,
        d_output: &[f32],
        d_embedded: &mut [f32],
        [gate_sink, strength_sink]: [Sink<CpuOps>; 2],
        notes: &mut [f32],
    ) {
        let (Smear { embedded, gate, strength }, width) = (smear, pass.shape.width);
        for_each_row!(self, pass.rows(), [d_embedded: width, notes: 2], |simd, row| {
            let (position, dy) = (row % pass.length, row_of(d_output, row, width));
            d_embedded.copy_from_slice(dy);
            if position + 1 < pass.length {
                let share = strength[0] * gate_value(gate, row_of(embedded, row + 1, width));
                add_scaled(simd, d_embedded, share, row_of(d_output, row + 1, width));
            }
            let (mut d_logit, mut d_strength) = (0.0, 0.0);
            if position > 0 {
                let opening = gate_value(gate, row_of(embedded, row, width));
                d_strength = opening * dot(simd, dy, row_of(embedded, row - 1, width));
                d_logit = strength[0] * (1.0 - opening) * d_strength;
                d_embedded.iter_mut().zip(&**gate).for_each(|(d, weight)| *d += d_logit * weight);
            }
            notes.copy_from_slice(&[d_logit, d_strength]);
        });
        let notes = notes.as_chunks::<2>().0.iter();
        gate_gradients::<SMEAR_INPUTS>(
            notes.clone().map(|note| note[0]),
            embedded.chunks(width),
            gate_sink,
        );
        let d_strength = notes.map(|note| f64::from(note[1])).sum();
        accumulate(&mut strength_sink.buffer[0], d_strength, strength_sink.accumulation);
    }

    pub(super) fn add_gated_table(
        &self,
        pass: Pass,
        table: GatedTable<CpuOps>,
        values: &mut [f32],
    ) {
        let GatedTable { tokens, input, table, gate } = table;
        let (width, kv_width, dim) =
            (pass.shape.width, pass.shape.kv_width(), pass.shape.head_dim());
        for_each_row!(self, pass.rows(), [values: kv_width], |simd, row| {
            let entry = row_of(table, tokens[pass.start + row] as usize, kv_width);
            for (head, values) in values.chunks_exact_mut(dim).enumerate() {
                let opening = gate_value(row_of(gate, head, GATE_INPUTS), row_of(input, row, width));
                add_scaled(simd, values, GATE_RANGE * opening, row_of(entry, head, dim));
            }
        });
    }

    /// `d_logits` has one slot per row and head.
    pub(super) fn gated_table_backward(
        &self,
        pass: Pass,
        table: GatedTable<CpuOps>,
        d_values: &mut [f32],
        d_input: &mut [f32],
        [table_sink, gate_sink]: [Sink<CpuOps>; 2],
        d_logits: &mut [f32],
    ) {
        let GatedTable { tokens, input, table, gate } = table;
        let (width, kv_width, dim) =
            (pass.shape.width, pass.shape.kv_width(), pass.shape.head_dim());
        let heads = pass.shape.kv_heads;
        for_each_row!(self, pass.rows(), [d_values: kv_width, d_input: width, d_logits: heads], |simd, row| {
            let entry = row_of(table, tokens[row] as usize, kv_width);
            for (head, dy) in d_values.chunks_exact_mut(dim).enumerate() {
                let weights = row_of(gate, head, GATE_INPUTS);
                let opening = gate_value(weights, row_of(input, row, width));
                let d_logit = GATE_RANGE * opening * (1.0 - opening) * dot(simd, dy, row_of(entry, head, dim));
                d_logits[head] = d_logit;
                d_input.iter_mut().zip(weights).for_each(|(d, weight)| *d += d_logit * weight);
                assign!(simd, dy, |dy| dy.times(GATE_RANGE * opening));
            }
        });
        self.scatter(&tokens[..pass.rows()], kv_width, d_values, table_sink);
        gate_gradients::<GATE_INPUTS>(d_logits.iter().copied(), input.chunks(width), gate_sink);
    }
}
