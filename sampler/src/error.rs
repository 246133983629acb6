//! Why a run could not start or go on.

use std::io;
use std::path::{Path, PathBuf};

/// A potential's own error. `downcast` gives its type back.
pub type PotentialError = Box<dyn std::error::Error + Send + Sync>;

/// Why a run could not start or go on. A run that has merely not converged is not an error: see
/// [`crate::Summary::problems`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] sgtula_core::Error),
    #[error("the potential failed: {0}")]
    Potential(PotentialError),
    #[error(
        "Metropolis needs the potential's exact value and subgradient; with a subgradient alone or \
         a minibatch estimate, choose the method SG-TULAc or SG-TULAu"
    )]
    NeedsValues,
    #[error(
        "the potential gave two different results at one point; if it is a minibatch estimate, \
         declare that, and choose the method SG-TULAc or SG-TULAu"
    )]
    NotRepeatable,
    #[error("coordinate {coordinate} of the start is {value}, which is not inside its support")]
    StartOutsideSupport { coordinate: usize, value: f64 },
    #[error(
        "at and around the start, the potential is infinite or NaN, or its subgradient is NaN or \
         was not written; give a start at which both are defined"
    )]
    NoStart,
    #[error(
        "ULA blew up at step {step}; lower the step size, or choose a tamed method, which cannot"
    )]
    BlewUp { step: u64 },
    #[error("the run was cancelled")]
    Cancelled,
    #[error("the draws do not fit in memory; stream them to a directory, or keep only summaries")]
    OutOfMemory,
    #[error("{path:?} already holds a run; resume it, or choose another directory")]
    Exists { path: PathBuf },
    #[error("another run is using {path:?}")]
    InUse { path: PathBuf },
    #[error("cannot resume from {path:?}: {reason}")]
    CannotResume { path: PathBuf, reason: String },
    #[error("cannot {action} {path:?}: {cause}")]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("an earlier write failed; resume the run from its directory")]
    EarlierWrite,
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { action: "read", path: path.into(), cause }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { action: "write", path: path.into(), cause }
    }
}
