//! Text files from a bundle's folder or zip file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use crate::Error;

pub const MANIFEST: &str = "core.yaml";
/// Every item is held in memory.
const MOST_BYTES: u64 = 512 << 20;

pub struct Files {
    path: PathBuf,
    archive: Option<ZipArchive<File>>,
    /// What comes before the names of the bundle's files.
    prefix: &'static str,
    bytes_left: u64,
}

/// A file's content, and its path for messages.
pub struct Text {
    pub content: String,
    path: PathBuf,
}

impl Text {
    pub fn error(&self, cause: impl ToString) -> Error {
        Error::File { path: self.path.clone(), cause: cause.to_string() }
    }

    pub fn error_on(&self, line: usize, cause: impl ToString) -> Error {
        Error::Line { path: self.path.clone(), line, cause: cause.to_string() }
    }
}

impl Files {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let archive = if path.is_dir() { None } else { Some(open_zip(path)?) };
        let holds = |name: String| match &archive {
            Some(archive) => archive.index_for_name(&name).is_some(),
            None => path.join(name).exists(),
        };
        let prefix = ["", "eval_bundle/"]
            .into_iter()
            .find(|prefix| holds(format!("{prefix}{MANIFEST}")))
            .ok_or_else(|| Error::NotBundle { path: path.into() })?;
        Ok(Self { path: path.into(), archive, prefix, bytes_left: MOST_BYTES })
    }

    /// Reads UTF-8, and drops a byte-order mark. Without `most_kib`, only the bundle's limit holds.
    pub fn read(&mut self, name: &str, most_kib: Option<u64>) -> Result<Text, Error> {
        let name = format!("{}{name}", self.prefix);
        let path = self.path.join(&name);
        let room = most_kib.map_or(self.bytes_left, |kib| kib << 10);
        let bytes = match self.bytes(&name, room) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => {
                let cause = match most_kib {
                    Some(kib) => format!("it is past the limit of {kib} KiB"),
                    None => {
                        format!("it takes the bundle past the limit of {} MiB", MOST_BYTES >> 20)
                    }
                };
                return Err(Error::File { path, cause });
            }
            Err(cause) => return Err(Error::Read { path, cause }),
        };
        self.bytes_left = self.bytes_left.saturating_sub(bytes.len() as u64);
        match str::from_utf8(&bytes) {
            Ok(content) => {
                Ok(Text { content: content.trim_start_matches('\u{feff}').into(), path })
            }
            Err(error) => {
                let line = line_at(&bytes, error.valid_up_to());
                Err(Error::Line { path, line, cause: "not UTF-8 text; save it as UTF-8".into() })
            }
        }
    }

    /// Nothing if the file is longer than `room`.
    fn bytes(&mut self, name: &str, room: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(archive) = &mut self.archive else {
            return sgtula_store::read_file_at_most(&self.path.join(name), room);
        };
        let entry = archive.by_name(name)?;
        let stated = entry.size();
        sgtula_store::read_at_most(entry, stated, room)
    }
}

fn open_zip(path: &Path) -> Result<ZipArchive<File>, Error> {
    let file = File::open(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
    ZipArchive::new(file).map_err(|cause| Error::NotZip { path: path.into(), cause: cause.into() })
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes[..offset].split(|&byte| byte == b'\n').count()
}
