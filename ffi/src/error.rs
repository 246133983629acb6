//! Every crate's errors, as a status and a text.

use std::fmt::Display;

use sgtula_stateless::boundary::{self, Failure, Refusal};
use sgtula_stateless::status::*;

pub struct Error(sgtula_status, String);

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Runs the body of an exported function. Nothing unwinds out of it.
#[inline(always)]
pub fn boundary(body: impl FnOnce() -> Result) -> sgtula_status {
    boundary::boundary(body)
}

/// Evaluates to the status of a call, or of its refusal in a build without the feature.
macro_rules! with_feature {
    ($feature:literal, $call:expr) => {
        cfg_select! {
            feature = $feature => $call,
            _ => boundary(|| Err(Error::not_built($feature))),
        }
    };
}
pub(crate) use with_feature;

impl Error {
    #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
    pub fn not_built(feature: &str) -> Self {
        let name = feature.to_uppercase();
        let advice = format!("build it with SGTULA_{name}=ON, or with cargo's feature {feature}");
        Self::new(SGTULA_ERROR_UNSUPPORTED, format_args!("this library has no {name}: {advice}"))
    }

    #[cold]
    pub fn new(status: sgtula_status, message: impl Display) -> Self {
        Self(status, message.to_string())
    }

    pub fn invalid(name: &'static str, requirement: &'static str) -> Self {
        Refusal::invalid(name, requirement).into()
    }

    /// The same error, said of `place`.
    #[cold]
    pub fn within(self, place: impl Display) -> Self {
        Self(self.0, format!("{place}: {}", self.1))
    }
}

impl Failure for Error {
    fn status(&self) -> sgtula_status {
        self.0
    }

    fn words(&self) -> [&str; 3] {
        [&self.1[..self.1.floor_char_boundary(boundary::MESSAGE_CAPACITY)], "", ""]
    }
}

impl From<Refusal> for Error {
    #[cold]
    fn from(Refusal(status, words): Refusal) -> Self {
        Self(status, words.concat())
    }
}

impl From<sgtula_core::Error> for Error {
    fn from(error: sgtula_core::Error) -> Self {
        Self::new(SGTULA_ERROR_INVALID, error)
    }
}

impl From<sgtula_sampler::Error> for Error {
    fn from(error: sgtula_sampler::Error) -> Self {
        use sgtula_sampler::Error::*;
        let status = match error {
            Invalid(_) | NeedsValues | StartOutsideSupport { .. } => SGTULA_ERROR_INVALID,
            Potential(_) | Cancelled => SGTULA_ERROR_CALLBACK,
            OutOfMemory | Thread(_) => SGTULA_ERROR_RESOURCES,
            Exists { .. } | InUse { .. } | File { .. } | EarlierWrite => SGTULA_ERROR_FILE,
            CannotResume { .. } => SGTULA_ERROR_SAVED_STATE,
            _ => SGTULA_ERROR_POTENTIAL,
        };
        Self::new(status, error)
    }
}

#[cfg(feature = "cuda")]
impl From<sgtula_cuda::Error> for Error {
    fn from(error: sgtula_cuda::Error) -> Self {
        use sgtula_cuda::Error::*;
        let status = match error {
            Invalid(_) | Format { .. } | Misplaced(_) | Refused { .. } => SGTULA_ERROR_INVALID,
            OutOfMemory { .. } => SGTULA_ERROR_RESOURCES,
            _ => SGTULA_ERROR_DEVICE,
        };
        Self::new(status, error)
    }
}

#[cfg(feature = "wgpu")]
impl From<sgtula_wgpu::Error> for Error {
    fn from(error: sgtula_wgpu::Error) -> Self {
        use sgtula_wgpu::Error::*;
        let status = match error {
            Invalid(_) | Buffer { .. } | Shader { .. } => SGTULA_ERROR_INVALID,
            OutOfMemory | TooLarge { .. } => SGTULA_ERROR_RESOURCES,
            _ => SGTULA_ERROR_DEVICE,
        };
        Self::new(status, error)
    }
}

#[cfg(feature = "wgpu")]
impl From<sgtula_wgpu_sampler::Error> for Error {
    fn from(error: sgtula_wgpu_sampler::Error) -> Self {
        match error {
            sgtula_wgpu_sampler::Error::Backend(error) => error.into(),
            _ => Self::new(SGTULA_ERROR_CALLBACK, error),
        }
    }
}
