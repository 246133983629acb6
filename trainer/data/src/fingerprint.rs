//! Recognising a corpus again.

use std::hash::Hasher;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::file::DataFile;
use crate::hold_out::{Rule, Split};

/// More files than this share their entries, which keeps a checkpoint's metadata small.
const MOST_GROUPS: usize = 64;

/// Equal for corpora with the same content and tokenizer, wherever their files are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    tokenizer: String,
    training: Vec<Group>,
    validation: Vec<Group>,
}

/// Files that follow one another. Digests are text, which no JSON reader rounds.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Group {
    names: String,
    files: u32,
    digest: String,
}

impl Fingerprint {
    pub(crate) fn new(split: &Split) -> Self {
        let definition = split.training.options.tokenizer.definition();
        let has_own_files = split.rule != Rule::LastTenth;
        Self {
            tokenizer: format!("{:016x}", XxHash64::oneshot(0, definition.as_bytes())),
            training: groups(&split.training.files),
            validation: groups(if has_own_files { &split.validation.files } else { &[] }),
        }
    }

    /// One digest of all that the training rows depend on.
    pub(crate) fn training_digest(&self) -> String {
        let mut digest = XxHash64::with_seed(self.validation.is_empty().into());
        digest.write(self.tokenizer.as_bytes());
        self.training.iter().for_each(|group| digest.write(group.digest.as_bytes()));
        format!("{:016x}", digest.finish())
    }

    /// A text that is the same for equal fingerprints, and for no others.
    pub fn digest(&self) -> String {
        let validation = self.validation.iter().map(|group| &group.digest[..]);
        self.training_digest() + &validation.collect::<String>()
    }

    /// What has changed from this corpus to `now`, if anything.
    pub fn difference(&self, now: &Self) -> Option<String> {
        (self.tokenizer != now.tokenizer)
            .then(|| "the tokenizer has changed".into())
            .or_else(|| difference("training", &self.training, &now.training))
            .or_else(|| difference("validation", &self.validation, &now.validation))
    }
}

impl PartialEq for Fingerprint {
    fn eq(&self, other: &Self) -> bool {
        self.difference(other).is_none()
    }
}

fn groups(files: &[Arc<DataFile>]) -> Vec<Group> {
    let name = |file: &DataFile| file.path.file_name().unwrap_or_default().display().to_string();
    let group = |files: &[Arc<DataFile>]| {
        let mut digest = XxHash64::default();
        files.iter().for_each(|file| digest.write(&file.digest.to_le_bytes()));
        let names = match files {
            [first, .., last] => format!("a file from {} to {}", name(first), name(last)),
            _ => name(&files[0]),
        };
        Group { names, files: files.len() as u32, digest: format!("{:016x}", digest.finish()) }
    };
    files.chunks(files.len().div_ceil(MOST_GROUPS).max(1)).map(group).collect()
}

fn difference(purpose: &str, before: &[Group], now: &[Group]) -> Option<String> {
    let count = |groups: &[Group]| groups.iter().map(|group| u64::from(group.files)).sum::<u64>();
    let (had, has) = (count(before), count(now));
    if had == has {
        let (old, new) = before.iter().zip(now).find(|(old, new)| old.digest != new.digest)?;
        return Some(if old.names == new.names {
            format!("the {purpose} data has changed in {}", new.names)
        } else {
            format!("the {purpose} data has {} in place of {}", new.names, old.names)
        });
    }
    let (more, fewer, verb) = if has > had { (now, before, "new") } else { (before, now, "gone") };
    let odd_one = more.iter().find(|group| {
        had.max(has) <= MOST_GROUPS as u64 && fewer.iter().all(|other| other.digest != group.digest)
    });
    let detail = odd_one.map_or(String::new(), |group| format!(": {} is {verb}", group.names));
    Some(format!("the number of {purpose} files has changed from {had} to {has}{detail}"))
}
