//! What can be wrong with the data.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use sgtula_store::text;

use crate::rows::MOST_CONTEXT;

/// Why data could not be used. Each message is complete, and includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}{place}: {problem}", path.display())]
    Malformed { path: PathBuf, place: Place, problem: String },
    #[error("{} changed during the run; restore it, then resume", path.display())]
    Changed { path: PathBuf },
    #[error("no data was given for {purpose}")]
    NoData { purpose: &'static str },
    #[error(
        "{} is also validation data, which leaves nothing to train on; drop --validation to hold \
         out a part of it",
        path.display()
    )]
    AllHeldOut { path: PathBuf },
    #[error(
        "too little data: {found} tokens are left to train on, and a context of {context} needs \
         {needed}; give more data or a smaller --context"
    )]
    TooLittle { found: usize, context: usize, needed: usize },
    #[error("too little data: the held-out part has no tokens; give more, or --validation")]
    NothingHeldOut,
    #[error("the context must be from 1 to {MOST_CONTEXT} tokens, not {context}")]
    Context { context: usize },
    #[error("the saved place in the data cannot be restored: {problem}")]
    Position { problem: &'static str },
    #[error("cannot tokenise {}: {cause}", path.display())]
    Tokenize { path: PathBuf, cause: sgtula_tokenizer::Error },
    #[error("cannot start a thread to read the data: {0}")]
    Thread(io::Error),
    #[error("reading stopped at an earlier error")]
    Stopped,
}

/// Where in a file a problem lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The file as a whole.
    File,
    /// Counted from 1.
    Line(u64),
    /// Counted from 0, as Parquet's tools do.
    RowGroup(usize),
    /// Counted from 0.
    Token(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File => Ok(()),
            Self::Line(line) => write!(out, ", line {line}"),
            Self::RowGroup(group) => write!(out, ", row group {group}"),
            Self::Token(index) => write!(out, ", token {index}"),
        }
    }
}

/// An error that does not yet know its file.
#[derive(Debug)]
pub(crate) enum Fault {
    Read(io::Error),
    Malformed(Place, String),
}

impl Fault {
    pub fn at(place: Place, problem: impl Into<String>) -> Self {
        Self::Malformed(place, problem.into())
    }

    pub fn in_file(self, path: &Path) -> Error {
        match self {
            Self::Read(cause) => Error::Read { path: path.into(), cause },
            Self::Malformed(place, problem) => {
                Error::Malformed { path: path.into(), place, problem }
            }
        }
    }
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Read(cause)
    }
}

impl From<text::Error> for Fault {
    fn from(error: text::Error) -> Self {
        match error {
            text::Error::Read(cause) => Self::Read(cause),
            text::Error::File(problem) => Self::at(Place::File, problem),
            text::Error::Line(line, problem) => Self::at(Place::Line(line), problem),
        }
    }
}
