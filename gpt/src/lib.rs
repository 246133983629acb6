//! The transformer of Karpathy's nanochat: its shape, its initial weights, and its forward and
//! backward passes, written once over [`Ops`]. It does no I/O. docs/model.md gives the equations.

mod backward;
mod batch;
mod constants;
mod decoder;
mod error;
mod forward;
mod model;
mod muon;
pub mod ops;
mod parameters;
mod ranks;
mod shape;

pub use backward::{Accumulations, Gradients, PendingBackward};
pub use batch::{Batch, IGNORED};
pub use decoder::Decoder;
pub use error::Error;
pub use model::Model;
pub use ops::Ops;
pub use parameters::{Group, Parameter};
pub use ranks::{Alone, Ranks};
pub use shape::{Shape, even_share};
