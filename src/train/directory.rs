//! A run's directory. docs/runs.md describes its files.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sgtula_store::Lock;
use sgtula_trainer::Saved;

use super::options::Existing;

pub const MODEL: &str = "model.safetensors";
pub const CHECKPOINT: &str = "checkpoint.safetensors";
pub const METRICS: &str = "metrics.jsonl";
pub const REPORT: &str = "report.html";
const LOCK: &str = ".sgtula-lock";
const RESULTS: [&str; 4] = [MODEL, CHECKPOINT, METRICS, REPORT];

/// A directory that no other run can use while this exists.
pub struct Directory {
    pub path: PathBuf,
    _lock: Lock,
}

impl Directory {
    /// Looks at `out` and changes nothing. Gives the checkpoint to go on from, if there is one.
    pub fn inspect(out: Option<&Path>, existing: Existing) -> Result<Option<Saved>> {
        let Some(out) = out else { return Ok(None) };
        let has = |name: &str| out.join(name).symlink_metadata().is_ok();
        match existing {
            Existing::Refuse => refuse_existing(out, &[])?,
            Existing::Resume if has(CHECKPOINT) => {
                return Ok(Some(Saved::open(&out.join(CHECKPOINT))?));
            }
            Existing::Resume => {
                // A run that was killed before its first checkpoint has left only its metrics.
                let is_at_stake = |&name: &&str| has(name) && !(name == METRICS && has(LOCK));
                if let Some(name) = RESULTS.into_iter().find(is_at_stake) {
                    bail!(
                        "{out:?} has {name} but no {CHECKPOINT} to resume from; choose another --out, or use --overwrite"
                    );
                }
            }
            Existing::Overwrite => {}
        }
        Ok(None)
    }

    /// Makes the directory, takes it, and clears it of a run that is to be overwritten.
    pub fn enter(out: Option<&Path>, existing: Existing) -> Result<Self> {
        let path = out.map_or_else(first_free, |out| Ok(out.into()))?;
        let lock = fs::create_dir_all(&path).and_then(|()| Lock::take(&path, LOCK));
        let lock = lock.with_context(|| format!("cannot write {path:?}"))?;
        let _lock = lock.with_context(|| format!("another run is using {path:?}"))?;
        let directory = Self { path, _lock };
        match existing {
            // Another run may have come and gone since the first look.
            Existing::Refuse => refuse_existing(&directory.path, &[])?,
            Existing::Overwrite => {
                RESULTS.into_iter().try_for_each(|name| directory.remove(name))?
            }
            Existing::Resume => {}
        }
        Ok(directory)
    }

    pub fn write(&self, name: &str, contents: &str) -> Result<()> {
        let path = self.path.join(name);
        sgtula_store::replace(&path, contents.as_bytes())
            .with_context(|| format!("cannot write {path:?}"))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.with_context(|| format!("cannot remove {path:?}")),
        }
    }
}

/// Refuses a directory that has a run's results, or any of the `other` files.
pub fn refuse_existing(out: &Path, other: &[&str]) -> Result<()> {
    let mut paths = other.iter().chain(&RESULTS).map(|name| out.join(name));
    match paths.find(|path| path.symlink_metadata().is_ok()) {
        Some(path) => {
            bail!("{path:?} already exists; choose another --out, or add --resume or --overwrite")
        }
        None => Ok(()),
    }
}

fn first_free() -> Result<PathBuf> {
    let failed = "cannot write to \"runs\"; name a directory with --out";
    fs::create_dir_all("runs").context(failed)?;
    let mut number = 0_u64;
    loop {
        number += 1;
        let path = Path::new("runs").join(number.to_string());
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| path).context(failed),
        }
    }
}

/// A run's model, or its checkpoint if it has not finished. `run` may also be such a file.
pub fn open_model(run: &Path) -> Result<Saved> {
    if !run.is_dir() {
        return Ok(Saved::open(run)?);
    }
    let file =
        [MODEL, CHECKPOINT].map(|name| run.join(name)).into_iter().find(|file| file.exists());
    Ok(Saved::open(&file.with_context(|| format!("{run:?} has no {MODEL} or {CHECKPOINT}"))?)?)
}
