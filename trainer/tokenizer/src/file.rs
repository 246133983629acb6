//! Reads a tokenizer's file, and names the files that are often mistaken for one.

use std::path::Path;

use crate::{Error, MAX_FILE_BYTES};

pub(crate) fn read(path: &Path) -> Result<String, Error> {
    let bytes = sgtula_store::read_file_at_most(path, MAX_FILE_BYTES)?.ok_or(Error::TooLarge)?;
    if matches!(bytes[..], [0x80, 2..=5, ..]) {
        return Err(Error::Pickle);
    }
    // Line endings stay as they are, since a checkpoint knows its tokenizer by this text.
    Ok(sgtula_store::text::decode_file(bytes)?)
}
