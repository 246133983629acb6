//! The sampler as users call it, on targets with known answers.

mod accuracy;
mod methods;
mod minimising;
mod posteriordb;
mod refusals;
mod resuming;
mod verdicts;

use sgtula_sampler::{Interval, Oracle, Potential, Sampler, Settings, Summary};

/// A sum over coordinates of `term(coordinate, x)`, which gives a value and a slope.
#[derive(Clone)]
struct Product {
    dimension: usize,
    term: fn(usize, f64) -> (f64, f64),
    support: fn(usize) -> Interval,
    oracle: Oracle,
}

fn product(dimension: usize, term: fn(usize, f64) -> (f64, f64)) -> Product {
    Product { dimension, term, support: |_| Interval::UNBOUNDED, oracle: Oracle::Exact }
}

impl Potential for Product {
    type Error = !;

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn evaluate(&mut self, position: &[f64], subgradient: &mut [f64]) -> Result<f64, !> {
        let mut total = 0.0;
        for (coordinate, (&x, h)) in position.iter().zip(subgradient).enumerate() {
            let (value, slope) = (self.term)(coordinate, x);
            (total, *h) = (total + value, slope);
        }
        Ok(if self.oracle == Oracle::Exact { total } else { f64::NAN })
    }

    fn oracle(&self) -> Oracle {
        self.oracle
    }

    fn support(&self, coordinate: usize) -> Interval {
        (self.support)(coordinate)
    }
}

fn normal(_: usize, x: f64) -> (f64, f64) {
    (0.5 * x * x, x)
}

/// Non-smooth, non-convex and quartic.
fn kinked_well(_: usize, x: f64) -> (f64, f64) {
    (x.powi(4) / 4.0 - x * x / 2.0 + x.abs(), x.powi(3) - x + x.signum())
}

/// By quadrature.
fn kinked_well_sd() -> f64 {
    let points = (0..10_000).map(|index| (f64::from(index) + 0.5) * 1e-3);
    let moment =
        |order| points.clone().map(|x| x.powi(order) * (-kinked_well(0, x).0).exp()).sum::<f64>();
    (moment(2) / moment(0)).sqrt()
}

/// The middle and the scale of each coordinate of an off-centre, ill-scaled target.
const PLACES: [[f64; 2]; 6] =
    [[1000.0, 1.0], [-5e6, 1e4], [3.0, 1e-5], [0.0, 1.0], [1e9, 0.1], [1e-8, 1e-9]];

fn placed(coordinate: usize, x: f64, term: fn(usize, f64) -> (f64, f64)) -> (f64, f64) {
    let [middle, scale] = PLACES[coordinate % PLACES.len()];
    let (value, slope) = term(coordinate, (x - middle) / scale);
    (value, slope / scale)
}

fn run(potential: &impl sgtula_sampler::Sampleable, settings: Settings) -> Summary {
    Sampler::new(potential, settings).unwrap().run().unwrap()
}

/// Converged, with each mean within 0.15 sd and each sd within 10% of `truth`.
#[track_caller]
fn assert_accurate(summary: &Summary, truth: impl Fn(usize) -> [f64; 2]) {
    assert!(summary.converged(), "{:?}", summary.problems);
    for (index, quantity) in summary.statistics.iter().enumerate() {
        let [mean, sd] = truth(index);
        let is_near =
            (quantity.mean - mean).abs() < 0.15 * sd && (quantity.sd / sd - 1.0).abs() < 0.1;
        assert!(is_near, "quantity {index} should have mean {mean} and sd {sd}: {quantity:?}");
    }
}
