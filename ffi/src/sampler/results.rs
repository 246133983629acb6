//! What a run found, as C sees it.

use sgtula_sampler::Summary;
use sgtula_sampler::diagnostics::Statistics;
use sgtula_stateless::status::SGTULA_ERROR_NOT_CONVERGED;

use crate::error::{Error, Result};

/// How a run went.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_summary {
    /// The potential's evaluations in all chains, warm-up included.
    pub evaluations: u64,
    /// The mean steps of a chain before its first kept draw.
    pub warmup: u64,
    /// Steps per draw.
    pub thin: u64,
    /// Moves that were rejected for a NaN or a value of -INFINITY.
    pub undefined: u64,
    /// The chains' mean step size, in whitened coordinates.
    pub step_size: f64,
    /// The share of moves that were accepted.
    pub acceptance: f64,
    /// The bias measure. Under Metropolis, a large one means a wrong subgradient or a wall.
    pub bias: f64,
    /// How many attempts the run took.
    pub attempts: u32,
    /// Room for later versions.
    pub reserved: [u32; 15],
}

/// One coordinate's estimates and diagnostics, defined as in ArviZ. With SGTULA_KEEP_SUMMARIES, the
/// quantiles, mcse_sd and ess_tail are NaN.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_statistics {
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The 5%, 50% and 95% quantiles.
    pub quantiles: [f64; 3],
    /// The Monte Carlo standard error of the mean.
    pub mcse_mean: f64,
    /// The Monte Carlo standard error of the standard deviation.
    pub mcse_sd: f64,
    /// The effective sample size of the bulk.
    pub ess_bulk: f64,
    /// The effective sample size of the tails.
    pub ess_tail: f64,
    /// Split R-hat.
    pub r_hat: f64,
    /// Room for later versions.
    pub reserved: [u32; 8],
}

/// Fails with the run's problems, if it has any.
pub(crate) fn verdict(summary: &Summary) -> Result {
    let problems: Vec<_> = summary.problems.iter().map(ToString::to_string).collect();
    summary.converged().ok_or_else(|| Error::new(SGTULA_ERROR_NOT_CONVERGED, problems.join(" ")))
}

impl From<&Summary> for sgtula_summary {
    fn from(summary: &Summary) -> Self {
        let Summary {
            evaluations,
            warmup,
            thin,
            undefined,
            step_size,
            acceptance,
            bias,
            attempts,
            ..
        } = *summary;
        Self {
            evaluations,
            warmup,
            thin,
            undefined,
            step_size,
            acceptance,
            bias,
            attempts,
            reserved: [0; _],
        }
    }
}

impl From<&Statistics> for sgtula_statistics {
    fn from(statistics: &Statistics) -> Self {
        let Statistics { mean, sd, quantiles, mcse_mean, mcse_sd, ess_bulk, ess_tail, r_hat } =
            *statistics;
        Self {
            mean,
            sd,
            quantiles,
            mcse_mean,
            mcse_sd,
            ess_bulk,
            ess_tail,
            r_hat,
            reserved: [0; _],
        }
    }
}
