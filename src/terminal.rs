//! Tables and facts, for the terminal and the reports alike.

use std::io::{self, Write};

const MOST_MESSAGE_CHARACTERS: usize = 2000;

pub type Facts = Vec<(String, String)>;
/// The first row is the header, and the first column has the names.
pub type Table = Vec<Vec<String>>;

pub fn print_table(out: &mut impl Write, table: &[Vec<String>]) -> io::Result<()> {
    let width = |column: usize| {
        table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
    };
    let widths: Vec<usize> = (0..table[0].len()).map(width).collect();
    for row in table {
        write!(out, "{:1$}", printable(&row[0]), widths[0])?;
        row.iter()
            .zip(&widths)
            .skip(1)
            .try_for_each(|(cell, width)| write!(out, "  {cell:>width$}"))?;
        writeln!(out)?;
    }
    Ok(())
}

pub fn print_facts(out: &mut impl Write, facts: &Facts) -> io::Result<()> {
    facts.iter().try_for_each(|(name, value)| writeln!(out, "{name:13} {}", printable(value)))
}

/// Models and users' files can hold any text, and escape codes must not reach the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// Parsers quote what they refuse, however long. Their reason comes before or after that.
pub fn message(text: &str) -> String {
    let mut places = text.char_indices().map(|(at, _)| at);
    match (places.nth(MOST_MESSAGE_CHARACTERS / 2), places.nth_back(MOST_MESSAGE_CHARACTERS / 2)) {
        (Some(from), Some(to)) => printable(&format!("{} [...] {}", &text[..from], &text[to..])),
        _ => printable(text),
    }
}
