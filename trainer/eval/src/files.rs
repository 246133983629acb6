//! Text files from a bundle's folder or zip file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sgtula_store::text::{decode_file, for_each_record, unify_endings};
use sgtula_store::{LFS_POINTER, is_lfs_pointer};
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

    pub fn error_on(&self, line: u64, cause: impl ToString) -> Error {
        Error::Line { path: self.path.clone(), line, cause: cause.to_string() }
    }

    /// What `parse` makes of each record of JSON Lines.
    pub fn records<T>(
        &self,
        most_mib: usize,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<T>, Error> {
        let mut records = Vec::new();
        for_each_record(self.content.as_bytes(), most_mib, |line, _| {
            parse(line).map(|record| records.push(record))
        })
        .map_err(|error| Error::in_text(self.path.clone(), error))?;
        Ok(records)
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

    /// Reads text, with `\n` as every line ending. Without `most_kib`, only the bundle's limit holds.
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
        match decode_file(unify_endings(bytes)) {
            Ok(content) => Ok(Text { content, path }),
            Err(error) => Err(Error::in_text(path, error)),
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
    let failed = |cause| Error::Read { path: path.into(), cause };
    let (file, mut head) = (File::open(path).map_err(failed)?, Vec::new());
    (&file).take(32).read_to_end(&mut head).map_err(failed)?;
    if is_lfs_pointer(&head) {
        return Err(Error::File { path: path.into(), cause: LFS_POINTER.into() });
    }
    ZipArchive::new(file).map_err(|cause| Error::NotZip { path: path.into(), cause: cause.into() })
}
