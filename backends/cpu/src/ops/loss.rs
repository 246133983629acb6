//! The head and its soft-capped cross-entropy, a chunk of rows at a time.

use fearless_simd::Simd;
use ndarray::s;
use sgtula_core::{Accumulation, Lanes};
use sgtula_gpt::ops::{LossGradients, Pass, Product, SOFT_CAP, Write};
use sgtula_gpt::{Shape, even_share};

use super::CpuOps;
use super::matmul::{Multiplication, matrix, matrix_mut};
use super::rowwise::{accumulate, for_each_row};
use super::slices::{LANES, assign, moderate_exp, padded_row_len, zeros};
use crate::Cpu;
use crate::instruction_set::vectorised;
use crate::vector::{F32s, Vector, for_each_run};

/// The most rows of logits held at once. With fewer, the products wait on the head's weights.
fn chunk_rows(shape: &Shape) -> usize {
    ((1 << 22) / shape.vocabulary).max(256)
}

/// The values of scratch space that the loss of `rows` rows needs.
pub fn room(shape: &Shape, rows: usize) -> usize {
    even_share(rows, chunk_rows(shape)) * padded_row_len(shape.vocabulary)
}

/// `tanh(raw / SOFT_CAP)`.
#[inline(always)]
fn squash<S: Simd>(raw: F32s<S>) -> F32s<S> {
    (raw.splat(-2.0) / moderate_exp(raw.times(2.0 / SOFT_CAP).within(40.0)).plus(1.0)).plus(1.0)
}

/// Returns the loss, and replaces the raw logits by the gradient of `scale` times it.
#[inline(always)]
fn cross_entropy<S: Simd>(simd: S, row: &mut [f32], target: usize, scale: f32) -> f32 {
    const PIECE_LEN: usize = 1 << 10;

    let at_target = squash(zeros(simd).splat(row[target])).0[0];
    // Capped logits cannot overflow an exponential, so none is subtracted first.
    let mut sums = zeros(simd);
    for piece in row.chunks_mut(PIECE_LEN) {
        // Two passes in the first cache: the CPU overlaps short chains better than one long one.
        assign!(simd, piece, |raw| squash(raw));
        for_each_run!(piece.len(), LANES, |span| {
            let squashed = F32s::load(simd, &piece[span()]);
            let weights = moderate_exp(squashed.times(SOFT_CAP));
            sums = weights.multiply_add(F32s::load(simd, &[1.0_f32; LANES][..span().len()]), sums);
            let slopes = squashed.multiply_add(-squashed, squashed.splat(1.0));
            (weights * slopes).store(&mut piece[span()]);
        });
    }
    let sum = sums.sum();
    assign!(simd, row, |slopes| slopes.times(scale / sum));
    row[target] -= scale * (1.0 - at_target * at_target);
    sum.ln() - SOFT_CAP * at_target
}

impl Cpu {
    /// `logits` is [`room`] long.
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
        let stride = padded_row_len(vocabulary);
        let chunk = logits.len() / stride;
        for first in (0..pass.rows()).step_by(chunk) {
            let rows = chunk.min(pass.rows() - first);
            let (input, losses) = (&input[first * width..], &mut losses[first..]);
            let raw = matrix_mut(logits, rows, stride).slice_move(s![.., ..vocabulary]);
            self.multiply([Multiplication::new(
                (raw, Accumulation::OVERWRITE),
                matrix(input, rows, width),
                matrix(head, vocabulary, width).reversed_axes(),
            )]);
            for_each_row!(self, rows, [logits: stride, losses: 1], |simd, row| {
                let logits = &mut logits[..vocabulary];
                losses[0] = match usize::try_from(targets[first + row]) {
                    Ok(target) => cross_entropy(simd, logits, target, scale),
                    Err(_) => {
                        logits.fill(0.0);
                        0.0
                    }
                };
            });
            if let Some(LossGradients { d_input, head: sink, .. }) = &mut gradients {
                let d_logits = matrix(logits, rows, stride).slice_move(s![.., ..vocabulary]);
                self.multiply_gradients(Multiplication::linear_backward(
                    (input, head),
                    (d_logits, width),
                    (&mut d_input[first * width..], Write::Replace),
                    (sink.buffer, sink.accumulation),
                ));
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
        let cap = |_, logits: &mut [f32]| {
            vectorised!(self.instruction_set, |simd| {
                assign!(simd, logits, |raw| squash(raw).times(SOFT_CAP));
            });
        };
        let product = Product { rows, inputs, outputs };
        let raw = Multiplication::linear(product, (last, head), (logits, Write::Replace));
        self.multiply([raw.finished_by(&cap)]);
    }
}
