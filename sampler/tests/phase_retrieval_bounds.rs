//! The phase-retrieval assumptions, from measurements.

use nalgebra::{Complex, DMatrix};
use sgtula_core::{Error, Noise, RngNoise};
use sgtula_sampler::bounds::{Assumptions, Measurements, RadiusBasis};

type Parts = [Vec<f64>; 3];

fn random(count: usize, unknowns: usize, scale: f64) -> Parts {
    let mut noise = RngNoise::seeded(7, 0);
    let mut draw = |length| (0..length).map(|_| scale * f64::from(noise.normal())).collect();
    let [real, imaginary, signed]: Parts =
        [count * unknowns, count * unknowns, count].map(&mut draw);
    [real, imaginary, signed.into_iter().map(f64::abs).collect()]
}

fn assumptions([real, imaginary, magnitudes]: &Parts, penalty: f64) -> Result<Assumptions, Error> {
    Measurements { real, imaginary, magnitudes }.assumptions(penalty, 1.0.into())
}

#[test]
fn semi_convexity_is_the_largest_eigenvalue_at_any_scale() {
    for (count, unknowns, scale) in [(1, 1, 1.0), (3, 40, 1e-50), (300, 60, 1.0), (50, 9, 1e50)] {
        let parts @ [real, imaginary, magnitudes] = &random(count, unknowns, scale);
        let weighted = DMatrix::from_fn(count, unknowns, |row, column| {
            let place = row * unknowns + column;
            Complex::new(real[place], imaginary[place]) * magnitudes[row]
        });
        let expected = 2.0 * weighted.singular_values().max().powi(2) / count as f64;
        let found = assumptions(parts, 0.0).unwrap().semi_convexity.to_f64();
        assert!((found / expected - 1.0).abs() < 1e-11, "{found} is not {expected}");
    }
}

#[test]
fn the_radius_needs_enough_measurements_of_enough_strength() {
    let basis = |count, scale| assumptions(&random(count, 10, scale), 0.1).unwrap().radius_basis;
    assert_eq!(basis(18, 0.7), RadiusBasis::TooFewMeasurements);
    assert_eq!(basis(19, 0.7), RadiusBasis::ProbableEvent);
    assert_eq!(basis(1000, 0.5), RadiusBasis::WeakMeasurements);
}

#[test]
fn zero_magnitudes_give_a_convex_potential() {
    let mut parts = random(8, 2, 1.0);
    parts[2].fill(0.0);
    let found = assumptions(&parts, 0.5).unwrap();
    assert_eq!([found.semi_convexity, found.growth_offset], [0.0.into(), 1.0.into()]);
    assert!(assumptions(&parts, 0.0).unwrap_err().to_string().contains("penalty"));
}

#[test]
fn bad_measurements_are_refused_by_name() {
    let refuses = |cause: &str, spoil: fn(&mut Parts)| {
        let mut parts = random(8, 2, 1.0);
        spoil(&mut parts);
        let message = assumptions(&parts, 0.1).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    };
    refuses("row for each magnitude", |parts| parts[2].clear());
    refuses("row for each magnitude", |parts| parts[2].truncate(7));
    refuses("row for each magnitude", |parts| *parts = Parts::default());
    refuses("imaginary has 8", |parts| parts[1].truncate(8));
    refuses("entries", |parts| parts[0][3] = f64::NAN);
    refuses("entries", |parts| parts[1][3] = -1e200);
    refuses("each magnitude", |parts| parts[2][0] = -1.0);
    refuses("sensing vector", |parts| parts[..2].iter_mut().for_each(|part| part.fill(0.0)));
}
