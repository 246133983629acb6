//! The default settings on hard targets.

use sgtula_sampler::diagnostics::Analyser;
use sgtula_sampler::potentials::{DoubleWell, GaussianBlur, Operator};
use sgtula_sampler::{Interval, Keep, Sampler, Settings, Start, from_fn};

use crate::{
    PLACES, Product, assert_accurate, kinked_well, kinked_well_sd, normal, placed, product, run,
};

#[test]
fn the_double_well_from_far_away() {
    for (dimension, truth) in [(100, 0.104602), (1000, 0.032111)] {
        let start = Start::around(vec![100.0 / (dimension as f64).sqrt(); dimension]);
        let mut sampler =
            Sampler::new(&DoubleWell { dimension }, Settings { start, ..Settings::default() })
                .unwrap();
        assert!(sampler.run().unwrap().converged());
        let draws = sampler.draws().unwrap().to_vec().unwrap();
        let mean_square = |draw: &[f64]| draw.iter().map(|x| x * x).sum::<f64>() / dimension as f64;
        let found = Analyser::new(4, 1000)
            .statistics(&draws.chunks(dimension).map(mean_square).collect::<Vec<_>>());
        println!(
            "d = {dimension}: {:.6}, with an MCSE of {:.2}%",
            found.mean,
            100.0 * found.mcse_mean / truth
        );
        assert!(
            (found.mean - truth).abs() < 4.0 * found.mcse_mean && found.mcse_mean < 0.005 * truth
        );
    }
}

#[test]
fn any_distance_from_the_start() {
    for distance in [1e2, 1e12, 1e40] {
        let settings = Settings { start: Start::around([distance; 5]), ..Settings::default() };
        let summary = run(&product(5, kinked_well), settings);
        assert_accurate(&summary, |_| [0.0, kinked_well_sd()]);
        assert!(summary.evaluations < 40_000, "{}", summary.evaluations);
    }
}

#[test]
fn off_centre_and_ill_scaled() {
    let gaussian = product(300, |coordinate, x| placed(coordinate, x, normal));
    assert_accurate(&run(&gaussian, Settings::default()), |coordinate| PLACES[coordinate % 6]);
    let well = product(6, |coordinate, x| placed(coordinate, x, kinked_well));
    let truth =
        |coordinate: usize| [PLACES[coordinate][0], PLACES[coordinate][1] * kinked_well_sd()];
    assert_accurate(&run(&well, Settings::default()), truth);
}

#[test]
fn a_dense_whitening_removes_strong_correlation() {
    for (dimension, correlation) in [(2, 0.999_999), (20, 0.999), (60, 0.99)] {
        let precision = 1.0 / (1.0 - correlation * correlation);
        let autoregression = from_fn(dimension, move |x: &[f64], h: &mut [f64]| {
            h[0] = x[0] - 50.0;
            let mut value = 0.5 * h[0] * h[0];
            for index in 1..x.len() {
                let innovation = x[index] - 50.0 - correlation * (x[index - 1] - 50.0);
                h[index] = precision * innovation;
                h[index - 1] -= correlation * h[index];
                value += 0.5 * h[index] * innovation;
            }
            value
        });
        let summary = run(&autoregression, Settings::default());
        assert_accurate(&summary, |_| [50.0, 1.0]);
        assert!(
            summary.rank == dimension && summary.thin <= 4,
            "{} and {}",
            summary.rank,
            summary.thin
        );
    }
}

/// One direction is 30 times as wide as the rest, and one is 100 times as narrow.
#[test]
fn a_low_rank_whitening_finds_two_directions_in_high_dimension() {
    let spiked = from_fn(900, |x: &[f64], h: &mut [f64]| {
        let sign = |index: usize| if index.is_multiple_of(2) { 1.0 } else { -1.0 };
        let wide = x.iter().sum::<f64>() / 900.0;
        let narrow = x.iter().enumerate().map(|(index, x)| sign(index) * x).sum::<f64>() / 900.0;
        for (index, (h, x)) in h.iter_mut().zip(x).enumerate() {
            *h = x + (1.0 / 900.0 - 1.0) * wide + (1e4 - 1.0) * sign(index) * narrow;
        }
        0.5 * x.iter().zip(h).map(|(x, h)| x * *h).sum::<f64>()
    });
    let summary = run(&spiked, Settings::default());
    assert_accurate(&summary, |_| [0.0, 2.0_f64.sqrt()]);
    assert!(
        (2..=16).contains(&summary.rank) && summary.thin < 40,
        "{} and {}",
        summary.rank,
        summary.thin
    );
}

/// At β = 2 these are Gamma(1/2), Beta(2, 5), and an exponential below 7.
#[test]
fn bounded_coordinates_get_an_untempered_jacobian() {
    let term = |coordinate, x: f64| match coordinate {
        0 => (0.25 * x.ln() + 0.5 * x, 0.25 / x + 0.5),
        1 => (-0.5 * x.ln() - 2.0 * (1.0 - x).ln(), -0.5 / x + 2.0 / (1.0 - x)),
        _ => (-500.0 * x, -500.0),
    };
    let support = |coordinate| {
        let [lower, upper] =
            [[0.0, f64::INFINITY], [0.0, 1.0], [f64::NEG_INFINITY, 7.0]][coordinate];
        Interval { lower, upper }
    };
    let settings = Settings { inverse_temperature: 2.0, draws: 3000, ..Settings::default() };
    let truth = [[0.5, 0.5_f64.sqrt()], [2.0 / 7.0, 0.15972], [6.999, 1e-3]];
    assert_accurate(&run(&Product { support, ..product(3, term) }, settings), |coordinate| {
        truth[coordinate]
    });
}

#[test]
fn an_infinite_value_is_a_wall() {
    let half_normal =
        product(4, |_, x| if x > 0.0 { normal(0, x) } else { (f64::INFINITY, f64::NAN) });
    let summary = run(&half_normal, Settings::default());
    assert_accurate(&summary, |_| [0.79788, 0.60281]);
    assert_eq!(summary.undefined, 0);

    const HALF_WIDTHS: [f64; 3] = [1.0, 100.0, 0.01];
    let box_ = product(3, |coordinate, x| {
        (if x.abs() < HALF_WIDTHS[coordinate] { 0.0 } else { f64::INFINITY }, 0.0)
    });
    for seed in 0..8 {
        let summary = run(&box_, Settings { seed, ..Settings::default() });
        assert_accurate(&summary, |coordinate| [0.0, HALF_WIDTHS[coordinate] / 3.0_f64.sqrt()]);
    }
}

/// The tails are ten times as stiff as the middle, and hold much of the variance.
#[test]
fn a_curved_ridge_keeps_its_tails() {
    let banana = from_fn(2, |x: &[f64], h: &mut [f64]| {
        let height = x[1] - x[0] * x[0];
        [h[0], h[1]] = [x[0] - 8.0 * height * x[0], 4.0 * height];
        0.5 * x[0] * x[0] + 2.0 * height * height
    });
    let variance =
        |seed| run(&banana, Settings { seed, ..Settings::default() }).statistics[1].sd.powi(2);
    let mean_variance = (0..40).map(variance).sum::<f64>() / 40.0;
    assert!((mean_variance / 2.25 - 1.0).abs() < 0.1, "{mean_variance}");
}

#[test]
fn summaries_alone_agree_with_the_draws() {
    let settings = |keep| Settings { keep, draws: 3001, thin: Some(1), ..Settings::default() };
    let mut sampler = Sampler::new(&product(30, kinked_well), settings(Keep::Summaries)).unwrap();
    let (streamed, exact) =
        (sampler.run().unwrap(), run(&product(30, kinked_well), settings(Keep::Draws)));
    assert!(sampler.draws().is_none());
    let mut log_ratio = 0.0;
    for (streamed, exact) in streamed.statistics.iter().zip(&exact.statistics) {
        assert!(
            (streamed.mean - exact.mean).abs() < 1e-12 && (streamed.sd - exact.sd).abs() < 1e-12
        );
        assert!((streamed.r_hat - exact.r_hat).abs() < 0.01 && streamed.quantiles[0].is_nan());
        log_ratio += (streamed.mcse_mean / exact.mcse_mean).ln() / 30.0;
    }
    assert!(log_ratio.abs() < 0.1, "{log_ratio}");
}

#[test]
fn the_blur_is_a_symmetric_gaussian_average() {
    let (height, width) = (9, 13);
    let mut blur = GaussianBlur::new([height, width], 1.2).unwrap();
    let mut column = |pixel: usize| {
        let mut unit = vec![0.0; height * width];
        unit[pixel] = 1.0;
        let mut blurred = unit.clone();
        blur.forward(&unit, &mut blurred).unwrap();
        blurred
    };
    let matrix: Vec<Vec<f64>> = (0..height * width).map(&mut column).collect();
    for (pixel, blurred) in matrix.iter().enumerate() {
        assert!((blurred.iter().sum::<f64>() - 1.0).abs() < 1e-14);
        assert!(
            blurred
                .iter()
                .zip(&matrix)
                .all(|(weight, other)| (weight - other[pixel]).abs() < 1e-15)
        );
    }
    let middle = 4 * width + 6;
    let falloff = matrix[middle][middle + width + 2] / matrix[middle][middle];
    assert!((falloff - (-5.0_f64 / (2.0 * 1.44)).exp()).abs() < 1e-14);
}
