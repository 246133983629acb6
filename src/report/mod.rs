//! Reports: each is one HTML page that needs no scripts and no network.

mod axis;
mod chart;
mod density;
mod image;
mod page;
mod sampling;
mod training;

pub use image::Image;
pub use sampling::{SamplingReport, Signal, Trace};
pub use training::{Curve, TrainingReport};
