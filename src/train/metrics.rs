//! A run's metrics, as JSON Lines.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sgtula_eval::Scores;

use super::directory::{Directory, METRICS};

/// A damaged time must not cost a finished run its report.
const BELIEVABLE_SECONDS: Range<f64> = 0.0..1e9;

/// JSON has no NaN, so a batch of only special tokens has no `train_bpb`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub step: u64,
    pub tokens: u64,
    pub loss: f64,
    pub train_bpb: Option<f64>,
    pub rate: f64,
    pub seconds: f64,
    pub epoch: u64,
    pub skipped: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Validated {
    pub step: u64,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    pub val_bpb: f64,
    pub val_loss: f64,
    pub val_tokens: u64,
    pub val_bytes: u64,
    pub val_is_whole: bool,
}

impl From<sgtula_trainer::Validation> for Figures {
    fn from(sgtula_trainer::Validation { losses, is_whole }: sgtula_trainer::Validation) -> Self {
        Self {
            val_bpb: losses.bits_per_byte(),
            val_loss: losses.per_token(),
            val_tokens: losses.tokens,
            val_bytes: losses.bytes,
            val_is_whole: is_whole,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Record {
    Step(Step),
    Validated(Validated),
    Scored {
        step: u64,
        #[serde(flatten)]
        scores: Scores,
    },
}

#[derive(Default)]
pub struct History {
    pub steps: Vec<Step>,
    pub validations: Vec<Validated>,
}

impl History {
    fn add(&mut self, record: Record) {
        match record {
            Record::Step(step) => self.steps.push(step),
            Record::Validated(validated) => self.validations.push(validated),
            Record::Scored { .. } => {}
        }
    }
}

pub struct Metrics {
    path: PathBuf,
    file: File,
    pub history: History,
}

impl Metrics {
    /// Keeps the lines up to the training of `step`. What followed that is about to be repeated.
    pub fn continuing(directory: &Directory, step: u64) -> Result<Self> {
        let path = directory.path.join(METRICS);
        let old = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            outcome => outcome.with_context(|| format!("cannot read {path:?}"))?,
        };
        let (mut history, mut kept) = (History::default(), String::new());
        // A kill can leave half a line, which does not parse.
        for line in String::from_utf8_lossy(&old).lines() {
            let is_kept = |record: &Record| match record {
                Record::Step(record) => {
                    record.step <= step && BELIEVABLE_SECONDS.contains(&record.seconds)
                }
                Record::Validated(record) => record.step < step,
                Record::Scored { .. } => false,
            };
            if let Some(record) = serde_json::from_str(line).ok().filter(is_kept) {
                kept.extend([line, "\n"]);
                history.add(record);
            }
        }
        directory.write(METRICS, &kept)?;
        let file = File::options().append(true).open(&path);
        Ok(Self { file: file.with_context(|| format!("cannot write {path:?}"))?, path, history })
    }

    pub fn add(&mut self, record: Record) -> Result<()> {
        let written = self.file.write_all((serde_json::to_string(&record)? + "\n").as_bytes());
        self.history.add(record);
        written.with_context(|| format!("cannot write {:?}", self.path))
    }

    /// Before a checkpoint, so that the metrics never end before it.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().with_context(|| format!("cannot write {:?}", self.path))
    }
}
