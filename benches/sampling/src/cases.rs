//! The targets. The second set has other sizes and data, and no default was tuned on it.

use sgtula_sampler::potentials::{
    BayesianLasso, Deblurring, DoubleWell, GaussianBlur, GinzburgLandau, L1, LogisticRegression,
    Measurements, Observations, Penalised, PhaseRetrieval, Scad,
};
use sgtula_sampler::synthetic::{BlurredImage, SparseRegression, SparseSignal};
use sgtula_sampler::{Settings, Start};

use crate::Race;

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub fn tuned_on(race: &mut Race) -> Outcome {
    lasso(race, [442, 10], 0.9, 1)?;
    lasso(race, [200, 100], 0.5, 2)?;
    logistic(race, [500, 50], 0.5, 3)?;
    phase_retrieval(race, 32, 4)?;
    deblurring(race, 17, 5)?;
    lattice(race, 5)?;
    scad_well(race, 20)
}

pub fn held_out(race: &mut Race) -> Outcome {
    lasso(race, [1000, 31], 0.8, 11)?;
    lasso(race, [150, 300], 0.3, 12)?;
    logistic(race, [1500, 17], 0.7, 13)?;
    phase_retrieval(race, 75, 14)?;
    deblurring(race, 27, 15)?;
    lattice(race, 9)?;
    scad_well(race, 150)
}

fn lasso(race: &mut Race, shape: [usize; 2], correlation: f64, seed: u64) -> Outcome {
    let table = SparseRegression::new(shape, 5, correlation, seed);
    let potential =
        BayesianLasso::new(Observations::new(&table.predictors, &table.responses)?, 10.0)?;
    race.run(&format!("lasso, {} x {}", shape[0], shape[1]), &potential, Settings::default())
}

fn logistic(race: &mut Race, shape: [usize; 2], correlation: f64, seed: u64) -> Outcome {
    let table = SparseRegression::classes(shape, 5, correlation, seed);
    let potential =
        LogisticRegression::new(Observations::new(&table.predictors, &table.responses)?)?
            .sparse(5.0)?;
    race.run(
        &format!("sparse logistic, {} x {}", shape[0], shape[1]),
        &potential,
        Settings::default(),
    )
}

fn phase_retrieval(race: &mut Race, len: usize, seed: u64) -> Outcome {
    let signal = SparseSignal::new(len, len / 8, 8 * len, seed);
    let measurements =
        Measurements::new(&signal.real, Some(&signal.imaginary), &signal.magnitudes)?;
    let [mut reference, mut scratch] = [(); 2].map(|()| vec![0.0; 2 * len]);
    measurements.spectral_estimate(&mut reference, &mut scratch)?;
    let potential = Penalised::new(PhaseRetrieval::new(measurements, &reference)?, L1::new(0.02)?);
    let settings = Settings { inverse_temperature: 25.0 * 8.0 * len as f64, ..Settings::default() };
    race.run(&format!("sparse phase retrieval, n = {len}"), &potential, settings)
}

fn deblurring(race: &mut Race, side: usize, seed: u64) -> Outcome {
    let (blur, noise) = (1.0, 0.05);
    let image = BlurredImage::new(side, blur, noise, seed)?;
    let operator = GaussianBlur::new([side; 2], blur)?;
    let potential =
        Deblurring::new(operator, [side; 2], &image.observed, noise, 10.0, image.observed.clone())?;
    let settings = Settings { start: Start::around(image.observed.clone()), ..Settings::default() };
    race.run(&format!("TV deblurring, {side} x {side}"), &potential, settings)
}

fn lattice(race: &mut Race, side: usize) -> Outcome {
    let potential = Penalised::new(GinzburgLandau::new([side; 3], -1.0, 1.0, 0.2)?, L1::new(1.0)?);
    race.run(&format!("Ginzburg-Landau + l1, {side}³"), &potential, Settings::default())
}

fn scad_well(race: &mut Race, dimension: usize) -> Outcome {
    let potential = Penalised::new(DoubleWell { dimension }, Scad::new(2.0, 0.25, 3.7)?);
    race.run(&format!("double well + SCAD, d = {dimension}"), &potential, Settings::default())
}
