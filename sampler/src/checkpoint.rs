//! A run's directory. docs/sampler.md describes its files.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use sgtula_store::Lock;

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
    _lock: Lock,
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
        let lock = Lock::take(path, "lock").map_err(Error::writing(path))?;
        let _lock = lock.ok_or_else(|| Error::InUse { path: path.into() })?;
        Ok(Self { path: path::absolute(path).map_err(Error::reading(path))?, _lock })
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub fn draws(&self, chain: usize) -> PathBuf {
        self.path.join(format!("chain-{chain}.f64"))
    }

    /// Replaces the checkpoint whole or not at all.
    pub fn save(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        let path = self.checkpoint();
        encode(checkpoint)
            .and_then(|bytes| sgtula_store::replace(&path, &bytes))
            .map_err(Error::writing(&path))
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
    let checkpoint: Checkpoint = ciborium::from_reader(body).map_err(|_| damaged())?;
    let Checkpoint { settings, attempt, chains } = &checkpoint;
    let can_run = chains.len() == settings.chains && attempt.thin != Some(0);
    can_run.then_some(checkpoint).ok_or_else(damaged)
}
