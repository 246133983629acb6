//! `sgtula bounds`.

mod arguments;
mod report;

use anyhow::{Context, Result, ensure};
pub use arguments::Arguments;
use arguments::{Example, Shared};
use report::report;
use sgtula_cpu::Cpu;
use sgtula_sampler::bounds::{Assumptions, Measurements, Transformer};

use crate::sample::Measured;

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
            let Measured { real, imaginary, magnitudes, .. } =
                &Measured::read(&arguments.data, Cpu::cores())?;
            let imaginary = imaginary.as_ref().context(
                "the paper's constants are for complex sensing vectors, and the file's are real",
            )?;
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
