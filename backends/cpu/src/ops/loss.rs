//! The head and its soft-capped cross-entropy, a chunk of rows at a time.

use fearless_simd::Simd;
use sgtula_core::Lanes;
use sgtula_gpt::ops::{LossGradients, Pass, Product, SOFT_CAP, Write};

use super::CpuOps;
use super::rowwise::{accumulate, for_each_row};
use super::slices::{LANES, assign, exp, zeros};
use crate::Cpu;
use crate::instruction_set::vectorised;
use crate::vector::{F32s, Vector, for_each_run};

/// Rows of logits held at once. Fewer would leave the products waiting on the head's weights.
pub fn chunk_rows(pass: Pass) -> usize {
    ((1 << 22) / pass.shape.vocabulary).max(256).min(pass.rows())
}

/// `tanh(raw / SOFT_CAP)`.
#[inline(always)]
fn squash<S: Simd>(raw: F32s<S>) -> F32s<S> {
    (raw.splat(-2.0) / exp(raw.times(2.0 / SOFT_CAP)).plus(1.0)).plus(1.0)
}

/// Returns the loss, and replaces the raw logits by the gradient of `scale` times it.
#[inline(always)]
fn cross_entropy<S: Simd>(simd: S, row: &mut [f32], target: usize, scale: f32) -> f32 {
    let at_target = squash(zeros(simd).splat(row[target])).0[0];
    // Capped logits cannot overflow an exponential, so none is subtracted first.
    let mut sums = zeros(simd);
    for_each_run!(row.len(), LANES, |span| {
        let squashed = squash(F32s::load(simd, &row[span()]));
        let weights = exp(squashed.times(SOFT_CAP));
        sums = weights.multiply_add(F32s::load(simd, &[1.0_f32; LANES][..span().len()]), sums);
        (weights * squashed.multiply_add(-squashed, squashed.splat(1.0))).store(&mut row[span()]);
    });
    let sum = sums.sum();
    assign!(simd, row, |slopes| slopes.times(scale / sum));
    row[target] -= scale * (1.0 - at_target * at_target);
    sum.ln() - SOFT_CAP * at_target
}

impl Cpu {
    /// `logits` has room for [`chunk_rows`] rows.
    pub(super) fn loss(
        &self,
        pass: Pass,
        (input, head): (&[f32], &[f32]),
        targets: &[i32],
        losses: &mut [f32],
        mut gradients: Option<LossGradients<CpuOps>>,
        logits: &mut [f32],
    ) {
        let (width, vocabulary) = (pass.shape.width, pass.shape.vocabulary);
        if let Some(LossGradients { head: sink, .. }) = &mut gradients {
            // The head's padding rows have no gradient, and no product below reaches them.
            let padding = &mut sink.buffer[vocabulary * width..];
            padding.iter_mut().for_each(|slot| accumulate(slot, 0.0, sink.accumulation));
        }
        let scale = gradients.as_ref().map_or(0.0, |gradients| gradients.scale);
        for first in (0..pass.rows()).step_by(chunk_rows(pass)) {
            let rows = chunk_rows(pass).min(pass.rows() - first);
            let product = Product { rows, inputs: width, outputs: vocabulary };
            let (input, losses) = (&input[first * width..], &mut losses[first..]);
            self.linear(product, input, head, logits, Write::Replace);
            for_each_row!(self, rows, [logits: vocabulary, losses: 1], |simd, row| {
                losses[0] = match usize::try_from(targets[first + row]) {
                    Ok(target) => cross_entropy(simd, logits, target, scale),
                    Err(_) => {
                        logits.fill(0.0);
                        0.0
                    }
                };
            });
            if let Some(LossGradients { d_input, head: sink, .. }) = &mut gradients {
                let d_input = (&mut d_input[first * width..], Write::Replace);
                self.linear_backward(
                    product,
                    (input, head),
                    logits,
                    d_input,
                    (sink.buffer, sink.accumulation),
                );
                sink.accumulation = sink.accumulation.continued();
            }
        }
    }

    pub(super) fn last_logits(
        &self,
        pass: Pass,
        rows: usize,
        (input, head): (&[f32], &[f32]),
        logits: &mut [f32],
    ) {
        let (inputs, outputs) = (pass.shape.width, pass.shape.vocabulary);
        let last = &input[(pass.rows() - rows) * inputs..];
        self.linear(Product { rows, inputs, outputs }, last, head, logits, Write::Replace);
        vectorised!(self.instruction_set, |simd| {
            assign!(simd, &mut logits[..rows * outputs], |raw| squash(raw).times(SOFT_CAP));
        });
    }
}
