//! What can go wrong in the model or its backend.

/// Why a model could not be built or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shape or setting is out of range, or a buffer has the wrong length.
    #[error(transparent)]
    Invalid(#[from] sgtula_core::Error),
    /// A token is not in the vocabulary.
    #[error("token {token} at position {position} is outside the vocabulary of {vocabulary}")]
    TokenOutOfRange {
        /// The token.
        token: i32,
        /// Its place in the batch.
        position: usize,
        /// The vocabulary's size.
        vocabulary: usize,
    },
    /// The backend could not allocate a buffer.
    #[error("out of memory while allocating {bytes} bytes")]
    OutOfMemory {
        /// The buffer's size.
        bytes: usize,
    },
    /// A device, one of its libraries or another rank failed.
    #[error(transparent)]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}
