//! Choosing what is held out for validation.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Error;
use crate::file::Files;
use crate::formats::Options;
use crate::named_split::take_named;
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
    /// How many were left out for being named for validation or testing, when others are held out.
    pub unused: usize,
}

impl Split {
    pub fn new(mut training: Files, mut held_out: Files, options: &Options) -> Result<Self, Error> {
        let [named, tests] = take_named(&mut training);
        let (mut rule, mut unused) = (Rule::Given, 0);
        for files in [named, tests] {
            if held_out.is_empty() {
                (held_out, rule) = (files, Rule::Named);
            } else {
                unused += files
                    .iter()
                    .filter(|file| held_out.iter().all(|other| other.digest != file.digest))
                    .count();
            }
        }
        let given = training.len() + held_out.len();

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
        if let (true, Some(_), Some(last)) =
            (held_out.is_empty(), shards.next(), shards.next_back())
        {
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
        Ok(Self { training: training.into(), validation: validation.into(), rule, repeats, unused })
    }
}
