//! Where a file's bytes are, and reading them at any offset.

use std::env;
use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

/// Reads from an offset of its own, whatever its clones do.
#[derive(Clone)]
pub(crate) struct Reader {
    bytes: Arc<Mutex<dyn Seekable>>,
    offset: u64,
    pub length: u64,
}

impl Reader {
    fn new(bytes: impl Seekable + 'static, length: u64) -> Self {
        Self { bytes: Arc::new(Mutex::new(bytes)), offset: 0, length }
    }

    pub fn at(&self, offset: u64) -> Self {
        Self { offset, ..self.clone() }
    }

    /// The `most` bytes from `offset`, or as many as there are.
    pub fn bytes(&self, offset: u64, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most.min(self.length.saturating_sub(offset)) as usize];
        self.at(offset).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.seek(SeekFrom::Start(self.offset))?;
        let count = bytes.read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// What shows that a file was written to.
#[derive(PartialEq)]
pub(crate) struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self { length: metadata.len(), modified: metadata.modified().ok() }
    }
}

pub(crate) enum Storage {
    /// Opened for each read, because a corpus may have more files than a process may hold open.
    Disk {
        path: PathBuf,
        stamp: Stamp,
    },
    Private(Reader),
}

impl Storage {
    /// A pipe can be read only once, so it is copied to a temporary file that has no name.
    pub fn open(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        if metadata.is_file() {
            return Ok(Self::Disk { path: path.into(), stamp: metadata.into() });
        }
        let not_copied = |cause: io::Error| {
            let folder = env::temp_dir();
            io::Error::new(cause.kind(), format!("its copy in {folder:?} failed: {cause}"))
        };
        let (mut pipe, mut copy) = (File::open(path)?, tempfile::tempfile().map_err(not_copied)?);
        // A device such as /dev/zero never ends, so binary data is cut short, to be refused later.
        let mut head = Vec::new();
        pipe.by_ref().take(1 << 16).read_to_end(&mut head)?;
        let rest = pipe.take(if head.contains(&0) { 0 } else { u64::MAX });
        let length = io::copy(&mut head.chain(rest), &mut copy).map_err(not_copied)?;
        Ok(Self::Private(Reader::new(copy, length)))
    }

    pub fn in_memory(bytes: &[u8]) -> Self {
        Self::Private(Reader::new(Cursor::new(bytes.to_vec()), bytes.len() as u64))
    }

    pub fn length(&self) -> u64 {
        match self {
            Self::Disk { stamp, .. } => stamp.length,
            Self::Private(reader) => reader.length,
        }
    }

    pub fn reader(&self) -> io::Result<Reader> {
        match self {
            Self::Disk { path, stamp } => Ok(Reader::new(File::open(path)?, stamp.length)),
            Self::Private(reader) => Ok(reader.clone()),
        }
    }

    pub fn has_changed(&self) -> io::Result<bool> {
        match self {
            Self::Disk { path, stamp } => Ok(*stamp != fs::metadata(path)?.into()),
            Self::Private(_) => Ok(false),
        }
    }
}
