//! Reads a tokenizer's file, and names the files that are often mistaken for one.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, MAX_FILE_BYTES};

pub(crate) fn read(path: &Path) -> Result<String, Error> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(Error::TooLarge);
    }
    // A pipe has no length to check beforehand.
    let mut bytes = Vec::new();
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(Error::TooLarge);
    }
    if matches!(bytes[..], [0x80, 2..=5, ..]) {
        return Err(Error::Pickle);
    }
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::LfsPointer);
    }
    let text = str::from_utf8(&bytes).map_err(|_| Error::NotText)?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
