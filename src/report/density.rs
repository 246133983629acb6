//! Gaussian kernel estimates of the density of each chain.

use super::axis::Span;

const BINS: usize = 160;
/// The share of draws at each end that may lie outside the picture. Without it, one stray draw
/// would squeeze the rest into a line.
const TAIL: f64 = 0.001;

/// A curve for each chain, over one range. Heights are probabilities per bin.
pub fn curves(chains: &[Vec<f64>]) -> Vec<Vec<(f64, f64)>> {
    let quantiles: Vec<_> = chains.iter().map(|chain| quantiles(chain)).collect();
    let span = Span::of(quantiles.iter().flatten().flatten().copied()).padded(0.08);
    let curve = |(chain, quantiles): (&Vec<f64>, Option<[f64; 4]>)| {
        let Some([_, lower, upper, _]) = quantiles else { return Vec::new() };
        // Silverman's rule, from the interquartile range.
        let spread = (span.share(upper) - span.share(lower)) / 1.34;
        let bandwidth = 0.9 * spread * (chain.len() as f64).powf(-0.2) * BINS as f64;
        let places = (0..BINS).map(|bin| span.at((bin as f64 + 0.5) / BINS as f64));
        places.zip(smooth(&histogram(chain, span), bandwidth.max(1.0))).collect()
    };
    chains.iter().zip(quantiles).map(curve).collect()
}

/// Where the tails end, and the quartiles between them.
fn quantiles(chain: &[f64]) -> Option<[f64; 4]> {
    let mut finite: Vec<f64> = chain.iter().copied().filter(|draw| draw.is_finite()).collect();
    let last = finite.len().checked_sub(1)? as f64;
    Some([TAIL, 0.25, 0.75, 1.0 - TAIL].map(|share| {
        *finite.select_nth_unstable_by((share * last).round() as usize, f64::total_cmp).1
    }))
}

fn histogram(chain: &[f64], span: Span) -> [f64; BINS] {
    let mut bins = [0.0; BINS];
    let shares = chain.iter().map(|&draw| span.share(draw));
    for share in shares.filter(|share| (0.0..=1.0).contains(share)) {
        bins[((share * BINS as f64) as usize).min(BINS - 1)] += 1.0 / chain.len() as f64;
    }
    bins
}

/// `bandwidth` is in bins.
fn smooth(bins: &[f64; BINS], bandwidth: f64) -> [f64; BINS] {
    let scale = bandwidth * std::f64::consts::TAU.sqrt();
    let kernel: [f64; BINS] = std::array::from_fn(|distance| {
        (-0.5 * (distance as f64 / bandwidth).powi(2)).exp() / scale
    });
    std::array::from_fn(|to| (0..BINS).map(|from| bins[from] * kernel[from.abs_diff(to)]).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uniform_draws_give_their_density_despite_a_stray_one() {
        let mut chain: Vec<f64> = (0..10_000).map(|draw| f64::from(draw) / 5000.0).collect();
        chain.extend([1e300, f64::NAN]);
        let curve = &curves(&[chain])[0];
        let bin_width = curve[1].0 - curve[0].0;
        let (place, height) = curve[BINS / 2];
        assert!((place - 1.0).abs() < 0.02, "{place}");
        assert!((height / bin_width - 0.5).abs() < 0.01, "{height}");
    }
}
