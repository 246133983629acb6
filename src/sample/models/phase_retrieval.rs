//! Sparse phase retrieval.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use sgtula_core::linear::dot;
use sgtula_core::{Langevin, RngNoise, Scheme};
use sgtula_sampler::potentials::{Measurements, PhaseRetrieval};
use sgtula_sampler::synthetic::SparseSignal;
use sgtula_sampler::{Potential, Settings, Start};

use super::{positive, split_column};
use crate::sample::arguments::{self, Data, Run};
use crate::sample::view::View;
use crate::sample::{Outcome, Task};

/// How far off the built-in example starts. Its signal has norm 1.
const FAR: f64 = 100.0;
/// ULA is stable with this near the built-in example's signal.
const ULA_STEP_SIZE: f64 = 0.01;

pub struct Measured {
    pub real: Vec<f64>,
    pub imaginary: Option<Vec<f64>>,
    pub magnitudes: Vec<f64>,
    truth: Option<Vec<f64>>,
}

impl Measured {
    pub fn read(data: &Data) -> Result<Self> {
        let Some(table) = data.read()? else {
            let SparseSignal { real, imaginary, magnitudes, truth } =
                SparseSignal::new(64, 6, 512, 1);
            return Ok(Self { real, imaginary: Some(imaginary), magnitudes, truth: Some(truth) });
        };
        ensure!(table.columns > 1, "each row needs a sensing vector and then its magnitude");
        let split = |values: &Vec<f64>| split_column(values, table.columns, table.columns - 1);
        let ([magnitudes, real], imaginary) =
            (split(&table.real), table.imaginary.as_ref().map(split));
        let is_complex = |row: usize| imaginary.as_ref().is_some_and(|[last, _]| last[row] != 0.0);
        if let Some(row) = (0..table.rows).find(|&row| magnitudes[row] < 0.0 || is_complex(row)) {
            bail!(
                "the last column must hold magnitudes, but row {} of the data is negative or complex there",
                row + 1
            );
        }
        Ok(Self { real, imaginary: imaginary.map(|[_, vectors]| vectors), magnitudes, truth: None })
    }
}

pub fn run(arguments: &arguments::PhaseRetrieval, run: &Run) -> Result<Outcome> {
    let Measured { real, imaginary, magnitudes, truth } = &Measured::read(&arguments.data)?;
    let measurements = Measurements::new(real, imaginary.as_deref(), magnitudes)?;
    let (count, dimension) = (magnitudes.len(), measurements.dimension());
    let reference = reference(&measurements, imaginary.is_some())?;

    // The defaults follow the sizes of the magnitudes and of the sensing vectors' entries.
    let intensity = dot(magnitudes, magnitudes) / count as f64;
    let squares = dot(real, real) + imaginary.as_ref().map_or(0.0, |parts| dot(parts, parts));
    let entry = (squares / real.len() as f64).sqrt();
    let noise = positive("--noise", arguments.noise.unwrap_or(0.1))?;
    let penalty = 0.2 * noise * intensity.powf(1.5) * entry;
    let potential =
        arguments.sparsity.add_to(PhaseRetrieval::new(measurements, &reference)?, penalty)?;
    let inverse_temperature = count as f64 / (noise * intensity).powi(2);

    let coordinate = intensity.sqrt() / entry / (dimension as f64).sqrt();
    let start = if truth.is_some() {
        Start::around(vec![FAR / (dimension as f64).sqrt(); dimension])
    } else {
        let around = reference.iter().map(|x| x * intensity.sqrt() / entry).collect();
        Start { around: Some(around), spread: 2.0 * coordinate }
    };
    if let (Some(far), Some(_), None) = (&start.around, truth, run.start)
        && let Some(steps) = ula_overflow(potential.clone(), far.clone(), inverse_temperature)?
    {
        let _ = writeln!(
            io::stderr(),
            "starting at |x| = {FAR}, from where ULA with step size {ULA_STEP_SIZE} overflows in {steps} steps"
        );
    }
    let kind = if imaginary.is_some() { "complex" } else { "real" };
    let task = Task {
        title: format!(
            "Phase retrieval of {} {kind} unknowns from {count} magnitudes",
            real.len() / count
        ),
        settings: Settings { inverse_temperature, start, ..Settings::default() },
        view: View::Signal {
            measurements,
            is_complex: imaginary.is_some(),
            truth: truth.as_deref(),
        },
    };
    task.run(&potential, run)
}

/// The spectral estimate, turned to be as nearly real as it can, so that a real signal looks it.
fn reference(measurements: &Measurements<f64>, is_complex: bool) -> Result<Vec<f64>> {
    let [mut estimate, mut scratch] = [(); 2].map(|()| vec![0.0; measurements.dimension()]);
    measurements.spectral_estimate(&mut estimate, &mut scratch)?;
    if is_complex {
        let (real, imaginary) = estimate.split_at_mut(scratch.len() / 2);
        let doubled =
            (2.0 * dot(real, imaginary)).atan2(dot(real, real) - dot(imaginary, imaginary));
        let (sine, cosine) = (0.5 * doubled).sin_cos();
        for (x, y) in real.iter_mut().zip(imaginary) {
            (*x, *y) = (cosine * *x + sine * *y, cosine * *y - sine * *x);
        }
    }
    Ok(estimate)
}

/// The steps after which plain ULA reaches an infinite potential, if it soon does.
fn ula_overflow(
    mut potential: impl Potential<Error = sgtula_core::Error>,
    mut position: Vec<f64>,
    inverse_temperature: f64,
) -> Result<Option<usize>> {
    let ula = Langevin { inverse_temperature, ..Langevin::new(ULA_STEP_SIZE, 0.0) };
    let (mut subgradient, mut noise) = (position.clone(), RngNoise::seeded(0, 0));
    for steps in 0..100 {
        if !potential.evaluate(&position, &mut subgradient)?.is_finite() {
            return Ok(Some(steps));
        }
        ula.step(Scheme::Untamed, &mut position, &subgradient, &mut noise)?;
    }
    Ok(None)
}
