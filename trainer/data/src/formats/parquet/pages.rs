//! The decoder allocates whatever a page's header claims, so each header is checked before it.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::storage::Reader;

/// Believed of any page, in case its writer has miscounted the column's size.
const HARMLESS_PAGE_BYTES: u64 = 64 << 20;
const DICTIONARY_PAGE: u64 = 2;
/// Each string of a dictionary follows its length.
const LEAST_ENTRY_BYTES: u64 = 4;

/// The file, for reading the pages of one column in one row group.
pub struct Pages {
    reader: Reader,
    most_bytes: u64,
}

impl Pages {
    pub fn new(reader: &Reader, chunk: &ColumnChunkMetaData) -> Self {
        let stated = u64::try_from(chunk.uncompressed_size()).unwrap_or(0);
        Self { reader: reader.clone(), most_bytes: stated.max(HARMLESS_PAGE_BYTES) }
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.reader.length
    }
}

impl ChunkReader for Pages {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header, ParquetError> {
        Ok(Header { bytes: self.reader.get_read(start)?, unchecked_limit: Some(self.most_bytes) })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.reader.get_bytes(start, length)
    }
}

/// Checked when first read, since the decoder also opens places where it wants no header.
pub struct Header {
    bytes: BufReader<Reader>,
    unchecked_limit: Option<u64>,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(most_bytes) = self.unchecked_limit.take() {
            check(self.bytes.fill_buf()?, most_bytes).map_err(io::Error::other)?;
        }
        self.bytes.read(buffer)
    }
}

/// A header starts with its page's type, two sizes and perhaps a checksum. A struct follows, which
/// starts with the number of values.
fn check(mut header: &[u8], most_bytes: u64) -> Result<(), String> {
    const STRUCT: u8 = 12;
    let (Some(kind), Some(size)) = (integer(&mut header), integer(&mut header)) else {
        return Ok(());
    };
    if size > most_bytes {
        return Err(format!("a page claims {size} bytes, which is more than its column has"));
    }
    while integer(&mut header).is_some() {}
    let is_dictionary =
        kind == DICTIONARY_PAGE && header.split_off_first().is_some_and(|tag| tag & 15 == STRUCT);
    match integer(&mut header) {
        Some(count) if is_dictionary && count > size / LEAST_ENTRY_BYTES => {
            Err(format!("a dictionary claims {count} values in {size} bytes"))
        }
        _ => Ok(()),
    }
}

/// The size of the next field, if that is an `i32` in Thrift's compact protocol: a tag, and then
/// the sign and the size in groups of seven bits.
fn integer(header: &mut &[u8]) -> Option<u64> {
    const I32: u8 = 5;
    let (_, rest) = header.split_first().filter(|(tag, _)| *tag & 15 == I32)?;
    let groups;
    (groups, *header) = rest.split_at(rest.iter().position(|group| *group < 128)? + 1);
    Some(groups.iter().rev().fold(0, |high, group| high << 7 | u64::from(group & 127)) >> 1)
}
