//! Where draws are kept, and how to read them.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::PathBuf;

use crc32fast::Hasher;

use crate::Error;

const BUFFER_BYTES: usize = 1 << 16;
const VALUE_BYTES: usize = size_of::<f64>();

/// One chain's draws, one after another.
pub(crate) enum Store {
    Memory(Vec<f64>),
    /// Little-endian values, and nothing else.
    File {
        file: BufWriter<File>,
        path: PathBuf,
        checksum: Hasher,
    },
}

impl Store {
    pub fn in_memory(draws: u64, quantities: usize) -> Result<Self, Error> {
        let len = usize::try_from(draws * quantities as u64).map_err(|_| Error::OutOfMemory)?;
        let mut values = Vec::new();
        values.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        Ok(Self::Memory(values))
    }

    /// Opens `path` to go on after its first `values`, which have this checksum. Any more were
    /// written after the checkpoint, and will be drawn again.
    pub fn in_file(path: PathBuf, values: u64, expected_checksum: u32) -> Result<Self, Error> {
        let file =
            File::options().read(true).write(true).create(values == 0).truncate(false).open(&path);
        let file = file.map_err(Error::writing(&path))?;
        let (bytes, mut checksum) = (values * VALUE_BYTES as u64, Hasher::new());
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, (&file).take(bytes));
        while let block @ [_, ..] = reader.fill_buf().map_err(Error::reading(&path))? {
            checksum.update(block);
            let len = block.len();
            reader.consume(len);
        }
        if reader.get_ref().limit() > 0 || checksum.clone().finalize() != expected_checksum {
            return Err(Error::CannotResume { path, reason: "it is cut short or damaged".into() });
        }
        file.set_len(bytes).map_err(Error::writing(&path))?;
        Ok(Self::File { file: BufWriter::with_capacity(BUFFER_BYTES, file), path, checksum })
    }

    pub fn push(&mut self, draw: &[f64]) -> Result<(), Error> {
        match self {
            Self::Memory(values) => values.extend_from_slice(draw),
            Self::File { file, path, checksum } => {
                let bytes: Vec<_> = draw.iter().map(|value| value.to_le_bytes()).collect();
                file.write_all(bytes.as_flattened()).map_err(Error::writing(path))?;
                checksum.update(bytes.as_flattened());
            }
        }
        Ok(())
    }

    /// Starts again. A file keeps its old draws until they are overwritten.
    pub fn rewind(&mut self) -> Result<(), Error> {
        match self {
            Self::Memory(values) => values.clear(),
            Self::File { file, path, checksum } => {
                file.rewind().map_err(Error::writing(path))?;
                checksum.reset();
            }
        }
        Ok(())
    }

    /// Makes the draws durable.
    pub fn sync(&mut self) -> Result<(), Error> {
        let Self::File { file, path, .. } = self else { return Ok(()) };
        file.flush().and_then(|()| file.get_ref().sync_data()).map_err(Error::writing(path))
    }

    pub fn checksum(&self) -> u32 {
        if let Self::File { checksum, .. } = self { checksum.clone().finalize() } else { 0 }
    }
}

/// The draws of a run, wherever they are kept. Each draw has a value for every quantity.
pub struct Draws<'a> {
    pub(crate) stores: Vec<&'a Store>,
    pub(crate) draws: usize,
    pub(crate) quantities: usize,
}

impl Draws<'_> {
    /// The number of chains, of draws in each, and of quantities.
    pub fn shape(&self) -> [usize; 3] {
        [self.stores.len(), self.draws, self.quantities]
    }

    /// Calls `visit(chain, draw)` in order, with `quantities` of each draw, in constant memory.
    ///
    /// # Panics
    /// If there are no such quantities.
    pub fn for_each<E: From<Error>>(
        &self,
        quantities: Range<usize>,
        mut visit: impl FnMut(usize, &[f64]) -> Result<(), E>,
    ) -> Result<(), E> {
        assert!(quantities.end <= self.quantities, "there are {} quantities", self.quantities);
        for (chain, store) in self.stores.iter().enumerate() {
            match store {
                Store::Memory(values) => {
                    let mut draws = values.chunks_exact(self.quantities).take(self.draws);
                    draws.try_for_each(|draw| visit(chain, &draw[quantities.clone()]))?;
                }
                Store::File { path, .. } => {
                    let mut file = BufReader::new(File::open(path).map_err(Error::reading(path))?);
                    let (mut bytes, mut draw) =
                        (vec![[0; VALUE_BYTES]; quantities.len()], Vec::new());
                    let mut skipped = quantities.start;
                    for _ in 0..self.draws {
                        file.seek_relative((skipped * VALUE_BYTES) as i64)
                            .and_then(|()| file.read_exact(bytes.as_flattened_mut()))
                            .map_err(Error::reading(path))?;
                        skipped = self.quantities - quantities.len();
                        draw.clear();
                        draw.extend(bytes.iter().copied().map(f64::from_le_bytes));
                        visit(chain, &draw)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Every value, in the order of [`Self::shape`].
    pub fn to_vec(&self) -> Result<Vec<f64>, Error> {
        let mut values = Vec::new();
        values.try_reserve_exact(self.shape().iter().product()).map_err(|_| Error::OutOfMemory)?;
        self.for_each(0..self.quantities, |_, draw| {
            values.extend_from_slice(draw);
            Ok::<_, Error>(())
        })?;
        Ok(values)
    }

    /// The draws of each of `quantities`, chain after chain.
    ///
    /// # Panics
    /// If there are no such quantities.
    pub fn columns(&self, quantities: Range<usize>) -> Result<Vec<Vec<f64>>, Error> {
        let len = self.stores.len() * self.draws;
        let mut columns: Vec<_> = quantities.clone().map(|_| Vec::with_capacity(len)).collect();
        self.for_each(quantities, |_, draw| {
            columns.iter_mut().zip(draw).for_each(|(column, &value)| column.push(value));
            Ok::<_, Error>(())
        })?;
        Ok(columns)
    }
}
