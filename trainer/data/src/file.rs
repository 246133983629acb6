//! A file that has been checked and indexed.

use std::hash::Hasher;
use std::path::PathBuf;
use std::sync::Arc;

use crate::content::Content;
use crate::discover::Found;
use crate::error::{Error, Fault, Place};
use crate::formats::{Extent, Format, Options, Scan};
use crate::storage::Storage;

pub(crate) struct DataFile {
    pub path: PathBuf,
    pub format: Format,
    /// The same for files with the same content.
    pub digest: u64,
    pub extents: Box<[Extent]>,
    storage: Storage,
}

pub(crate) type Files = Vec<Arc<DataFile>>;

impl DataFile {
    /// Leaves out a folder's empty files.
    pub fn index_all(found: Vec<Found>, options: &Options, scan: Scan) -> Result<Files, Error> {
        let mut files = Vec::new();
        let mut first_empty = None;
        for Found { path, storage, format, is_named } in found {
            let index = || format.index(&storage.reader()?, options, scan);
            let index = index().map_err(|fault| fault.in_file(&path))?;
            if index.extents.is_empty() {
                let error = Fault::at(Place::File, "the file has no text").in_file(&path);
                if is_named {
                    return Err(error);
                }
                first_empty.get_or_insert(error);
            } else {
                let (digest, extents) = (index.digest.finish(), index.extents.into());
                files.push(Arc::new(Self { path, format, digest, extents, storage }));
            }
        }
        first_empty.filter(|_| files.is_empty()).map_or(Ok(files), Err)
    }

    pub fn size(&self) -> u64 {
        self.extents.iter().map(|extent| extent.size).sum()
    }

    pub fn read(&self, extent: &Extent, options: &Options) -> Result<Content, Error> {
        let read = || self.format.read(&self.storage.reader()?, options, extent.range.clone());
        let content = read();
        // Asked afterwards, so that a write during the read is seen too.
        match self.storage.has_changed() {
            Ok(false) => content.map_err(|fault| fault.in_file(&self.path)),
            Ok(true) => Err(Error::Changed { path: self.path.clone() }),
            Err(cause) => Err(Error::Read { path: self.path.clone(), cause }),
        }
    }
}
