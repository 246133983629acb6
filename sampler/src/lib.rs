//! Self-tuning tamed Langevin chains, their diagnostics, and the paper's bounds.
//!
//! ```
//! use sgtula_sampler::{Sampler, Settings, Start, from_fn};
//!
//! // u = Σ x⁴/4 − x²/2 + |x| is not smooth, not convex, and grows too fast for ULA.
//! let potential = from_fn(3, |x: &[f64], h: &mut [f64]| {
//!     h.iter_mut().zip(x).for_each(|(h, x)| *h = x * x * x - x + x.signum());
//!     x.iter().map(|x| x.powi(4) / 4.0 - x * x / 2.0 + x.abs()).sum()
//! });
//! let settings = Settings { start: Start::around([1e6; 3]), ..Settings::default() };
//! let mut sampler = Sampler::new(&potential, settings)?;
//! let summary = sampler.run()?;
//! assert!(summary.converged(), "{:?}", summary.problems);
//! assert!(summary.statistics[0].mean.abs() < 0.1);
//! assert_eq!(sampler.draws().unwrap().shape(), [4, 1000, 3]);
//! # Ok::<(), sgtula_sampler::Error>(())
//! ```

#![forbid(unsafe_code)]

mod batches;
pub mod bias;
mod blur;
pub mod bounds;
mod chain;
mod checkpoint;
pub mod diagnostics;
mod draws;
mod error;
mod minimise;
mod model;
mod parallel;
mod sampler;
mod series;
mod settings;
mod summary;
pub mod synthetic;
pub mod unadjusted;
mod whitening;

pub use sgtula_core::{Interval, Oracle, Potential, StepKey, from_fn};

pub use draws::Draws;
pub use error::{Error, PotentialError};
pub use minimise::{Annealing, Minimum};
pub use model::{Sampleable, check_dimension};
pub use sampler::{Progress, Sampler};
pub use settings::{Keep, Method, Preconditioner, Settings, Start};
pub use summary::{Problem, Summary};

/// The core's potentials and penalties, and a blur for [`potentials::Deblurring`].
pub mod potentials {
    pub use sgtula_core::potentials::*;

    pub use crate::blur::GaussianBlur;
}
