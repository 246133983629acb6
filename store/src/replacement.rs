//! Writing a file whole or not at all.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{self, Path, PathBuf};

use tempfile::TempPath;

const PREFIX: &str = ".sgtula-";
const SUFFIX: &str = ".partial";

/// A file's next contents. Until [`Self::commit`] the file is untouched, and dropping this leaves it so.
pub struct Replacement {
    path: PathBuf,
    partial: BufWriter<File>,
    partial_path: TempPath,
}

impl Replacement {
    /// Empty contents for `path`, which need not exist. If it does, they get its permissions.
    pub fn begin(path: &Path) -> io::Result<Self> {
        let path = path::absolute(path)?;
        let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // Made with `create_new`, so that a new file has the user's usual permissions.
        let (partial, partial_path) = (tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX))
            .make_in(directory, |path| File::create_new(path))?
            .into_parts();
        if let Ok(old) = path.metadata() {
            partial.set_permissions(old.permissions())?;
        }
        Ok(Self { path, partial: BufWriter::with_capacity(1 << 16, partial), partial_path })
    }

    /// Puts the contents on the disk, and only then under the file's name.
    pub fn commit(self) -> io::Result<()> {
        self.partial.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        self.partial_path.persist(&self.path)?;
        // This makes the new name outlast a power cut. Not every system can sync a directory.
        let _ = self.path.parent().map(|directory| File::open(directory)?.sync_all());
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.partial.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.partial.flush()
    }
}

impl Seek for Replacement {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.partial.seek(place)
    }
}

/// Gives `path` these contents, or leaves it as it was.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut replacement = Replacement::begin(path)?;
    replacement.write_all(contents)?;
    replacement.commit()
}

pub(crate) fn is_partial(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_commit_changes_the_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        replace(&path, b"old").unwrap();
        let mut abandoned = Replacement::begin(&path).unwrap();
        abandoned.write_all(&[1; 1 << 17]).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        drop(abandoned);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
        replace(&path, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}
