//! What defines a run.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sgtula_core::{Error, StepSizeSchedule};
use sgtula_gpt::{Group, Parameter, Shape};

/// The optimiser of the matrices inside the blocks. Every other group gets AdamW.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum), value(rename_all = "lower"))]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "comments would show in the command's help")]
pub enum MatrixOptimiser {
    #[default]
    TheoPouLa,
    AdamW,
    Muon,
}

impl MatrixOptimiser {
    /// Its name in the paper.
    pub fn name(self) -> &'static str {
        match self {
            Self::TheoPouLa => "SG-TheoPouLA",
            Self::AdamW => "AdamW",
            Self::Muon => "Muon",
        }
    }
}

/// How the rates fall after the warm-up. The paper names both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "comments would show in the command's help")]
pub enum Decay {
    Cosine,
    Linear,
}

/// What defines a run. Checkpoints store it under these names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The model.
    pub shape: Shape,
    /// Tokens per step, a multiple of the context.
    pub batch_tokens: usize,
    /// Tokens per pass, a multiple of the context. It changes the memory need, and the rounding.
    pub micro_batch_tokens: usize,
    /// The number of steps.
    pub steps: u64,
    /// Picks the initial weights and the order of the data.
    pub seed: u64,
    /// The optimiser of the block matrices.
    pub optimizer: MatrixOptimiser,
    /// Whether backward adds straight into SG-TheoPouLA's momentum. It changes only the rounding.
    pub fold: bool,
    /// The block matrices' peak step size, as applied.
    pub rate: f64,
    /// Their momentum's coefficient.
    pub beta1: f64,
    /// Where SG-TheoPouLA's coefficient ends, along a line over the run.
    pub final_beta1: Option<f64>,
    /// The block matrices' weight decay, as applied.
    pub weight_decay: f64,
    /// The steps over which every rate rises, and SG-TheoPouLA's threshold falls.
    pub warmup_steps: u64,
    /// The last step's rates, as a share of the peak.
    pub final_fraction: f64,
    /// How they get there.
    pub decay: Decay,
}

impl Settings {
    /// Refuses settings that no run can have.
    pub fn check(&self) -> Result<(), Error> {
        self.shape.check()?;
        let check = Error::check_setting;
        for (name, tokens) in
            [("batch_tokens", self.batch_tokens), ("micro_batch_tokens", self.micro_batch_tokens)]
        {
            check((1..=1 << 30).contains(&tokens), name, "from 1 to 2^30")?;
            check(tokens.is_multiple_of(self.shape.context), name, "a multiple of the context")?;
        }
        check((1..=1 << 32).contains(&self.steps), "steps", "from 1 to 2^32")?;
        check(self.warmup_steps <= self.steps, "warmup_steps", "at most the steps")?;
        self.schedule()?;
        check(self.rate > 0.0 && self.rate <= 1e6, "rate", "above 0 and at most 1e6")?;
        for (name, beta1) in [("beta1", Some(self.beta1)), ("final_beta1", self.final_beta1)] {
            check((0.0..=0.9999).contains(&beta1.unwrap_or(0.0)), name, "from 0 to 0.9999")?;
        }
        let may_move = self.final_beta1.is_none() || self.optimizer == MatrixOptimiser::TheoPouLa;
        check(may_move, "final_beta1", "left out, unless the optimizer is theopoula")?;
        let decay = self.rate * self.weight_decay;
        check((0.0..=1.0).contains(&decay), "weight_decay", "from 0 to 1 / rate")
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        self.shape.parameters().iter().map(Parameter::size).sum()
    }

    /// The tokens of the whole run.
    pub fn tokens(&self) -> u64 {
        self.steps * self.batch_tokens as u64
    }

    /// About the size of a checkpoint.
    pub fn checkpoint_bytes(&self) -> u64 {
        let bytes = |parameter: &Parameter| {
            let is_adamw =
                parameter.group != Group::BlockMatrices || self.optimizer == MatrixOptimiser::AdamW;
            (2 + u64::from(is_adamw)) * (size_of::<f32>() * parameter.size()) as u64
        };
        self.shape.parameters().iter().map(bytes).sum()
    }

    /// The most tokens that one pass takes.
    pub fn pass_tokens(&self) -> usize {
        self.micro_batch_tokens.min(self.batch_tokens)
    }

    /// The most sequences of a step that fall to one of `ranks`, each of which needs some.
    pub fn sequences_per_rank(&self, ranks: usize) -> Result<usize, Error> {
        let sequences = self.batch_tokens / self.shape.context;
        let is_enough = (1..=sequences).contains(&ranks);
        Error::check_setting(is_enough, "batch_tokens", "at least one context for each rank")?;
        Ok(sequences.div_ceil(ranks))
    }

    /// Under the names that users know them by. The shape's stored names are nanochat's.
    pub(crate) fn named_values(&self) -> Vec<(String, Value)> {
        let Shape { depth, width, kv_heads, context, vocabulary, ref window_pattern, .. } =
            self.shape;
        let head_dim = self.shape.head_dim();
        let shape = json!({
            "depth": depth, "width": width, "head_dim": head_dim, "kv_heads": kv_heads,
            "context": context, "vocabulary": vocabulary, "window_pattern": window_pattern,
        });
        let objects = [shape, json!(self)].map(|object| object.as_object().cloned());
        objects.into_iter().flatten().flatten().filter(|entry| entry.0 != "shape").collect()
    }

    pub(crate) fn is_folded(&self, group: Group) -> bool {
        self.fold && (group, self.optimizer) == (Group::BlockMatrices, MatrixOptimiser::TheoPouLa)
    }

    pub(crate) fn schedule(&self) -> Result<StepSizeSchedule, Error> {
        let decay = match self.decay {
            Decay::Cosine => sgtula_core::Decay::Cosine,
            Decay::Linear => sgtula_core::Decay::Linear,
        };
        StepSizeSchedule::new(self.warmup_steps, self.steps, self.final_fraction, decay)
    }
}
