//! Turns the text of a `tokenizer.json` into an encoder and a table of what its tokens stand for.

use std::collections::HashSet;

use serde_json::Value;

use crate::specials::Specials;
use crate::spelling::Spelling;
use crate::{Error, MAX_VOCABULARY, Tables, split};

/// All that may bear on encoding. Truncation, padding and templates would lose or add tokens.
const ENCODING_KEYS: [&str; 6] =
    ["version", "added_tokens", "normalizer", "piece_normalizer", "pre_tokenizer", "model"];

/// A token as the file lists it.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) id: u32,
    pub(crate) special: bool,
}

impl Entry {
    fn new(name: &str, id: &Value, special: bool) -> Result<Self, Error> {
        // The library sizes its tables by the highest id, so this is checked first.
        match id.as_u64().filter(|&id| id < MAX_VOCABULARY as u64) {
            Some(id) => Ok(Self { name: name.to_owned(), id: id as u32, special }),
            None => Err(Error::BadId { token: name.to_owned(), id: id.to_string() }),
        }
    }
}

pub(crate) fn load(definition: String) -> Result<Tables, Error> {
    let mut root: Value = serde_json::from_str(&definition).map_err(Error::NotJson)?;
    let entries = model_entries(&root["model"]["vocab"])?;
    let mut added = added_entries(&root["added_tokens"])?;
    let specials = Specials::find(&root, &entries, &added);

    let decoder = root["decoder"].take();
    if let Value::Object(fields) = &mut root {
        fields.retain(|key, _| ENCODING_KEYS.contains(&key.as_str()));
    }
    root["model"]["dropout"] = Value::Null;
    let mut root = canonical(root)?;
    let spelling = Spelling::of(&root, &decoder);

    let names: HashSet<_> = entries.iter().map(|entry| &entry.name).collect();
    added.retain(|entry| !names.contains(&entry.name));
    let mut table = Table::default();
    let spell = |name: &str, spell: fn(&Spelling, &str) -> Vec<u8>| {
        if specials.contains(name) { Vec::new() } else { spell(&spelling, name) }
    };
    for entry in &entries {
        table.insert(entry.id, spell(&entry.name, Spelling::entry))?;
    }

    keep_stated_ids(&mut root["model"]["vocab"], &added, &table);
    specials.hide(&mut root);
    split::accelerate(&mut root);
    let encoder = tokenizers::from_json(&root.to_string()).map_err(Error::refused)?;
    let id_of = |name: &str| encoder.token_to_id(&specials.hidden_name(name));
    for entry in &added {
        if let Some(id) = id_of(&entry.name) {
            table.insert(id, spell(&entry.name, Spelling::added))?;
        }
    }

    let mut token_bytes: Vec<_> = table.0.into_iter().map(Option::unwrap_or_default).collect();
    let listed_id = |name| entries.iter().find(|entry| entry.name == name).map(|entry| entry.id);
    let start = specials.start.as_deref().and_then(|name| listed_id(name).or_else(|| id_of(name)));
    let bos = start.unwrap_or_else(|| {
        token_bytes.push(Box::default());
        token_bytes.len() as u32 - 1
    });
    Ok(Tables { definition, encoder: Some(encoder), token_bytes, bos: bos as i32 })
}

fn model_entries(vocab: &Value) -> Result<Vec<Entry>, Error> {
    match vocab {
        Value::Object(ids) if !ids.is_empty() => {
            ids.iter().map(|(name, id)| Entry::new(name, id, false)).collect()
        }
        // A Unigram model lists names with scores, in the order of their ids.
        Value::Array(scored) if !scored.is_empty() => (scored.iter().enumerate())
            .map(|(id, entry)| Entry::new(entry[0].as_str().unwrap_or_default(), &id.into(), false))
            .collect(),
        _ => Err(Error::NoVocabulary),
    }
}

fn added_entries(tokens: &Value) -> Result<Vec<Entry>, Error> {
    let mut seen = HashSet::new();
    (tokens.as_array().into_iter().flatten())
        .filter_map(|token| Some((token["content"].as_str()?, token)))
        .filter(|&(name, _)| !name.is_empty() && seen.insert(name))
        .map(|(name, token)| Entry::new(name, &token["id"], token["special"] == true))
        .collect()
}

/// The library's current form of a file, whichever version wrote it.
fn canonical(root: Value) -> Result<Value, Error> {
    let text = tokenizers::canonicalize_str(&root.to_string()).map_err(Error::refused)?;
    serde_json::from_str(&text).map_err(Error::NotJson)
}

/// The library numbers added tokens from the count of the model's entries, whatever ids they state.
/// Where the model's ids have gaps, that would give two tokens one id.
fn keep_stated_ids(vocab: &mut Value, added: &[Entry], table: &Table) {
    if let Value::Object(ids) = vocab {
        let free = added.iter().filter(|entry| !table.has(entry.id));
        ids.extend(free.map(|entry| (entry.name.clone(), entry.id.into())));
    }
}

/// The bytes of each token, by id.
#[derive(Default)]
struct Table(Vec<Option<Box<[u8]>>>);

impl Table {
    fn has(&self, id: u32) -> bool {
        matches!(self.0.get(id as usize), Some(Some(_)))
    }

    fn insert(&mut self, id: u32, bytes: Vec<u8>) -> Result<(), Error> {
        if self.has(id) {
            return Err(Error::SharedId(id));
        }
        self.0.resize(self.0.len().max(id as usize + 1), None);
        self.0[id as usize] = Some(bytes.into());
        Ok(())
    }
}
