//! The self-tuning chain, with default settings and in single precision, on targets whose moments
//! are known exactly.

use std::cell::Cell;
use std::f32::consts::{PI, SQRT_2};

use sgtula_core::{
    CHAIN_BUFFERS, Chain, ChainSettings, Error, FixedChain, Interval, Oracle, Potential, RngNoise,
    StepError, from_fn,
};

type Small<const D: usize> = FixedChain<f32, D, 8>;

fn start<const D: usize>(potential: &mut impl Potential<f32>, at: [f32; D], seed: u64) -> Small<D> {
    Small::start(potential, &at, &ChainSettings::default(), RngNoise::seeded(seed, 0)).ok().unwrap()
}

fn advance<const D: usize>(chain: &mut Small<D>, potential: &mut impl Potential<f32>, steps: u32) {
    (0..steps).for_each(|_| _ = chain.step(potential).ok().unwrap());
}

/// Runs 100 seeds until they are trusted, as firmware would. Each mean must be as near to the truth
/// as its error says, and the average of the standard deviations must be right.
#[track_caller]
fn assert_finds<const D: usize>(
    mut potential: impl Potential<f32>,
    from: [f32; D],
    truth: [(f32, f32); D],
    most_steps: u32,
) {
    const SEEDS: u64 = 100;
    let (mut squared_scores, mut sds) = ([0.0; D], [0.0; D]);
    for seed in 0..SEEDS {
        let (mut chain, mut steps) = (start(&mut potential, from, seed), 0);
        while !chain.health().is_trustworthy {
            assert!(steps < most_steps, "seed {seed}: {:?}", chain.health());
            advance(&mut chain, &mut potential, 100);
            steps += 100;
        }
        for (quantity, (mean, sd)) in truth.into_iter().enumerate() {
            let estimate = chain.estimate(quantity).unwrap();
            assert!((estimate.mean - mean).abs() < 0.4 * sd, "seed {seed}: {estimate:?}");
            let score = (estimate.mean - mean) / estimate.monte_carlo_error;
            squared_scores[quantity] += score * score / SEEDS as f32;
            sds[quantity] += estimate.sd / sd / SEEDS as f32;
        }
    }
    let scores = squared_scores.map(f32::sqrt);
    assert!(scores.iter().all(|score| (0.75..1.4).contains(score)), "errors are off by {scores:?}");
    assert!(sds.iter().all(|sd| (sd - 1.0).abs() < 0.03), "sds are off by {sds:?}");
}

/// Independent coordinates. `standard` gives the value and the slope at a standardised one.
fn product<const D: usize>(
    axes: [(f32, f32); D],
    standard: fn(f32) -> (f32, f32),
) -> impl Potential<f32, Error = !> {
    from_fn(D, move |x: &[f32], h: &mut [f32]| {
        let terms = x.iter().zip(h).zip(axes).map(|((x, h), (centre, scale))| {
            let (value, slope) = standard((x - centre) / scale);
            *h = slope / scale;
            value
        });
        terms.sum()
    })
}

fn normal(z: f32) -> (f32, f32) {
    (0.5 * z * z, z)
}

const AWKWARD: [(f32, f32); 5] =
    [(1000.0, 0.05), (-3e-4, 1e-6), (5e7, 1e6), (0.0, 1e4), (2.0, 1.0)];

#[test]
fn finds_badly_scaled_and_off_centre_normals() {
    assert_finds(product(AWKWARD, normal), [0.0; 5], AWKWARD, 4000);
}

#[test]
fn finds_them_with_a_kink() {
    let laplace = |z: f32| (SQRT_2 * z.abs(), SQRT_2 * z.signum());
    assert_finds(product(AWKWARD, laplace), [0.0; 5], AWKWARD, 20_000);
}

#[test]
fn comes_in_from_far_up_a_quartic() {
    // The variance of exp(−x⁴/4) is 2 Γ(3/4) / Γ(1/4).
    let quartic = product([(7.0, 1.0); 2], |z| (z.powi(4) / 4.0, z.powi(3)));
    assert_finds(quartic, [1e8, -1e5], [(7.0, 0.822_179); 2], 4000);
}

#[test]
fn finds_forty_scales() {
    let axes = std::array::from_fn(|index| (index as f32, 1.3_f32.powi(index as i32 - 20)));
    assert_finds::<40>(product(axes, normal), [0.0; 40], axes, 4000);
}

fn ridge(correlation: f32) -> impl Potential<f32> {
    from_fn(2, move |x: &[f32], h: &mut [f32]| {
        let (a, b) = ((x[0] - 50.0) / 0.1, (x[1] + 900.0) / 20.0);
        let [pull_a, pull_b] = [a - correlation * b, b - correlation * a]
            .map(|pull| pull / (1.0 - correlation.powi(2)));
        [h[0], h[1]] = [pull_a / 0.1, pull_b / 20.0];
        0.5 * (pull_a * (a - correlation * b) + b * b)
    })
}

#[test]
fn takes_longer_over_a_ridge_and_knows_it() {
    assert_finds(ridge(0.99), [0.0; 2], [(50.0, 0.1), (-900.0, 20.0)], 50_000);
}

/// Gamma(3, rate 1000), and the arcsine law between 10 and 12, which is infinite at both ends.
struct Bounded;

impl Potential<f32> for Bounded {
    type Error = !;

    fn dimension(&self) -> usize {
        2
    }

    fn evaluate(&mut self, x: &[f32], h: &mut [f32]) -> Result<f32, !> {
        let (below, above) = (x[1] - 10.0, 12.0 - x[1]);
        assert!(x[0] > 0.0 && below > 0.0 && above > 0.0, "evaluated at {x:?}");
        [h[0], h[1]] = [1000.0 - 2.0 / x[0], 0.5 / below - 0.5 / above];
        Ok(1000.0 * x[0] - 2.0 * x[0].ln() + 0.5 * (below * above).ln())
    }

    fn support(&self, coordinate: usize) -> Interval<f32> {
        [Interval::POSITIVE, Interval { lower: 10.0, upper: 12.0 }][coordinate]
    }
}

#[test]
fn keeps_inside_a_support() {
    let truth = [(0.003, 3_f32.sqrt() / 1000.0), (11.0, 1.0 / SQRT_2)];
    assert_finds(Bounded, [50.0, 10.001], truth, 4000);
}

#[test]
fn bounces_off_a_wall() {
    let half = product([(0.0, 30.0)], |z| if z < 0.0 { (f32::INFINITY, 0.0) } else { normal(z) });
    let truth = (30.0 * (2.0 / PI).sqrt(), 30.0 * (1.0 - 2.0 / PI).sqrt());
    assert_finds(half, [500.0], [truth], 4000);
}

#[test]
fn a_long_run_keeps_gaining_precision_off_centre() {
    let mut potential = product([(100.0, 0.1)], normal);
    let mut chain = start(&mut potential, [0.0], 0);
    advance(&mut chain, &mut potential, 4_000_000);
    let estimate = chain.estimate(0).unwrap();
    assert!(estimate.monte_carlo_error < 1e-4 && (estimate.sd - 0.1).abs() < 3e-4, "{estimate:?}");
    assert!((estimate.mean - 100.0).abs() < 4.0 * estimate.monte_carlo_error, "{estimate:?}");
}

#[test]
fn does_not_trust_what_it_cannot_sample() {
    fn assert_distrusts<const D: usize>(what: &str, mut potential: impl Potential<f32>) {
        for seed in 0..20 {
            let mut chain = start(&mut potential, [0.0; D], seed);
            for _ in 0..100 {
                advance(&mut chain, &mut potential, 100);
                assert!(!chain.health().is_trustworthy, "{what}, {seed}: {:?}", chain.health());
            }
            assert!(chain.is_warm() && chain.draw().iter().all(|x| x.is_finite()), "{what}");
        }
    }
    let unit = [(0.0, 1.0)];
    assert_distrusts::<2>("a thin ridge", ridge(0.999_999));
    assert_distrusts::<1>("a flat line", product(unit, |_| (0.0, 0.0)));
    assert_distrusts::<1>("a slope", product(unit, |z| (z, 1.0)));
    assert_distrusts::<1>("a point", product(unit, |z| (1.0 / f32::from(z == 0.0), 0.0)));
    assert_distrusts::<1>("NaN", product(unit, |z| normal(if z > 1.0 { f32::NAN } else { z })));
}

#[test]
fn a_step_reaches_its_bound_on_evaluations_and_never_passes_it() {
    let evaluations = Cell::new(0);
    let mut funnel = from_fn(2, |x: &[f32], h: &mut [f32]| {
        evaluations.set(evaluations.get() + 1);
        let precision = (-2.0 * x[0]).exp();
        [h[0], h[1]] = [x[0] + 1.0 - precision * x[1] * x[1], precision * x[1]];
        0.5 * x[0] * x[0] + x[0] + 0.5 * precision * x[1] * x[1]
    });
    for (retries, bound) in [(0, 1), (ChainSettings::default().retries, 5), (2, 17)] {
        let settings = ChainSettings { retries, ..ChainSettings::default() };
        let noise = RngNoise::seeded(0, 0);
        let mut chain = Small::start(&mut funnel, &[1.0; 2], &settings, noise).unwrap();
        assert_eq!(evaluations.take(), 1);
        let counts =
            (0..20_000).map(|_| chain.step(&mut funnel).map(|_| evaluations.take()).unwrap());
        assert_eq!((counts.max(), settings.max_evaluations()), (Some(bound), bound));
    }
}

#[test]
fn borrowed_memory_gives_the_same_draws_and_the_trace_keeps_the_latest() {
    let mut potential = product(AWKWARD, normal);
    let (mut memory, settings) = ([f32::NAN; 5 * CHAIN_BUFFERS], ChainSettings::default());
    let noise = RngNoise::seeded(3, 0);
    let mut borrowed =
        Chain::start_in(&mut potential, &[1.0; 5], &mut memory, &settings, noise).unwrap();
    let (mut owned, mut draws) = (start(&mut potential, [1.0; 5], 3), Vec::new());
    owned.thin_trace(3).unwrap();
    assert_eq!(borrowed.draw(), [1.0; 5]);
    while draws.len() < 100 {
        assert_eq!(borrowed.estimate(0).is_some(), !draws.is_empty());
        let outcome = borrowed.step(&mut potential).unwrap();
        assert_eq!(owned.step(&mut potential).unwrap(), outcome);
        draws.extend(outcome.map(|_| <[f32; 5]>::try_from(borrowed.draw()).unwrap()));
    }
    assert_eq!((borrowed.health(), borrowed.health().draws), (owned.health(), 100));
    assert!(owned.trace().iter().eq(draws[78..].iter().step_by(3)));
    assert_eq!(owned.pop_draw(), Some(draws[78]));

    let mean = draws.iter().map(|draw| draw[4]).sum::<f32>() / 100.0;
    let variance = draws.iter().map(|draw| (draw[4] - mean).powi(2)).sum::<f32>() / 99.0;
    let estimate = borrowed.estimate(4).unwrap();
    assert!((estimate.mean - mean).abs() < 1e-5 && (estimate.sd.powi(2) - variance).abs() < 1e-5);
    assert_eq!(borrowed.estimate(5), None);
}

/// A standard normal in `f64`, reported by its magnitude, that fails at every seventh evaluation.
struct Flaky {
    evaluations: u32,
    oracle: Oracle,
    quantities: usize,
}

const FLAKY: Flaky = Flaky { evaluations: 0, oracle: Oracle::Exact, quantities: 1 };

impl Potential for Flaky {
    type Error = &'static str;

    fn dimension(&self) -> usize {
        1
    }

    fn evaluate(&mut self, x: &[f64], h: &mut [f64]) -> Result<f64, Self::Error> {
        (self.evaluations, h[0]) = (self.evaluations + 1, x[0]);
        if self.evaluations.is_multiple_of(7) { Err("busy") } else { Ok(0.5 * x[0] * x[0]) }
    }

    fn oracle(&self) -> Oracle {
        self.oracle
    }

    fn quantities(&self) -> usize {
        self.quantities
    }

    fn identify(&self, position: &[f64], quantities: &mut [f64]) {
        quantities[0] = position[0].abs();
    }
}

#[test]
fn goes_on_after_an_error_and_estimates_the_potentials_quantities() {
    let (mut potential, noise) = (FLAKY, RngNoise::seeded(0, 0));
    let mut chain =
        FixedChain::<f64, 1, 1>::start(&mut potential, &[9.0], &Default::default(), noise).unwrap();
    for _ in 0..50_000 {
        if let Err(error) = chain.step(&mut potential) {
            assert_eq!(error, StepError::Potential("busy"));
        }
    }
    let mean = chain.estimate(0).unwrap().mean;
    assert!((mean - std::f64::consts::FRAC_2_PI.sqrt()).abs() < 0.02, "{mean}");
}

/// A density in one dimension, whose function gives `None` for an error.
struct OnInterval(Interval<f32>, fn(f32) -> Option<(f32, f32)>);

impl Potential<f32> for OnInterval {
    type Error = ();

    fn dimension(&self) -> usize {
        1
    }

    fn evaluate(&mut self, x: &[f32], h: &mut [f32]) -> Result<f32, ()> {
        let value;
        (value, h[0]) = self.1(x[0]).ok_or(())?;
        Ok(value)
    }

    fn support(&self, _: usize) -> Interval<f32> {
        self.0
    }
}

#[test]
fn a_region_of_errors_is_a_wall() {
    let mut half_normal = OnInterval(Interval::UNBOUNDED, |x| (x >= 0.0).then(|| normal(x)));
    for (seed, from) in (0..).zip([0.01, 0.5, 3.0, 100.0]) {
        let mut chain = start(&mut half_normal, [from], seed);
        let errors = (0..100_000).filter(|_| chain.step(&mut half_normal).is_err()).count();
        let mean = chain.estimate(0).unwrap().mean;
        assert!(errors > 1000 && (mean - (2.0 / PI).sqrt()).abs() < 0.02, "{errors}, {mean}");
    }
}

#[test]
fn does_not_trust_what_single_precision_cannot_resolve() {
    fn around(x: f32, mean: f32, sd: f32) -> Option<(f32, f32)> {
        Some((0.5 * ((x - mean) / sd).powi(2), (x - mean) / (sd * sd)))
    }
    fn beta(x: f32, shape: f32) -> Option<(f32, f32)> {
        Some(((1.0 - shape) * (x * (1.0 - x)).ln(), (1.0 - shape) * (1.0 / x - 1.0 / (1.0 - x))))
    }
    let within = |end: f32| Interval { lower: -end, upper: end };
    let unit = Interval { lower: 0.0, upper: 1.0 };
    for (case, (mut potential, from, is_resolved)) in [
        (OnInterval(within(1e4), |x| around(x, 1.0, 0.001)), 0.0, false),
        (OnInterval(within(10.0), |x| around(x, 1.0, 0.001)), 0.0, true),
        (OnInterval(within(1e9), |x| around(x, 30.0, 10.0)), 0.0, false),
        (OnInterval(Interval::POSITIVE, |x| around(x, 16e6, 10.0)), 1e7, false),
        (OnInterval(Interval::UNBOUNDED, |x| around(x, 16e6, 10.0)), 1e7, true),
        (OnInterval(Interval::UNBOUNDED, |x| around(x, 16e6, 0.3)), 1e7, false),
        (OnInterval(unit, |x| beta(x, 0.1)), 0.5, false),
        (OnInterval(unit, |x| beta(x, 0.5)), 0.5, true),
        (OnInterval(Interval::POSITIVE, |x| Some((x + 0.98 * x.ln(), 1.0 + 0.98 / x))), 1.0, false),
    ]
    .into_iter()
    .enumerate()
    {
        let is_trusted = |seed| {
            let mut chain = start(&mut potential, [from], seed);
            (0..200).any(|_| {
                advance(&mut chain, &mut potential, 100);
                chain.health().is_trustworthy
            })
        };
        let trusted = (0..40).map(is_trusted).filter(|&is_trusted| is_trusted).count();
        assert_eq!(trusted, if is_resolved { 40 } else { 0 }, "case {case}");
    }
}

#[test]
fn refusals_name_their_cause() {
    fn cause<T: sgtula_core::Real>(
        mut potential: impl Potential<T>,
        position: &[T],
        memory: usize,
        settings: ChainSettings,
    ) -> &'static str {
        let (memory, noise) = (&mut vec![T::ZERO; memory], RngNoise::seeded(0, 0));
        match Chain::start_in(&mut potential, position, memory, &settings, noise) {
            Err(StepError::Invalid(
                Error::InvalidSetting { name, .. } | Error::LengthMismatch { name, .. },
            )) => name,
            _ => "none",
        }
    }
    let (good, one, two) = (ChainSettings::default(), CHAIN_BUFFERS, 2 * CHAIN_BUFFERS);
    assert_eq!(cause(FLAKY, &[0.0], one, good), "none");
    assert_eq!(cause(FLAKY, &[0.0], one - 1, good), "memory");
    assert_eq!(cause(FLAKY, &[0.0], one, ChainSettings { warm_up: 0, ..good }), "warm_up");
    assert_eq!(cause(FLAKY, &[0.0], one, ChainSettings { retries: 7, ..good }), "retries");
    assert_eq!(cause(FLAKY, &[0.0; 2], two, good), "start");
    assert_eq!(cause(FLAKY, &[f64::NAN], one, good), "start");
    assert_eq!(cause(FLAKY, &[1e300], one, good), "start");
    assert_eq!(cause(Bounded, &[0.0, 11.0], two, good), "start");
    assert_eq!(cause(Flaky { quantities: 2, ..FLAKY }, &[0.0], one, good), "quantities");
    assert_eq!(cause(Flaky { oracle: Oracle::Minibatch, ..FLAKY }, &[0.0], one, good), "potential");
    assert_eq!(cause(product([], normal), &[], 0, good), "dimension");

    let mut chain = start(&mut Bounded, [1.0, 11.0], 0);
    assert!(chain.step(&mut product(AWKWARD, normal)).is_err() && chain.thin_trace(0).is_err());
}
