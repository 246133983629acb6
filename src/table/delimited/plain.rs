//! The usual body of a table: bare numbers, in rows of one length. Such rows are read on all
//! threads. Anything else is left to the careful reader, which also words the errors.

use std::sync::atomic::{AtomicBool, Ordering};

use memchr::{memchr, memchr_iter, memchr2_iter};
use sgtula_cpu::Cpu;

use super::extras::Labels;
use super::layout::Layout;
use super::number;
use super::rows::Source;
use crate::table::DecimalMark;

const PIECE_BYTES: usize = if cfg!(test) { 8 } else { 1 << 20 };

/// The values, and the byte at which the last row starts.
pub fn read(
    Source { text, separator }: Source,
    layout: &Layout,
    mark: DecimalMark,
    threads: usize,
) -> Option<(Vec<f64>, usize)> {
    let has_labels = layout.labels == Some(0);
    let end = text.trim_end_matches('\n').len() + 1;
    let (body, columns) = (&text[layout.start..end], layout.columns.len());
    let pieces = pieces(body);
    let cells = pieces.iter().map(|(_, rows)| rows).sum::<usize>().checked_mul(columns)?;
    // A cell takes two bytes or more, so short rows under a long header claim no memory.
    if layout.columns.start != usize::from(has_labels) || cells > body.len() / 2 {
        return None;
    }

    let mut values = bytemuck::allocation::try_zeroed_vec(cells).ok()?;
    let (mut unclaimed, is_plain) = (&mut values[..], AtomicBool::new(true));
    let jobs =
        pieces.iter().map(|&(piece, rows)| (piece, unclaimed.split_off_mut(..rows * columns)));
    let format = Format { separator, columns, has_labels, mark };
    Cpu::with_threads(threads.min(pieces.len())).ok()?.for_each(jobs, |(piece, values)| {
        let fills = || values.and_then(|values| format.fill(piece, values)).is_some();
        is_plain.fetch_and(is_plain.load(Ordering::Relaxed) && fills(), Ordering::Relaxed);
    });
    let last_start = text[..end - 1].rfind('\n').map_or(0, |at| at + 1);
    (is_plain.into_inner() && (!has_labels || are_numbered(body, separator)))
        .then_some((values, last_start))
}

/// Runs of whole lines, each with their number.
fn pieces(mut rest: &str) -> Vec<(&str, usize)> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let least = PIECE_BYTES.min(rest.len() - 1);
        let len = memchr(b'\n', &rest.as_bytes()[least..]).map_or(rest.len(), |at| least + at + 1);
        let piece;
        (piece, rest) = rest.split_at(len);
        pieces.push((piece, memchr_iter(b'\n', piece.as_bytes()).count()));
    }
    pieces
}

/// Whether each row's label is a new whole number, bare as from pandas or quoted as from R.
fn are_numbered(body: &str, separator: u8) -> bool {
    let mut labels = Labels::default();
    body.lines().all(|line| {
        let cell = line.split(char::from(separator)).next().unwrap_or_default();
        let cell = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
        cell.parse::<u32>().is_ok() && labels.check(cell).is_ok()
    })
}

struct Format {
    separator: u8,
    columns: usize,
    has_labels: bool,
    mark: DecimalMark,
}

impl Format {
    fn fill(&self, piece: &str, values: &mut [f64]) -> Option<()> {
        let (mut ends, mut start) = (memchr2_iter(self.separator, b'\n', piece.as_bytes()), 0);
        let mut cell_before = |wanted: u8| {
            let end = ends.next().filter(|&end| piece.as_bytes()[end] == wanted)?;
            piece.get(std::mem::replace(&mut start, end + 1)..end)
        };
        for row in values.chunks_exact_mut(self.columns) {
            if self.has_labels {
                cell_before(self.separator)?;
            }
            for (column, value) in (1..).zip(row) {
                let cell = cell_before(if column < self.columns { self.separator } else { b'\n' })?;
                *value = number::plain(cell, self.mark).filter(|value| value.is_finite())?;
            }
        }
        Some(())
    }
}
