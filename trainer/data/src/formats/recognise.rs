//! Telling what a file is from its name and its first bytes.

use std::path::Path;

use sgtula_store::text::BYTE_ORDER_MARK;
use sgtula_store::{LFS_POINTER, is_lfs_pointer};

use super::{Format, tokens};
use crate::error::{Fault, Place};
use crate::storage::Reader;

const ARCHIVES: [(&[u8], &str); 6] = [
    (b"\x1f\x8b", "gzip"),
    (b"PK\x03\x04", "zip"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ\0", "xz"),
    (b"BZh91AY&SY", "bzip2"),
    (b"7z\xbc\xaf", "7z"),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Data(Format),
    Archive(&'static str),
    Pdf,
    Binary,
    WideText,
    LfsPointer,
}

/// In lower case, and empty if there is none.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Kind {
    pub fn of(path: &Path, reader: &Reader, text_field: &str) -> Result<Self, Fault> {
        let head = reader.bytes(0, 8 << 10)?;
        let text =
            head.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&head).trim_ascii_start();
        // A .json file may as well be a folder's metadata, so it has to have the field.
        let has_field = || -> Result<bool, Fault> {
            let start = reader.bytes(0, 1 << 20)?;
            let line = start.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next();
            let key = format!("\"{text_field}\"");
            Ok(memchr::memmem::find(line.unwrap_or_default(), key.as_bytes()).is_some())
        };
        let opens_record = text
            .strip_prefix(b"{")
            .is_some_and(|rest| rest.iter().find(|&&byte| byte != b' ') == Some(&b'"'));
        let archive = ARCHIVES.iter().find(|(magic, _)| head.starts_with(magic));
        Ok(match extension(path).as_str() {
            _ if is_lfs_pointer(text) => Self::LfsPointer,
            "parquet" => Self::Data(Format::Parquet),
            _ if head.starts_with(b"PAR1\x15") => Self::Data(Format::Parquet),
            _ if tokens::has_magic(&head) => Self::Data(Format::Tokens),
            _ if let Some((_, name)) = archive => Self::Archive(name),
            _ if head.starts_with(b"%PDF-") => Self::Pdf,
            _ if head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff") => Self::WideText,
            "jsonl" | "ndjson" | "jsonlines" => Self::Data(Format::JsonLines),
            "txt" | "md" => Self::Data(Format::Text),
            _ if head.contains(&0) => Self::Binary,
            "jl" | "" if opens_record => Self::Data(Format::JsonLines),
            "json" if opens_record && has_field()? => Self::Data(Format::JsonLines),
            _ => Self::Data(Format::Text),
        })
    }

    /// How to read a file of this kind that is meant as data.
    pub fn format(self, path: &Path) -> Result<Format, Fault> {
        let problem = match (self, extension(path).as_str()) {
            // Their readers say best what is wrong with them.
            (Self::Data(Format::Text) | Self::Binary, "bin") => return Ok(Format::Tokens),
            (Self::Data(Format::Text), "json") => return Ok(Format::JsonLines),
            (Self::Binary, _) => return Ok(Format::Text),
            (Self::Data(format), _) => return Ok(format),
            (Self::Archive(name), _) => &format!("this is a {name} file; unpack it first"),
            (Self::Pdf, _) => "this is a PDF; extract its text first",
            (Self::WideText, _) => "the text is UTF-16 or UTF-32; save it as UTF-8",
            (Self::LfsPointer, _) => LFS_POINTER,
        };
        Err(Fault::at(Place::File, problem))
    }
}
