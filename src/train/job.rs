//! All that is settled, and checked, before a run starts.

use std::path::Path;

use anyhow::{Result, ensure};
use sgtula_data::Corpus;
use sgtula_eval::Bundle;
use sgtula_tokenizer::Tokenizer;
use sgtula_trainer::{Preset, Saved};

use super::device::{Device, GpuMemory, Machine};
use super::directory::Directory;
use super::options::{BYTES, Existing, Options};
use super::plan::{self, Plan};
use crate::machine;

/// A frozen copy of the project's manual and sources. Editing it would change the default run.
const BUILT_IN_TEXT: &str = include_str!("built-in-text.txt");

pub struct Job {
    pub options: Options,
    pub existing: Existing,
    pub device: Device,
    pub plan: Plan,
    pub checkpoint: Option<Saved>,
    /// `None` if a preset is still without one.
    tokenizer: Option<Tokenizer>,
}

/// What a run reads. The runs of a comparison share it.
pub struct Inputs {
    pub corpus: Corpus,
    pub bundle: Option<Bundle>,
}

impl Job {
    /// `tokenizer` is the one that the options name, if they do. Nothing is written.
    pub fn new(
        options: Options,
        tokenizer: Option<Tokenizer>,
        existing: Existing,
        machine: &mut Machine,
    ) -> Result<Self> {
        let Some(checkpoint) = Directory::inspect(options.out.as_deref(), existing)? else {
            if existing == Existing::Resume {
                options.check_can_start_anew()?;
            }
            let tokenizer = tokenizer.or(options.preset.is_none().then(Tokenizer::bytes));
            let vocabulary = tokenizer.as_ref().map_or(Preset::VOCABULARY, Tokenizer::vocabulary);
            let settings = plan::settings(&options, vocabulary)?;
            let device = machine.choose(options.placement())?;
            let plan = Plan::new(settings, &options, &device)?;
            return Ok(Self { options, existing, device, plan, checkpoint: None, tokenizer });
        };
        let first: Options = checkpoint.notes()?;
        let options = options.or(first.clone());
        // Both sides get today's defaults, so that a change of those does not strand a run.
        let settings = |options| plan::settings(options, checkpoint.shape().vocabulary);
        checkpoint.check_settings(&settings(&options)?, &settings(&first)?)?;
        let device = machine.choose(options.placement())?;
        let plan = Plan::new(checkpoint.settings()?.clone(), &options, &device)?;
        let tokenizer = tokenizer.or(Some(checkpoint.tokenizer().clone()));
        Ok(Self { options, existing, device, plan, checkpoint: Some(checkpoint), tokenizer })
    }

    pub fn check_memory(&self) -> Result<()> {
        let Plan { settings, memory_bytes, gpu_memory, .. } = &self.plan;
        let remedy = match settings.pass_tokens() == settings.shape.context {
            true => "that is with one sequence at a time, so lower --depth, --width or --context",
            false => "lower --depth, --width, --context or --micro-batch-tokens",
        };
        if let Some(GpuMemory { bytes, free_bytes }) = *gpu_memory {
            machine::check_gpu_memory(bytes as f64, free_bytes, remedy)?;
        }
        let sharing = self.device.launch.as_ref().and_then(|launch| launch.local_count);
        let needed = *memory_bytes as f64 * sharing.unwrap_or(1) as f64;
        machine::check_memory(needed, machine::memory(), remedy)
    }

    pub fn inputs(&self) -> Result<Inputs> {
        let Some(tokenizer) = self.tokenizer.clone() else {
            anyhow::bail!(
                "a preset needs --tokenizer: a file from `sgtula tokenizer --vocabulary {}` for \
                 the paper's, or `bytes`",
                Preset::VOCABULARY
            );
        };
        let bundle = self.options.core.as_deref().map(Bundle::open).transpose()?;
        Ok(Inputs { corpus: open_corpus(&self.options, tokenizer)?, bundle })
    }
}

pub fn open_corpus(options: &Options, tokenizer: Tokenizer) -> Result<Corpus> {
    if options.data.is_empty() {
        ensure!(options.validation.is_empty(), "--validation needs data to train on as well");
        return Ok(Corpus::from_text(BUILT_IN_TEXT, tokenizer)?);
    }
    Ok(Corpus::open(&options.sources(), tokenizer)?)
}

pub fn named_tokenizer(options: &Options) -> Result<Option<Tokenizer>> {
    let open =
        |path: &Path| if path == BYTES { Ok(Tokenizer::bytes()) } else { Tokenizer::open(path) };
    Ok(options.tokenizer.as_deref().map(open).transpose()?)
}
