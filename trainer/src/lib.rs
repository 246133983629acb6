//! Pretrains the nanochat transformer on any backend: the paper's protocol, checkpoints,
//! bits per byte and sampling.

mod defaults;
mod error;
mod feed;
mod generate;
mod health;
mod losses;
mod optimiser;
mod protocol;
mod saved;
mod settings;
mod team;
mod trainer;

pub use error::Error;
pub use generate::{Generator, Sampling};
pub use health::Divergence;
pub use losses::{Losses, Validation, validate};
pub use protocol::{Horizon, PRESETS, Preset};
pub use saved::{Saved, Trained};
pub use settings::{Decay, MatrixOptimiser, Settings};
pub use team::Team;
pub use trainer::{StepReport, Trainer};
