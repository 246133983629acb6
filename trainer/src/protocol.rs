//! Section 8.1 of the paper: its Table 4, and the rules that carry a row to another depth.

use sgtula_gpt::{Group, Parameter, Shape};

use crate::MatrixOptimiser::{AdamW, Muon, TheoPouLa};
use crate::defaults::fitted_warmup;
use crate::{MatrixOptimiser, Settings};

/// Every rule is relative to the model of this depth, with this batch.
const REFERENCE_DEPTH: usize = 12;
pub(crate) const REFERENCE_WIDTH: usize = Preset::width_at(REFERENCE_DEPTH);
pub(crate) const REFERENCE_BATCH: f64 = (1 << 19) as f64;
const BATCH_EXPONENT: f64 = 0.383;

/// A row of Table 4. Its rate and decay are as supplied to nanochat, which scales them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preset {
    /// What `--preset` calls it.
    pub name: &'static str,
    /// The depth at which the paper ran it.
    pub depth: usize,
    /// The optimiser of the block matrices.
    pub optimizer: MatrixOptimiser,
    rate: f64,
    warmup_steps: u64,
    weight_decay: f64,
    final_fraction: f64,
    beta1: f64,
}

macro_rules! table {
    ($($name:literal $depth:literal $optimizer:ident $rate:literal $warmup:literal
       $decay:literal $fraction:literal $beta1:literal;)*) => {
        [$(Preset {
            name: $name,
            depth: $depth,
            optimizer: $optimizer,
            rate: $rate,
            warmup_steps: $warmup,
            weight_decay: $decay,
            final_fraction: $fraction,
            beta1: $beta1,
        }),*]
    };
}

/// Table 4, in its order.
pub const PRESETS: [Preset; 9] = table! {
    "d12-muon-karpathy"  12 Muon      0.02   40  0.15 0.05 0.90;
    "d12-muon"           12 Muon      0.008  40  0.15 0.05 0.90;
    "d12-adamw-karpathy" 12 AdamW     3e-4   40  0.15 0.05 0.80;
    "d12-adamw"          12 AdamW     2e-3   40  0.15 0.05 0.80;
    "d12-theopoula-i"    12 TheoPouLa 0.01   120 0.10 0.05 0.82;
    "d12-theopoula-ii"   12 TheoPouLa 0.01   80  0.15 0.10 0.82;
    "d24-muon"           24 Muon      0.02   40  0.15 0.05 0.90;
    "d24-adamw"          24 AdamW     1.8e-3 50  0.15 0.05 0.80;
    "d24-theopoula"      24 TheoPouLa 7e-3   120 0.18 0.10 0.82;
};

impl Preset {
    /// The paper's context.
    pub const CONTEXT: usize = 2048;
    /// The paper's vocabulary.
    pub const VOCABULARY: usize = 65_536;
    /// The paper's head width.
    pub const HEAD_DIM: usize = 128;
    /// How many tokens nanochat validates on.
    pub const VALIDATION_TOKENS: u64 = 80 << 19;

    /// The width that goes with a depth.
    pub const fn width_at(depth: usize) -> usize {
        depth.div_ceil(2).saturating_mul(Self::HEAD_DIM)
    }

    /// The ratio that gives the paper's number of steps: 5000 at depth 12, and 7812 at depth 24.
    pub fn tokens_per_parameter(&self) -> f64 {
        if self.depth == REFERENCE_DEPTH { 19.38 } else { 10.5 }
    }

    /// The row for a run of this size. The shape must have passed its check.
    pub fn settings(&self, shape: Shape, batch_tokens: usize, steps: u64) -> Settings {
        let by_batch = (batch_tokens as f64 / REFERENCE_BATCH).sqrt();
        Settings {
            rate: self.rate * by_batch,
            beta1: self.beta1,
            weight_decay: self.weight_decay * by_batch / relative_size(&shape),
            warmup_steps: fitted_warmup(self.warmup_steps, steps),
            final_fraction: self.final_fraction,
            ..Settings::new(shape, self.optimizer, batch_tokens, steps)
        }
    }
}

/// How long to train a model, and in what batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Horizon {
    /// The tokens of the whole run.
    pub tokens: u64,
    /// A power of two, or the next multiple of the context.
    pub batch_tokens: usize,
}

impl Horizon {
    /// The horizon of a shape that has passed its check.
    pub fn of(shape: &Shape, tokens_per_parameter: f64) -> Self {
        let batch = REFERENCE_BATCH * relative_size(shape).powf(BATCH_EXPONENT);
        Self {
            tokens: (tokens_per_parameter * scaling_parameters(shape)) as u64,
            batch_tokens: (batch.log2().round().exp2() as usize).next_multiple_of(shape.context),
        }
    }
}

/// The rules count the block matrices and the head.
fn scaling_parameters(shape: &Shape) -> f64 {
    let counts =
        |parameter: &&Parameter| matches!(parameter.group, Group::BlockMatrices | Group::Head);
    shape.parameters().iter().filter(counts).map(|parameter| parameter.size() as f64).sum()
}

/// Against the reference model with the same vocabulary.
fn relative_size(shape: &Shape) -> f64 {
    let heads = REFERENCE_WIDTH / Preset::HEAD_DIM;
    let (depth, width) = (REFERENCE_DEPTH, REFERENCE_WIDTH);
    let reference = Shape { depth, width, heads, kv_heads: heads, ..shape.clone() };
    scaling_parameters(shape) / scaling_parameters(&reference)
}
