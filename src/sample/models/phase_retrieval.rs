//! Sparse phase retrieval.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use sgtula_core::linear::dot;
use sgtula_core::{Langevin, RngNoise, Scheme};
use sgtula_sampler::potentials::{Measurements, PhaseRetrieval};
use sgtula_sampler::synthetic::SparseSignal;
use sgtula_sampler::{Potential, Settings, Start};
use sgtula_wgpu::{PenaltyOn, Target};

use super::{positive, split_column};
use crate::sample::arguments::{self, Backend, Data, Run};
use crate::sample::view::View;
use crate::sample::{Outcome, Task};

/// How far off the built-in example starts. Its signal has norm 1.
const FAR: f64 = 100.0;
/// It pins the zeros of the built-in example, and shrinks the rest by about 1%.
const EXAMPLE_PENALTY: f64 = 0.02;
/// ULA is stable with this near the built-in example's signal.
const ULA_STEP_SIZE: f64 = 0.01;

pub struct Measured {
    pub real: Vec<f64>,
    pub imaginary: Option<Vec<f64>>,
    pub magnitudes: Vec<f64>,
    truth: Option<Vec<f64>>,
}

impl Measured {
    pub fn read(data: &Data, threads: usize) -> Result<Self> {
        let Some(table) = data.read(threads)? else {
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
        // A row of A is the conjugate of a sensing vector.
        Ok(Self {
            real,
            imaginary: imaginary.map(|[_, parts]| parts.iter().map(|part| -part).collect()),
            magnitudes,
            truth: None,
        })
    }
}

pub fn run(arguments: &arguments::PhaseRetrieval, run: &Run) -> Result<Outcome> {
    let Measured { real, imaginary, magnitudes, truth } =
        &Measured::read(&arguments.data, run.file_threads())?;
    let measurements = Measurements::new(real, imaginary.as_deref(), magnitudes)?;
    let (count, dimension) = (magnitudes.len(), measurements.dimension());
    let is_complex = imaginary.is_some();
    let [mut estimate, mut scratch] = [(); 2].map(|()| vec![0.0; dimension]);
    measurements.spectral_estimate(&mut estimate, &mut scratch)?;
    let reference = reference(&estimate, is_complex);

    let intensity = dot(magnitudes, magnitudes) / count as f64;
    let noise = positive("--noise", arguments.noise.unwrap_or(0.1))?;
    let inverse_temperature = count as f64 / (noise * intensity).powi(2);
    positive("N/(--noise * mean y^2)^2, for N magnitudes y,", inverse_temperature)?;
    // The signal's norm, if the sensing vectors have no preferred direction.
    let squares = dot(real, real) + imaginary.as_ref().map_or(0.0, |parts| dot(parts, parts));
    let norm = (intensity * real.len() as f64 / squares).sqrt();
    let per_coordinate = (dimension as f64).sqrt().recip();
    // A file's prior is as wide as the whole signal, and shrinks even a dense one by next to nothing.
    let default_penalty =
        if truth.is_some() { EXAMPLE_PENALTY } else { (inverse_temperature * norm).recip() };
    // About one far start in 500 sticks far from the signal, and a GPU has thousands of chains.
    let starts_far = truth.is_some() && run.backend == Backend::Cpu;
    let start = if starts_far {
        Start::around(vec![FAR * per_coordinate; dimension])
    } else {
        let around = estimate.iter().map(|x| x * norm).collect();
        Start { around: Some(around), spread: 2.0 * norm * per_coordinate }
    };
    let fit = PhaseRetrieval::new(measurements, &reference)?;
    let mut potential = arguments.sparsity.add_to(fit, default_penalty)?;
    let mut penalty_on = PenaltyOn::Parts;
    if is_complex && truth.is_none() && !arguments.split_penalty {
        penalty_on = PenaltyOn::Moduli;
        potential = potential.on_moduli();
    }
    if let (Some(far), true, None) = (&start.around, starts_far, run.start)
        && let Some(steps) = ula_overflow(potential.clone(), far.clone(), inverse_temperature)?
    {
        let _ = writeln!(
            io::stderr(),
            "starting at |x| = {FAR}, from where ULA with step size {ULA_STEP_SIZE} overflows in {steps} steps"
        );
    }
    let penalty = arguments.sparsity.penalty.unwrap_or(default_penalty);
    let kind = if is_complex { "complex" } else { "real" };
    let task = Task {
        title: format!(
            "Phase retrieval of {} {kind} unknowns from {count} magnitudes, with penalty {penalty:.2e}",
            real.len() / count
        ),
        settings: Settings { inverse_temperature, start, ..Settings::default() },
        view: View::Signal { measurements, is_complex, noise, truth: truth.as_deref() },
    };
    let target = || {
        Target::phase_retrieval(
            real,
            imaginary.as_deref(),
            magnitudes,
            &reference,
            penalty,
            penalty_on,
        )
    };
    task.run_anywhere(&potential, target, run)
}

/// The estimate with its large entries stressed, since its small ones are mostly noise. It is
/// turned to be as nearly real as it can, so that a real signal looks it.
fn reference(estimate: &[f64], is_complex: bool) -> Vec<f64> {
    let len = if is_complex { estimate.len() / 2 } else { estimate.len() };
    let weight =
        |index: usize| estimate[index % len..].iter().step_by(len).map(|x| x * x).sum::<f64>();
    let mut reference: Vec<f64> =
        (0..estimate.len()).map(|index| estimate[index] * weight(index)).collect();
    if is_complex {
        let (real, imaginary) = reference.split_at_mut(len);
        let doubled =
            (2.0 * dot(real, imaginary)).atan2(dot(real, real) - dot(imaginary, imaginary));
        let (sine, cosine) = (0.5 * doubled).sin_cos();
        for (x, y) in real.iter_mut().zip(imaginary) {
            (*x, *y) = (cosine * *x + sine * *y, cosine * *y - sine * *x);
        }
    }
    reference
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
