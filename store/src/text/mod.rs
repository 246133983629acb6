//! Text as people save it: UTF-8, perhaps behind a byte-order mark, with any system's line endings.

mod endings;
mod json_lines;

use std::{fmt, io};

pub use endings::{LONGEST_ENDING, raw_length, unify_endings};
pub use json_lines::{for_each_record, without_place};
use memchr::{memchr, memchr_iter};

use crate::{LFS_POINTER, is_lfs_pointer};

/// What Windows programs put before UTF-8.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";
const ZERO_BYTE: &str = "a zero byte, as in binary data or UTF-16; save it as UTF-8 text";
const NOT_UTF8: &str = "not UTF-8 text; save it as UTF-8, for example with iconv";

/// Why text could not be read. The caller knows the file, and adds its name.
#[derive(Debug)]
pub enum Error {
    /// The source failed.
    Read(io::Error),
    /// What is wrong with the file as a whole.
    File(&'static str),
    /// A line's number, from 1, and what is wrong there.
    Line(u64, String),
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Read(cause) => cause.fmt(out),
            Self::File(problem) => out.write_str(problem),
            Self::Line(line, problem) => write!(out, "line {line}: {problem}"),
        }
    }
}

impl std::error::Error for Error {}

/// A whole file's text, without its byte-order mark.
pub fn decode_file(mut bytes: Vec<u8>) -> Result<String, Error> {
    if bytes.starts_with(BYTE_ORDER_MARK.as_bytes()) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    if is_lfs_pointer(&bytes) {
        return Err(Error::File(LFS_POINTER));
    }
    refuse_zeros(&bytes, 1)?;
    String::from_utf8(bytes)
        .map_err(|cause| fault(cause.as_bytes(), 1, cause.utf8_error().valid_up_to(), NOT_UTF8))
}

/// A part of a file, whose first line has the number `line`. It must be UTF-8 without zero bytes.
pub fn decode(bytes: &[u8], line: u64) -> Result<&str, Error> {
    refuse_zeros(bytes, line)?;
    str::from_utf8(bytes).map_err(|cause| fault(bytes, line, cause.valid_up_to(), NOT_UTF8))
}

fn refuse_zeros(bytes: &[u8], line: u64) -> Result<(), Error> {
    memchr(0, bytes).map_or(Ok(()), |at| Err(fault(bytes, line, at, ZERO_BYTE)))
}

fn fault(bytes: &[u8], first_line: u64, at: usize, problem: &str) -> Error {
    Error::Line(first_line + count_lines(&bytes[..at]), problem.into())
}

/// How many lines end in `text`, whose endings have been unified.
pub fn count_lines(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}
