//! Models and checkpoints as safetensors. docs/runs.md describes the files.

mod read;
mod write;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use sgtula_data::{Fingerprint, Position};
use sgtula_gpt::{Model, Ops};
use sgtula_tokenizer::Tokenizer;

pub use read::Saved;
pub(crate) use write::Contents;

use crate::Settings;

const _: () = assert!(cfg!(target_endian = "little"), "safetensors is little-endian");

const FORMAT_VERSION: u32 = 2;
/// The limit of safetensors.
const MOST_HEADER_BYTES: u64 = 100_000_000;
/// Tensors pass in pieces that stay in cache between the checks and the copy.
const PIECE_VALUES: usize = 1 << 16;

/// The keys of the metadata.
mod key {
    pub const VERSION: &str = "format_version";
    pub const SHAPE: &str = "config";
    pub const TOKENIZER: &str = "tokenizer";
    pub const STEP: &str = "step";
    pub const STARTS_WITH_BOS: &str = "starts_with_bos";
    pub const PROGRESS: &str = "run";
    pub const TENSOR_CHECKSUMS: &str = "tensor_checksums";
    pub const CHECKSUM: &str = "metadata_checksum";
}

/// A model, with what it takes to give it text.
pub struct Trained<O: Ops> {
    /// The model.
    pub model: Model<O>,
    /// Its tokenizer.
    pub tokenizer: Tokenizer,
    /// Whether it learnt from documents, which start with BOS, and not from one long text.
    pub starts_with_bos: bool,
}

/// What a checkpoint has besides tensors, and a model's file has not.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub settings: Settings,
    pub data: Fingerprint,
    pub position: Position,
    pub rows_from_bos: u64,
    pub notes: serde_json::Value,
}

/// What is checked of a tensor as it is read or written.
#[derive(Default)]
struct Survey {
    hasher: crc32fast::Hasher,
    has_not_finite: bool,
}

impl Survey {
    fn add(&mut self, values: &[f32]) {
        self.hasher.update(bytemuck::cast_slice(values));
        // Without an early exit, the compiler vectorises this.
        self.has_not_finite |= values.iter().fold(false, |any, value| any | !value.is_finite());
    }

    fn checksum(&self) -> String {
        hexadecimal(self.hasher.clone().finalize())
    }
}

/// Of a fixed width, so that the header can be written again once the tensors have been.
fn hexadecimal(checksum: u32) -> String {
    format!("{checksum:08x}")
}

/// Of every other key and value, in the order of the keys.
fn metadata_checksum(metadata: &HashMap<String, String>) -> String {
    let sorted: BTreeMap<_, _> = metadata.iter().filter(|entry| entry.0 != key::CHECKSUM).collect();
    let text: String = sorted.into_iter().flat_map(|(key, value)| [&key[..], value]).collect();
    hexadecimal(crc32fast::hash(text.as_bytes()))
}
