//! The settings of sampling and minimising, as C sees them.

use sgtula_sampler::{Annealing, Keep, Method, Preconditioner, Settings, Start};
use sgtula_stateless::config::{SGTULA_AUTO, given};

use super::potential::coordinates;
use crate::error::{Error, Result};

/// How a chain moves: one of the SGTULA_METHOD values.
pub type sgtula_method = u32;
/// SG-TULAc as a Metropolis proposal. It has no bias, and needs the potential's value.
pub const SGTULA_METHOD_METROPOLIS: sgtula_method = 4;
/// The paper's SG-TULAc.
pub const SGTULA_METHOD_COORDINATEWISE: sgtula_method = 1;
/// The paper's SG-TULAu.
pub const SGTULA_METHOD_UNIFORM: sgtula_method = 2;
/// ULA.
pub const SGTULA_METHOD_UNTAMED: sgtula_method = 3;

/// How warm-up whitens the coordinates: one of the SGTULA_PRECONDITIONER values.
pub type sgtula_preconditioner = u32;
/// Dense in low dimension, and low-rank or diagonal in high.
pub const SGTULA_PRECONDITIONER_AUTO: sgtula_preconditioner = 1;
/// Each coordinate by itself.
pub const SGTULA_PRECONDITIONER_DIAGONAL: sgtula_preconditioner = 2;
/// Not at all.
pub const SGTULA_PRECONDITIONER_NONE: sgtula_preconditioner = 3;

/// What is kept of the draws: one of the SGTULA_KEEP values.
pub type sgtula_keep = u32;
/// All of them: in memory, or on disk if the run has a directory.
pub const SGTULA_KEEP_DRAWS: sgtula_keep = 1;
/// Running summaries, in memory that does not grow with the run.
pub const SGTULA_KEEP_SUMMARIES: sgtula_keep = 2;

/// The settings of a run of the sampler. The defaults need no tuning.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_sampler_config {
    /// At most 1024; by default 4.
    pub chains: usize,
    /// From each chain; by default 1000.
    pub draws: u64,
    /// The seed of all randomness.
    pub seed: u64,
    /// By default 1, so that callbacks come only on the calling thread. 0 is one for each core. The
    /// draws do not depend on it.
    pub threads: usize,
    /// The point that chains start around, which is copied. By default null, for zero.
    pub start: *const f64,
    /// Each start is moved by up to this much, in unconstrained coordinates. By default 2.
    pub spread: f64,
    /// beta: the target is exp(-beta u). By default 1.
    pub inverse_temperature: f64,
    /// lambda, in whitened coordinates. By default SGTULA_AUTO: it is tuned.
    pub step_size: f64,
    /// Warm-up goes on until the chain mixes, and for at least this many steps.
    pub min_warmup: u64,
    /// Steps per draw. By default 0: enough to leave little correlation between draws.
    pub thin: u64,
    /// The most that `thin` is tuned to, which also bounds warm-up. By default 4096.
    pub max_thin: u64,
    /// A run that has not converged becomes the warm-up of a longer one, up to this many runs. By
    /// default 3.
    pub attempts: u32,
    /// By default SGTULA_METHOD_METROPOLIS.
    pub method: sgtula_method,
    /// By default SGTULA_PRECONDITIONER_AUTO.
    pub preconditioner: sgtula_preconditioner,
    /// By default SGTULA_KEEP_DRAWS.
    pub keep: sgtula_keep,
    /// Room for later versions.
    pub reserved: [u32; 16],
}

/// The settings of a minimisation, which samples at a rising inverse temperature.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_minimize_config {
    /// How many chains to run; by default 8.
    pub starts: usize,
    /// The seed of all randomness.
    pub seed: u64,
    /// As for the sampler.
    pub threads: usize,
    /// As for the sampler.
    pub start: *const f64,
    /// As for the sampler.
    pub spread: f64,
    /// Barriers much higher than its inverse are not crossed. By default 0.1.
    pub first_inverse_temperature: f64,
    /// The result is within about dimension / this of a local minimum's value. By default 1e10.
    pub last_inverse_temperature: f64,
    /// The steps at each inverse temperature; by default 512.
    pub stage_steps: u64,
    /// Room for later versions.
    pub reserved: [u32; 16],
}
sgtula_stateless::growable!(sgtula_sampler_config, sgtula_minimize_config);

/// The sampler's default settings.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_sampler_default_config() -> sgtula_sampler_config {
    let Settings {
        chains,
        draws,
        seed,
        start,
        inverse_temperature,
        min_warmup,
        max_thin,
        attempts,
        ..
    } = Settings::default();
    sgtula_sampler_config {
        chains,
        draws,
        seed,
        threads: 1,
        start: std::ptr::null(),
        spread: start.spread,
        inverse_temperature,
        step_size: SGTULA_AUTO,
        min_warmup,
        thin: 0,
        max_thin,
        attempts,
        method: SGTULA_METHOD_METROPOLIS,
        preconditioner: SGTULA_PRECONDITIONER_AUTO,
        keep: SGTULA_KEEP_DRAWS,
        reserved: [0; _],
    }
}

/// The default settings of a minimisation.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_minimize_default_config() -> sgtula_minimize_config {
    let defaults = Annealing::default();
    sgtula_minimize_config {
        starts: defaults.starts,
        seed: defaults.seed,
        threads: 1,
        start: std::ptr::null(),
        spread: defaults.start.spread,
        first_inverse_temperature: defaults.first_inverse_temperature,
        last_inverse_temperature: defaults.last_inverse_temperature,
        stage_steps: defaults.stage_steps,
        reserved: [0; _],
    }
}

impl sgtula_sampler_config {
    /// `start` must follow the header's rules.
    pub(crate) unsafe fn settings(&self, dimension: usize) -> Result<Settings> {
        Ok(Settings {
            method: match self.method {
                SGTULA_METHOD_METROPOLIS => Method::Metropolis,
                SGTULA_METHOD_COORDINATEWISE => Method::Coordinatewise,
                SGTULA_METHOD_UNIFORM => Method::Uniform,
                SGTULA_METHOD_UNTAMED => Method::Untamed,
                _ => return Err(Error::invalid("method", "one of the SGTULA_METHOD values")),
            },
            preconditioner: match self.preconditioner {
                SGTULA_PRECONDITIONER_AUTO => Preconditioner::Auto,
                SGTULA_PRECONDITIONER_DIAGONAL => Preconditioner::Diagonal,
                SGTULA_PRECONDITIONER_NONE => Preconditioner::None,
                _ => {
                    return Err(Error::invalid(
                        "preconditioner",
                        "one of the SGTULA_PRECONDITIONER values",
                    ));
                }
            },
            keep: match self.keep {
                SGTULA_KEEP_DRAWS => Keep::Draws,
                SGTULA_KEEP_SUMMARIES => Keep::Summaries,
                _ => return Err(Error::invalid("keep", "one of the SGTULA_KEEP values")),
            },
            inverse_temperature: self.inverse_temperature,
            chains: self.chains,
            draws: self.draws,
            seed: self.seed,
            // SAFETY: as the caller vouches.
            start: unsafe { start(self.start, self.spread, dimension) }?,
            step_size: given(self.step_size),
            min_warmup: self.min_warmup,
            thin: (self.thin > 0).then_some(self.thin),
            max_thin: self.max_thin,
            attempts: self.attempts,
            threads: (self.threads > 0).then_some(self.threads),
        })
    }
}

impl sgtula_minimize_config {
    /// `start` must follow the header's rules.
    pub(super) unsafe fn settings(&self, dimension: usize) -> Result<Annealing> {
        Ok(Annealing {
            starts: self.starts,
            // SAFETY: as the caller vouches.
            start: unsafe { start(self.start, self.spread, dimension) }?,
            first_inverse_temperature: self.first_inverse_temperature,
            last_inverse_temperature: self.last_inverse_temperature,
            stage_steps: self.stage_steps,
            seed: self.seed,
            threads: (self.threads > 0).then_some(self.threads),
        })
    }
}

unsafe fn start(around: *const f64, spread: f64, dimension: usize) -> Result<Start> {
    // SAFETY: as the caller vouches.
    let around = unsafe { coordinates("start", around, dimension) }?;
    Ok(Start { around: around.map(Vec::from), spread })
}
