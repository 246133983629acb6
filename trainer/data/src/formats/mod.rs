//! The file formats. Each can index a file as blocks, and read one block.
//!
//! Where blocks end decides the rows, so a change to that breaks saved positions.

mod jsonl;
mod parquet;
mod recognise;
mod text;
mod tokens;

use std::hash::Hasher;
use std::ops::Range;

pub(crate) use recognise::{Kind, extension};
use sgtula_tokenizer::Tokenizer;
use twox_hash::XxHash64;

use crate::content::Content;
use crate::error::Fault;
use crate::storage::Reader;

/// The text in a block of a text or JSON Lines file.
pub(crate) const BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    JsonLines,
    Parquet,
    Tokens,
}

/// What reading needs to know besides the file.
#[derive(Clone)]
pub(crate) struct Options {
    pub text_field: String,
    pub tokenizer: Tokenizer,
}

/// How much of a shard is checked when it is indexed. Other files are always read in full.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scan {
    Full,
    Sampled,
}

/// Where a block is in its file.
#[derive(Clone)]
pub(crate) struct Extent {
    /// In the format's own unit: bytes, rows or tokens.
    pub range: Range<u64>,
    /// Bytes of text, or tokens. For Parquet it is an estimate.
    pub size: u64,
    pub documents: u64,
}

#[derive(Default)]
pub(crate) struct Index {
    pub extents: Vec<Extent>,
    /// Of the content, for telling files apart.
    pub digest: XxHash64,
}

impl Format {
    pub fn is_shard(self) -> bool {
        matches!(self, Self::Parquet | Self::Tokens)
    }

    pub fn index(self, reader: &Reader, options: &Options, scan: Scan) -> Result<Index, Fault> {
        match self {
            Self::Text => text::index(reader),
            Self::JsonLines => jsonl::index(reader, &options.text_field),
            Self::Parquet => parquet::index(reader, &options.text_field, scan),
            Self::Tokens => tokens::index(reader, &options.tokenizer, scan),
        }
    }

    pub fn read(
        self,
        reader: &Reader,
        options: &Options,
        range: Range<u64>,
    ) -> Result<Content, Fault> {
        Ok(match self {
            Self::Text => Content::Text(text::read(reader, range)?),
            Self::JsonLines => Content::Documents(jsonl::read(reader, &options.text_field, range)?),
            Self::Parquet => Content::Documents(parquet::read(reader, &options.text_field, range)?),
            Self::Tokens => Content::Tokens(tokens::read(reader, &options.tokenizer, range)?),
        })
    }
}

/// Adds `bytes` and where they end, alike on every platform.
pub(crate) fn digest_item(digest: &mut XxHash64, bytes: &[u8]) {
    digest.write(bytes);
    digest.write(&(bytes.len() as u64).to_le_bytes());
}

fn digest_shard(reader: &Reader, scan: Scan) -> Result<XxHash64, Fault> {
    const SAMPLE: u64 = 32 << 10;
    let length = reader.length;
    let offsets = match scan {
        Scan::Full => (0..length).step_by(SAMPLE as usize).collect(),
        Scan::Sampled => vec![0, length / 2, length.saturating_sub(SAMPLE)],
    };
    let mut digest = XxHash64::with_seed(length);
    for offset in offsets {
        digest.write(&reader.bytes(offset, SAMPLE)?);
    }
    Ok(digest)
}

/// The most that a block of a shard of this size holds. Large shards come in thousands, and small
/// blocks would make their index large.
fn shard_block_size(shard_size: u64) -> u64 {
    (shard_size / 64).clamp(256 << 10, 4 << 20)
}

/// `range` in `count` nearly equal parts.
fn divide(range: Range<u64>, count: u64) -> impl Iterator<Item = Range<u64>> {
    let length = u128::from(range.end - range.start);
    let edge = move |part| range.start + (length * u128::from(part) / u128::from(count)) as u64;
    (0..count).map(move |part| edge(part)..edge(part + 1))
}
