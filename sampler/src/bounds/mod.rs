//! The paper's explicit bounds for SG-TULA: Table 5, Theorems 1 and 2, and Corollary 1.
//!
//! They hold for a constant step, exact subgradients and noise of variance 2λ/β, and are nearly
//! always vacuous. `docs/bounds.md` says where the constants depart from the printed ones.
//!
//! ```
//! use sgtula_sampler::bounds::{Assumptions, Bounds, Caveat, Moments, Run, Taming};
//!
//! let assumptions = Assumptions::double_well(10, 1.0.into());
//! let run = Run {
//!     taming: Taming::Uniform,
//!     inverse_temperature: 4.0.into(),
//!     step_size: 1e-4.into(),
//!     max_step_size: None,
//!     steps: 1e5.into(),
//!     start: Moments::at_norm(1.0.into(), assumptions.growth_order),
//!     tolerance: 0.1.into(),
//! };
//! let bounds = Bounds::new(&assumptions, &run)?;
//! assert!(bounds.distance > "1e1000000".parse()?);
//! assert!(bounds.caveats.contains(&Caveat::Vacuous));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assumptions;
mod caveat;
mod constants;
mod lanczos;
mod phase_retrieval;
mod results;
mod run;
mod tower;
mod transformer;

pub use assumptions::{Assumptions, RadiusBasis};
pub use caveat::Caveat;
pub use constants::Constants;
pub use phase_retrieval::Measurements;
pub use results::Bounds;
pub use run::{Moments, Run, Taming};
pub use tower::{Logarithm, ParseTowerError, Tower};
pub use transformer::{Curvature, Transformer};

/// A named value, for a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// The paper's symbol, in ASCII.
    pub symbol: &'static str,
    /// None where it does not apply.
    pub value: Option<Tower>,
    /// What it is, in a few words.
    pub meaning: &'static str,
}

fn row(symbol: &'static str, value: impl Into<Option<Tower>>, meaning: &'static str) -> Row {
    Row { symbol, value: value.into(), meaning }
}
