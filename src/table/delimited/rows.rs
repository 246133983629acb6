//! Cutting text into rows and cells.

use anyhow::Result;
use csv::{Reader, ReaderBuilder, StringRecord};

use crate::table::excerpt;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// Every line ends in `\n`.
    pub text: &'a str,
    pub separator: u8,
}

impl<'a> Source<'a> {
    /// `start` is the byte at which a row starts.
    pub fn rows_from(self, start: usize) -> Rows<'a> {
        let reader = ReaderBuilder::new()
            .delimiter(self.separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(&self.text.as_bytes()[start..]);
        let row = Row { source: self, start, record: StringRecord::new() };
        Rows { reader, offset: start, row }
    }

    /// Empty cells and the header count too, because they take memory while they are read.
    pub fn most_cells(self) -> usize {
        let ends_cell = |&byte: &u8| u8::from(byte == self.separator || byte == b'\n');
        // Sums that fit in a byte are vectorised.
        let pieces = self.text.as_bytes().chunks(128);
        pieces.map(|piece| usize::from(piece.iter().map(ends_cell).fold(0, u8::wrapping_add))).sum()
    }
}

pub struct Rows<'a> {
    reader: Reader<&'a [u8]>,
    offset: usize,
    row: Row<'a>,
}

impl<'a> Rows<'a> {
    /// The next row that is not blank.
    pub fn advance(&mut self) -> Result<Option<&Row<'a>>> {
        loop {
            let rest =
                &self.row.source.text[self.offset + self.reader.position().byte() as usize..];
            // The reader passes over empty lines, and counts them to the row that follows.
            self.row.start = self.row.source.text.len() - rest.trim_start_matches('\n').len();
            if !self.reader.read_record(&mut self.row.record)? {
                return Ok(None);
            }
            if self.row.filled().next().is_some() || self.row.is_quoted_blank() {
                return Ok(Some(&self.row));
            }
        }
    }
}

#[derive(Clone)]
pub struct Row<'a> {
    source: Source<'a>,
    /// In bytes from the start of the text.
    pub start: usize,
    record: StringRecord,
}

impl Row<'_> {
    /// Without padding. A run of spaces is one separator.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let keeps_empty = self.source.separator != b' ';
        self.record.iter().filter(move |cell| keeps_empty || !cell.is_empty()).map(unpadded)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    /// How many empty cells come first.
    pub fn indent(&self) -> usize {
        self.cells().take_while(|cell| cell.is_empty()).count()
    }

    /// How many cells there are, up to the last filled one.
    pub fn extent(&self) -> usize {
        let filled = self.cells().enumerate().filter(|(_, cell)| !cell.is_empty());
        filled.last().map_or(0, |(column, _)| column + 1)
    }

    pub fn is_comment(&self) -> bool {
        // An open quote must not take the rows below into a comment.
        is_comment(self.text_onwards()) && !self.record.as_slice().contains('\n')
    }

    /// How pandas writes a missing value when there is one column, and otherwise a blank row.
    pub fn is_quoted_blank(&self) -> bool {
        self.text_onwards().starts_with("\"\"\n")
    }

    pub fn starts_with_quote(&self) -> bool {
        self.text_onwards().starts_with('"')
    }

    pub fn follows_blank_line(&self) -> bool {
        let above = self.source.text[..self.start].lines().next_back();
        above.is_some_and(|line| line.trim_matches([self.source.separator.into(), ' ']).is_empty())
    }

    /// Counts from the top, so it is for errors alone.
    pub fn line(&self) -> usize {
        1 + self.source.text[..self.start].matches('\n').count()
    }

    pub fn excerpt(&self) -> String {
        excerpt(self.text_onwards().lines().next().unwrap_or_default())
    }

    fn text_onwards(&self) -> &str {
        &self.source.text[self.start..]
    }
}

#[inline]
fn unpadded(cell: &str) -> &str {
    // Nearly every cell ends here, and trimming them all would slow the whole read.
    if let [b'-' | b'0'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] = cell.as_bytes() {
        return cell;
    }
    // The reader leaves the quotes on a cell that starts with padding.
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// A space must follow the sign, because `#N/A` and `#DIV/0!` start rows of data.
pub fn is_comment(line: &str) -> bool {
    line.starts_with('#') && line.trim_start_matches('#').starts_with([' ', '\n'])
}
