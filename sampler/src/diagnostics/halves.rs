//! R-hat and the effective sample size of a series whose chains are split in two.

use sgtula_core::linear::dot;

use super::centre;
use super::spectrum::Spectrum;

/// About this many lags cost as much as the transforms that give all of them.
const DIRECT_LAGS: usize = 48;

/// Two estimates of a series' variance, which agree once the chains have mixed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Variances {
    within: f64,
    pooled: f64,
}

impl Variances {
    pub fn r_hat(self) -> f64 {
        (self.pooled / self.within).sqrt()
    }
}

/// Half after half, each less its own mean.
#[derive(Clone, Debug)]
pub(super) struct Halves {
    count: usize,
    length: usize,
    series: Vec<f64>,
    means: Vec<f64>,
    spectrum: Option<Spectrum>,
}

impl Halves {
    pub fn new(count: usize, length: usize) -> Self {
        Self { count, length, series: Vec::new(), means: Vec::new(), spectrum: None }
    }

    /// Takes the series that `write` gives.
    pub fn load(&mut self, write: impl FnOnce(&mut [f64])) -> Variances {
        self.series.resize(self.count * self.length, 0.0);
        write(&mut self.series);
        self.means.clear();
        self.means.extend(self.series.chunks_exact_mut(self.length).map(centre));
        centre(&mut self.means);
        let between = dot(&self.means, &self.means) / (self.count - 1) as f64;
        let (squares, size) = (dot(&self.series, &self.series), self.series.len());
        Variances {
            within: squares / (size - self.count) as f64,
            pooled: squares / size as f64 + between,
        }
    }

    /// The effective sample size of as many `values` as fill the halves.
    pub fn ess_of(&mut self, values: impl Iterator<Item = f64>) -> f64 {
        let variances =
            self.load(|series| series.iter_mut().zip(values).for_each(|(slot, x)| *slot = x));
        self.ess(variances)
    }

    /// The effective sample size of the loaded series, by Geyer's initial monotone sequence.
    pub fn ess(&mut self, Variances { within, pooled }: Variances) -> f64 {
        let (size, length) = (self.series.len() as f64, self.length);
        if pooled == 0.0 {
            // A tail that holds every draw, as of discrete draws, leaves the verdict to the other.
            return size;
        }
        let mut correlation = |lag| 1.0 - (within - self.lagged_products(lag) / size) / pooled;
        let (mut lag, mut even, mut pair) = (0, 1.0, 1.0 + correlation(1));
        let (mut sum, mut least_pair) = (0.0, f64::INFINITY);
        while pair > 0.0 && lag + 4 < length {
            least_pair = least_pair.min(pair);
            sum += least_pair;
            lag += 2;
            even = correlation(lag);
            pair = even + correlation(lag + 1);
        }
        // Ending on an even lag, and the floor, steady the estimate for antithetic chains.
        let last = if pair < 0.0 { even.max(0.0) } else { even };
        size / (2.0 * sum - 1.0 + last).max(size.log10().recip())
    }

    /// The sum of products of draws `lag` apart. Lags must be asked for in turn.
    fn lagged_products(&mut self, lag: usize) -> f64 {
        let length = self.length;
        if lag < DIRECT_LAGS {
            let halves = self.series.chunks_exact(length);
            return halves.map(|half| dot(&half[..length - lag], &half[lag..])).sum();
        }
        let spectrum = self.spectrum.get_or_insert_with(|| Spectrum::new(length));
        if lag == DIRECT_LAGS {
            spectrum.correlate(&self.series);
        }
        spectrum.lagged_products(lag)
    }
}
