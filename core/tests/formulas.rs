//! The maps, the regulariser and the normal transform, at ordinary values and at their limits.

use sgtula_core::noise::normal_pair;
use sgtula_core::{
    BoostedMap, Error, Fold, Langevin, Noise, Regulariser, RngNoise, Scheme, SquaredNorm, StepKey,
    TamedMap, TheoPouLa,
};

#[track_caller]
fn assert_close(found: impl Into<f64>, expected: f64) {
    let found = found.into();
    assert!((found - expected).abs() <= 1e-6 * expected.abs(), "{found}, not {expected}");
}

#[test]
fn the_maps_give_the_papers_values_and_their_limits() {
    let (tamed, boosted) =
        (TamedMap::new(0.25_f32).unwrap(), BoostedMap::<f32>::new(0.25, 1.0).unwrap());
    assert_close(tamed.at(-2.0_f32), -1.0);
    assert_close(boosted.at(-2.0_f32), -(1.0 + 0.5 / 3.0));
    for huge in [3e38, f32::INFINITY] {
        assert_close(tamed.at(huge), 2.0);
        assert_close(boosted.at(-huge), -2.0);
        assert_close(BoostedMap::<f32>::new(1e6, 1e-11).unwrap().at(huge), 1e-3);
    }
    assert!(tamed.at(f32::NAN).is_nan() && boosted.at(f32::NAN).is_nan());
    assert_eq!(BoostedMap::<f32>::new(0.01, 1e-300).unwrap().at(0.0_f32), 0.0);
    assert_close(BoostedMap::<f32>::new(0.0, 1e-11).unwrap().at(3e38_f32), 3e38);
}

#[test]
fn the_least_step_sizes_still_meet_the_largest_gradients() {
    let (mut weight, settings) =
        ([0.0_f32], TheoPouLa { step_size: 1e-38, ..TheoPouLa::default() });
    settings.step(StepKey::at(0), &mut weight, &[3e38], &mut [0.0]).unwrap();
    assert!(weight[0].abs() < 1e-18);

    let settings = Langevin {
        step_size: 1e-26,
        mu: 0.0,
        inverse_temperature: f32::INFINITY,
        gradient_scale: 1e-20,
    };
    settings.step(Scheme::Untamed, &mut weight, &[3e38], &mut RngNoise::seeded(0, 0)).unwrap();
    assert_close(weight[0], -3e-8);
}

#[test]
fn invalid_settings_are_refused_before_backward_can_use_them() {
    let settings = TheoPouLa { beta1: f64::NAN, ..TheoPouLa::default() };
    assert!(settings.accumulation(Fold::BackwardDecays).is_err());
}

#[test]
fn the_regulariser_has_its_value_and_gradient() {
    let (weights, mut subgradient) = ([0.9_f32, -1.2], [1.0, f32::NAN]);
    let (regulariser, norm) = (Regulariser::for_depth(0.01, 1).unwrap(), SquaredNorm::of(&weights));
    assert_close(regulariser.value(&norm), 0.01 * 1.5_f64.powi(17));
    regulariser.add_gradient(&norm, &weights, &mut subgradient).unwrap();
    assert_close(subgradient[0], 1.0 + 0.01 * 17.0 * 1.5_f64.powi(15) * 0.9);
    assert!(subgradient[1].is_nan());

    let (origin, mut subgradient) = (SquaredNorm::of(&[0.0]), [2.0]);
    regulariser.add_gradient(&origin, &[0.0], &mut subgradient).unwrap();
    assert_eq!((regulariser.value(&origin), subgradient), (0.0, [2.0]));
}

#[test]
fn the_regulariser_keeps_its_direction_beyond_the_range_of_f64() {
    let regulariser = Regulariser::for_depth(1e-3, 24).unwrap();
    let (weights, mut subgradient) = ([3e300, -4e300, 0.0], [f64::MAX, 0.0, 1.0]);
    let norm = SquaredNorm::of(&weights[..1]) + SquaredNorm::of(&weights[1..]);
    assert_close(norm.norm(), 5e300);
    assert_close(regulariser.log_value(&norm), 1e-3_f64.ln() + 293.0 * 5e300_f64.ln());
    assert_eq!(regulariser.value(&norm), f64::MAX);
    regulariser.add_gradient(&norm, &weights, &mut subgradient).unwrap();
    assert_eq!((subgradient[0], subgradient[2]), (f64::MAX, 1.0));
    assert_close(subgradient[1], -0.4 * f64::MAX);

    let (weights, mut subgradient) = ([300.0_f32, -400.0], [0.0; 2]);
    regulariser.add_gradient(&SquaredNorm::of(&weights), &weights, &mut subgradient).unwrap();
    assert_close(subgradient[0] / subgradient[1], -0.75);
}

#[test]
fn the_regulariser_refuses_what_it_cannot_take() {
    assert!(Regulariser::new(0.0, 17.0).is_err() && Regulariser::new(1.0, f64::NAN).is_err());
    let (regulariser, mut subgradient) = (Regulariser::new(1.0, 4.0).unwrap(), [1.0]);
    let outcome =
        regulariser.add_gradient(&SquaredNorm::of(&[1.0, 2.0]), &[1.0, 2.0], &mut subgradient);
    assert_eq!(outcome, Err(Error::LengthMismatch { name: "subgradient", expected: 2, found: 1 }));
    let infinite = [f64::INFINITY];
    assert!(
        regulariser.add_gradient(&SquaredNorm::of(&infinite), &infinite, &mut subgradient).is_err()
    );
    assert_eq!(subgradient, [1.0]);
    assert!(SquaredNorm::from_array([f64::NAN, 0.0, 0.0]).is_err());
}

#[test]
fn the_extreme_words_give_finite_normals() {
    assert_close(normal_pair(0, 0)[0], (64.0 * 2_f64.ln()).sqrt());
    for angle in [0, 1, 2, 3, 1 << 31, u32::MAX] {
        assert_eq!(normal_pair(u32::MAX, angle), [0.0; 2]);
    }
}

/// The slice loop skips guards where it can, and `update` never does.
#[test]
fn the_slice_loop_gives_the_bits_of_the_guarded_formula() {
    let sizes = (0..=255).map(|exponent| f32::from_bits(exponent << 23 | 0x12_3456));
    let sizes = sizes.chain([0.0, f32::MAX, f32::INFINITY]);
    let values: Vec<f32> = sizes.flat_map(|size| [size, -size]).collect();
    for (step_size, mu, gradient_scale) in
        [(0.01, 1.0, 1.0), (1e-30, 1e12, 1e12), (1e6, 0.0, 1e-20)]
    {
        let settings = Langevin { gradient_scale, ..Langevin::new(step_size, mu) };
        let kernel = settings.coordinatewise_kernel().unwrap();
        let [mut noise, mut same_noise] = [(); 2].map(|()| RngNoise::seeded(0, 0));
        for &start in values.iter().filter(|x| x.is_finite()) {
            let mut position = vec![start; values.len()];
            assert_eq!(kernel.step(&mut position, &values, &mut noise), Ok(2));
            for (moved, &h) in position.iter().zip(&values) {
                let mut expected = start;
                kernel.update(&mut expected, h, same_noise.normal());
                assert_eq!(moved.to_bits(), expected.to_bits(), "{start} {h}");
            }
        }
    }
}
