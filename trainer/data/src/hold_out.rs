//! Choosing what is held out for validation.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Error;
use crate::discover::lower_case_name;
use crate::file::{DataFile, Files};
use crate::formats::{Format, Options};
use crate::part::Part;

/// How the held-out part was chosen.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    Given,
    Named,
    LastShard,
    LastTenth,
}

pub(crate) struct Split {
    pub training: Arc<Part>,
    pub validation: Arc<Part>,
    pub rule: Rule,
    /// How many files were left out for having the content of another.
    pub repeats: usize,
}

impl Split {
    pub fn new(mut training: Files, mut held_out: Files, options: &Options) -> Result<Self, Error> {
        let given = training.len() + held_out.len();
        let mut rule = Rule::Given;
        if held_out.is_empty() && !training.iter().all(|file| is_named_for_validation(file)) {
            (held_out, training) =
                training.into_iter().partition(|file| is_named_for_validation(file));
            rule = Rule::Named;
        }

        // Comparing content, not paths, also catches links and copies. Validation has first claim.
        let first = training.first().map(|file| file.path.clone());
        let mut seen = HashSet::new();
        held_out.retain(|file| seen.insert(file.digest));
        training.retain(|file| seen.insert(file.digest));
        if let Some(path) = first.filter(|_| training.is_empty()) {
            return Err(Error::AllHeldOut { path });
        }
        let repeats = given - seen.len();

        let mut shards = (0..training.len()).filter(|&at| training[at].format.is_shard());
        if let (true, Some(_), Some(last)) = (held_out.is_empty(), shards.next(), shards.last()) {
            held_out.push(training.remove(last));
            rule = Rule::LastShard;
        }
        let mut training = Part::new(training, options);
        let validation = if held_out.is_empty() {
            rule = Rule::LastTenth;
            training.split_off(training.size / 10)?
        } else {
            Part::new(held_out, options)
        };
        Ok(Self { training: training.into(), validation: validation.into(), rule, repeats })
    }
}

/// llm.c's convention. Text is exempt, since a source file may well be called `get_val.c`.
fn is_named_for_validation(file: &DataFile) -> bool {
    let name = lower_case_name(&file.path);
    file.format != Format::Text && (name.contains("_val_") || name.contains("_val."))
}
