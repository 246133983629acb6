//! Reading users' tables of numbers, from delimited text or NumPy's `.npy`.

mod delimited;
mod npy;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use sgtula_store::{LFS_POINTER, is_lfs_pointer};

use crate::machine;
use crate::text_file::read_text;

/// The most cells that a table may have. They take 1 GiB, or 2 GiB if complex.
const MAX_CELLS: usize = 1 << 27;
/// A real cell, in the table and in a model's copy of it.
const CELL_BYTES: f64 = 16.0;
const MOST_TEXT_MIB: u64 = 1024;
/// How much of a user's text an error repeats.
const EXCERPT_CHARACTERS: usize = 40;
const TOO_LARGE: &str = "the table does not fit in memory: use part of the data";

const NPY_SIGNATURE: &[u8] = b"\x93NUMPY";
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
const XLS_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0";
const GZIP_SIGNATURE: &[u8] = b"\x1f\x8b";

/// At least one row and one column of finite numbers.
#[derive(Debug, PartialEq)]
pub struct Table {
    /// One for each column, all different and free of control codes.
    pub names: Option<Vec<String>>,
    pub rows: usize,
    pub columns: usize,
    /// Row after row.
    pub real: Vec<f64>,
    /// Laid out as `real`. Present only if a cell was written as a complex number.
    pub imaginary: Option<Vec<f64>>,
}

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// Without `decimal`, a text file must show which mark it uses.
pub fn read(path: &Path, decimal: Option<DecimalMark>, threads: usize) -> Result<Table> {
    let name = path.display();
    let mut start = Vec::new();
    // A pipe can be read only once, so it is taken for text.
    if path.is_file() {
        File::open(path)
            .and_then(|file| file.take(32).read_to_end(&mut start))
            .with_context(|| format!("cannot read {name}"))?;
    }
    let has_extension = |wanted| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
    let table = if start.starts_with(NPY_SIGNATURE) {
        npy::read(File::open(path)?)
    } else if is_lfs_pointer(&start) {
        bail!("{name}: {LFS_POINTER}");
    } else if start.starts_with(ZIP_SIGNATURE) && has_extension("npz") {
        bail!("{name} is an archive of arrays: save one array with numpy.save");
    } else if start.starts_with(ZIP_SIGNATURE) || start.starts_with(XLS_SIGNATURE) {
        bail!("{name} is a workbook or an archive: save the table as CSV UTF-8");
    } else if start.starts_with(GZIP_SIGNATURE) {
        bail!("{name} is compressed: unpack it with gunzip");
    } else if path.is_file() && has_extension("npy") {
        bail!("{name} does not start as a .npy file does: write it with numpy.save");
    } else {
        delimited::read(&read_text(path, MOST_TEXT_MIB)?, decimal, threads)
    };
    table.with_context(|| name.to_string())
}

fn check_size(cells: usize) -> Result<()> {
    ensure!(cells <= MAX_CELLS, "more than the limit of {MAX_CELLS} cells: use part of the data");
    machine::check_memory(CELL_BYTES * cells as f64, machine::memory(), "use part of the data")
}

/// `Vec::push`, with an error in place of an abort when the memory runs out.
#[inline]
fn push_cell(cells: &mut Vec<f64>, cell: f64) -> Result<()> {
    cells.try_reserve(1).context(TOO_LARGE)?;
    cells.push(cell);
    Ok(())
}

/// The start of a user's text, in quotes.
fn excerpt(text: &str) -> String {
    let start: String = text.chars().take(EXCERPT_CHARACTERS).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_file(name: &str, bytes: &[u8]) -> Result<Table> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        std::fs::write(&path, bytes)?;
        read(&path, None, 1)
    }

    #[test]
    fn reads_what_excel_saves() {
        let file = "\u{feff}Größe;y\r\n1,5;2\r\n;\r\n3;-4,25\r\n";
        let table = read_file("data.csv", file.as_bytes()).unwrap();
        assert_eq!(table.names.unwrap(), ["Größe", "y"]);
        assert_eq!((table.rows, table.columns, table.real), (2, 2, vec![1.5, 2.0, 3.0, -4.25]));
    }

    #[test]
    fn errors_name_the_file_and_the_cause() {
        for (name, bytes, cause) in [
            ("a.npz", &b"PK\x03\x04"[..], "numpy.save"),
            ("a.xlsx", b"PK\x03\x04", "workbook"),
            ("a.xls", b"\xd0\xcf\x11\xe0", "workbook"),
            ("a.csv.gz", b"\x1f\x8b", "gunzip"),
            ("a.npy", b"1,2,3", "numpy.save"),
            ("a.npy", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            ("a.bin", b"\x93NUMPY\x01", "cut short"),
            ("a.csv", b"Gr\xf6\xdfe\n1\n", "UTF-8"),
            ("a.csv", b"a,b\r\n\r\n1,x\r\n", "line 3"),
        ] {
            let message = format!("{:#}", read_file(name, bytes).unwrap_err());
            assert!(message.contains(name) && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn errors_are_short_and_free_of_control_codes() {
        let file = format!("a,b\n1,\x1b[2J{}\n", "é".repeat(10_000));
        let message = format!("{:#}", read_file("a.csv", file.as_bytes()).unwrap_err());
        assert!(message.len() < 400 && !message.contains(char::is_control), "{message}");
    }
}
