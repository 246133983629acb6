//! One run to a directory.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::{io, process};

use crate::replacement::is_partial;

/// No other run can use the directory while this exists.
pub struct Lock {
    file: File,
    process: u32,
}

impl Lock {
    /// Locks the file `name` in `directory`, and removes the partial files that a killed run left.
    /// Gives `None` if another run has the lock.
    pub fn take(directory: &Path, name: &str) -> io::Result<Option<Self>> {
        let file = File::options().append(true).create(true).open(directory.join(name))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => {}
        }
        for entry in fs::read_dir(directory)?.flatten() {
            if is_partial(&entry.file_name()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(Some(Self { file, process: process::id() }))
    }
}

impl Drop for Lock {
    /// Closing is not enough while a forked child has the file open. The child must leave the lock.
    fn drop(&mut self) {
        if self.process == process::id() {
            let _ = self.file.unlock();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Replacement;

    #[test]
    fn the_lock_excludes_others_and_clears_only_partial_files() {
        let directory = tempfile::tempdir().unwrap();
        let take = || Lock::take(directory.path(), "lock").unwrap();
        fs::write(directory.path().join("notes.partial"), "the user's").unwrap();
        let first = take().unwrap();
        std::mem::forget(Replacement::begin(&directory.path().join("file")).unwrap());
        assert!(take().is_none());
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 3);
        drop(first);
        assert!(take().is_some());
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    }
}
