//! Line endings.

use memchr::memchr;

/// Longest first. The first comes of converting a file to CRLF twice.
const RETURN_ENDINGS: [&[u8]; 3] = [b"\r\r\n", b"\r\n", b"\r"];
/// The most bytes that end one line.
pub const LONGEST_ENDING: usize = RETURN_ENDINGS[0].len();

/// `bytes` with every line ending as `\n`, in the same memory.
pub fn unify_endings(mut bytes: Vec<u8>) -> Vec<u8> {
    let (mut read, mut written) = (0, 0);
    while let Some(ahead) = memchr(b'\r', &bytes[read..]) {
        bytes.copy_within(read..read + ahead, written);
        read += ahead + ending_length(&bytes[read + ahead..]);
        bytes[written + ahead] = b'\n';
        written += ahead + 1;
    }
    bytes.drain(written..read);
    bytes
}

/// How much of `raw` gives the first `unified_length` bytes of [`unify_endings`].
pub fn raw_length(raw: &[u8], unified_length: usize) -> usize {
    let (mut at, mut end) = (0, unified_length.min(raw.len()));
    while let Some(ahead) = memchr(b'\r', &raw[at..end]) {
        let ending = ending_length(&raw[at + ahead..]);
        at += ahead + ending;
        end = (end + ending - 1).min(raw.len());
    }
    end
}

/// The length of the line ending at the start of `raw`.
fn ending_length(raw: &[u8]) -> usize {
    RETURN_ENDINGS.iter().find(|ending| raw.starts_with(ending)).map_or(1, |ending| ending.len())
}
