//! Annealing.

use std::ops::ControlFlow;

use sgtula_sampler::{Annealing, Interval, Oracle, Start};

use crate::{PLACES, Product, normal, placed, product};

/// In each coordinate the start's well is the higher one, so descent alone would end there.
#[test]
fn crosses_barriers_to_the_global_minimum() {
    let tilted = product(8, |_, x| {
        ((x * x - 1.0).powi(2) + (x + 1.0).abs(), 4.0 * x * (x * x - 1.0) + (x + 1.0).signum())
    });
    let start = Start { around: Some(vec![1.0; 8]), spread: 0.1 };
    let minimum = Annealing { start, ..Annealing::default() }.minimise(&tilted).unwrap();
    assert!(
        minimum.value < 1e-8 && minimum.position.iter().all(|x| (x + 1.0).abs() < 1e-8),
        "{minimum:?}"
    );
    assert_eq!(minimum.values.iter().copied().reduce(f64::min), Some(minimum.value));
}

#[test]
fn handles_ill_scaling_and_bounds() {
    let minimum = Annealing::default()
        .minimise(&product(4, |coordinate, x| placed(coordinate, x, normal)))
        .unwrap();
    assert!(
        minimum
            .position
            .iter()
            .zip(PLACES)
            .all(|(x, [middle, scale])| (x - middle).abs() < 1e-4 * scale)
    );

    let bounded =
        Product { support: |_| Interval { lower: 2.0, upper: 3.0 }, ..product(2, normal) };
    let minimum = Annealing::default().minimise(&bounded).unwrap();
    assert!(minimum.position.iter().all(|x| (2.0..2.0 + 1e-8).contains(x)), "{minimum:?}");
}

#[test]
fn a_cancelled_run_gives_its_best_point() {
    let minimum = Annealing::default()
        .minimise_watched(&product(3, normal), |_| ControlFlow::Break(()))
        .unwrap();
    assert!(minimum.evaluations < 100);
    assert!(
        (minimum.value - minimum.position.iter().map(|x| 0.5 * x * x).sum::<f64>()).abs() < 1e-12
    );
}

#[test]
fn needs_values() {
    let potential = Product { oracle: Oracle::SubgradientOnly, ..product(3, normal) };
    assert!(
        Annealing::default()
            .minimise(&potential)
            .unwrap_err()
            .to_string()
            .contains("exact in value")
    );
}
