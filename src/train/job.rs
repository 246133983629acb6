//! All that is settled, and checked, before a run starts.

use std::path::Path;

use anyhow::{Result, ensure};
use sgtula_data::Corpus;
use sgtula_eval::Bundle;
use sgtula_tokenizer::Tokenizer;
use sgtula_trainer::{Preset, Saved};

use super::directory::Directory;
use super::options::{BYTES, Existing, Options};
use super::plan::{Plan, with_rounding_choices};
use crate::machine;

/// A frozen copy of the project's manual and sources. Editing it would change the default run.
const BUILT_IN_TEXT: &str = include_str!("built-in-text.txt");

pub struct Job {
    pub options: Options,
    pub existing: Existing,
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
    pub fn new(options: Options, tokenizer: Option<Tokenizer>, existing: Existing) -> Result<Self> {
        let Some(checkpoint) = Directory::inspect(options.out.as_deref(), existing)? else {
            if existing == Existing::Resume {
                options.check_can_start_anew()?;
            }
            let tokenizer = tokenizer.or(options.preset.is_none().then(Tokenizer::bytes));
            let vocabulary = tokenizer.as_ref().map_or(Preset::VOCABULARY, Tokenizer::vocabulary);
            let plan = Plan::new(&options, vocabulary)?;
            return Ok(Self { options, existing, plan, checkpoint: None, tokenizer });
        };
        let first: Options = checkpoint.notes()?;
        let options = options.or(first.clone());
        // Both sides get today's defaults, so that a change of those does not strand a run.
        let settings =
            |options| Plan::new(options, checkpoint.shape().vocabulary).map(|plan| plan.settings);
        checkpoint.check_settings(&settings(&options)?, &settings(&first)?)?;
        let plan = Plan::around(
            with_rounding_choices(checkpoint.settings()?.clone(), &options),
            &options,
        )?;
        let tokenizer = tokenizer.or(Some(checkpoint.tokenizer().clone()));
        Ok(Self { options, existing, plan, checkpoint: Some(checkpoint), tokenizer })
    }

    pub fn check_memory(&self) -> Result<()> {
        let remedy = "lower --depth, --width, --context or --micro-batch-tokens";
        machine::check_memory(self.plan.memory_bytes as f64, machine::memory(), remedy)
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
