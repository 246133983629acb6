//! Reading a whole file, unless it is too long.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// All of `source`, or `None` if it has more than `most` bytes. The `stated` length refuses it
/// at once, but is not trusted: a pipe has none, and a damaged archive may give a false one.
pub fn read_at_most(source: impl Read, stated: u64, most: u64) -> io::Result<Option<Vec<u8>>> {
    if stated > most {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(stated as usize)?;
    source.take(most + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= most).then_some(bytes))
}

/// [`read_at_most`] for the file at `path`.
pub fn read_file_at_most(path: &Path, most: u64) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    read_at_most(&file, file.metadata()?.len(), most)
}
