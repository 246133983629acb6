//! Thousands of tamed Langevin chains on any GPU, which tune themselves and end with the verdict of
//! `sgtula-sampler`. Everything here needs the feature `wgpu`.
//!
//! The chains are unadjusted, since a target gives no values. So they run in centred, scaled
//! coordinates, at a step size that is tuned to a bias measure of 2%.

#![cfg(feature = "wgpu")]
#![forbid(unsafe_code)]

mod estimates;
mod run;
mod settings;

pub use sgtula_sampler::{Problem, Start, Summary};
pub use sgtula_wgpu::{Gpu, PenaltyOn, Scheme, Target};

pub use run::{Progress, Sampled, sample, sample_watched};
pub use settings::Settings;

/// Why a run gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, the target's shader or the device is at fault.
    #[error(transparent)]
    Backend(#[from] sgtula_wgpu::Error),
    /// The watcher stopped it.
    #[error("the run was cancelled")]
    Cancelled,
}
