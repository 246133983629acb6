//! Parquet: each row of one string column is a document. Pages are decoded one at a time, so a row
//! group is never held whole.

mod pages;

use std::cell::Cell;
use std::io::BufReader;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use bytes::Bytes;
use parquet::basic::{Compression, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::ByteArrayType;
use parquet::errors::ParquetError;
use parquet::file::reader::{
    ChunkReader, FileReader, Length, SerializedFileReader, SerializedPageReader,
};

use super::{Extent, Index, Scan, digest_item, digest_shard, divide, shard_block_size};
use crate::error::{Fault, Place};
use crate::storage::Reader;
use pages::Pages;

pub(super) fn index(reader: &Reader, field: &str, scan: Scan) -> Result<Index, Fault> {
    let column = Column::open(reader, field)?;
    let sizes = (0..column.groups.len()).map(|group| column.text_bytes(group, scan));
    let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
    let block_size = shard_block_size(sizes.iter().copied().fold(0, u64::saturating_add));
    let mut index = Index { extents: Vec::new(), digest: digest_shard(reader, scan)? };
    digest_item(&mut index.digest, field.as_bytes());
    for (rows, size) in column.groups.iter().zip(sizes) {
        let count = size.div_ceil(block_size).min(rows.end - rows.start);
        // Reading a block parses the footer, so a block for each tiny group would take quadratic time.
        if let Some(last) = index.extents.last_mut().filter(|last| last.size + size <= block_size) {
            last.documents += rows.end - rows.start;
            (last.range.end, last.size) = (rows.end, last.size + size);
            continue;
        }
        index.extents.extend(divide(rows.clone(), count).zip(divide(0..size, count)).map(
            |(range, bytes)| Extent {
                documents: range.end - range.start,
                range,
                size: bytes.end - bytes.start,
            },
        ));
    }
    Ok(index)
}

/// `rows` are numbered through the file.
pub(super) fn read(reader: &Reader, field: &str, rows: Range<u64>) -> Result<Vec<String>, Fault> {
    let column = Column::open(reader, field)?;
    let mut documents = Vec::new();
    for (group, own) in column.groups.iter().enumerate() {
        let shared = own.start.max(rows.start)..own.end.min(rows.end);
        if !shared.is_empty() {
            column.for_each_document(group, shared, |document| documents.push(document.into()))?;
        }
    }
    Ok(documents)
}

struct Column {
    reader: Reader,
    file: SerializedFileReader<Reader>,
    index: usize,
    /// The rows of each row group.
    groups: Vec<Range<u64>>,
}

impl Column {
    fn open(reader: &Reader, field: &str) -> Result<Self, Fault> {
        let file = guarded(Place::File, || SerializedFileReader::new(reader.clone()))?;
        let columns = file.metadata().file_metadata().schema_descr().columns();
        let strings = columns.iter().enumerate().filter_map(|(index, column)| {
            let is_string =
                column.physical_type() == Type::BYTE_ARRAY && column.max_rep_level() == 0;
            is_string.then(|| (index, column.path().string()))
        });
        let Some((index, _)) = strings.clone().find(|(_, name)| name == field) else {
            let names: Vec<_> = strings.map(|(_, name)| name).collect();
            let problem =
                format!("`{field}` is not among its string columns, {names:?}; see --text-field");
            return Err(Fault::at(Place::File, problem));
        };

        let (mut groups, mut start) = (Vec::new(), 0);
        for (number, group) in file.metadata().row_groups().iter().enumerate() {
            let place = Place::RowGroup(number);
            let (rows, compression) = guarded(place, || {
                Ok((u32::try_from(group.num_rows())?, group.column(index).compression()))
            })?;
            use Compression::{SNAPPY, UNCOMPRESSED, ZSTD};
            if !matches!(compression, UNCOMPRESSED | SNAPPY | ZSTD(_)) {
                let name = compression.to_string().to_lowercase();
                let name = name.split('(').next().unwrap_or_default();
                let problem = format!("{name} is not supported; write it with zstd or snappy");
                return Err(Fault::at(place, problem));
            }
            groups.push(start..start + u64::from(rows));
            start += u64::from(rows);
        }
        Ok(Self { reader: reader.clone(), file, index, groups })
    }

    /// The size of a row group's text: counted, or else as the footer gives it.
    fn text_bytes(&self, group: usize, scan: Scan) -> Result<u64, Fault> {
        let rows = self.groups[group].clone();
        let chunk = self.file.metadata().row_group(group).column(self.index);
        let stated = chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size());
        // A dictionary can store long rows in a few bits each. A wild size is a corrupt one.
        let believable = 32 * (rows.end - rows.start) as i64..1 << 36;
        if scan == Scan::Sampled && believable.contains(&stated) {
            return Ok(stated as u64);
        }
        let mut size = 0;
        self.for_each_document(group, rows, |document| size += document.len() as u64)?;
        Ok(size)
    }

    /// Leaves out nulls and empty strings.
    fn for_each_document(
        &self,
        group: usize,
        rows: Range<u64>,
        mut visit: impl FnMut(&str),
    ) -> Result<(), Fault> {
        let place = Place::RowGroup(group);
        let not_utf8 = || Fault::at(place, "a value is not UTF-8: it is corrupt, or not text");
        guarded(place, || {
            let metadata = self.file.metadata().row_group(group);
            let (chunk, all_rows) = (metadata.column(self.index), metadata.num_rows().try_into()?);
            let pages = Arc::new(Pages::new(&self.reader, chunk));
            let pages = Box::new(SerializedPageReader::new(pages, chunk, all_rows, None)?);
            let mut column =
                ColumnReaderImpl::<ByteArrayType>::new(chunk.column_descr_ptr(), pages);
            column.skip_records((rows.start - self.groups[group].start) as usize)?;
            let (mut levels, mut values) = (Vec::new(), Vec::new());
            let mut left = (rows.end - rows.start) as usize;
            while left > 0 {
                levels.clear();
                match column.read_records(left.min(64), Some(&mut levels), None, &mut values)?.0 {
                    0 => return Err(ParquetError::EOF(format!("{left} rows are missing"))),
                    count => left -= count,
                }
                for value in values.drain(..).filter(|value| !value.is_empty()) {
                    let Ok(text) = value.as_utf8() else { return Ok(Err(not_utf8())) };
                    visit(text);
                }
            }
            Ok(Ok(()))
        })?
    }
}

/// Runs the decoder, which meets some corrupt input with a panic.
fn guarded<T>(place: Place, decode: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Fault> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    let cause = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => format!(" ({error})"),
        Err(_) => String::new(),
    };
    Err(Fault::at(place, format!("corrupt or incomplete Parquet{cause}; copy it again")))
}

impl Length for Reader {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Reader {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.bytes(start, length as u64)?;
        if bytes.len() < length {
            return Err(ParquetError::EOF(format!(
                "the file ends within {length} bytes of {start}"
            )));
        }
        Ok(bytes.into())
    }
}
