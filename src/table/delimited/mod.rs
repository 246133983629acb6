//! Delimited text, as spreadsheets, pandas, R and NumPy save it.

mod extras;
mod layout;
mod notation;
mod number;
mod plain;
mod rows;
mod separator;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};

use super::{DecimalMark, Table, check_size, excerpt, push_cell};
use extras::{Labels, ends_in_totals};
use layout::Layout;
use notation::Notation;
use number::Number;
use rows::{Row, Source};

/// The separator and the header are found from this many rows.
const HEAD_ROWS: usize = 100;

/// Every line of `text` ends in `\n`.
pub fn read(text: &str, decimal: Option<DecimalMark>, threads: usize) -> Result<Table> {
    let (separator, start) = match separator::declared(text) {
        Some(declared) => declared,
        None => (separator::find(text, decimal)?, 0),
    };
    let source = Source { text, separator };
    check_size(source.most_cells())?;
    let layout = layout::find(source.rows_from(start))?;
    let notation = match decimal {
        Some(mark) => Notation::Stated(mark),
        None => Notation::find(source, &layout)?,
    };

    let plainly = notation.mark().and_then(|mark| plain::read(source, &layout, mark, threads));
    let (table, last_start) = match plainly {
        Some((real, last_start)) => (layout.table(real), last_start),
        None => read_carefully(source, &layout, notation)?,
    };
    if ends_in_totals(&table)
        && let Some(last) = source.rows_from(last_start).advance()?
    {
        bail!(
            "line {}: the last row is the sum of those above: delete it, or if it is data, move \
             it up or save the table as .npy",
            last.line()
        );
    }
    Ok(table)
}

/// The table, and the byte at which its last row starts.
fn read_carefully(source: Source, layout: &Layout, notation: Notation) -> Result<(Table, usize)> {
    let (mut table, mut labels) = (layout.table(Vec::new()), Labels::default());
    let (mut rows, mut last_start) = (source.rows_from(layout.start), layout.start);
    while let Some(row) = rows.advance()? {
        let is_blank = row.is_quoted_blank() && layout.columns.end > 1;
        if !is_blank && !row.is_comment() {
            append(&mut table, row, layout, notation, &mut labels)?;
            last_start = row.start;
        }
    }
    Ok((table, last_start))
}

fn append(
    table: &mut Table,
    row: &Row,
    layout: &Layout,
    notation: Notation,
    labels: &mut Labels,
) -> Result<()> {
    // A row of the wrong width has its cells in the wrong columns, so that is the fault to name.
    let ragged = || {
        format!(
            "line {}: the row {} ends at column {}, but line {} ends at column {}: give all rows \
             the same cells, and delete notes or start them with \"# \"",
            row.line(),
            row.excerpt(),
            row.extent(),
            layout.top.line(),
            layout.columns.end
        )
    };
    let mut count = 0;
    for (column, cell) in row.cells().enumerate() {
        count += 1;
        let outcome = if layout.columns.contains(&column) {
            notation.read(cell).and_then(|number| push(table, number))
        } else if layout.labels == Some(column) {
            labels.check(cell)
        } else {
            ensure!(cell.is_empty() || column < layout.columns.end, ragged());
            ensure!(cell.is_empty(), "{}: delete the stray cell", place(row, column, layout));
            Ok(())
        };
        if outcome.is_err() {
            let end = layout.columns.end;
            ensure!(row.extent() <= end && row.cells().count() >= end, ragged());
            return outcome.with_context(|| place(row, column, layout));
        }
    }
    ensure!(count >= layout.columns.end, ragged());
    table.rows += 1;
    Ok(())
}

fn push(table: &mut Table, number: Number) -> Result<()> {
    if number.imaginary.is_some() || table.imaginary.is_some() {
        let parts = table.imaginary.get_or_insert_with(|| vec![0.0; table.real.len()]);
        push_cell(parts, number.imaginary.unwrap_or(0.0))?;
    }
    push_cell(&mut table.real, number.real)
}

fn place(row: &Row, column: usize, layout: &Layout) -> String {
    let index = column.checked_sub(layout.columns.start);
    let note = match layout.names.as_ref().zip(index) {
        Some((names, index)) => format!(" ({})", excerpt(&names[index])),
        None if row.start == layout.top.start && !row.filled().all(number::is_value) => {
            " (read as data, since a header has no numbers among its names)".into()
        }
        None => String::new(),
    };
    format!("line {}, column {}{note}", row.line(), column + 1)
}
