//! Reading a text file whole.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sgtula_store::text::{decode_file, unify_endings};

/// For a file of settings, which may list many thousands of paths.
pub const MOST_SETTINGS_MIB: u64 = 16;

/// A byte-order mark is dropped and every line ends in `\n`, so the result does not depend on
/// which system saved the file.
pub fn read_text(path: &Path, most_mib: u64) -> Result<String> {
    let bytes = sgtula_store::read_file_at_most(path, most_mib << 20)
        .with_context(|| format!("cannot read {path:?}"))?
        .with_context(|| format!("{path:?} is past the limit of {most_mib} MiB"))?;
    let mut text = decode_file(unify_endings(bytes)).with_context(|| format!("{path:?}"))?;
    ensure!(!text.trim().is_empty(), "{path:?} is empty");
    if !text.ends_with('\n') {
        // Growing as usual would double the memory.
        text.reserve_exact(1);
        text.push('\n');
    }
    Ok(text)
}
