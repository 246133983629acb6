//! What a chain is made of. Everything works on buffers that the caller provides.

mod adaptation;
pub mod approach;
mod chain;
mod interval;
mod metropolis;
mod moments;
mod potential;
pub mod shaping;
mod walker;

pub use adaptation::StepAdaptation;
pub use chain::{CHAIN_BUFFERS, Chain, ChainSettings, Estimate, FixedChain, Health};
pub use interval::{Constrained, Interval};
pub use metropolis::{Metropolis, MetropolisKernel, Outcome, Verdict};
pub use moments::Moments;
pub use potential::{Oracle, Potential, from_fn};
pub use walker::{Point, State, StepError, Walker};
