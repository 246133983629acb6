//! JSON Lines: one object a line, one of whose fields is a document.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::{fmt, mem};

use serde::de::{DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, Visitor};
use sgtula_store::text::{for_each_record, without_place};

use super::{BLOCK_BYTES, Extent, Index, digest_item};
use crate::error::Fault;
use crate::storage::Reader;

/// A record is parsed and tokenised in memory.
const MOST_RECORD_MIB: usize = 32;

pub(super) fn index(reader: &Reader, field: &str) -> Result<Index, Fault> {
    let empty_at = |start| Extent { range: start..start, size: 0, documents: 0 };
    let (mut index, mut open) = (Index::default(), empty_at(0));
    for_each_document(reader, field, 0..reader.length, |document, end| {
        digest_item(&mut index.digest, document.as_bytes());
        open.range.end = end;
        open.size += document.len() as u64;
        open.documents += 1;
        if open.size >= BLOCK_BYTES as u64 {
            index.extents.push(mem::replace(&mut open, empty_at(end)));
        }
    })?;
    index.extents.extend(Some(open).filter(|open| open.documents > 0));
    Ok(index)
}

pub(super) fn read(reader: &Reader, field: &str, range: Range<u64>) -> Result<Vec<String>, Fault> {
    let mut documents = Vec::new();
    for_each_document(reader, field, range, |document, _| documents.push(document))?;
    Ok(documents)
}

/// Passes on each document that is not empty, and the offset at which its line ends.
fn for_each_document(
    reader: &Reader,
    field: &str,
    range: Range<u64>,
    mut visit: impl FnMut(String, u64),
) -> Result<(), Fault> {
    let bytes = reader.at(range.start).take(range.end - range.start);
    let lines = BufReader::with_capacity(BLOCK_BYTES, bytes);
    Ok(for_each_record(lines, MOST_RECORD_MIB, |record, read| {
        let document =
            parse(record, field).or_else(|_| parse(&without_pythons_numbers(record), field))?;
        if let Some(document) = document.filter(|document| !document.is_empty()) {
            visit(document, range.start + read);
        }
        Ok(())
    })?)
}

fn parse(record: &str, field: &str) -> Result<Option<String>, String> {
    let mut json = serde_json::Deserializer::from_str(record);
    let document = json.deserialize_map(Field(field));
    document.and_then(|document| json.end().map(|()| document)).map_err(|error| {
        let problem = without_place(&error);
        if error.is_data() && record.trim_start().starts_with('{') {
            format!("{problem}; --text-field names the string to train on, now `{field}`")
        } else {
            let column = error.column().max(1);
            format!("{problem} at column {column}; each line must be one JSON object")
        }
    })
}

/// Python writes numbers that JSON lacks. They become nulls.
fn without_pythons_numbers(record: &str) -> String {
    let (mut plain, mut rest, mut in_string) = (String::new(), record, false);
    while let Some(next) = rest.chars().next() {
        let number = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|number| !in_string && rest.starts_with(number));
        let is_escape = in_string && (rest.starts_with("\\\"") || rest.starts_with("\\\\"));
        let (taken, after) =
            rest.split_at(number.map_or(if is_escape { 2 } else { next.len_utf8() }, str::len));
        plain.push_str(if number.is_some() { "null" } else { taken });
        (rest, in_string) = (after, in_string != (next == '"'));
    }
    plain
}

/// A string or null. Half of a surrogate pair, which scraped text often has, becomes U+FFFD.
struct Lossy;

impl<'de> DeserializeSeed<'de> for Lossy {
    type Value = Option<String>;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        value.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Lossy {
    type Value = Option<String>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        value.deserialize_bytes(self)
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(Some(String::from_utf8_lossy(bytes).into()))
    }
}

/// Takes one field of an object, without building the others.
struct Field<'a>(&'a str);

impl<'de> Visitor<'de> for Field<'_> {
    type Value = Option<String>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let (mut found, mut others) = (None, Vec::new());
        while let Some(key) = object.next_key::<String>()? {
            if key == self.0 {
                found = Some(object.next_value_seed(Lossy)?);
            } else {
                object.next_value::<IgnoredAny>()?;
                others.extend((others.len() < 20).then_some(key));
            }
        }
        found.ok_or_else(|| A::Error::custom(format!("the record has only the fields {others:?}")))
    }
}
