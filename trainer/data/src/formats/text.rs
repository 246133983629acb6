//! Plain text. Blocks are cut by the text with clean line endings, so they do not depend on which
//! system saved the file.

use std::borrow::Cow;
use std::hash::Hasher;
use std::io::Read;
use std::ops::Range;

use memchr::{memchr, memchr_iter};

use super::{BLOCK_BYTES, Extent, Index};
use crate::content::word_end;
use crate::error::{Fault, Place};
use crate::storage::Reader;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Longest first. The first comes of converting a file to CRLF twice.
const RETURN_ENDINGS: [&[u8]; 3] = [b"\r\r\n", b"\r\n", b"\r"];

pub(super) fn index(reader: &Reader) -> Result<Index, Fault> {
    const ENOUGH: usize = (BLOCK_BYTES + 1) * RETURN_ENDINGS[0].len();
    let has_mark = reader.bytes(0, 3)? == BYTE_ORDER_MARK;
    let mut start = if has_mark { 3 } else { 0 };
    let mut unread = reader.at(start).chain(missing_newline(reader)?);
    let (mut index, mut raw, mut line, mut is_blank) = (Index::default(), Vec::new(), 1, true);
    loop {
        unread.by_ref().take((ENOUGH - raw.len()) as u64).read_to_end(&mut raw)?;
        if raw.is_empty() {
            break;
        }
        let ahead = clean(&raw[..raw_length(&raw, BLOCK_BYTES + 1)]);
        let text = decode(&ahead[..word_end(&ahead, BLOCK_BYTES)], line)?;
        line += memchr_iter(b'\n', text.as_bytes()).count() as u64;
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
    Ok(decode(&clean(&raw), 1)?.into())
}

/// Checks text whose first line has the number `line`.
pub(super) fn decode(bytes: &[u8], line: u64) -> Result<&str, Fault> {
    let fault = |at: usize, problem| {
        Fault::at(Place::Line(line + memchr_iter(b'\n', &bytes[..at]).count() as u64), problem)
    };
    if let Some(at) = memchr(0, bytes) {
        return Err(fault(at, "a zero byte, as in binary data or UTF-16; save it as UTF-8 text"));
    }
    str::from_utf8(bytes).map_err(|error| {
        fault(error.valid_up_to(), "the text is not UTF-8; convert it, for example with iconv")
    })
}

fn missing_newline(reader: &Reader) -> Result<&'static [u8], Fault> {
    let last = reader.bytes(reader.length.saturating_sub(1), 1)?;
    Ok(if matches!(last[..], [b'\n' | b'\r']) { b"" } else { b"\n" })
}

/// The length of the line ending at the start of `raw`.
fn ending_length(raw: &[u8]) -> usize {
    RETURN_ENDINGS.iter().find(|ending| raw.starts_with(ending)).map_or(1, |ending| ending.len())
}

/// `raw` with every line ending as `\n`.
fn clean(mut raw: &[u8]) -> Cow<'_, [u8]> {
    let mut text = Vec::new();
    while let Some(at) = memchr(b'\r', raw) {
        text.extend_from_slice(&raw[..at]);
        text.push(b'\n');
        raw = &raw[at + ending_length(&raw[at..])..];
    }
    if text.is_empty() { raw.into() } else { [&text, raw].concat().into() }
}

/// How much of `raw` gives the first `clean_length` bytes of clean text.
fn raw_length(raw: &[u8], clean_length: usize) -> usize {
    let (mut at, mut end) = (0, clean_length.min(raw.len()));
    while let Some(ahead) = memchr(b'\r', &raw[at..end]) {
        let ending = ending_length(&raw[at + ahead..]);
        at += ahead + ending;
        end = (end + ending - 1).min(raw.len());
    }
    end
}
