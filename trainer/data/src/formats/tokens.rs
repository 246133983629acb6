//! llm.c's token shards: a header of 256 little-endian 32-bit words, which starts with a magic
//! number, a version and the count, and then the tokens.

use std::ops::Range;

use sgtula_tokenizer::Tokenizer;

use super::{Extent, Index, Scan, digest_shard, divide, shard_block_size};
use crate::error::{Fault, Place};
use crate::storage::Reader;

const HEADER_BYTES: u64 = 1024;

struct Layout {
    magic: u32,
    version: u32,
    token_bytes: u64,
    model: &'static str,
}

static LAYOUTS: [Layout; 2] = [
    Layout { magic: 20240520, version: 1, token_bytes: 2, model: "GPT-2" },
    Layout { magic: 20240801, version: 7, token_bytes: 4, model: "Llama 3" },
];

fn layout(head: &[u8]) -> Option<&'static Layout> {
    LAYOUTS.iter().find(|layout| head.starts_with(&layout.magic.to_le_bytes()))
}

pub(super) fn has_magic(head: &[u8]) -> bool {
    layout(head).is_some()
}

/// The layout, and the number of tokens.
fn read_header(reader: &Reader) -> Result<(&'static Layout, u64), Fault> {
    let refuse = |problem: String| Err(Fault::at(Place::File, problem));
    let length = reader.length;
    if length < HEADER_BYTES {
        return refuse(format!("its {length} bytes are too few for llm.c's header; copy it again"));
    }
    let header = reader.bytes(0, 12)?;
    let [magic, version, count] = [0, 1, 2].map(|at| u32::from_le_bytes(header.as_chunks().0[at]));
    let Some(layout) = layout(&header) else {
        let [first, second] = LAYOUTS.each_ref().map(|layout| layout.magic);
        return refuse(format!(
            "not an llm.c token shard: its header starts with {magic}, not {first} or {second}; \
             bare tokens, such as nanoGPT's, need llm.c's 1024-byte header before them"
        ));
    };
    if version != layout.version {
        return refuse(format!("its header has version {version}, not {}", layout.version));
    }
    let expected = HEADER_BYTES + u64::from(count) * layout.token_bytes;
    if length != expected {
        return refuse(format!(
            "its header promises {count} tokens, or {expected} bytes, but the file has {length}; \
             copy it again"
        ));
    }
    Ok((layout, count.into()))
}

pub(super) fn index(reader: &Reader, tokenizer: &Tokenizer, scan: Scan) -> Result<Index, Fault> {
    let (_, count) = read_header(reader)?;
    // No page has to be decoded to reach a block, so small ones are cheap, and they mix better.
    let extents: Vec<_> = divide(0..count, count.div_ceil(shard_block_size(count) / 16))
        .map(|range| Extent { size: range.end - range.start, range, documents: 1 })
        .collect();
    // The first block is enough to show that the tokenizer is the wrong one.
    for extent in extents.iter().take(if scan == Scan::Full { usize::MAX } else { 1 }) {
        read(reader, tokenizer, extent.range.clone())?;
    }
    Ok(Index { extents, digest: digest_shard(reader, scan)? })
}

pub(super) fn read(
    reader: &Reader,
    tokenizer: &Tokenizer,
    range: Range<u64>,
) -> Result<Vec<i32>, Fault> {
    let (Layout { token_bytes, model, .. }, _) = read_header(reader)?;
    let length = (range.end - range.start) * token_bytes;
    let bytes = reader.bytes(HEADER_BYTES + range.start * token_bytes, length)?;
    let tokens: Vec<i32> = match token_bytes {
        2 => bytes.as_chunks().0.iter().map(|&token| u16::from_le_bytes(token).into()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&token| i32::from_le_bytes(token)).collect(),
    };
    let vocabulary = tokenizer.vocabulary();
    let Some(at) = tokens.iter().position(|&token| token as u32 as usize >= vocabulary) else {
        return Ok(tokens);
    };
    let remedy = if tokenizer.definition() == "bytes" {
        format!("pass --tokenizer with the tokenizer.json that made it (its header says {model})")
    } else {
        "the shard is corrupt, or another tokenizer made it".into()
    };
    let problem = format!("{} is outside the vocabulary of {vocabulary}", tokens[at] as u32);
    Err(Fault::at(Place::Token(range.start + at as u64), format!("{problem}; {remedy}")))
}
