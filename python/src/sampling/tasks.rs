//! What can be done with a potential, given the arguments of `sample` or `minimize`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use sgtula_sampler::{
    Annealing, Error, Keep, Method, Minimum, Preconditioner, Sampleable, Sampler, Settings, Start,
    Summary,
};

use super::floats;
use super::model::Task;
use crate::arguments::{choose, named};

pub struct Dimension;

impl Task for Dimension {
    type Output = usize;

    fn run(self, potential: impl Sampleable) -> Result<usize, Error> {
        sgtula_sampler::check_dimension("the dimension", potential.dimension())?;
        Ok(potential.dimension())
    }
}

pub struct Evaluate(pub Vec<f64>);

impl Task for Evaluate {
    type Output = (f64, Vec<f64>);

    fn run(self, mut potential: impl Sampleable) -> Result<Self::Output, Error> {
        sgtula_core::Error::check_length("x", potential.dimension(), self.0.len())?;
        let mut subgradient = vec![0.0; self.0.len()];
        let value = potential.evaluate(&self.0, &mut subgradient);
        Ok((value.map_err(|error| Error::Potential(error.into()))?, subgradient))
    }
}

/// Shows progress and looks for Ctrl-C. What either raises stops the run.
pub struct Watch {
    report: Py<PyAny>,
    raised: Option<PyErr>,
}

impl Watch {
    pub fn new(report: Py<PyAny>) -> Self {
        Self { report, raised: None }
    }

    fn tell(&mut self, progress: impl for<'py> IntoPyObject<'py>) -> ControlFlow<()> {
        if self.raised.is_none() {
            let told = Python::attach(|py| {
                py.check_signals()?;
                self.report.call1(py, (progress,)).map(drop)
            });
            self.raised = told.err();
        }
        if self.raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// It leaves by the same way as the potential's own exceptions.
    fn check(self) -> Result<(), Error> {
        self.raised.map_or(Ok(()), |raised| Err(Error::Potential(raised.into())))
    }
}

/// An argument of `sample` or `minimize`. An error names it.
fn argument<'py, T: FromPyObjectOwned<'py>>(all: &Bound<'py, PyAny>, name: &str) -> PyResult<T> {
    named(name, &all.get_item(name)?)
}

fn start(arguments: &Bound<'_, PyAny>) -> PyResult<Start> {
    let around: Option<Bound<'_, PyBytes>> = argument(arguments, "x0")?;
    let around = around.map(|bytes| floats(bytes.as_bytes()));
    Ok(Start { around, spread: argument(arguments, "spread")? })
}

pub struct Sample {
    pub settings: Settings,
    directory: Option<PathBuf>,
    resumes: bool,
    watch: Watch,
}

/// The summary, the quantities' names, and the draws.
pub type Sampled<S = Summary> = (S, Vec<String>, Option<Py<PyByteArray>>);

impl Sample {
    pub fn new(given: &Bound<'_, PyAny>, watch: Watch) -> PyResult<Self> {
        let methods = [
            ("metropolis", Method::Metropolis),
            ("coordinatewise", Method::Coordinatewise),
            ("uniform", Method::Uniform),
            ("untamed", Method::Untamed),
        ];
        let preconditioners = [
            ("auto", Preconditioner::Auto),
            ("diagonal", Preconditioner::Diagonal),
            ("none", Preconditioner::None),
        ];
        let name = |name| argument::<String>(given, name);
        let settings = Settings {
            method: choose("method", &name("method")?, &methods)?,
            inverse_temperature: argument(given, "inverse_temperature")?,
            chains: argument(given, "chains")?,
            draws: argument(given, "draws")?,
            seed: argument(given, "seed")?,
            start: start(given)?,
            step_size: argument(given, "step_size")?,
            preconditioner: choose("preconditioner", &name("preconditioner")?, &preconditioners)?,
            min_warmup: argument(given, "min_warmup")?,
            thin: argument(given, "thin")?,
            max_thin: argument(given, "max_thin")?,
            attempts: argument(given, "attempts")?,
            keep: if argument(given, "keep_draws")? { Keep::Draws } else { Keep::Summaries },
            threads: argument(given, "threads")?,
        };
        Ok(Self {
            settings,
            directory: argument(given, "directory")?,
            resumes: argument(given, "resume")?,
            watch,
        })
    }
}

impl Task for Sample {
    type Output = Sampled;

    fn run(self, potential: impl Sampleable) -> Result<Sampled, Error> {
        let sampler = match &self.directory {
            Some(directory) if self.resumes => {
                Sampler::resume(&potential, self.settings, directory)
            }
            Some(directory) => Sampler::in_directory(&potential, self.settings, directory),
            None => Sampler::new(&potential, self.settings),
        };
        finish(sampler?, self.watch)
    }
}

fn finish(mut sampler: Sampler<'_>, mut watch: Watch) -> Result<Sampled, Error> {
    let summary =
        sampler.run_watched(|so_far| watch.tell((so_far.attempt, so_far.steps, so_far.draws)));
    // A checkpoint that could not be written matters more than why the run stopped.
    if !matches!(summary, Err(Error::File { .. })) {
        watch.check()?;
    }
    let summary = summary?;
    let draws = sampler.draws().map(|draws| {
        let [chains, count, quantities] = draws.shape();
        let size = quantities * size_of::<f64>();
        Python::attach(|py| {
            let array = PyByteArray::new_with(py, chains * count * size, |bytes| {
                let mut slots = bytes.chunks_exact_mut(size);
                let filled: Result<(), Error> = draws.for_each(0..quantities, |_, draw| {
                    if let Some(slot) = slots.next() {
                        slot.copy_from_slice(bytemuck::cast_slice(draw));
                    }
                    Ok(())
                });
                filled.map_err(super::exception)
            });
            array.map(Bound::unbind).map_err(|raised| Error::Potential(raised.into()))
        })
    });
    Ok((summary, sampler.names().collect(), draws.transpose()?))
}

pub struct Minimise {
    pub annealing: Annealing,
    watch: Watch,
}

impl Minimise {
    pub fn new(given: &Bound<'_, PyAny>, watch: Watch) -> PyResult<Self> {
        let annealing = Annealing {
            starts: argument(given, "starts")?,
            start: start(given)?,
            first_inverse_temperature: argument(given, "first_inverse_temperature")?,
            last_inverse_temperature: argument(given, "last_inverse_temperature")?,
            stage_steps: argument(given, "stage_steps")?,
            seed: argument(given, "seed")?,
            threads: argument(given, "threads")?,
        };
        Ok(Self { annealing, watch })
    }
}

impl Task for Minimise {
    type Output = Minimum;

    fn run(mut self, potential: impl Sampleable) -> Result<Minimum, Error> {
        let minimum = self.annealing.minimise_watched(&potential, |share| self.watch.tell(share));
        self.watch.check().and(minimum)
    }
}
