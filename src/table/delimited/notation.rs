//! Settling a file's decimal mark, and refusing the cells that stay in doubt.

use anyhow::{Result, anyhow, bail};

use super::layout::Layout;
use super::number::{self, Number};
use super::rows::Source;
use crate::table::{DecimalMark, excerpt};

#[derive(Clone, Copy)]
pub enum Notation {
    /// By the user, so the other mark groups thousands.
    Stated(DecimalMark),
    /// By a cell. The other mark may group thousands, or be the decimal mark of a pasted column.
    Shown(DecimalMark),
    Unknown,
}

impl Notation {
    /// From the first cell that has only one reading.
    pub fn find(source: Source, layout: &Layout) -> Result<Self> {
        if source.separator == b',' && !source.text[layout.start..].contains('"') {
            return Ok(Self::Shown(DecimalMark::Point));
        }
        let mut rows = source.rows_from(layout.start);
        while let Some(row) = rows.advance()? {
            let cells = row.cells().skip(layout.columns.start);
            for cell in cells.filter(|cell| cell.contains(['.', ',']) && !row.is_comment()) {
                match number::readings(cell) {
                    [Some(_), None] => return Ok(Self::Shown(DecimalMark::Point)),
                    [None, Some(_)] => return Ok(Self::Shown(DecimalMark::Comma)),
                    _ => {}
                }
            }
        }
        // Where points group thousands, spreadsheets use neither of these separators.
        let implies_point = matches!(source.separator, b',' | b' ');
        Ok(if implies_point { Self::Shown(DecimalMark::Point) } else { Self::Unknown })
    }

    /// The mark of the cells that need no second look.
    #[inline]
    pub fn mark(self) -> Option<DecimalMark> {
        match self {
            Self::Stated(mark) | Self::Shown(mark) => Some(mark),
            Self::Unknown => None,
        }
    }

    #[inline]
    pub fn read(self, cell: &str) -> Result<Number> {
        if let Some(mark) = self.mark()
            && let Some(real) = number::plain(cell, mark).filter(|real| real.is_finite())
        {
            return Ok(Number { real, imaginary: None });
        }
        self.read_unusual(cell)
    }

    fn read_unusual(self, cell: &str) -> Result<Number> {
        let has = |mark: DecimalMark| cell.contains(mark.character());
        let (mark, needs_second_look) = match self {
            Self::Stated(mark) => (mark, false),
            Self::Shown(mark) => (mark, has(mark.other())),
            Self::Unknown => {
                (DecimalMark::Point, has(DecimalMark::Point) || has(DecimalMark::Comma))
            }
        };
        if needs_second_look && let [Some(point), Some(comma)] = number::readings(cell) {
            bail!(
                "{} may be {} or {}: pass --decimal point for the first, or --decimal comma",
                excerpt(cell),
                point.real,
                comma.real
            );
        }
        number::parse(cell, mark).filter(|it| it.is_finite()).ok_or_else(|| fault(cell, mark))
    }
}

#[cold]
fn fault(cell: &str, mark: DecimalMark) -> anyhow::Error {
    let value = excerpt(cell);
    if number::is_missing(cell) {
        anyhow!("the value is missing ({value}): fill it in, or delete the row")
    } else if number::is_finite(cell) {
        let mark = mark.character();
        anyhow!("{value} does not fit the decimal mark '{mark}': write all numbers with one mark")
    } else if number::is_value(cell) {
        anyhow!("{value} is not finite: replace it, or delete the row")
    } else if cell.contains(|c: char| c.is_ascii_digit()) {
        anyhow!("{value} is not a plain number: save it with no unit, %, currency or date format")
    } else {
        anyhow!("{value} is not a number: code it as one, or delete its column or row")
    }
}
