//! Opening a corpus, and what can be asked of it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sgtula_tokenizer::Tokenizer;

use crate::content::{Content, pieces};
use crate::discover::{Found, discover};
use crate::error::{Error, Fault, Place};
use crate::file::DataFile;
use crate::formats::{BLOCK_BYTES, Format, Options, Scan};
use crate::hold_out::{Rule, Split};
use crate::part::Part;
use crate::random::Random;
use crate::storage::Storage;
use crate::{Fingerprint, Position, TrainingRows, ValidationRows};

/// Shards of more bytes than this in all would take too long to check before a run.
const MOST_SCANNED_BYTES: u64 = 1 << 30;

/// Where the data is. Each path is a file, a folder or a pipe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    /// May be empty if `validation` is not.
    pub training: Vec<PathBuf>,
    /// If empty, some of `training` is held out.
    pub validation: Vec<PathBuf>,
    /// The JSON field or Parquet column that holds the documents, if not `text`.
    pub text_field: Option<String>,
}

/// Indexed data, split for training and validation. Clones are cheap.
#[derive(Clone)]
pub struct Corpus(Arc<Opened>);

struct Opened {
    split: Split,
    fingerprint: Fingerprint,
    skipped: Vec<PathBuf>,
}

impl Corpus {
    /// Finds, checks and indexes the files.
    pub fn open(sources: &Sources, tokenizer: Tokenizer) -> Result<Self, Error> {
        if sources.training.is_empty() && sources.validation.is_empty() {
            return Err(Error::NoData { purpose: "training or validation" });
        }
        let text_field = sources.text_field.as_deref().unwrap_or("text");
        let mut skipped = Vec::new();
        let training = discover(&sources.training, text_field, &mut skipped)?;
        let validation = discover(&sources.validation, text_field, &mut skipped)?;
        Self::index(
            training,
            validation,
            skipped,
            &Options { text_field: text_field.into(), tokenizer },
        )
    }

    /// The corpus that a file with this text would give.
    pub fn from_text(text: &str, tokenizer: Tokenizer) -> Result<Self, Error> {
        let storage = Storage::in_memory(text.as_bytes());
        let file = Found { path: "the text".into(), storage, format: Format::Text, is_named: true };
        Self::index(vec![file], vec![], vec![], &Options { text_field: String::new(), tokenizer })
    }

    fn index(
        training: Vec<Found>,
        validation: Vec<Found>,
        skipped: Vec<PathBuf>,
        options: &Options,
    ) -> Result<Self, Error> {
        let shards = training.iter().chain(&validation).filter(|file| file.format.is_shard());
        let shard_bytes: u64 = shards.map(|file| file.storage.length()).sum();
        let scan = if shard_bytes <= MOST_SCANNED_BYTES { Scan::Full } else { Scan::Sampled };
        let training = DataFile::index_all(training, options, scan)?;
        let validation = DataFile::index_all(validation, options, scan)?;
        let split = Split::new(training, validation, options)?;
        Ok(Self(Arc::new(Opened { fingerprint: Fingerprint::new(&split), split, skipped })))
    }

    /// The tokenizer that it was opened with.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.0.split.training.options.tokenizer
    }

    /// One line that says what is trained on, what is held out and what was skipped.
    pub fn describe(&self) -> String {
        let Split { training, validation, rule, repeats, unused } = &self.0.split;
        let mut clauses = Vec::new();
        if !training.files.is_empty() {
            clauses.push(format!("training on {} of {}", amount(training), names(training)));
        }
        let held_out = match rule {
            Rule::Given | Rule::Named => format!(" of {}", names(validation)),
            Rule::LastShard => format!(", the last shard, {}", names(validation)),
            Rule::LastTenth => ", the last tenth".into(),
        };
        clauses.push(format!("holding out {}{held_out}", amount(validation)));
        if *repeats > 0 {
            clauses.push(format!("skipping {} with the content of another", files(*repeats)));
        }
        if *unused > 0 {
            clauses.push(format!("skipping {} named for validation or testing", files(*unused)));
        }
        if let skipped @ [first, ..] = &self.0.skipped[..] {
            let (count, first) = (files(skipped.len()), first.display());
            clauses.push(format!("skipping {count} beside the data, starting with {first}"));
        }
        clauses.join("; ")
    }

    /// What a checkpoint keeps, to notice that it is resumed on other data.
    pub fn fingerprint(&self) -> Fingerprint {
        self.0.fingerprint.clone()
    }

    /// The endless rows to train on, from their start or from a saved position.
    pub fn training(
        &self,
        context: usize,
        seed: u64,
        from: Option<&Position>,
    ) -> Result<TrainingRows, Error> {
        let start = Position::start(self.0.fingerprint.training_digest(), context, seed);
        TrainingRows::new(&self.0.split, start, from)
    }

    /// Rows that predict each held-out token once, or about `most_tokens` from all over them.
    pub fn validation(&self, context: usize, most_tokens: u64) -> Result<ValidationRows, Error> {
        ValidationRows::new(self.0.split.validation.clone(), context, most_tokens)
    }

    /// The training part's text once, with long documents in pieces. The order is a fixed shuffle,
    /// so that a reader who stops early has a fair sample.
    pub fn documents(&self) -> impl Iterator<Item = Result<String, Error>> + Send + use<> {
        let part = self.0.split.training.clone();
        Random::for_epoch(0, 0).order(part.len()).into_iter().flat_map(move |block| {
            let documents = match part.read(block) {
                Ok(Content::Documents(documents)) => documents,
                Ok(Content::Text(text)) => vec![text],
                Ok(Content::Tokens(_)) => {
                    let fault = Fault::at(Place::File, "it holds tokens, where text is needed");
                    return vec![Err(fault.in_file(&part.file(block).path))];
                }
                Err(error) => return vec![Err(error)],
            };
            let pieces = documents.iter().flat_map(|text| pieces(text, BLOCK_BYTES));
            pieces.map(|piece| Ok(piece.into())).collect()
        })
    }
}

impl fmt::Debug for Corpus {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Corpus").field(&self.describe()).finish()
    }
}

fn files(count: usize) -> String {
    format!("{count} file{}", if count == 1 { "" } else { "s" })
}

fn names(part: &Part) -> String {
    match &part.files[..] {
        [only] => only.path.display().to_string(),
        all => files(all.len()),
    }
}

fn amount(part: &Part) -> String {
    let is_tokens = part.files.iter().all(|file| file.format == Format::Tokens);
    let (short, long) = if is_tokens { (" tokens", "tokens") } else { ("B", "bytes") };
    let size = part.size as f64;
    match [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")].iter().find(|(unit, _)| size >= *unit) {
        Some((unit, prefix)) => format!("{:.1} {prefix}{short}", size / unit),
        None => format!("{size} {long}"),
    }
}
