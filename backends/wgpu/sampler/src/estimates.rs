//! What pooled moments say about the target, and about the chains.

use sgtula_sampler::bias;
use sgtula_sampler::diagnostics::Statistics;
use sgtula_wgpu::{Moments, Pooled, Whitening};

/// For each coordinate, where a better whitening has its centre and what scale it has. The scale is
/// the geometric mean of a chain's sd and the inverse of the subgradients'. On a normal target that
/// is exact wherever the chains are.
pub(crate) fn whitening_moves(moments: &Moments) -> impl Iterator<Item = [f64; 2]> {
    // The positions give the spread, since identifying them may take all of it from a coordinate.
    let spreads = moments.positions.iter().zip(&moments.subgradients);
    moments.quantities.iter().zip(spreads).map(|(quantity, (position, subgradient))| {
        let stretch = (position.within / subgradient.within).powf(0.25);
        // A subgradient that is constant where the chains are gives no scale at all.
        [quantity.mean, stretch.clamp(1.0 / 16.0, 4.0)]
    })
}

/// The worst ratio of the variance between chains to that within them. It is about the share of
/// the draws' span in which a chain forgets where it was.
pub(crate) fn memory(moments: &Moments) -> f64 {
    let ratios = moments.quantities.iter().map(|quantity| quantity.between / quantity.within);
    ratios.fold(0.0, f64::max)
}

/// Whether the chains stayed around their centres. Quantities need not show that they did not.
pub(crate) fn have_arrived(moments: &Moments) -> bool {
    moments.positions.iter().all(|y| y.mean * y.mean + y.between < 2.0 * y.within)
}

/// The bias measure over stretches of equally many draws.
pub(crate) fn bias(stretches: &[Moments], effective_draws: f64) -> f64 {
    let terms = |moments: &Moments| {
        [&moments.positions, &moments.remainders, &moments.products].map(Vec::clone).concat()
    };
    let all: Vec<_> = stretches.iter().map(terms).collect();
    let joined = (0..all[0].len()).map(|index| join(all.iter().map(|terms| terms[index])));
    bias::of_unadjusted(joined.map(|term| (term.mean, term.variance())), effective_draws)
}

/// Takes each stretch of a chain as a chain of its own.
fn join(stretches: impl ExactSizeIterator<Item = Pooled> + Clone) -> Pooled {
    let average = |value: &dyn Fn(Pooled) -> f64| {
        stretches.clone().map(value).sum::<f64>() / stretches.len() as f64
    };
    let mean = average(&|part| part.mean);
    let between = average(&|part| part.between + (part.mean - mean).powi(2));
    Pooled { mean, between, within: average(&|part| part.within) }
}

/// Split R-hat, and errors from the spread of the half-chains' means. Each half has `draws`.
pub(crate) fn statistics(
    halves: &[Moments; 2],
    whitening: &Whitening,
    chains: usize,
    draws: u32,
) -> Vec<Statistics> {
    let (count, draws) = (2.0 * chains as f64, f64::from(draws));
    let of_coordinate = |(index, (&centre, &scale)): (usize, (&f32, &f32))| {
        let pooled = join(halves.iter().map(|half| half.quantities[index]));
        let between = pooled.between * count / (count - 1.0);
        let (variance, scale) = (pooled.within + between, f64::from(scale));
        Statistics {
            mean: f64::from(centre) + scale * pooled.mean,
            sd: scale * variance.sqrt(),
            mcse_mean: scale * (between / count).sqrt(),
            ess_bulk: count * (variance / between).clamp(0.0, draws),
            r_hat: (variance / (pooled.within * draws / (draws - 1.0))).sqrt(),
            ..Statistics::UNDEFINED
        }
    };
    whitening.centres.iter().zip(&whitening.scales).enumerate().map(of_coordinate).collect()
}
