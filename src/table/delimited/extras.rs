//! Checks on what is saved beside the data: row labels, and a row of totals.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::number;
use crate::table::{Table, excerpt};

const SUMMARY_LABELS: [&str; 7] =
    ["total", "totals", "grand total", "sum", "all", "mean", "average"];
/// A spreadsheet saves a total and its terms as it shows them, rounded.
const TOTAL_TOLERANCE: f64 = 0.01;
/// Among fewer rows, one is too often the sum of the others by chance.
const FEWEST_TERMS: usize = 3;

/// A column with no name is dropped, so it must not be data that lost its name.
#[derive(Default)]
pub struct Labels {
    numbers: HashSet<i64>,
}

impl Labels {
    pub fn check(&mut self, cell: &str) -> Result<()> {
        let is_label = match cell.parse() {
            Ok(number) => self.numbers.insert(number),
            Err(_) => self.numbers.is_empty() && !number::is_value(cell) && !cell.contains('\n'),
        };
        ensure!(
            !SUMMARY_LABELS.iter().any(|label| cell.eq_ignore_ascii_case(label)),
            "{} labels a summary of other rows: delete the row",
            excerpt(cell)
        );
        ensure!(
            is_label,
            "the column has no name, but {} is not a new row's label: name the column or delete it",
            excerpt(cell)
        );
        Ok(())
    }
}

pub fn ends_in_totals(table: &Table) -> bool {
    let (terms, last) = table.real.split_at(table.real.len() - table.columns);
    let mut stands_out = false;
    let is_total = |(column, &total): (usize, &f64)| {
        let terms = terms.iter().skip(column).step_by(table.columns);
        let (sum, largest) =
            terms.fold((0.0, 0.0), |(sum, largest), term| (sum + term, term.abs().max(largest)));
        // Rows of zeros, or of a few small values, add up by chance.
        stands_out |= total.abs() > largest;
        (total - sum).abs() <= TOTAL_TOLERANCE * total.abs().max(largest)
    };
    table.rows > FEWEST_TERMS && last.iter().enumerate().all(is_total) && stands_out
}
