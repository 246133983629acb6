//! Text to tokens and back: by bytes, by any `tokenizer.json`, or by a newly trained BPE.
//!
//! ```
//! use sgtula_tokenizer::Tokenizer;
//!
//! let tokenizer = Tokenizer::train(["to be or not to be".to_owned()].into_iter(), 270)?;
//! let mut tokens = vec![tokenizer.bos()];
//! tokenizer.encode("not to be", &mut tokens)?;
//! assert_eq!(tokenizer.decode(&tokens), b"not to be");
//! # Ok::<(), sgtula_tokenizer::Error>(())
//! ```

mod alphabet;
mod definition;
mod error;
mod file;
mod merges;
mod specials;
mod spelling;
mod split;
mod train;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tokenizers::EncodeOptions;

pub use error::Error;

/// The most tokens that a tokenizer may have, not counting an appended start token.
pub const MAX_VOCABULARY: usize = 1 << 22;
/// The fewest tokens that [`Tokenizer::train`] makes: the bytes and the special tokens.
pub const MIN_TRAINED_VOCABULARY: usize = 256 + train::SPECIALS.len();
const MAX_FILE_BYTES: u64 = 128 << 20;
/// A file's own regex can run out of stack on a longer text, such as a million spaces.
const SAFE_REGEX_BYTES: usize = 1 << 18;
const BYTES_DEFINITION: &str = "bytes";

/// Turns text into tokens. Clones are cheap, and share their tables.
#[derive(Clone)]
pub struct Tokenizer(Arc<Tables>);

struct Tables {
    definition: String,
    /// None when each byte is a token.
    encoder: Option<tokenizers::Tokenizer>,
    token_bytes: Vec<Box<[u8]>>,
    bos: i32,
}

impl Tokenizer {
    /// Each byte is a token. UTF-8 never uses 255, which starts a document.
    pub fn bytes() -> Self {
        let token_bytes = (0..255).map(|byte| Box::from([byte])).chain([Box::default()]).collect();
        let definition = BYTES_DEFINITION.to_owned();
        Self(Arc::new(Tables { definition, encoder: None, token_bytes, bos: 255 }))
    }

    /// Reads a `tokenizer.json`, or the one in a folder.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = if path.is_dir() { path.join("tokenizer.json") } else { path.to_owned() };
        file::read(&path)
            .and_then(Self::from_json)
            .map_err(|cause| Error::File { path, cause: Box::new(cause) })
    }

    /// The tokenizer that gave this [`Self::definition`].
    pub fn from_definition(definition: &str) -> Result<Self, Error> {
        match definition {
            BYTES_DEFINITION => Ok(Self::bytes()),
            json => Self::from_json(json.to_owned()),
        }
    }

    /// Trains a byte-level BPE by nanochat's recipe, on this thread. The last nine ids are special,
    /// and the first of those is [`Self::bos`]. Too little text gives a smaller vocabulary.
    pub fn train(
        documents: impl Iterator<Item = String> + Send,
        vocabulary: usize,
    ) -> Result<Self, Error> {
        if !(MIN_TRAINED_VOCABULARY..=MAX_VOCABULARY).contains(&vocabulary) {
            return Err(Error::VocabularyOutOfRange(vocabulary));
        }
        Self::from_json(train::train(documents, vocabulary))
    }

    fn from_json(json: String) -> Result<Self, Error> {
        Ok(Self(Arc::new(definition::load(json)?)))
    }

    /// What a checkpoint keeps of it: `bytes`, or the text of a `tokenizer.json`.
    pub fn definition(&self) -> &str {
        &self.0.definition
    }

    /// One more than the highest token.
    pub fn vocabulary(&self) -> usize {
        self.0.token_bytes.len()
    }

    /// The token that starts a document.
    pub fn bos(&self) -> i32 {
        self.0.bos
    }

    /// Appends the tokens of `text`. Text that spells a special token stays text.
    pub fn encode(&self, text: &str, tokens: &mut Vec<i32>) -> Result<(), Error> {
        let Some(encoder) = &self.0.encoder else {
            tokens.extend(text.bytes().map(i32::from));
            return Ok(());
        };
        let options = EncodeOptions::no_specials().with_encode_special_tokens(true);
        let mut encoded = Vec::with_capacity(text.len() / 3);
        match encoder.encode_into(text, &options, &mut encoded) {
            Ok(()) => tokens.extend(encoded.iter().map(|token| token.id() as i32)),
            Err(_) if text.len() > SAFE_REGEX_BYTES => {
                let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
                self.encode(first, tokens)?;
                self.encode(second, tokens)?;
            }
            Err(cause) => return Err(Error::Encoding(cause)),
        }
        Ok(())
    }

    /// The bytes of text that `token` stands for, which may be part of a character: none if it is
    /// special, unknown or out of range.
    pub fn token_bytes(&self, token: i32) -> &[u8] {
        self.0.token_bytes.get(token as usize).map_or(&[], |bytes| bytes)
    }

    /// The [`Self::token_bytes`] of `tokens`, joined. Generated tokens need not give valid UTF-8.
    pub fn decode(&self, tokens: &[i32]) -> Vec<u8> {
        tokens.iter().flat_map(|&token| self.token_bytes(token)).copied().collect()
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Tokenizer")
            .field("vocabulary", &self.vocabulary())
            .field("bos", &self.bos())
            .finish_non_exhaustive()
    }
}
