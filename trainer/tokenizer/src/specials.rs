//! Finds the special tokens, and puts them out of the reach of text.
//!
//! The library can be told not to look for them in text, but many models list them as ordinary
//! entries too. T5's would still turn the text `</s>` into its end token.

use std::collections::HashSet;

use serde_json::Value;

use crate::definition::Entry;
use crate::spelling::{fallback_byte, steps};

/// In order of preference. The last is an end token, which GPT-2 also puts between documents.
const START_NAMES: [&str; 8] = [
    "<|bos|>",
    "<s>",
    "<|begin_of_text|>",
    "<bos>",
    "<|startoftext|>",
    "[BOS]",
    "[CLS]",
    "<|endoftext|>",
];

/// The tokens that stand for no text, by name.
pub(crate) struct Specials {
    names: HashSet<String>,
    pub(crate) start: Option<String>,
}

impl Specials {
    pub(crate) fn find(root: &Value, entries: &[Entry], added: &[Entry]) -> Self {
        let name_of = |id: u64| {
            let mut all = added.iter().chain(entries);
            all.find(|entry| u64::from(entry.id) == id).map(|entry| entry.name.as_str())
        };
        // Among a model's own entries, `<s>` may be HTML.
        let is_added = |name: &&str| added.iter().any(|entry| entry.name == *name);
        let start = (root["role_to_token"]["bos_token"].as_str().filter(is_added))
            .or_else(|| {
                steps(&root["post_processor"]).into_iter().find_map(first_id).and_then(name_of)
            })
            .or_else(|| START_NAMES.into_iter().find(is_added));
        let model = &root["model"];
        let unknown = model["unk_token"].as_str().or_else(|| name_of(model["unk_id"].as_u64()?));
        let flagged = added.iter().filter(|entry| entry.special).map(|entry| entry.name.as_str());
        let mut names: HashSet<_> =
            flagged.chain(start).chain(unknown).map(str::to_owned).collect();

        // Without these, some text could not be written at all.
        for Entry { name, .. } in entries {
            if name.chars().count() == 1 || fallback_byte(name).is_some() {
                names.remove(name);
            }
        }
        let start = start.filter(|&name| names.contains(name)).map(str::to_owned);
        Self { names, start }
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// What a token is called after [`Self::hide`]. Unicode keeps U+FFFF out of text.
    pub(crate) fn hidden_name(&self, name: &str) -> String {
        if self.contains(name) { format!("\u{ffff}{name}\u{ffff}") } else { name.to_owned() }
    }

    /// Renames the special tokens throughout a canonical file, which keeps every id as it is.
    pub(crate) fn hide(&self, root: &mut Value) {
        let rename = |name: Option<&mut Value>| {
            if let Some(Value::String(name)) = name {
                *name = self.hidden_name(name);
            }
        };
        for token in root["added_tokens"].as_array_mut().into_iter().flatten() {
            rename(token.get_mut("content"));
        }
        let model = &mut root["model"];
        rename(model.get_mut("unk_token"));
        match &mut model["vocab"] {
            Value::Array(scored) => scored.iter_mut().for_each(|entry| rename(entry.get_mut(0))),
            Value::Object(ids) => {
                for name in &self.names {
                    let id = ids.remove(name);
                    ids.extend(id.map(|id| (self.hidden_name(name), id)));
                }
            }
            _ => {}
        }
        let mark = model["continuing_subword_prefix"].as_str().unwrap_or_default().to_owned();
        if let Some(Value::Array(merges)) = model.get_mut("merges") {
            merges.retain(|merge| {
                let [left, right] = [0, 1].map(|side| merge[side].as_str().unwrap_or_default());
                let joined = [left, right.strip_prefix(&mark).unwrap_or(right)].concat();
                ![left, right, &joined].iter().any(|name| self.contains(name))
            });
        }
    }
}

/// The id that a post-processor puts before a text, in any of the forms that files use.
fn first_id(processor: &Value) -> Option<u64> {
    let first = &processor["single"][0];
    let named = first["SpecialToken"]["id"].as_str().map(|name| &processor["special_tokens"][name]);
    named.unwrap_or(first)["ids"][0].as_u64().or(processor["cls"][1].as_u64())
}
