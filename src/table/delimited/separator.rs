//! Finding what separates a file's cells.

use anyhow::{Result, bail};

use super::rows::is_comment;
use super::{HEAD_ROWS, number};
use crate::table::{DecimalMark, excerpt};

/// For a file of one column: a separator that leaves commas and spaces in their cells.
const SINGLE_COLUMN: u8 = b';';

/// The separator that Excel's first line `sep=;` states, and the bytes that this line takes.
pub fn declared(text: &str) -> Option<(u8, usize)> {
    let line = text.lines().next()?;
    let separator = *line.trim_start_matches('"').strip_prefix("sep=")?.as_bytes().first()?;
    separator.is_ascii().then_some((separator, line.len() + 1))
}

pub fn find(text: &str, decimal: Option<DecimalMark>) -> Result<u8> {
    let lines = text.split_inclusive('\n').zip(1..);
    let head: Vec<(&str, usize)> = lines
        .filter(|(line, _)| line.contains(char::is_alphanumeric) && !is_comment(line))
        .map(|(line, number)| (line.trim(), number))
        .take(HEAD_ROWS)
        .collect();
    // Titles and names may hold any punctuation, and they come first.
    let body = &head[head.len() / 2..];
    let lines_with = |separator| body.iter().filter(|(line, _)| separates(line, separator)).count();

    // These are never part of a number, as commas and spaces can be.
    let is_usual = |&separator: &char| 2 * lines_with(separator) >= body.len();
    if let Some(separator) = [';', '|', '\t'].into_iter().find(is_usual) {
        return Ok(separator as u8);
    }
    if lines_with(',') == 0 {
        return Ok(if is_usual(&' ') { b' ' } else { SINGLE_COLUMN });
    }

    let is_one_number = |line: &str| number::parse(line, DecimalMark::Comma).is_some();
    if !body.iter().all(|(line, _)| is_one_number(line)) {
        return Ok(b',');
    }
    let with_comma = || head.iter().filter(|(line, _)| separates(line, ','));
    match (decimal, with_comma().next()) {
        (Some(DecimalMark::Comma), _) => Ok(SINGLE_COLUMN),
        (None, Some((line, number))) if with_comma().all(|(line, _)| is_one_number(line)) => bail!(
            "line {number}: {} may be two numbers or one: pass --decimal point for two, or \
             --decimal comma for one",
            excerpt(line)
        ),
        _ => Ok(b','),
    }
}

fn separates(line: &str, separator: char) -> bool {
    let mut unquoted = line.split('"').step_by(2);
    // A tab beside a comma is padding.
    let is_padded = |part: &str| separator == '\t' && part.contains(",\t");
    unquoted.any(|part| part.contains(separator) && !is_padded(part))
}
