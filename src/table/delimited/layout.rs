//! Telling titles, the header and row labels from the data.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::rows::{Row, Rows};
use super::{HEAD_ROWS, number};
use crate::table::{Table, excerpt};

pub struct Layout<'a> {
    pub names: Option<Vec<String>>,
    /// The column of row labels, such as pandas and R write.
    pub labels: Option<usize>,
    /// Where in each row the data are. It is never empty.
    pub columns: Range<usize>,
    /// The row that sets the width: the header, or else the first of the data.
    pub top: Row<'a>,
    /// The byte at which the data start.
    pub start: usize,
}

impl Layout<'_> {
    pub fn table(&self, real: Vec<f64>) -> Table {
        let (names, columns) = (self.names.clone(), self.columns.len());
        Table { names, rows: real.len() / columns, columns, real, imaginary: None }
    }
}

pub fn find(mut rows: Rows<'_>) -> Result<Layout<'_>> {
    // Of each run of comments only the last is kept, since only that can be a header.
    let (mut head, mut comments) = (Vec::<Row>::new(), Vec::<Row>::new());
    while head.len() < HEAD_ROWS
        && let Some(row) = rows.advance()?
    {
        if row.is_comment() {
            comments.pop_if(|last| head.last().is_none_or(|above| above.start < last.start));
            comments.push(row.clone());
        } else {
            head.push(row.clone());
        }
    }
    let width = head[head.len() / 2..].iter().map(|row| row.filled().count()).fold(1, usize::max);
    let first_data = head.iter().position(|row| is_data(row, width));
    let (above, data) = head.split_at(first_data.context("there is no row of numbers")?);
    let extent = data[0].extent();
    let indent = data.iter().map(Row::indent).min().unwrap_or(0);

    let may_be_header =
        |row: &Row| is_words(row) && (row.filled().count() > 1 || row.extent() == extent);
    if let Some(at) = above.iter().rposition(may_be_header) {
        let header = &above[at];
        if let Some(other) = above[..at].last()
            && is_words(other)
            && other.filled().count() >= header.filled().count()
            && !header.follows_blank_line()
        {
            bail!(
                "lines {} ({}) and {} ({}) have no numbers, so each could be the header: delete \
                 the one that is not",
                other.line(),
                other.excerpt(),
                header.line(),
                header.excerpt()
            );
        }
        return named(header, header.cells().collect(), &head[at + 1], indent);
    }

    // With no header, a row that has numbers in it is not safe to pass over as a title.
    let first = above.iter().find(|row| !is_words(row)).unwrap_or(&data[0]);
    // numpy.savetxt writes its header as a comment.
    if let Some(comment) = comments.iter().rfind(|comment| comment.start < first.start) {
        let names: Vec<&str> = comment.filled().filter(|&cell| cell != "#").collect();
        if names.len() == extent && is_words(comment) {
            return named(comment, names, first, indent);
        }
    }
    unnamed(first, data.get(1), indent)
}

/// A title such as `Year,2024` has a number too, but starts with a word and is narrow.
fn is_data(row: &Row, width: usize) -> bool {
    !is_words(row)
        && (row.filled().next().is_some_and(number::is_value) || row.filled().count() >= width)
}

/// `inf` and `NA` can be names, if other words stand beside them.
fn is_words(row: &Row) -> bool {
    !row.filled().any(number::is_finite) && !row.filled().all(number::is_value)
}

fn named<'a>(
    header: &Row<'a>,
    mut cells: Vec<&str>,
    first: &Row,
    indent: usize,
) -> Result<Layout<'a>> {
    cells[0] = cells[0].trim_start_matches('#').trim_start();
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    // R's write.table quotes its row labels, and gives them no cell in the header.
    if first.starts_with_quote() && header.starts_with_quote() && first.extent() == cells.len() + 1
    {
        cells.insert(0, "");
    }
    // pandas and readr make these names up when they read a column that has none.
    let is_nameless =
        |name: &str| name.is_empty() || name.starts_with("Unnamed: ") || name == "...1";
    let indent = indent.min(header.indent());
    let labels = cells.get(indent).is_some_and(|name| is_nameless(name)).then_some(indent);
    let columns = indent + usize::from(labels.is_some())..cells.len();
    ensure!(!columns.is_empty(), "line {}: the header has no names", header.line());

    let mut names = Vec::new();
    let mut seen = HashSet::new();
    for column in columns.clone() {
        let place = || format!("line {}, column {}", header.line(), column + 1);
        // A spreadsheet's cell may wrap over lines, and names are printed later.
        let words = cells[column].split(|c: char| c.is_whitespace() || c.is_control());
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        ensure!(!is_nameless(&name), "{}: the column has no name: name it or delete it", place());
        ensure!(
            seen.insert(name.clone()),
            "{}: the name {} is used twice: rename one of the columns",
            place(),
            excerpt(&name)
        );
        names.push(name);
    }
    Ok(Layout { names: Some(names), labels, columns, top: header.clone(), start: first.start })
}

fn unnamed<'a>(first: &Row<'a>, second: Option<&Row>, indent: usize) -> Result<Layout<'a>> {
    // A first row of `""` is a missing value, in a column like any other.
    let (columns, top) = (indent..first.extent().max(indent + 1), first.clone());
    let mut layout = Layout { names: None, labels: None, columns, top, start: first.start };
    let (Some(second), Some(from)) = (second, counts_up_from(first)) else { return Ok(layout) };
    // pandas numbers the columns of an array, and leaves a gap above its row labels.
    if from == 0 && first.indent() == indent + 1 {
        layout.labels = Some(indent);
        layout.columns.start += 1;
        layout.start = second.start;
        return Ok(layout);
    }
    let signs_of_a_header = [
        from == 0,
        layout.columns.len() >= 3,
        second.filled().any(|cell| cell.parse::<i64>().is_err()),
    ];
    ensure!(
        signs_of_a_header.into_iter().filter(|&sign| sign).count() < 2,
        "line {}: the cells count up from {from}, so they may be column numbers: delete the line, \
         or write the first with a decimal if they are data",
        first.line()
    );
    Ok(layout)
}

fn counts_up_from(row: &Row) -> Option<u64> {
    let from = row.filled().next()?.parse::<u32>().ok()?.into();
    row.filled().zip(from..).all(|(cell, count)| cell.parse() == Ok(count)).then_some(from)
}
