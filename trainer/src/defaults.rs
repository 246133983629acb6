//! The settings of a run that names no preset. docs/benchmarks.md has the sweep behind them.

use sgtula_gpt::Shape;

use crate::protocol::REFERENCE_BATCH;
use crate::{Decay, MatrixOptimiser, Settings};

impl Settings {
    /// The defaults for a run of this size. The shape must have passed its check.
    pub fn new(shape: Shape, optimizer: MatrixOptimiser, batch_tokens: usize, steps: u64) -> Self {
        let (rate, beta1) = rate_and_beta1(optimizer, shape.width as f64, batch_tokens as f64);
        Self {
            batch_tokens,
            micro_batch_tokens: shape.micro_batch_sequences(batch_tokens / shape.context)
                * shape.context,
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
}

/// Each rule meets the sweep's best values in small runs, and the paper's at its scale.
fn rate_and_beta1(optimizer: MatrixOptimiser, width: f64, batch: f64) -> (f64, f64) {
    const NARROWEST_SWEPT: f64 = 64.0;
    const LARGEST_SWEPT_BATCH: f64 = 8192.0;

    let (width, batch) = (width.max(NARROWEST_SWEPT), batch.min(REFERENCE_BATCH));
    let share = (batch / LARGEST_SWEPT_BATCH).log(REFERENCE_BATCH / LARGEST_SWEPT_BATCH).max(0.0);
    let beta1_towards = |papers: f64| 0.6 * (1.0 - share) + papers * share;
    match optimizer {
        MatrixOptimiser::TheoPouLa => {
            let papers = 0.01 * (batch / REFERENCE_BATCH).sqrt();
            (papers.max(0.2 / width.sqrt()), beta1_towards(0.82))
        }
        MatrixOptimiser::AdamW => (0.002, beta1_towards(0.8)),
        MatrixOptimiser::Muon => (0.02, 0.9),
    }
}

/// `wanted`, or a fifth of a run that is too short for it.
pub(crate) fn fitted_warmup(wanted: u64, steps: u64) -> u64 {
    wanted.min(steps.div_ceil(5))
}
