//! What a user chooses for a run, by flags or in a TOML file.

use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Deserializer, Serialize};
use sgtula_data::Sources;
use sgtula_trainer::{Decay, MatrixOptimiser, PRESETS};

use super::device::{Attention, Backend, Placement, Precision};
use crate::text_file::{MOST_SETTINGS_MIB, read_text};

// Checkpoints store this, so a field may be added but never removed or renamed.
#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Text files, folders, JSON Lines, parquet or llm.c's .bin shards [default: a built-in text]
    #[serde(deserialize_with = "one_or_more")]
    pub data: Vec<PathBuf>,
    /// The directory for the results [default: the first free one of runs/1, runs/2, ...]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// A row of the paper's Table 4. With --depth, the paper's rules carry it to that depth
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(PRESETS.map(|preset| preset.name)))]
    pub preset: Option<String>,
    // The fields of `Placement`, which has their flags. Serde cannot flatten it and still refuse
    // an unknown key.
    #[arg(skip)]
    pub backend: Option<Backend>,
    #[arg(skip)]
    pub device: Option<u32>,
    #[arg(skip)]
    pub precision: Option<Precision>,
    #[arg(skip)]
    pub attention: Option<Attention>,
    #[arg(skip)]
    pub threads: Option<usize>,

    /// Held-out data. May be repeated [default: the last shard, or the last tenth]
    #[arg(long, value_name = "PATH", help_heading = "Data")]
    #[serde(deserialize_with = "one_or_more")]
    pub validation: Vec<PathBuf>,
    /// The field of JSON Lines, or the column of parquet, that has the text [default: text]
    #[arg(long, value_name = "NAME", help_heading = "Data")]
    #[serde(alias = "text-field")]
    pub text_field: Option<String>,
    /// `bytes`, or a tokenizer.json [default: bytes]
    #[arg(long, value_name = "bytes|FILE", help_heading = "Data")]
    pub tokenizer: Option<PathBuf>,

    /// Layers [default: 2]
    #[arg(long, value_name = "N", help_heading = "Model")]
    pub depth: Option<usize>,
    /// [default: 64 per layer, rounded up to a multiple of 128]
    #[arg(long, value_name = "N", help_heading = "Model")]
    pub width: Option<usize>,
    /// [default: the largest power of two up to 128 that gives two or more whole heads]
    #[arg(long, value_name = "N", help_heading = "Model")]
    #[serde(alias = "head-dim")]
    pub head_dim: Option<usize>,
    /// Key and value heads [default: one per query head]
    #[arg(long, value_name = "N", help_heading = "Model")]
    #[serde(alias = "kv-heads")]
    pub kv_heads: Option<usize>,
    /// Tokens per sequence [default: 128]
    #[arg(long, value_name = "N", help_heading = "Model")]
    pub context: Option<usize>,
    /// Repeats over the layers: L sees the whole context, S about a quarter [default: L]
    #[arg(long, value_name = "LETTERS", help_heading = "Model")]
    #[serde(alias = "window-pattern")]
    pub window_pattern: Option<String>,

    /// For the matrices inside the blocks. Everything else gets AdamW [default: theopoula]
    #[arg(long, help_heading = "Training")]
    pub optimizer: Option<MatrixOptimiser>,
    /// [default: 500]
    #[arg(long, value_name = "N", help_heading = "Training")]
    pub steps: Option<u64>,
    /// Sets the batch and the steps from the model's size, by the paper's rules
    #[arg(long, value_name = "RATIO", help_heading = "Training")]
    #[serde(alias = "tokens-per-parameter")]
    pub tokens_per_parameter: Option<f64>,
    /// Tokens per step, a multiple of the context [default: 2048, rounded up to one]
    #[arg(long, value_name = "N", help_heading = "Training")]
    #[serde(alias = "batch-tokens")]
    pub batch_tokens: Option<usize>,
    /// Tokens per pass. A larger batch accumulates its gradient [default: what suits the device]
    #[arg(long, value_name = "N", help_heading = "Training")]
    #[serde(alias = "micro-batch-tokens")]
    pub micro_batch_tokens: Option<usize>,
    /// The matrices' peak step size, as applied [default: by optimizer, width and batch]
    #[arg(long, help_heading = "Training")]
    pub rate: Option<f64>,
    /// The matrices' momentum coefficient [default: by optimizer and batch]
    #[arg(long, help_heading = "Training")]
    pub beta1: Option<f64>,
    /// Move theopoula's coefficient to this, along a line over the run
    #[arg(long, value_name = "BETA1", help_heading = "Training")]
    #[serde(alias = "final-beta1")]
    pub final_beta1: Option<f64>,
    /// The matrices' weight decay, as applied [default: 0.1]
    #[arg(long, help_heading = "Training")]
    #[serde(alias = "weight-decay")]
    pub weight_decay: Option<f64>,
    /// [default: 40, or a fifth of a shorter run]
    #[arg(long, value_name = "N", help_heading = "Training")]
    #[serde(alias = "warmup-steps")]
    pub warmup_steps: Option<u64>,
    /// How the rates fall after the warm-up [default: cosine]
    #[arg(long, help_heading = "Training")]
    pub decay: Option<Decay>,
    /// The last step's rates, as a share of the peak [default: 0.05]
    #[arg(long, value_name = "SHARE", help_heading = "Training")]
    #[serde(alias = "final-fraction")]
    pub final_fraction: Option<f64>,
    /// Give theopoula a gradient buffer, in place of adding gradients to its momentum
    #[arg(long, num_args = 0, default_missing_value = "true", help_heading = "Training")]
    #[serde(alias = "no-fold")]
    pub no_fold: Option<bool>,
    /// Picks the initial weights, the order of the data and the sample [default: 0]
    #[arg(long, value_name = "N", help_heading = "Training")]
    pub seed: Option<u64>,

    /// Steps between checkpoints, or 0 for only the last [default: about a minute's worth]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    #[serde(alias = "checkpoint-every")]
    pub checkpoint_every: Option<u64>,
    /// Steps between validations, or 0 for only the last [default: a tenth of the run]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    #[serde(alias = "validate-every")]
    pub validate_every: Option<u64>,
    /// The most tokens in the last validation [default: from 2^17 to 2^20, by the run's length]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    #[serde(alias = "validation-tokens")]
    pub validation_tokens: Option<u64>,
    /// Score CORE at the end, from nanochat's evaluation bundle
    #[arg(long, value_name = "BUNDLE", help_heading = "Checks")]
    pub core: Option<PathBuf>,
    /// The most items of each CORE task [default: all]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    #[serde(alias = "core-items")]
    pub core_items: Option<NonZeroUsize>,
    /// The length of the text that the model writes at the end [default: about 400 bytes]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    #[serde(alias = "sample-tokens")]
    pub sample_tokens: Option<usize>,
}

/// What `--tokenizer` takes in place of a file.
pub const BYTES: &str = "bytes";

impl Options {
    /// Paths in the file start from its directory.
    pub fn read(path: &Path) -> Result<Self> {
        let options: Self = toml::from_str(&read_text(path, MOST_SETTINGS_MIB)?)
            .with_context(|| format!("in {path:?}"))?;
        options.with_paths(|inner| Ok(path.with_file_name("").join(inner)))
    }

    /// For a run that may be resumed from another directory, or on a machine with no GPU.
    pub fn for_storing(self) -> Result<Self> {
        // A GPU takes bf16 by default, and a CPU would refuse it.
        let precision = self.precision.filter(|&precision| precision != Precision::Bf16);
        Self { device: None, precision, ..self }.with_paths(|path| {
            let path = path::absolute(path)?;
            ensure!(
                path.to_str().is_some(),
                "a checkpoint cannot record {path:?}, which is not UTF-8; rename it"
            );
            Ok(path)
        })
    }

    fn with_paths(mut self, change: impl Fn(&Path) -> Result<PathBuf>) -> Result<Self> {
        let tokenizer = self.tokenizer.as_mut().filter(|path| path.as_os_str() != BYTES);
        let lists = self.data.iter_mut().chain(&mut self.validation);
        for path in lists.chain(tokenizer).chain(&mut self.out).chain(&mut self.core) {
            *path = change(path)?;
        }
        Ok(self)
    }

    /// These, with `fallback` for whatever they leave open.
    pub fn or(self, fallback: Self) -> Self {
        let list = |own: Vec<_>, other| if own.is_empty() { other } else { own };
        macro_rules! merged {
            ($($field:ident)*) => {
                Self {
                    data: list(self.data, fallback.data),
                    validation: list(self.validation, fallback.validation),
                    $($field: self.$field.or(fallback.$field)),*
                }
            };
        }
        merged!(
            out preset backend device precision attention threads
            text_field tokenizer depth width head_dim kv_heads context
            window_pattern optimizer steps tokens_per_parameter batch_tokens micro_batch_tokens rate
            beta1 final_beta1 weight_decay warmup_steps decay final_fraction no_fold seed
            checkpoint_every validate_every validation_tokens core core_items sample_tokens
        )
    }

    /// With nothing to resume, `--resume` starts over, but not if only a checkpoint knew on what.
    pub fn check_can_start_anew(&self) -> Result<()> {
        let out = self.out.as_ref().context("--resume needs --out, the run's directory")?;
        let chosen = Self { out: None, ..self.clone() }.placed(Placement::default());
        ensure!(
            chosen != Self::default(),
            "{out:?} has nothing to resume; give the whole first command to start it over"
        );
        Ok(())
    }

    pub fn placement(&self) -> Placement {
        let &Self { backend, device, precision, attention, threads, .. } = self;
        Placement { backend, device, precision, attention, threads }
    }

    fn placed(
        self,
        Placement { backend, device, precision, attention, threads }: Placement,
    ) -> Self {
        Self { backend, device, precision, attention, threads, ..self }
    }

    pub fn sources(&self) -> Sources {
        Sources {
            training: self.data.clone(),
            validation: self.validation.clone(),
            text_field: self.text_field.clone(),
        }
    }
}

/// The flags that `train` and `compare` share.
#[derive(Args)]
pub struct Request {
    /// Take settings from a TOML file, whose keys are these flags' names. Flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the plan and its memory need, and train nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Continue what is in --out, exactly as if it had never stopped
    #[arg(long)]
    resume: bool,
    /// Replace what is in --out
    #[arg(long, conflicts_with = "resume")]
    overwrite: bool,
    /// End the output with one line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    placement: Placement,
}

/// What to do with a run that is already in the directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    Resume,
    Overwrite,
}

impl Request {
    pub fn options(&self) -> Result<Options> {
        let from_file = self.config.as_deref().map(Options::read).transpose()?;
        Ok(self.options.clone().placed(self.placement).or(from_file.unwrap_or_default()))
    }

    pub fn existing(&self) -> Existing {
        match (self.resume, self.overwrite) {
            (true, _) => Existing::Resume,
            (_, true) => Existing::Overwrite,
            _ => Existing::Refuse,
        }
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path, or a list of paths")]
    enum Paths {
        One(PathBuf),
        More(Vec<PathBuf>),
    }
    Ok(match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::More(paths) => paths,
    })
}
