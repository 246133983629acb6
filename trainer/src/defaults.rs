//! The settings of a run that names no preset. docs/optimiser-results.md has the sweep behind them.

use sgtula_gpt::Shape;

use crate::{Decay, MatrixOptimiser, Settings};

/// Larger batches are taken in micro-batches of about this many tokens.
const MICRO_BATCH_TOKENS: usize = 2048;

impl Settings {
    /// The defaults for a run of this size. The shape must have passed its check.
    pub fn new(shape: Shape, optimizer: MatrixOptimiser, batch_tokens: usize, steps: u64) -> Self {
        let (rate, beta1) = match optimizer {
            MatrixOptimiser::TheoPouLa => (0.01, 0.82),
            MatrixOptimiser::AdamW => (0.008, 0.8),
            MatrixOptimiser::Muon => (0.02, 0.9),
        };
        Self {
            batch_tokens,
            micro_batch_tokens: Self::default_micro_batch(&shape),
            shape,
            steps,
            seed: 0,
            optimizer,
            fold: true,
            rate,
            beta1,
            final_beta1: None,
            weight_decay: 0.1,
            warmup_steps: fitted_warmup(40, steps),
            final_fraction: 0.05,
            decay: Decay::Cosine,
        }
    }

    /// The tokens of a pass that suit the CPU.
    pub fn default_micro_batch(shape: &Shape) -> usize {
        (MICRO_BATCH_TOKENS / shape.context).max(1) * shape.context
    }
}

/// `wanted`, or a fifth of a run that is too short for it.
pub(crate) fn fitted_warmup(wanted: u64, steps: u64) -> u64 {
    wanted.min(steps.div_ceil(5))
}
