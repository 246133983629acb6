//! eval_meta_data.csv, which gives the accuracy of guessing.

use csv::{ReaderBuilder, StringRecord, Trim};
use sgtula_store::text::count_lines;

use crate::Error;
use crate::files::Text;

const LABEL: &str = "Eval Task";
const BASELINE: &str = "Random baseline";

pub struct Baselines {
    text: Text,
    rows: Vec<StringRecord>,
    label_column: usize,
    baseline_column: usize,
}

impl Baselines {
    pub fn parse(text: Text) -> Result<Self, Error> {
        let mut reader = ReaderBuilder::new()
            .trim(Trim::All)
            .flexible(true)
            .from_reader(text.content.as_bytes());
        let header = reader.headers().map_err(|cause| text.error(cause))?;
        let column = |name: &str| {
            header.iter().position(|cell| cell.eq_ignore_ascii_case(name)).ok_or_else(|| {
                text.error(format!(
                    "the first row has no column {name:?}, or is not separated by commas"
                ))
            })
        };
        let (label_column, baseline_column) = (column(LABEL)?, column(BASELINE)?);
        let rows = reader.records().collect::<Result<_, _>>().map_err(|cause| text.error(cause))?;
        Ok(Self { text, rows, label_column, baseline_column })
    }

    /// A task's baseline, as a fraction. The file also lists other tasks, whose rows go unchecked.
    pub fn of(&self, label: &str) -> Result<f64, Error> {
        let mut found = None;
        for row in self.rows.iter().filter(|row| row.get(self.label_column) == Some(label)) {
            let cell = row.get(self.baseline_column).unwrap_or_default();
            let refuse = |rule: &str| {
                let cause = format!("the baseline of {label:?} is {cell:?}, but {rule}");
                Err(self.text.error_on(self.line_of(row), cause))
            };
            let Ok(percent @ 0.0..100.0) = cell.parse::<f64>() else {
                return refuse("must be a number of percent from 0 to below 100");
            };
            if found.replace(percent).is_some_and(|earlier| earlier != percent) {
                return refuse("an earlier row gives another");
            }
        }
        let missing = || self.text.error(format!("no row gives the baseline of {label:?}"));
        Ok(found.ok_or_else(missing)? / 100.0)
    }

    /// A row's position is where the last one ended, before any blank lines.
    fn line_of(&self, row: &StringRecord) -> u64 {
        let content = &self.text.content;
        let rest = &content[row.position().map_or(0, |position| position.byte() as usize)..];
        1 + count_lines(&content.as_bytes()[..content.len() - rest.trim_start().len()])
    }
}
