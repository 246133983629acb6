//! core.yaml, the list of tasks.

use std::collections::HashSet;
use std::path::{Component, Path};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Error;
use crate::files::Text;
use crate::item::Kind;

const MOST_SHOTS: usize = 256;
/// The parser takes quadratic time over nested ones.
const MOST_BRACKETS: usize = 4096;

#[derive(Deserialize)]
#[serde(expecting = "a mapping with the key `icl_tasks`")]
struct Manifest {
    icl_tasks: Vec<Entry>,
}

/// One task's settings.
#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Entry {
    pub label: String,
    /// The items' file, from the top of the bundle.
    pub file: String,
    pub kind: Kind,
    pub shots: usize,
    pub delimiter: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a task's settings")]
struct Written {
    label: String,
    dataset_uri: String,
    icl_task_type: Kind,
    num_fewshot: Vec<usize>,
    continuation_delimiter: Option<String>,
    /// Ignoring this key would silently drop the settings that it brings.
    #[serde(rename = "<<")]
    merged: Option<IgnoredAny>,
}

impl TryFrom<Written> for Entry {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { label, dataset_uri, .. } = written;
        let refuse = |cause: String| Err(format!("task {label:?}: {cause}"));
        if written.merged.is_some() {
            return refuse("merge keys (`<<`) are not supported; write the settings out".into());
        }
        let Some(&shots @ ..=MOST_SHOTS) = written.num_fewshot.first() else {
            return refuse(format!("`num_fewshot` must start with a number up to {MOST_SHOTS}"));
        };
        let mut file = String::from("eval_data");
        for component in Path::new(&dataset_uri).components() {
            match component {
                Component::Normal(name) => file.extend(["/", &name.to_string_lossy()]),
                Component::CurDir => {}
                _ => return refuse(format!("`dataset_uri` {dataset_uri:?} leaves eval_data/")),
            }
        }
        let delimiter = written.continuation_delimiter.unwrap_or_else(|| " ".into());
        Ok(Self { label, file, kind: written.icl_task_type, shots, delimiter })
    }
}

pub fn parse(text: &Text) -> Result<Vec<Entry>, Error> {
    if text.content.matches(['[', '{']).count() > MOST_BRACKETS {
        return Err(text.error(format!("it is past the limit of {MOST_BRACKETS} brackets")));
    }
    let Manifest { icl_tasks } =
        yaml_serde::from_str(&text.content).map_err(|cause| text.error(cause))?;
    if icl_tasks.is_empty() {
        return Err(text.error("`icl_tasks` is empty"));
    }
    let mut labels = HashSet::new();
    if let Some(again) = icl_tasks.iter().find(|entry| !labels.insert(&entry.label)) {
        return Err(text.error(format!("two tasks have the label {:?}", again.label)));
    }
    Ok(icl_tasks)
}
