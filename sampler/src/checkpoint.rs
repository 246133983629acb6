//! A run's directory. docs/sampler.md describes its files.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process;

use serde::{Deserialize, Serialize};

use crate::chain::SavedChain;
use crate::sampler::Attempt;
use crate::series::VectorMoments;
use crate::{Error, Settings};

const MAGIC: &[u8] = b"sgtula-chains\0";
const FORMAT_VERSION: u16 = 1;

#[derive(Serialize, Deserialize)]
#[serde(remote = "VectorMoments")]
pub(crate) struct StoredMoments {
    count: u64,
    means: Vec<f64>,
    squares: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub settings: Settings,

    pub attempt: Attempt,
    pub chains: Vec<SavedChain>,
}

/// A directory that no other run can use while this exists.
pub(crate) struct Directory {
    /// Absolute, since the program may change its working directory.
    path: PathBuf,
    lock: File,
    process: u32,
}

impl Drop for Directory {
    /// Closing is not enough while a forked child has the file open. The child must leave the lock.
    fn drop(&mut self) {
        if self.process == process::id() {
            let _ = self.lock.unlock();
        }
    }
}

impl Directory {
    /// Makes the directory, which must not hold a run.
    pub fn create(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        let directory = Self::lock(path)?;
        if [directory.checkpoint(), directory.draws(0)]
            .iter()
            .any(|file| file.symlink_metadata().is_ok())
        {
            return Err(Error::Exists { path: path.into() });
        }
        Ok(directory)
    }

    pub fn open(path: &Path) -> Result<(Self, Checkpoint), Error> {
        let file = path.join("checkpoint");
        fs::metadata(&file).map_err(Error::reading(&file))?;
        let directory = Self::lock(path)?;
        let bytes = fs::read(&file).map_err(Error::reading(&file))?;
        let checkpoint =
            decode(&bytes).map_err(|reason| Error::CannotResume { path: file, reason })?;
        Ok((directory, checkpoint))
    }

    fn lock(path: &Path) -> Result<Self, Error> {
        let lock = File::options().append(true).create(true).open(path.join("lock"));
        let lock = lock.map_err(Error::writing(path))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Error::InUse { path: path.into() }),
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => {
                let path = path::absolute(path).map_err(Error::reading(path))?;
                Ok(Self { path, lock, process: process::id() })
            }
        }
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub fn draws(&self, chain: usize) -> PathBuf {
        self.path.join(format!("chain-{chain}.f64"))
    }

    /// Replaces the checkpoint whole or not at all.
    pub fn save(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        let (path, partial) = (self.checkpoint(), self.path.join("checkpoint.partial"));
        let save = || {
            let mut file = File::create(&partial)?;
            file.write_all(&encode(checkpoint)?)?;
            file.sync_all()?;
            fs::rename(&partial, &path)
        };
        save().map_err(Error::writing(&path))
    }
}

fn encode(checkpoint: &Checkpoint) -> io::Result<Vec<u8>> {
    let mut bytes = [MAGIC, &FORMAT_VERSION.to_le_bytes()].concat();
    ciborium::into_writer(checkpoint, &mut bytes).map_err(io::Error::other)?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<Checkpoint, String> {
    let damaged = || "it is damaged".to_string();
    let rest = bytes.strip_prefix(MAGIC).ok_or("it is not a checkpoint of sgtula's chains")?;
    let (&version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let version = u16::from_le_bytes(version);
    if version != FORMAT_VERSION {
        return Err(format!("it has format {version}, and this sgtula reads {FORMAT_VERSION}"));
    }
    let (body, &checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
    if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(checksum) {
        return Err(damaged());
    }
    ciborium::from_reader(body).map_err(|_| damaged())
}
