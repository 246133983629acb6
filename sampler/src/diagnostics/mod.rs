//! Rank-normalised split R-hat, effective sample sizes (ESS) and Monte Carlo errors (MCSE).
//!
//! These are the estimators of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and they
//! give the figures that ArviZ 0.23 gives for the same draws.

mod halves;
mod order;
mod ranks;
mod spectrum;

use serde::Serialize;
use sgtula_core::linear::{dot, sum_of};

use halves::Halves;
use order::{Draw, Sorter};
use ranks::NormalScores;

/// Each half of a chain needs two draws to have a variance.
const MIN_DRAWS: usize = 4;
const TAILS: [f64; 2] = [0.05, 0.95];

/// The summary of one quantity over all chains.
///
/// Every field is NaN if there are no draws, or if any is NaN or infinite. The diagnostics, from
/// `mcse_mean` on, are also NaN if the draws are constant or the chains have fewer than four each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Statistics {
    /// The mean.
    pub mean: f64,
    /// The standard deviation, with Bessel's correction.
    pub sd: f64,
    /// The 5%, 50% and 95% quantiles, interpolated linearly as NumPy does by default.
    pub quantiles: [f64; 3],
    /// The Monte Carlo standard error of `mean`.
    pub mcse_mean: f64,
    /// The Monte Carlo standard error of `sd`.
    pub mcse_sd: f64,
    /// The effective sample size of the rank-normalised draws.
    pub ess_bulk: f64,
    /// The lesser effective sample size of the 5% and 95% quantiles.
    pub ess_tail: f64,
    /// The greater split R-hat of the rank-normalised draws and of their rank-normalised distances
    /// from the median. For one chain, where ArviZ gives NaN, it compares the two halves.
    pub r_hat: f64,
}

impl Statistics {
    /// NaN throughout, as a base for an estimator that gives only some of them.
    pub const UNDEFINED: Self = Self {
        mean: f64::NAN,
        sd: f64::NAN,
        quantiles: [f64::NAN; 3],
        mcse_mean: f64::NAN,
        mcse_sd: f64::NAN,
        ess_bulk: f64::NAN,
        ess_tail: f64::NAN,
        r_hat: f64::NAN,
    };
}

/// Computes [`Statistics`], and keeps its tables and scratch space for the run's next quantity.
///
/// ```
/// use sgtula_sampler::diagnostics::Analyser;
///
/// let chains_apart = [0.1, 0.3, 0.2, 0.0, 5.2, 5.0, 5.1, 5.3];
/// assert!(Analyser::new(2, 4).statistics(&chains_apart).r_hat > 1.5);
/// ```
#[derive(Clone, Debug)]
pub struct Analyser {
    chains: usize,
    draws: usize,
    /// The halves of every chain, then the middle draws that chains of odd length leave out.
    arranged: Vec<f64>,
    deviations: Vec<f64>,
    sorted: Vec<Draw>,
    folded: Vec<Draw>,
    sorter: Sorter,
    scores: NormalScores,
    halves: Halves,
}

impl Analyser {
    /// For `chains` chains of `draws` draws each.
    pub fn new(chains: usize, draws: usize) -> Self {
        Self {
            chains,
            draws,
            arranged: Vec::new(),
            deviations: Vec::new(),
            sorted: Vec::new(),
            folded: Vec::new(),
            sorter: Sorter::default(),
            scores: NormalScores::default(),
            halves: Halves::new(chains.saturating_mul(2), draws / 2),
        }
    }

    /// The statistics of `values`, which is chain after chain.
    ///
    /// # Panics
    ///
    /// If there are not `chains × draws` values.
    pub fn statistics(&mut self, values: &[f64]) -> Statistics {
        let expected = self.chains.saturating_mul(self.draws);
        assert_eq!(values.len(), expected, "there must be chains × draws values");
        // Without a short circuit, the loop is vectorised.
        let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
        if values.is_empty() || !finite {
            return Statistics::UNDEFINED;
        }

        self.arrange(values);
        self.sorter.sort(&self.arranged, &mut self.sorted);
        let quantiles = [TAILS[0], 0.5, TAILS[1]].map(|p| order::quantile(&self.sorted, p));
        let thresholds = TAILS.map(|p| order::threshold(&self.sorted, p));
        let (mean, unit) = self.find_deviations(quantiles[1]);
        let count = values.len() as f64;
        let sd = (dot(&self.deviations, &self.deviations) / (count - 1.0)).sqrt();
        let summary = Statistics { mean, sd: sd * unit, quantiles, ..Statistics::UNDEFINED };

        if self.draws % 2 == 1 {
            self.sorted.retain(|draw| draw.index < values.len() - self.chains);
        }
        if self.draws < MIN_DRAWS || self.sorted[0].value == self.sorted.last().unwrap().value {
            return summary;
        }

        let (ess_bulk, r_hat) = self.rank_diagnostics();
        let [lower, upper] = thresholds.map(|threshold| self.ess_at_or_below(threshold));
        let mcse_mean = sd / self.halves.ess_of(self.deviations.iter().copied()).sqrt() * unit;
        let mcse_sd = self.mcse_sd() * unit;
        Statistics { mcse_mean, mcse_sd, ess_bulk, ess_tail: lower.min(upper), r_hat, ..summary }
    }

    fn arrange(&mut self, values: &[f64]) {
        let (chains, half) = (values.chunks_exact(self.draws), self.draws / 2);
        self.arranged.clear();
        for chain in chains.clone() {
            self.arranged.extend(&chain[..half]);
            self.arranged.extend(&chain[self.draws - half..]);
        }
        self.arranged.extend(chains.flat_map(|chain| &chain[half..self.draws - half]));
    }

    /// Returns the mean, and the deviations' unit: a power of two that keeps their fourth powers in
    /// range. Taking the median off first keeps the digits of draws that lie far from zero.
    fn find_deviations(&mut self, median: f64) -> (f64, f64) {
        let largest = self.sorted[0].value.abs().max(self.sorted.last().unwrap().value.abs());
        let unit = libm::scalbn(1.0, libm::ilogb(largest).clamp(-1000, 1000));
        let scale = unit.recip();
        self.deviations.clear();
        self.deviations.extend(self.arranged.iter().map(|value| value * scale - median * scale));
        ((median * scale + centre(&mut self.deviations)) * unit, unit)
    }

    /// The bulk ESS and R-hat.
    fn rank_diagnostics(&mut self) -> (f64, f64) {
        let bulk = self.halves.load(|series| self.scores.scatter(&self.sorted, series));
        let ess = self.halves.ess(bulk);
        order::fold(&self.sorted, &mut self.folded);
        let folded = self.halves.load(|series| self.scores.scatter(&self.folded, series));
        // Equal distances give a NaN, which `max` passes over.
        (ess, bulk.r_hat().max(folded.r_hat()))
    }

    fn ess_at_or_below(&mut self, threshold: f64) -> f64 {
        self.halves.ess_of(self.arranged.iter().map(|&value| f64::from(value <= threshold)))
    }

    /// The delta method on the mean squared deviation. This overwrites the deviations.
    fn mcse_sd(&mut self) -> f64 {
        let squares = &mut self.deviations;
        squares.iter_mut().for_each(|deviation| *deviation *= *deviation);
        let variance = centre(squares);
        let variance_of_squares = dot(squares, squares) / squares.len() as f64;
        let ess = self.halves.ess_of(squares.iter().copied());
        (variance_of_squares / ess / variance).sqrt() / 2.0
    }
}

/// Subtracts the mean, and returns it.
fn centre(values: &mut [f64]) -> f64 {
    let mean = sum_of([values], |[value]| value) / values.len() as f64;
    values.iter_mut().for_each(|value| *value -= mean);
    mean
}
