//! Why a bundle could not be read or scored.

use std::io;
use std::path::PathBuf;

use sgtula_store::text;

/// Why a bundle could not be read or scored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{path:?} is neither a folder nor a readable zip file: {cause}")]
    NotZip { path: PathBuf, cause: io::Error },
    #[error("{path:?} is not an evaluation bundle: it has no core.yaml or eval_bundle/core.yaml")]
    NotBundle { path: PathBuf },
    #[error("{path:?}: {cause}")]
    File { path: PathBuf, cause: String },
    #[error("{path:?}, line {line}: {cause}")]
    Line { path: PathBuf, line: u64, cause: String },
    #[error("the tokenizer has {tokenizer} tokens, but the model only {model}")]
    Vocabulary { tokenizer: usize, model: usize },
    #[error("the model's logits are not finite")]
    NotFinite,
    #[error("the evaluation was interrupted")]
    Interrupted,
    #[error(transparent)]
    Model(#[from] sgtula_gpt::Error),
    #[error(transparent)]
    Tokenizer(#[from] sgtula_tokenizer::Error),
}

impl Error {
    pub(crate) fn in_text(path: PathBuf, error: text::Error) -> Self {
        match error {
            text::Error::Read(cause) => Self::Read { path, cause },
            text::Error::File(cause) => Self::File { path, cause: cause.into() },
            text::Error::Line(line, cause) => Self::Line { path, line, cause },
        }
    }
}
