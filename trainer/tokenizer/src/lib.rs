//! Text to tokens and back.

use std::path::Path;

/// Why a tokenizer could not be read or applied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("the only tokenizer is `bytes`")]
    Unknown,
}

/// Turns text into tokens. Clones are cheap, and share their tables.
#[derive(Clone, Debug)]
pub struct Tokenizer(());

static BYTES: [u8; 255] = {
    let (mut bytes, mut at) = ([0; 255], 0);
    while at < 255 {
        bytes[at] = at as u8;
        at += 1;
    }
    bytes
};

impl Tokenizer {
    /// Each byte is a token. UTF-8 never uses 255, which starts a document.
    pub fn bytes() -> Self {
        Self(())
    }

    /// Reads a `tokenizer.json`.
    pub fn open(_path: &Path) -> Result<Self, Error> {
        Err(Error::Unknown)
    }

    /// The tokenizer that gave this [`Self::definition`].
    pub fn from_definition(definition: &str) -> Result<Self, Error> {
        if definition == "bytes" { Ok(Self::bytes()) } else { Err(Error::Unknown) }
    }

    /// What a checkpoint keeps of it: `bytes`, or the text of a `tokenizer.json`.
    pub fn definition(&self) -> &str {
        "bytes"
    }

    /// The number of distinct tokens.
    pub fn vocabulary(&self) -> usize {
        256
    }

    /// The token that starts a document.
    pub fn bos(&self) -> i32 {
        255
    }

    /// Appends the tokens of `text`. Text that spells a special token stays text.
    pub fn encode(&self, text: &str, tokens: &mut Vec<i32>) -> Result<(), Error> {
        tokens.extend(text.bytes().map(i32::from));
        Ok(())
    }

    /// The bytes of text that `token` stands for: none if it is special or out of range.
    pub fn token_bytes(&self, token: i32) -> &[u8] {
        BYTES.get(token as usize).map_or(&[], std::slice::from_ref)
    }
}
