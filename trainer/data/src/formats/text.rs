//! Plain text. Blocks are cut by the text with clean line endings, so they do not depend on which
//! system saved the file.

use std::hash::Hasher;
use std::io::Read;
use std::ops::Range;

use sgtula_store::text::{
    BYTE_ORDER_MARK, LONGEST_ENDING, count_lines, decode, raw_length, unify_endings,
};

use super::{BLOCK_BYTES, Extent, Index};
use crate::content::word_end;
use crate::error::Fault;
use crate::storage::Reader;

pub(super) fn index(reader: &Reader) -> Result<Index, Fault> {
    const ENOUGH: usize = (BLOCK_BYTES + 1) * LONGEST_ENDING;
    let has_mark = reader.bytes(0, 3)? == BYTE_ORDER_MARK.as_bytes();
    let mut start = if has_mark { 3 } else { 0 };
    let mut unread = reader.at(start).chain(missing_newline(reader)?);
    let (mut index, mut raw, mut line, mut is_blank) = (Index::default(), Vec::new(), 1, true);
    loop {
        unread.by_ref().take((ENOUGH - raw.len()) as u64).read_to_end(&mut raw)?;
        if raw.is_empty() {
            break;
        }
        let ahead = unify_endings(raw[..raw_length(&raw, BLOCK_BYTES + 1)].into());
        let text = decode(&ahead[..word_end(&ahead, BLOCK_BYTES)], line)?;
        line += count_lines(text.as_bytes());
        is_blank = is_blank && text.trim_start().is_empty();
        index.digest.write(text.as_bytes());

        let length = raw_length(&raw, text.len());
        let range = start..start + length as u64;
        start = range.end;
        index.extents.push(Extent { range, size: text.len() as u64, documents: 1 });
        raw.drain(..length);
    }
    Ok(if is_blank { Index::default() } else { index })
}

pub(super) fn read(reader: &Reader, range: Range<u64>) -> Result<String, Fault> {
    let mut raw = reader.bytes(range.start, range.end - range.start)?;
    if range.end > reader.length {
        raw.push(b'\n');
    }
    Ok(decode(&unify_endings(raw), 1)?.into())
}

fn missing_newline(reader: &Reader) -> Result<&'static [u8], Fault> {
    let last = reader.bytes(reader.length.saturating_sub(1), 1)?;
    Ok(if matches!(last[..], [b'\n' | b'\r']) { b"" } else { b"\n" })
}
