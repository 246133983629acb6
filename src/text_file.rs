//! Reading a text file whole.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

const MOST_BYTES: u64 = 1 << 30;

/// A byte-order mark is dropped and every line ends in `\n`, so the result does not depend on
/// which system saved the file.
pub fn read_text(path: &Path) -> Result<String> {
    let content = read_utf8(path)?;
    let content = content.strip_prefix('\u{feff}').unwrap_or(&content);
    ensure!(!content.trim().is_empty(), "{path:?} is empty");
    let lines =
        content.lines().flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'));
    let mut text = String::with_capacity(content.len() + 1);
    text.extend(lines.flat_map(|line| [line, "\n"]));
    Ok(text)
}

fn read_utf8(path: &Path) -> Result<String> {
    let bytes = sgtula_store::read_file_at_most(path, MOST_BYTES)
        .with_context(|| format!("cannot read {path:?}"))?;
    let bytes = bytes.with_context(|| format!("{path:?} is past the limit of 1 GiB"))?;

    let line_after = |before: &[u8]| 1 + before.iter().filter(|&&byte| byte == b'\n').count();
    let text = String::from_utf8(bytes).map_err(|error| {
        let line = line_after(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        anyhow!("{path:?} is not UTF-8 text (see line {line}); save it as UTF-8")
    })?;
    if let Some(place) = text.find('\0') {
        let line = line_after(&text.as_bytes()[..place]);
        bail!("{path:?} has a zero byte on line {line}; remove it, or save the file as UTF-8 text");
    }
    Ok(text)
}
