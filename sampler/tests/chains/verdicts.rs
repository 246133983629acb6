//! Runs that must not be called converged.

use sgtula_sampler::potentials::DoubleWell;
use sgtula_sampler::{Keep, Problem, Settings};

use crate::{normal, product, run};

#[test]
fn a_deep_double_well_is_flagged() {
    for seed in 0..40 {
        let keep = if seed % 2 == 0 { Keep::Draws } else { Keep::Summaries };
        let settings = Settings { inverse_temperature: 200.0, seed, keep, ..Settings::default() };
        let summary = run(&DoubleWell { dimension: 1 }, settings);
        assert!(
            matches!(summary.problems[..], [Problem::ChainsApart { r_hat, .. }] if r_hat > 1.5),
            "seed {seed}"
        );
        assert!(summary.problems[0].to_string().contains("separate modes"));
    }
}

#[test]
fn improper_targets_are_flagged() {
    let flat = product(2, |coordinate, x| if coordinate == 0 { (0.0, 0.0) } else { normal(0, x) });
    let slope = product(2, |coordinate, x| if coordinate == 0 { (x, 1.0) } else { normal(0, x) });
    for potential in [flat, slope] {
        assert!(!run(&potential, Settings { max_thin: 32, ..Settings::default() }).converged());
    }
}

#[test]
fn short_runs_are_flagged() {
    let short =
        |draws, keep| run(&product(2, normal), Settings { draws, keep, ..Settings::default() });
    for keep in [Keep::Draws, Keep::Summaries] {
        assert!(matches!(short(1, keep).problems[0], Problem::Undiagnosable { .. }));
        let summary = short(20, keep);
        assert!(
            summary
                .problems
                .iter()
                .any(|problem| matches!(problem, Problem::FewEffectiveDraws { .. }))
        );
    }
}

#[test]
fn a_wrong_subgradient_shows_in_the_bias_measure() {
    let summary = run(&product(2, |_, x| (0.5 * x * x, 0.5 * x)), Settings::default());
    assert!(summary.bias > 0.4 && (summary.statistics[0].sd - 1.0).abs() < 0.06, "{summary:?}");
}
