//! An evaluation bundle, read and checked.

use std::path::Path;

use crate::baselines::Baselines;
use crate::files::{Files, MANIFEST};
use crate::item::{self, Item};
use crate::manifest::{self, Entry};
use crate::{Error, python};

const ORDER_SEED: u32 = 1337;
const MOST_MANIFEST_KIB: u64 = 64;
const MOST_BASELINES_KIB: u64 = 1024;

/// The tasks of CORE, with all their items.
pub struct Bundle {
    pub(crate) tasks: Vec<Task>,
}

pub(crate) struct Task {
    pub entry: Entry,
    /// The accuracy of guessing, from 0 to below 1.
    pub baseline: f64,
    shuffled: Vec<Item>,
}

impl Bundle {
    /// Reads `eval_bundle/`, a folder that holds it, or `eval_bundle.zip`. Everything is checked
    /// now, so no fault in the bundle can stop an evaluation.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut files = Files::open(path)?;
        let entries = manifest::parse(&files.read(MANIFEST, Some(MOST_MANIFEST_KIB))?)?;
        let baselines =
            Baselines::parse(files.read("eval_meta_data.csv", Some(MOST_BASELINES_KIB))?)?;
        let tasks = entries.into_iter().map(|entry| {
            let baseline = baselines.of(&entry.label)?;
            let mut shuffled = item::parse_lines(entry.kind, &files.read(&entry.file, None)?)?;
            python::Random::new(ORDER_SEED).shuffle(&mut shuffled);
            Ok(Task { entry, baseline, shuffled })
        });
        Ok(Self { tasks: tasks.collect::<Result<_, Error>>()? })
    }

    /// How many items [`evaluate`](crate::evaluate) scores with this cap.
    pub fn items(&self, most_per_task: Option<usize>) -> usize {
        self.tasks.iter().map(|task| task.items(most_per_task).len()).sum()
    }
}

impl Task {
    /// The items to score and to draw shots from. As in nanochat, a cap of 0 is no cap.
    pub fn items(&self, most: Option<usize>) -> &[Item] {
        let capped = most.filter(|&most| most > 0).and_then(|most| self.shuffled.get(..most));
        capped.unwrap_or(&self.shuffled)
    }
}
