//! What a chain is made of. Everything works on buffers that the caller provides.

mod adaptation;
mod interval;
mod metropolis;
mod moments;
mod potential;
mod walker;

pub use adaptation::StepAdaptation;
pub use interval::{Constrained, Interval};
pub use metropolis::{Metropolis, MetropolisKernel, Outcome, Verdict};
pub use moments::Moments;
pub use potential::{Oracle, Potential, from_fn};
pub use walker::{Point, State, StepError, Walker};
