//! Why a tokenizer could not be read, trained or applied.

use std::path::PathBuf;

use crate::{MAX_FILE_BYTES, MAX_VOCABULARY, MIN_TRAINED_VOCABULARY};

/// Why a tokenizer could not be read, trained or applied. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("cannot use {} as a tokenizer: {cause}", path.display())]
    File { path: PathBuf, cause: Box<Error> },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error(
        "it is a Python pickle, like nanochat's tokenizer.pkl; only a tokenizer.json can be read"
    )]
    Pickle,
    #[error("it is not the text of a tokenizer.json: {0}")]
    NotText(#[from] sgtula_store::text::Error),
    #[error("it is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("it has no `model` with tokens in its `vocab`, as a tokenizer.json has")]
    NoVocabulary,
    #[error("the id of {token:?} is {id}, not a whole number below {MAX_VOCABULARY}")]
    BadId { token: String, id: String },
    #[error("two tokens have the id {0}")]
    SharedId(u32),
    #[error("the `tokenizers` library refuses it: {0}")]
    Refused(String),
    #[error("the tokenizer cannot encode this text: {0}")]
    Encoding(tokenizers::Error),
    #[error("the vocabulary must be from {MIN_TRAINED_VOCABULARY} to {MAX_VOCABULARY}, not {0}")]
    VocabularyOutOfRange(usize),
}

impl Error {
    pub(crate) fn refused(cause: impl ToString) -> Self {
        // The library goes on to advise a conversion, which has already been made.
        let cause = cause.to_string();
        let reason = cause.split(". Convert the config").next().unwrap_or_default();
        Self::Refused(reason.replace("the slim JSON reader", "its reader"))
    }
}
