//! `sgtula bounds`.

mod arguments;
mod report;

use std::f64::consts::FRAC_1_SQRT_2;

use anyhow::{Result, ensure};
pub use arguments::Arguments;
use arguments::{Example, Shared};
use report::report;
use sgtula_core::{Noise, RngNoise};
use sgtula_sampler::bounds::{Assumptions, Measurements, Transformer};

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { example, shared, dimension, potential } = arguments;
    // Every flag of a potential requires --dimension.
    ensure!(
        example.is_none() || dimension.is_none(),
        "an example has its own constants, so leave out --dimension and the potential's flags"
    );
    let dimension = dimension.unwrap_or(10);
    match (example, potential) {
        (Some(Example::Transformer(arguments)), _) => transformer(&arguments.transformer(), shared),
        (Some(Example::PhaseRetrieval(arguments)), _) => {
            let [real, imaginary, magnitudes] = &gaussian_measurements(arguments.seed);
            phase_retrieval(Measurements { real, imaginary, magnitudes }, arguments.penalty, shared)
        }
        (None, Some(potential)) => report(
            "Your potential",
            Vec::new(),
            &potential.assumptions(dimension, shared.mu),
            shared,
        ),
        (None, None) => {
            let title = "The double well |x|^4/4 - |x|^2/2 (--help has other potentials)";
            report(title, Vec::new(), &Assumptions::double_well(dimension, shared.mu), shared)
        }
    }
}

fn transformer(transformer: &Transformer, shared: &Shared) -> Result<()> {
    let curvature = transformer.curvature(shared.mu)?;
    let Transformer { depth, width, head_dim, .. } = transformer;
    let title = format!("A transformer of depth {depth} and width {width}, in heads of {head_dim}");
    report(&title, curvature.rows(), &curvature.assumptions, shared)
}

fn phase_retrieval(measurements: Measurements, penalty: f64, shared: &Shared) -> Result<()> {
    let assumptions = measurements.assumptions(penalty, shared.mu)?;
    let (count, unknowns) = (measurements.magnitudes.len(), assumptions.dimension / 2);
    let title = format!("Phase retrieval of {unknowns} complex unknowns from {count} measurements");
    report(&title, Vec::new(), &assumptions, shared)
}

/// Real parts, imaginary parts and magnitudes. The signal is the first unit vector.
fn gaussian_measurements(seed: u64) -> [Vec<f64>; 3] {
    let (count, unknowns) = (256, 16);
    let mut noise = RngNoise::seeded(seed, 0);
    let [real, imaginary]: [Vec<_>; 2] = [(); 2].map(|()| {
        (0..count * unknowns).map(|_| f64::from(noise.normal()) * FRAC_1_SQRT_2).collect()
    });
    let first_column = real.iter().zip(&imaginary).step_by(unknowns);
    let magnitudes = first_column.map(|(real, imaginary)| real.hypot(*imaginary)).collect();
    [real, imaginary, magnitudes]
}
