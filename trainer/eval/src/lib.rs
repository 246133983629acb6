//! CORE, the in-context benchmark of DCLM, worked out as nanochat does. docs/core.md describes the
//! bundle and the method.

mod baselines;
mod bundle;
mod error;
mod evaluate;
mod files;
mod item;
mod manifest;
mod prompt;
mod python;
mod scorer;

pub use bundle::Bundle;
pub use error::Error;
pub use evaluate::{Scores, TaskScore, evaluate};
