//! A run's settings from its options, and their description.

use anyhow::{Context, Result, ensure};
use indicatif::{DecimalBytes, HumanCount};
use serde_json::{Value, json};
use sgtula_gpt::Shape;
use sgtula_trainer::{Horizon, PRESETS, Preset, Settings};

use super::device::{Device, GpuMemory, Memory};
use super::options::Options;
use crate::terminal::Facts;

const VALIDATIONS: u64 = 10;
/// Before the last, validations take this share of the tokens that training does.
const VALIDATED_SHARE: u64 = 8;
/// About what the program and its reading of a large corpus hold.
const BASE_MEMORY_BYTES: u64 = 70_000_000;
/// For each token of a step: at most two micro-batches of rows, its length, and its loss twice.
const STEP_BYTES_PER_TOKEN: u64 = 32;

pub struct Plan {
    pub settings: Settings,
    pub ranks: usize,
    pub validate_every: u64,
    pub validation_tokens: u64,
    /// Of the host, for each rank.
    pub memory_bytes: u64,
    pub gpu_memory: Option<GpuMemory>,
}

impl Plan {
    /// `base` must have passed its check. It may be a checkpoint's, from any device: the settings
    /// that change only the rounding are chosen here.
    pub fn new(base: Settings, options: &Options, device: &Device) -> Result<Self> {
        ensure!(options.sample_tokens <= Some(1 << 20), "sample_tokens must be at most 2^20");
        let (context, ranks) = (base.shape.context, device.ranks());
        let share = base.sequences_per_rank(ranks)?;
        let fold = options.no_fold.map_or(base.fold, |no_fold| !no_fold);
        let mut settings = Settings { fold, ..base };
        settings.micro_batch_tokens = match options.micro_batch_tokens {
            Some(tokens) => tokens,
            None => device.training_sequences(&settings, share)? * context,
        };
        settings.check()?;
        settings.micro_batch_tokens = settings.micro_batch_tokens.min(share * context);
        let Memory { host_bytes, gpu } = device.training_memory(&settings)?;
        let step_bytes = STEP_BYTES_PER_TOKEN * settings.batch_tokens as u64;
        Ok(Self {
            validate_every: options.validate_every.unwrap_or(settings.steps.div_ceil(VALIDATIONS)),
            validation_tokens: validation_tokens(&settings, options)?,
            memory_bytes: BASE_MEMORY_BYTES + step_bytes + host_bytes,
            gpu_memory: gpu,
            settings,
            ranks,
        })
    }

    pub fn micro_batches(&self) -> String {
        let (tokens, ranks) = (self.settings.pass_tokens(), self.ranks);
        let passes = self.settings.batch_tokens.div_ceil(ranks * tokens);
        let each = if ranks > 1 { format!(", on each of {ranks} ranks") } else { String::new() };
        format!("{passes} a step, of {} tokens{each}", HumanCount(tokens as u64))
    }

    /// The most tokens to validate on after `step`, if that is due.
    pub fn validation_after(&self, step: u64) -> Option<u64> {
        if step == self.settings.steps {
            return Some(self.validation_tokens);
        }
        let between = self.validate_every.saturating_mul(self.settings.batch_tokens as u64);
        let is_due = self.validate_every > 0 && step.is_multiple_of(self.validate_every);
        is_due.then(|| between.div_ceil(VALIDATED_SHARE).min(self.validation_tokens))
    }

    pub fn facts(&self) -> Facts {
        let settings = &self.settings;
        let Settings { batch_tokens, steps, seed, rate, beta1, weight_decay, .. } = *settings;
        let Shape { depth, width, heads, kv_heads, context, vocabulary, .. } = settings.shape;
        let count = |number: usize| HumanCount(number as u64);
        let model = format!(
            "depth {depth}, width {width}, {heads} heads ({kv_heads} of keys), context {context}, \
             windows {}, vocabulary {vocabulary}",
            settings.shape.window_pattern
        );
        let length = format!(
            "{steps} steps of {} tokens, {} in all",
            count(batch_tokens),
            HumanCount(settings.tokens())
        );
        let optimiser = format!(
            "{}, rate {}, beta1 {}{}, weight decay {}",
            settings.optimizer.name(),
            short(rate),
            short(beta1),
            settings.final_beta1.map_or(String::new(), |end| format!(" to {}", short(end))),
            short(weight_decay)
        );
        let schedule = format!(
            "{} steps of warm-up, then {} to {} of the peak",
            settings.warmup_steps,
            format!("{:?}", settings.decay).to_lowercase(),
            settings.final_fraction
        );
        let host = DecimalBytes(self.memory_bytes);
        let memory = match self.gpu_memory {
            Some(GpuMemory { bytes, free_bytes }) => format!(
                "about {} of the GPU's free {}, and {host} of the host's beside NVIDIA's libraries",
                DecimalBytes(bytes),
                DecimalBytes(free_bytes)
            ),
            None => format!("about {host}"),
        };
        let facts = [
            ("model", model),
            ("parameters", count(settings.parameters()).to_string()),
            ("length", length),
            ("micro-batches", self.micro_batches()),
            ("optimiser", optimiser),
            ("schedule", schedule),
            ("seed", seed.to_string()),
            ("memory", memory),
            ("checkpoint", DecimalBytes(settings.checkpoint_bytes()).to_string()),
        ];
        facts.map(|(name, value)| (name.into(), value)).into()
    }

    pub fn json(&self) -> Value {
        let mut plan = json!(self.settings);
        plan["parameters"] = json!(self.settings.parameters());
        plan["tokens"] = json!(self.settings.tokens());
        plan["memory_bytes"] = json!(self.memory_bytes);
        plan["gpu_memory_bytes"] = json!(self.gpu_memory.map(|memory| memory.bytes));
        plan["ranks"] = json!(self.ranks);
        plan["checkpoint_bytes"] = json!(self.settings.checkpoint_bytes());
        plan
    }
}

/// To three significant digits.
pub fn short(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

pub fn preset(name: &str) -> Result<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name).with_context(|| {
        format!(
            "{name:?} is not a preset; they are {}",
            PRESETS.map(|preset| preset.name).join(", ")
        )
    })
}

/// The most tokens in the last validation.
pub fn validation_tokens(settings: &Settings, options: &Options) -> Result<u64> {
    let tokens = options.validation_tokens.unwrap_or(match options.preset {
        Some(_) => settings.tokens().clamp(1 << 17, Preset::VALIDATION_TOKENS),
        None => settings.tokens().clamp(1 << 17, 1 << 20),
    });
    ensure!(tokens > 0, "validation_tokens must be at least 1");
    Ok(tokens)
}

/// Settings that have passed their check.
pub fn settings(options: &Options, vocabulary: usize) -> Result<Settings> {
    let preset = options.preset.as_deref().map(preset).transpose()?;
    let shape = shape(options, preset, vocabulary)?;
    let ratio = options.tokens_per_parameter.or(preset.map(Preset::tokens_per_parameter));
    ensure!(
        ratio.is_none_or(|ratio| ratio > 0.0 && ratio <= 1e6),
        "tokens_per_parameter must be above 0 and at most 1e6"
    );
    let horizon = ratio.map(|ratio| Horizon::of(&shape, ratio));
    let small_batch = 2048_usize.next_multiple_of(shape.context);
    let batch_tokens =
        options.batch_tokens.unwrap_or(horizon.map_or(small_batch, |horizon| horizon.batch_tokens));
    let steps_of = |horizon: Horizon| (horizon.tokens / batch_tokens.max(1) as u64).max(1);
    let steps = options.steps.unwrap_or(horizon.map_or(500, steps_of));

    let base = match preset {
        Some(preset) => preset.settings(shape, batch_tokens, steps),
        None => Settings::new(shape, options.optimizer.unwrap_or_default(), batch_tokens, steps),
    };
    ensure!(
        options.optimizer.is_none_or(|chosen| chosen == base.optimizer),
        "the preset is for {}; leave out --optimizer, or choose another preset",
        base.optimizer.name()
    );
    let settings = Settings {
        seed: options.seed.unwrap_or(base.seed),
        rate: options.rate.unwrap_or(base.rate),
        beta1: options.beta1.unwrap_or(base.beta1),
        final_beta1: options.final_beta1,
        weight_decay: options.weight_decay.unwrap_or(base.weight_decay),
        warmup_steps: options.warmup_steps.unwrap_or(base.warmup_steps),
        final_fraction: options.final_fraction.unwrap_or(base.final_fraction),
        decay: options.decay.unwrap_or(base.decay),
        ..base
    };
    settings.check()?;
    Ok(settings)
}

fn shape(options: &Options, preset: Option<&Preset>, vocabulary: usize) -> Result<Shape> {
    let depth = options.depth.unwrap_or(preset.map_or(2, |preset| preset.depth));
    ensure!((1..=1024).contains(&depth), "depth must be from 1 to 1024");
    let width = options.width.unwrap_or(Preset::width_at(depth));
    let widest = 1 << width.trailing_zeros().clamp(1, Preset::HEAD_DIM.ilog2());
    let is_halved = widest == width && preset.is_none();
    let head_dim = options.head_dim.unwrap_or(if is_halved { widest / 2 } else { widest });
    ensure!(
        head_dim > 0 && width.is_multiple_of(head_dim),
        "--width {width} is not a whole number of heads of --head-dim {head_dim}"
    );
    let shape = Shape {
        depth,
        width,
        heads: width / head_dim,
        kv_heads: options.kv_heads.unwrap_or(width / head_dim),
        context: options.context.unwrap_or(preset.map_or(128, |_| Preset::CONTEXT)),
        vocabulary,
        window_pattern: options.window_pattern.clone().unwrap_or("L".into()),
    };
    shape.check()?;
    Ok(shape)
}
