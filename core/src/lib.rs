//! The steps of "The Tamed Subgradient Unadjusted Langevin Algorithm beyond Convexity", on
//! fixed slices of `f32` or `f64`, without std, allocation or panics.
//!
//! ```
//! use sgtula_core::{Langevin, RngNoise, Scheme, StepKey, TheoPouLa};
//!
//! // Sample exp(-u) for u = x⁴/4 - x²/2 + |x|, from a start where untamed ULA blows up.
//! let langevin = Langevin::new(0.01, 1.0);
//! let mut noise = RngNoise::seeded(1, 0);
//! let mut x = [1e6_f32; 4];
//! for _ in 0..3000 {
//!     let h = x.map(|x| x * x * x - x + x.signum());
//!     langevin.step(Scheme::Coordinatewise, &mut x, &h, &mut noise)?;
//! }
//! assert!(x.iter().all(|x| x.abs() < 4.0));
//!
//! // One step of Algorithm 1. The NaN is skipped and counted.
//! let (mut weights, mut momentum) = ([1.0_f32; 2], [0.0; 2]);
//! let gradients = [0.5, f32::NAN];
//! let skipped = TheoPouLa::default().step(StepKey::at(0), &mut weights, &gradients, &mut momentum)?;
//! assert!(weights[0] < 1.0 && weights[1] == 1.0 && skipped == 1);
//! # Ok::<(), sgtula_core::Error>(())
//! ```
//!
//! Each settings struct checks itself and yields a *kernel*: the step's coefficients, with the
//! per-coordinate formula as a method over [`Lanes`]. Backends call those same
//! methods on their vectors.

#![no_std]
#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

#[cfg(feature = "std")]
extern crate std;

mod adamw;
mod drift;
mod error;
mod extent;
mod kernel;
mod lanes;
mod langevin;
pub mod linear;
mod maps;
pub mod noise;
mod norm;
pub mod potentials;
mod real;
mod regulariser;
mod sampling;
mod schedule;
mod soft_float;
pub mod storage;
mod theopoula;
mod update;

pub use adamw::{AdamW, AdamWKernel};
pub use drift::{CoordinatewiseDrift, Drift, UniformDrift, UntamedDrift};
pub use error::Error;
pub use extent::Extent;
pub use kernel::{Kernel, Registers};
pub use lanes::{Bits, Lanes, Words};
pub use langevin::{Langevin, LangevinKernel, Scheme};
pub use maps::{BoostedMap, TamedMap};
pub use noise::{CounterNoise, Noise, RngNoise, StepKey};
pub use norm::{NormKernel, SquaredNorm};
pub use real::Real;
pub use regulariser::Regulariser;
pub use sampling::{
    CHAIN_BUFFERS, Chain, ChainSettings, Constrained, Estimate, FixedChain, Health, Interval,
    Metropolis, MetropolisKernel, Moments, Oracle, Outcome, Point, Potential, State,
    StepAdaptation, StepError, Verdict, Walker, approach, from_fn, shaping,
};
pub use schedule::{Beta1Schedule, Decay, StepSizeSchedule, ThresholdSchedule};
pub use theopoula::{Accumulation, Fold, FoldedKernel, TheoPouLa, TheoPouLaKernel};
