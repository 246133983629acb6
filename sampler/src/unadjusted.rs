//! The form that the unadjusted schemes take in whitened coordinates.
//!
//! With the paper's μ = β = 1, taming weakens `h − μy` but not the pull `μy`. In a long tail, where h
//! is small, that is a wall a few scales out, which the bias measure cannot see from inside.

use sgtula_core::{Langevin, Scheme};

use crate::{Preconditioner, Settings};

/// Small enough to put that wall beyond a thousand scales.
pub const MU: f64 = 1e-4;

/// How many times their usual size gradients are before taming acts. With less, it distorts ordinary
/// moves. With far more, a chain in a steep tail is thrown from side to side.
pub fn reach(scheme: Scheme, dimension: usize) -> f64 {
    let usual_size = if scheme == Scheme::Uniform { (dimension as f64).sqrt() } else { 1.0 };
    (10.0 * usual_size).min(1000.0)
}

/// A scheme and its settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub scheme: Scheme,
    pub step_size: f64,
    pub langevin: Langevin,
}

impl Step {
    /// `None` for Metropolis.
    pub fn new(settings: &Settings, dimension: usize, step_size: f64) -> Option<Self> {
        let scheme = settings.method.unadjusted()?;
        let is_as_printed =
            settings.preconditioner == Preconditioner::None && settings.step_size.is_some();
        let langevin = match is_as_printed {
            true => Langevin::new(step_size, 1.0),
            false => Langevin::new(step_size, MU).reaching(reach(scheme, dimension)),
        };
        Some(Self { scheme, step_size, langevin })
    }
}
