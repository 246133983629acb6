//! The bias measure. Under the target, `cov(yᵢ, hᵢ) = 1` and `mean(hᵢ) · sd(yᵢ) = 0` for every
//! whitened coordinate.
//!
//! Measuring 2% that way would take millions of steps. But an unadjusted chain with drift f has
//! `cov(yᵢ, fᵢ) = 1 + λ var(fᵢ)/2` and `mean(fᵢ) = 0` exactly. Subtracting those leaves terms in
//! `h − f`, whose noise shrinks with the bias itself.

use serde::{Deserialize, Serialize};
use sgtula_core::{Error, Noise, Point};

use crate::checkpoint::StoredMoments;
use crate::series::{VectorMoments, empty_moments, expected_maximum};
use crate::unadjusted::Step;

/// The measure that an unadjusted step size is tuned to.
pub(crate) const GOAL: f64 = 0.02;
/// Below 1, since those terms lose their correlation sooner than the draws do.
pub(crate) const UNADJUSTED_CAUTION: f64 = 0.35;

/// The moments of y, of w = h − f, and of what should average `mean(y) · mean(w)`, side by side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BiasTerms {
    #[serde(with = "StoredMoments")]
    pub moments: VectorMoments,
    #[serde(skip)]
    terms: Vec<f64>,
}

struct Silence;

impl Noise for Silence {
    fn normal(&mut self) -> f32 {
        0.0
    }
}

impl BiasTerms {
    pub fn new(dimension: usize) -> Self {
        Self { moments: empty_moments(3 * dimension), terms: Vec::new() }
    }

    /// Adds a point of a Metropolis chain, or of an unadjusted one that takes this step.
    #[inline(always)]
    pub fn add(
        &mut self,
        point: &Point<f64, Vec<f64>>,
        unadjusted: Option<Step>,
    ) -> Result<(), Error> {
        let Point { position, subgradient, .. } = point;
        self.terms.resize(3 * position.len(), 0.0);
        let (positions, rest) = self.terms.split_at_mut(position.len());
        let (remainders, products) = rest.split_at_mut(position.len());
        positions.copy_from_slice(position);
        let terms = remainders.iter_mut().zip(position.iter().zip(subgradient));
        if let Some(Step { scheme, step_size, langevin }) = unadjusted {
            products.copy_from_slice(position);
            langevin.step(scheme, products, subgradient, &mut Silence)?;
            for (product, (remainder, (y, h))) in products.iter_mut().zip(terms) {
                let drift = (y - *product) / step_size;
                *remainder = h - drift;
                *product = y * *remainder + 0.5 * step_size * drift * drift;
            }
        } else {
            for (product, (remainder, (y, h))) in products.iter_mut().zip(terms) {
                (*remainder, *product) = (*h, y * h - 1.0);
            }
        }
        self.moments.add(&self.terms)
    }
}

/// The measure of unadjusted chains that ran elsewhere. The means and variances are of every yᵢ, then
/// of every `wᵢ = hᵢ − fᵢ`, and then of every `yᵢwᵢ + λfᵢ²/2`.
pub fn of_unadjusted(terms: impl IntoIterator<Item = (f64, f64)>, effective_draws: f64) -> f64 {
    let (means, squares) = terms.into_iter().unzip();
    let terms =
        BiasTerms { moments: VectorMoments { count: 1, means, squares }, terms: Vec::new() };
    measure(&[&terms], effective_draws, UNADJUSTED_CAUTION)
}

/// A step size that brings the measure nearer to 2%, and whether it was near enough already.
pub fn retune(step_size: f64, measure: f64) -> (f64, bool) {
    let ratio = GOAL / measure;
    let is_near = (0.7..=1.4).contains(&ratio);
    // Taming's bias goes as √λ and Euler's as λ, so the power lies between 2 and 1. Near the
    // goal, much of the error is noise.
    let factor = ratio.powf(if is_near { 0.7 } else { 1.5 }).clamp(0.05, 2.0);
    ((step_size * factor).clamp(1e-12, 4.0 * GOAL), is_near)
}

/// The worst departure from either identity, averaged over chains, less `caution` times the Monte
/// Carlo error that the worst of so many would have. Infinite if the terms were not finite.
pub(crate) fn measure(chains: &[&BiasTerms], effective_draws: f64, caution: f64) -> f64 {
    let dimension = chains[0].moments.means.len() / 3;
    let allowance = caution * expected_maximum(4 * dimension) / effective_draws.sqrt();
    let mut worst: f64 = 0.0;
    for coordinate in 0..dimension {
        let mut sums = [[0.0_f64; 2]; 2];
        for BiasTerms { moments, .. } in chains {
            let term = |term: usize| term * dimension + coordinate;
            let mean = |index| moments.means[term(index)];
            let sd = |index| (moments.squares[term(index)] / moments.count as f64).sqrt();
            let departures =
                [[mean(2) - mean(0) * mean(1), sd(2)], [mean(1) * sd(0), sd(1) * sd(0)]];
            let terms = sums.as_flattened_mut().iter_mut().zip(departures.as_flattened());
            terms.for_each(|(sum, term)| *sum += term / chains.len() as f64);
        }
        for [departure, sd] in sums {
            let excess = departure.abs() - allowance * sd;
            worst = worst.max(if excess.is_nan() { f64::INFINITY } else { excess });
        }
    }
    worst
}
