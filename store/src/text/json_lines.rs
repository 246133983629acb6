//! Cutting JSON Lines into records, a line at a time.

use std::fmt::Display;
use std::io::{self, BufRead};

use super::{BYTE_ORDER_MARK, Error, LONGEST_ENDING, decode};

/// Passes on each line that is not blank, and the bytes of `source` read so far. What `visit`
/// finds wrong gets the line's number. A line of more than `most_mib` is refused.
pub fn for_each_record(
    mut source: impl BufRead,
    most_mib: usize,
    mut visit: impl FnMut(&str, u64) -> Result<(), String>,
) -> Result<(), Error> {
    let (mut line, mut number, mut offset, mut returns) = (Vec::new(), 0, 0, 0);
    while read_line(&mut source, &mut line, most_mib << 20).map_err(Error::Read)? {
        offset += line.len() as u64;
        // The carriage returns just before a line feed end the same line as it does.
        number = number + 1 - if line == b"\n" { returns } else { 0 };
        returns = match line[..] {
            [b'\r'] => (returns + 1).min(LONGEST_ENDING as u64 - 1),
            [.., last] => (last == b'\r').into(),
            [] => 0,
        };
        if line.len() > most_mib << 20 {
            let problem = format!("the record is past the limit of {most_mib} MiB");
            return Err(Error::Line(number, problem));
        }
        // Joining files leaves their byte-order marks at the starts of lines.
        let record = decode(&line, number)?.trim_start_matches(BYTE_ORDER_MARK).trim_ascii_end();
        if !record.is_empty() {
            visit(record, offset).map_err(|problem| Error::Line(number, problem))?;
        }
    }
    Ok(())
}

/// The message of `serde_json`'s error for a record. It saw one line, so the line that it names
/// would mislead.
pub fn without_place(error: impl Display) -> String {
    let mut message = error.to_string();
    message.truncate(message.rfind(" at line ").unwrap_or(message.len()));
    message
}

/// Reads up to and including a CR or LF, but not far beyond `most` bytes. False at the end.
fn read_line(source: &mut impl BufRead, line: &mut Vec<u8>, most: usize) -> io::Result<bool> {
    line.clear();
    loop {
        let ready = source.fill_buf()?;
        let ready = &ready[..ready.len().min(most + 1)];
        let ending = memchr::memchr2(b'\n', b'\r', ready);
        let count = ending.map_or(ready.len(), |at| at + 1);
        line.extend_from_slice(&ready[..count]);
        source.consume(count);
        if ending.is_some() || count == 0 || line.len() > most {
            return Ok(!line.is_empty());
        }
    }
}
