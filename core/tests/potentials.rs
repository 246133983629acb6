//! Each potential against its formula, written out plainly, and against finite differences.

use sgtula_core::potentials::{
    BayesianLasso, Deblurring, DoubleWell, GinzburgLandau, L1, LogisticRegression, Measurements,
    Observations, Operator, Penalised, Penalty, PhaseRetrieval, Scad, SubgradientCheck,
    check_subgradient,
};
use sgtula_core::{Error, Noise, Potential, RngNoise, from_fn};

fn normals(len: usize, stream: u64) -> Vec<f64> {
    let mut values = vec![0.0; len];
    RngNoise::seeded(7, stream).fill(&mut values);
    values
}

fn check(potential: &mut impl Potential, position: &[f64]) -> SubgradientCheck<f64> {
    let [mut moved, mut subgradient, mut scratch] = [(); 3].map(|()| position.to_vec());
    let check =
        check_subgradient(potential, &mut moved, &mut subgradient, &mut scratch).ok().unwrap();
    assert_eq!(moved, position);
    check
}

/// At a random point, and at one with many coordinates on their kinks.
#[track_caller]
fn assert_is(mut potential: impl Potential, formula: impl Fn(&[f64]) -> f64) {
    let mut position = normals(potential.dimension(), 0);
    *position.last_mut().unwrap() = 1.3;
    for _ in 0..2 {
        let value = potential.evaluate(&position, &mut position.clone()).ok().unwrap();
        assert!(
            (value / formula(&position) - 1.0).abs() < 1e-12,
            "{value}, not {}",
            formula(&position)
        );
        let check = check(&mut potential, &position);
        assert!(check.passed(), "{check:?}");
        position.iter_mut().rev().skip(1).take(5).for_each(|x| *x = 0.0);
    }
    assert!(potential.evaluate(&position[1..], &mut position.clone()).is_err());
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}

fn l1(values: &[f64]) -> f64 {
    values.iter().map(|x| x.abs()).sum()
}

#[test]
fn the_checker_finds_a_wrong_or_unwritten_coordinate() {
    for (factor, passes) in [(1.0, true), (1.001, false), (-1.0, false), (f64::NAN, false)] {
        let mut potential = from_fn(3, |x: &[f64], h: &mut [f64]| {
            [h[0], h[2]] = [0.3, x[2]];
            if !factor.is_nan() {
                h[1] = factor * x[1];
            }
            x[0].abs() + 0.5 * (x[1] * x[1] + x[2] * x[2])
        });
        let check = check(&mut potential, &[0.0, 2.0, -1.0]);
        assert!(check.passed() == passes && (passes || check.coordinate == 1), "{check:?}");
    }
}

#[test]
fn double_well_with_penalties() {
    let well = |x: &[f64]| dot(x, x).powi(2) / 4.0 - dot(x, x) / 2.0;
    let penalised = Penalised::new(DoubleWell { dimension: 19 }, L1::new(0.7).unwrap());
    assert!(penalised.clone().only(3..20).is_err());
    assert_is(penalised.only(3..17).unwrap(), |x| well(x) + 0.7 * l1(&x[3..17]));

    let complex = Penalised::new(DoubleWell { dimension: 8 }, L1::new(0.7).unwrap()).on_moduli();
    assert_is(complex, |x| {
        well(x) + 0.7 * (0..4).map(|index| x[index].hypot(x[index + 4])).sum::<f64>()
    });

    let (knee, shape) = (0.4, 3.7);
    let fan_and_li = |x: &f64| match x.abs() {
        x if x <= knee => knee * x,
        x if x <= shape * knee => {
            (2.0 * shape * knee * x - x * x - knee * knee) / (2.0 * (shape - 1.0))
        }
        _ => knee * knee * (shape + 1.0) / 2.0,
    };
    let scad = Scad::new(knee, knee, shape).unwrap();
    assert_eq!(scad.slope(1e300), 0.0);
    assert_is(Penalised::new(DoubleWell { dimension: 19 }, scad), |x| {
        well(x) + x.iter().map(fan_and_li).sum::<f64>()
    });
}

#[test]
fn ginzburg_landau() {
    for shape @ [layers, rows, columns] in [[3, 4, 5], [1, 2, 7], [9, 1, 1]] {
        assert_is(GinzburgLandau::new(shape, -1.0, 0.5, 0.2).unwrap(), |x| {
            let at = |i, j, k| x[(i % layers * rows + j % rows) * columns + k % columns];
            let site = |site: usize| {
                let (i, j, k, x) =
                    (site / (rows * columns), site / columns % rows, site % columns, x[site]);
                let steps = [at(i + 1, j, k) - x, at(i, j + 1, k) - x, at(i, j, k + 1) - x];
                -x * x / 2.0 + x.powi(4) / 8.0 + 0.1 * dot(&steps, &steps)
            };
            (0..x.len()).map(site).sum()
        });
    }
}

#[test]
fn regressions() {
    let (rows, columns) = (333, 11);
    let (predictors, responses) = (normals(rows * columns, 1), normals(rows, 2));
    let predictions = |x: &[f64]| {
        predictors.chunks(columns).map(|row| dot(row, x) + x[columns]).collect::<Vec<_>>()
    };
    let lasso =
        BayesianLasso::new(Observations::new(&predictors, &responses).unwrap(), 2.0).unwrap();
    assert_is(lasso, |x| {
        let misfit: f64 = predictions(x).iter().zip(&responses).map(|(p, y)| (p - y).powi(2)).sum();
        let sigma = x[columns + 1];
        345.0 * sigma.ln() + misfit / (2.0 * sigma * sigma) + 2.0 * l1(&x[..columns]) / sigma
    });

    let labels: Vec<f64> = responses.iter().map(|&y| f64::from(y > 0.0)).collect();
    let mut logistic =
        LogisticRegression::new(Observations::new(&predictors, &labels).unwrap()).unwrap();
    assert_is(logistic.sparse(2.0).unwrap(), |x| {
        let loss: f64 =
            predictions(x).iter().zip(&labels).map(|(t, y)| t.exp().ln_1p() - y * t).sum();
        loss + 2.0 * l1(&x[..columns])
    });
    assert!(logistic.evaluate(&[1e6; 12], &mut [0.0; 12]).unwrap().is_finite());
    assert!(LogisticRegression::new(Observations::new(&predictors, &responses).unwrap()).is_err());
    assert!(Observations::new(&predictors[1..], &responses).is_err());
}

#[test]
fn phase_retrieval() {
    let (count, len) = (200, 9);
    let (real, imaginary, truth) =
        (normals(count * len, 1), normals(count * len, 2), normals(2 * len, 3));
    let intensities = |z: &[f64], imaginary: &[f64]| -> Vec<f64> {
        let (x, y) = z.split_at(len);
        let rows = real.chunks(len).zip(imaginary.chunks(len));
        rows.map(|(p, q)| (dot(p, x) + dot(q, y)).powi(2) + (dot(p, y) - dot(q, x)).powi(2))
            .collect()
    };
    for (parts, dimension) in [(Some(&imaginary[..]), 2 * len), (None, len)] {
        let (truth, zeros) = (&truth[..dimension], vec![0.0; count * len]);
        let measured = intensities(truth, parts.unwrap_or(&zeros));
        let magnitudes: Vec<f64> = measured.iter().map(|b| b.sqrt()).collect();
        let measurements = Measurements::new(&real, parts, &magnitudes).unwrap();
        let potential = PhaseRetrieval::new(measurements, truth).unwrap();
        assert_is(potential, |z| {
            let fitted = intensities(z, parts.unwrap_or(&zeros));
            fitted.iter().zip(&measured).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
                / (2 * count) as f64
        });

        let (sine, cosine) = if parts.is_some() { 2.0_f64.sin_cos() } else { (0.0, -1.0) };
        let other = |index: usize| {
            if index < len { -truth[(index + len) % dimension] } else { truth[index - len] }
        };
        let turned: Vec<f64> = (0..dimension)
            .map(|index| 1.1 * (cosine * truth[index] + sine * other(index)))
            .collect();
        assert!((measurements.relative_error(&turned, truth).unwrap() - 0.1).abs() < 1e-12);
        let [mut aligned, mut scratch] = [(); 2].map(|()| vec![0.0; dimension]);
        potential.identify(&turned, &mut aligned);
        assert!(
            aligned.iter().zip(truth).all(|(aligned, truth)| (aligned - 1.1 * truth).abs() < 1e-12)
        );

        measurements.spectral_estimate(&mut aligned, &mut scratch).unwrap();
        aligned.iter_mut().for_each(|x| *x *= dot(truth, truth).sqrt());
        assert!(measurements.relative_error(&aligned, truth).unwrap() < 0.5);
    }
}

#[test]
fn deblurring_with_the_users_operator() {
    /// Measures weighted sums of pairs of pixels.
    struct Binning;
    impl Operator<f64> for Binning {
        type Error = Error;
        fn forward(&mut self, image: &[f64], measured: &mut [f64]) -> Result<(), Error> {
            measured
                .iter_mut()
                .zip(image.chunks(2))
                .for_each(|(y, pair)| *y = pair[0] + 2.0 * pair[1]);
            Ok(())
        }
        fn adjoint(&mut self, measured: &[f64], image: &mut [f64]) -> Result<(), Error> {
            image
                .chunks_mut(2)
                .zip(measured)
                .for_each(|(pair, &y)| pair.copy_from_slice(&[y, 2.0 * y]));
            Ok(())
        }
    }
    let observed = normals(22, 1);
    assert_is(Deblurring::new(Binning, [4, 11], &observed, 0.5, 3.0, [0.0; 22]).unwrap(), |x| {
        let misfit: f64 =
            x.chunks(2).zip(&observed).map(|(pair, y)| (pair[0] + 2.0 * pair[1] - y).powi(2)).sum();
        let across: f64 = (0..44)
            .filter(|pixel| pixel % 11 < 10)
            .map(|pixel| (x[pixel + 1] - x[pixel]).abs())
            .sum();
        let down: f64 = (0..33).map(|pixel| (x[pixel + 11] - x[pixel]).abs()).sum();
        2.0 * misfit + 3.0 * (across + down)
    });
}
