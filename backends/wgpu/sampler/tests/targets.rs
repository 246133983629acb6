//! Whole runs on targets with known answers, on the first adapter.

#![cfg(feature = "wgpu")]

use std::ops::ControlFlow;

use sgtula_sampler::Sampler;
use sgtula_sampler::potentials::{L1, Measurements, Penalised, PhaseRetrieval};
use sgtula_sampler::synthetic::SparseSignal;
use sgtula_wgpu_sampler::{
    Error, Gpu, PenaltyOn, Problem, Scheme, Settings, Start, Summary, Target, sample,
    sample_watched,
};

fn gpu() -> Gpu {
    Gpu::open(0).expect("these tests need an adapter, if only a software one")
}

fn few_chains() -> Settings {
    Settings { chains: 16, ..Settings::default() }
}

fn summary(target: &Target, settings: Settings) -> Summary {
    sample(&gpu(), target, &settings).unwrap().summary
}

fn of_one_coordinate(subgradient: &str) -> Target {
    let body = format!("let x = at[0]; return Vector({subgradient});");
    Target::new(1, format!("fn subgradient(at: Vector) -> Vector {{ {body} }}"))
}

/// The step size is tuned to a bias of 2% in the variance, and so 1% in the sd.
#[track_caller]
fn assert_recovers(summary: &Summary, means_and_sds: &[[f64; 2]]) {
    assert!(summary.converged() && summary.bias < 0.035, "{summary:?}");
    for (found, [mean, sd]) in summary.statistics.iter().zip(means_and_sds) {
        assert!((found.mean - mean).abs() < 0.02 * sd + 4.0 * found.mcse_mean, "{found:?}");
        assert!((found.sd / sd - 1.0).abs() < 0.04, "{found:?}, not {sd}");
    }
}

#[test]
fn far_off_coordinates_of_any_scale_are_not_dragged() {
    let source = "fn subgradient(x: Vector) -> Vector {
        var h: Vector;
        for (var i = 0u; i < DIMENSION; i++) {
            h[i] = (x[i] - data[2u * i]) / (data[2u * i + 1u] * data[2u * i + 1u]);
        }
        return h;
    }";
    let axes = [[1000.0, 1.0], [-0.003, 1e-6], [0.0, 1e6]];
    let data = axes.as_flattened().iter().map(|&value| value as f32).collect();
    assert_recovers(&summary(&Target { data, ..Target::new(3, source) }, few_chains()), &axes);
}

/// Under μ = 1 the first comes out 13% narrow, and the second with half its sd.
#[test]
fn long_tails_are_not_cut_off() {
    let skewed = summary(&of_one_coordinate("select(-5.0, 1.0, x > 0.0)"), few_chains());
    assert_recovers(&skewed, &[[0.8, 1.04_f64.sqrt()]]);
    let mixture = "x * mix(0.01, 1.0, 1.0 / (1.0 + exp(min(0.495 * x * x, 50.0)) / 190.0))";
    let found = summary(&of_one_coordinate(mixture), few_chains());
    assert!(
        found.converged() && (found.statistics[0].sd / 5.95_f64.sqrt() - 1.0).abs() < 0.2,
        "{found:?}"
    );
}

/// The sd of one coordinate, by quadrature over the radius.
fn well_sd(dimension: i32, penalty: f64) -> f64 {
    let moment = |power: i32| -> f64 {
        let radii = (0..6000).map(|index| (f64::from(index) + 0.5) / 1000.0);
        radii.map(|r| r.powi(power) * (r * r / 2.0 - r.powi(4) / 4.0 - penalty * r).exp()).sum()
    };
    (moment(dimension + 1) / moment(dimension - 1) / f64::from(dimension)).sqrt()
}

#[test]
fn the_double_well_has_its_known_moments_from_a_start_that_overflows() {
    for (scheme, dimension, penalty) in
        [(Scheme::Coordinatewise, 1, 1.0), (Scheme::Uniform, 3, 0.0)]
    {
        let settings =
            Settings { scheme, start: Start::around(vec![1e15; dimension]), ..few_chains() };
        let found = summary(&Target::double_well(dimension, penalty).unwrap(), settings);
        assert_recovers(&found, &vec![[0.0, well_sd(dimension as i32, penalty)]; dimension]);
    }
}

/// The command's built-in example in small. The chains come in at every global phase.
#[test]
fn phase_retrieval_under_the_split_penalty_agrees_with_the_cpu()
-> Result<(), Box<dyn std::error::Error>> {
    let SparseSignal { real, imaginary, magnitudes, truth } = SparseSignal::new(2, 1, 16, 1);
    let (imaginary, penalty, inverse_temperature) = (Some(&imaginary[..]), 0.02, 50_000.0);
    // A little off in phase, as a spectral estimate is.
    let reference = [0.1, 1.0, -0.1, 0.02];

    let fit = PhaseRetrieval::new(Measurements::new(&real, imaginary, &magnitudes)?, &reference)?;
    let potential = Penalised::new(fit, L1::new(penalty)?);
    let start = Start { around: Some(truth), spread: 0.01 };
    let on_cpu = sgtula_sampler::Settings {
        inverse_temperature,
        start,
        draws: 20_000,
        ..Default::default()
    };
    let exact = Sampler::new(&potential, on_cpu)?.run()?;
    assert!(exact.converged(), "{exact:?}");

    let target = Target::phase_retrieval(
        &real,
        imaginary,
        &magnitudes,
        &reference,
        penalty,
        PenaltyOn::Parts,
    )?;
    let found = summary(&target, Settings { inverse_temperature, max_thin: 100, ..few_chains() });
    let exact: Vec<_> = exact.statistics.iter().map(|exact| [exact.mean, exact.sd]).collect();
    assert_recovers(&found, &exact);
    Ok(())
}

#[test]
fn a_natural_step_size_is_reported_as_biased() {
    let settings = Settings { scheme: Scheme::Untamed, step_size: Some(0.2), ..few_chains() };
    let found = summary(&of_one_coordinate("x"), settings);
    // The variance is 1 / (1 − λ/2).
    assert!(matches!(found.problems[..], [Problem::Biased { .. }]), "{found:?}");
    assert!((found.bias - 1.0 / 9.0).abs() < 0.01, "{found:?}");
}

#[test]
fn what_cannot_be_trusted_is_reported() {
    let short = Settings { max_thin: 4, ..few_chains() };
    for (subgradient, cause) in [
        ("200.0 * (x * x - 1.0) * x", "different places"),
        // A narrow mode far off, whose basin has an eighth of the starts.
        ("select(x, 100.0 * (x - 300.0), x > 1.5)", "different places"),
        ("x - 3e7", "too far from zero"),
        ("select(x, bitcast<f32>(bitcast<u32>(x) | 0x7fc00000u), x > 3.0)", "was NaN"),
    ] {
        let found = summary(&of_one_coordinate(subgradient), short.clone());
        assert!(
            found.problems.iter().any(|problem| problem.to_string().contains(cause)),
            "{cause}: {found:?}"
        );
    }
}

#[test]
fn a_run_repeats_and_can_be_cancelled() {
    let (gpu, target) = (gpu(), of_one_coordinate("x"));
    let ends = |seed| {
        let settings = Settings { seed, draws: 8, thin: Some(1), ..few_chains() };
        sample(&gpu, &target, &settings).unwrap().chains.positions().unwrap()
    };
    let first = ends(0);
    assert!(first == ends(0) && first != ends(1));
    let cancelled = sample_watched(&gpu, &target, &few_chains(), |progress| match progress.share {
        Some(_) => ControlFlow::Break(()),
        None => ControlFlow::Continue(()),
    });
    assert_eq!(cancelled.err(), Some(Error::Cancelled));
}

#[test]
fn bad_settings_are_named() {
    let gpu = gpu();
    for (settings, cause) in [
        (Settings { chains: 4, ..few_chains() }, "chains"),
        (Settings { draws: 1 << 20, ..few_chains() }, "thin more"),
        (Settings { thin: Some(0), ..few_chains() }, "thin"),
        (Settings { step_size: Some(0.25), ..few_chains() }, "step_size"),
        (Settings { inverse_temperature: 0.0, ..few_chains() }, "inverse_temperature"),
        (Settings { start: Start::around([0.0; 2]), ..few_chains() }, "start has 2"),
        (Settings { start: Start::around([1e300]), ..few_chains() }, "finite in f32"),
    ] {
        let error = sample(&gpu, &of_one_coordinate("x"), &settings).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
