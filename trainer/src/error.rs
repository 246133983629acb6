//! Why a run could not start or go on.

use std::io;
use std::path::PathBuf;

use crate::Divergence;

/// Why a run could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("the run diverged at step {step}: {cause}")]
    Diverged { step: u64, cause: Divergence },
    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {path:?}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot use {path:?}: {reason}")]
    Refused { path: PathBuf, reason: String },
    #[error("ranks 0 and {rank} differ in their {name}; give all the same command and files")]
    RanksDiffer { rank: usize, name: String },
    #[error("the data has no text to predict, only special tokens")]
    NothingToPredict,
    #[error("the model's output is not finite")]
    NotFinite,
    #[error(transparent)]
    Data(#[from] sgtula_data::Error),
    #[error(transparent)]
    Tokenizer(#[from] sgtula_tokenizer::Error),
    #[error(transparent)]
    Model(#[from] sgtula_gpt::Error),
}

impl From<sgtula_core::Error> for Error {
    fn from(error: sgtula_core::Error) -> Self {
        Self::Model(error.into())
    }
}
