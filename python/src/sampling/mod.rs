//! The sampler. Arrays come and go as the bytes of `f64`, so the module is tied to no build of NumPy.

mod callback;
mod model;
mod tasks;

use std::io;
use std::sync::Arc;

use pyo3::exceptions::{PyFileExistsError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};
use sgtula_sampler::potentials::{DoubleWell, GinzburgLandau};
use sgtula_sampler::{Error, Interval, Oracle, Summary};

use crate::arguments::choose;
use callback::Callback;
use model::{Magnitudes, Model, Regression, Task};
use tasks::{Dimension, Evaluate, Minimise, Sample, Sampled, Watch};

type Array<'py> = Bound<'py, PyByteArray>;

/// A potential whose data have been checked.
#[pyclass(frozen, module = "sgtula._native")]
pub struct Potential {
    model: Model,
    #[pyo3(get)]
    dimension: usize,
}

#[pymethods]
impl Potential {
    /// `bounds` has each coordinate's lower and upper one.
    #[staticmethod]
    fn callback(function: Py<PyAny>, bounds: &[u8], oracle: &str) -> PyResult<Self> {
        let oracles = [
            ("exact", Oracle::Exact),
            ("subgradient", Oracle::SubgradientOnly),
            ("minibatch", Oracle::Minibatch),
        ];
        let bounds = floats(bounds);
        let supports = bounds.as_chunks().0.iter().map(|&[lower, upper]| Interval { lower, upper });
        Self::new(Model::Callback(Callback {
            function: Arc::new(function),
            supports: supports.collect(),
            oracle: choose("oracle", oracle, &oracles)?,
            batch: None,
        }))
    }

    #[staticmethod]
    fn double_well(dimension: usize) -> PyResult<Self> {
        Self::new(Model::DoubleWell(DoubleWell { dimension }))
    }

    #[staticmethod]
    fn ginzburg_landau(
        shape: [usize; 3],
        quadratic: f64,
        quartic: f64,
        coupling: f64,
    ) -> PyResult<Self> {
        let lattice = GinzburgLandau::new(shape, quadratic, quartic, coupling);
        Self::new(Model::GinzburgLandau(lattice.map_err(exception)?))
    }

    #[staticmethod]
    fn lasso(predictors: &[u8], responses: &[u8], strength: f64) -> PyResult<Self> {
        Self::new(Model::Lasso(regression(predictors, responses, strength)))
    }

    #[staticmethod]
    fn logistic(predictors: &[u8], responses: &[u8], strength: f64) -> PyResult<Self> {
        Self::new(Model::Logistic(regression(predictors, responses, strength)))
    }

    #[staticmethod]
    fn phase_retrieval(
        real: &[u8],
        imaginary: Option<&[u8]>,
        magnitudes: &[u8],
        strength: f64,
    ) -> PyResult<Self> {
        let (real, imaginary, magnitudes) =
            (floats(real), imaginary.map(floats), floats(magnitudes));
        let data = Magnitudes { real, imaginary, magnitudes, strength, reference: Vec::new() };
        Self::new(Model::PhaseRetrieval(data.with_spectral_reference().map_err(exception)?))
    }

    #[staticmethod]
    fn deblurring(
        shape: [usize; 2],
        observed: &[u8],
        blur: f64,
        noise: f64,
        strength: f64,
    ) -> PyResult<Self> {
        Self::new(Model::Deblurring { shape, observed: floats(observed), blur, noise, strength })
    }

    fn evaluate<'py>(&self, py: Python<'py>, position: &[u8]) -> PyResult<(f64, Array<'py>)> {
        let (value, subgradient) = self.model.run(Evaluate(floats(position))).map_err(exception)?;
        Ok((value, array(py, &subgradient)))
    }

    fn sample<'py>(
        &self,
        arguments: &Bound<'py, PyAny>,
        report: Py<PyAny>,
    ) -> PyResult<Sampled<Bound<'py, PyDict>>> {
        let (py, task) = (arguments.py(), Sample::new(arguments, Watch::new(report))?);
        let (summary, names, draws) = self.run(py, task.settings.threads, task)?;
        Ok((describe(py, &summary)?, names, draws))
    }

    /// Returns the point, its value, each start's best value, and the count of evaluations.
    fn minimize<'py>(
        &self,
        arguments: &Bound<'py, PyAny>,
        report: Py<PyAny>,
    ) -> PyResult<(Array<'py>, f64, Array<'py>, u64)> {
        let (py, task) = (arguments.py(), Minimise::new(arguments, Watch::new(report))?);
        let found = self.run(py, task.annealing.threads, task)?;
        Ok((array(py, &found.position), found.value, array(py, &found.values), found.evaluations))
    }
}

impl Potential {
    fn new(model: Model) -> PyResult<Self> {
        Ok(Self { dimension: model.run(Dimension).map_err(exception)?, model })
    }

    fn run<T: Task<Output: Send> + Send>(
        &self,
        py: Python<'_>,
        threads: Option<usize>,
        task: T,
    ) -> PyResult<T::Output> {
        // Winning the GIL back from a busy thread takes 5 ms, which each evaluation would pay.
        let keeps_gil = matches!(self.model, Model::Callback(_)) && threads == Some(1);
        let output =
            if keeps_gil { self.model.run(task) } else { py.detach(|| self.model.run(task)) };
        output.map_err(exception)
    }
}

fn regression(predictors: &[u8], responses: &[u8], strength: f64) -> Regression {
    Regression { predictors: floats(predictors), responses: floats(responses), strength }
}

fn describe<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Bound<'py, PyDict>> {
    let rows = summary.statistics.iter().flat_map(|it| {
        let [low, median, high] = it.quantiles;
        [
            it.mean,
            it.sd,
            low,
            median,
            high,
            it.mcse_mean,
            it.mcse_sd,
            it.ess_bulk,
            it.ess_tail,
            it.r_hat,
        ]
    });
    let fields = PyDict::new(py);
    fields.set_item("statistics", array(py, &rows.collect::<Vec<_>>()))?;
    fields
        .set_item("problems", Vec::from_iter(summary.problems.iter().map(ToString::to_string)))?;
    fields.set_item("bias", summary.bias)?;
    fields.set_item("thin", summary.thin)?;
    fields.set_item("attempts", summary.attempts)?;
    fields.set_item("evaluations", summary.evaluations)?;
    fields.set_item("warmup", summary.warmup)?;
    fields.set_item("step_size", summary.step_size)?;
    fields.set_item("acceptance", summary.acceptance)?;
    fields.set_item("undefined", summary.undefined)?;
    Ok(fields)
}

fn floats(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect()
}

fn array<'py>(py: Python<'py>, values: &[f64]) -> Array<'py> {
    PyByteArray::new(py, bytemuck::cast_slice(values))
}

/// What Python raised comes back as it was, with its traceback.
fn exception(error: impl Into<Error>) -> PyErr {
    let error = match error.into() {
        Error::Potential(cause) => match cause.downcast::<PyErr>() {
            Ok(raised) => return *raised,
            Err(cause) => Error::Potential(cause),
        },
        other => other,
    };
    let message = error.to_string();
    let message = message.replace("SG-TULAc or SG-TULAu", "'coordinatewise' or 'uniform'");
    match error {
        Error::Invalid(_)
        | Error::NeedsValues
        | Error::NotRepeatable
        | Error::StartOutsideSupport { .. }
        | Error::NoStart
        | Error::CannotResume { .. } => PyValueError::new_err(message),
        Error::OutOfMemory => PyMemoryError::new_err(message),
        Error::Exists { .. } => PyFileExistsError::new_err(message),
        Error::File { cause, .. } => io::Error::new(cause.kind(), message).into(),
        _ => PyRuntimeError::new_err(message),
    }
}
