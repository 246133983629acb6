//! The step of the PyTorch optimisers: everything is read and checked, and then run without the GIL.

mod batch;
mod buffers;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod options;
mod parameters;
mod threads;
mod view;

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use sgtula_core::{SquaredNorm, TheoPouLa};
use sgtula_cpu::Cpu;

use batch::{Batch, Plan};
use options::{FOLD, Kind, Options, invalid};
use parameters::Host;
pub use parameters::PENDING;
use view::{Device, Reader};

pyo3::create_exception!(
    sgtula._native,
    NoRoom,
    pyo3::exceptions::PyMemoryError,
    "A GPU is out of memory, and the step has changed nothing."
);

/// Raises `ValueError` unless a step would accept the group's options.
#[pyfunction]
pub fn check_options(kind: &str, group: &Bound<'_, PyDict>) -> PyResult<()> {
    Options::read(Kind::named(kind)?, group).map(drop)
}

/// The factors on the momentum and on a step's first gradient, in folded mode.
#[pyfunction]
pub fn accumulation(beta1: f64) -> PyResult<(f64, f64)> {
    let factors =
        TheoPouLa { beta1, ..TheoPouLa::default() }.accumulation(FOLD).map_err(invalid)?;
    Ok((factors.keep, factors.gain))
}

/// What an optimiser keeps between steps, apart from its state.
#[pyclass(module = "sgtula._native")]
pub struct Engine {
    kind: Kind,
    reader: Reader,
    skipped: u64,
    #[cfg(feature = "cuda")]
    lists: cuda::Lists,
}

/// Where a batch runs.
enum Runner {
    Cpu(Arc<Cpu>),
    #[cfg(feature = "cuda")]
    Cuda(cuda::Queue),
}

#[pymethods]
impl Engine {
    #[new]
    fn new(kind: &str, host: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            kind: Kind::named(kind)?,
            reader: Reader::new(host)?,
            skipped: 0,
            #[cfg(feature = "cuda")]
            lists: cuda::Lists::default(),
        })
    }

    /// Steps every group. If it refuses anything, no value has changed.
    fn step<'py>(
        &mut self,
        host: &Bound<'py, PyAny>,
        groups: Vec<Bound<'py, PyDict>>,
        states: &Bound<'py, PyDict>,
        scaler: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<()> {
        let py = host.py();
        let options = groups.iter().map(|group| Options::read(self.kind, group));
        let options = options.collect::<PyResult<Vec<_>>>()?;
        let side = Host { object: host, reader: &self.reader, states };
        let parameters = parameters::find(&side, self.kind, &groups)?;
        let mut plan = Plan::new(&side, &options, &parameters)?;

        let scaler = match scaler {
            Some(scaler) if needs_host(&plan.batches) => {
                unscale(&mut plan, scaler)?;
                None
            }
            other => other,
        };
        let runners = plan.batches.iter().map(|batch| runner(&side, batch, scaler));
        let runners = runners.collect::<PyResult<Vec<_>>>()?;
        let batches = &plan.batches;
        // SAFETY: `plan` and `parameters` hold every tensor. As for PyTorch's own operations, it is
        // for the user to keep other threads off their values.
        #[allow(unsafe_code)]
        py.detach(|| unsafe { self.run(batches, &runners) })?;

        // No Python code runs from the step to the end of these records, so Ctrl-C cannot part them.
        for (parameter, copy) in &plan.held.copies {
            host.call_method1("copy_into", (parameter.call_method0("detach")?, copy))?;
        }
        // So that autograd refuses a graph that saved the old weights.
        host.call_method1(intern!(py, "increment_versions"), (&plan.written,))?;
        if self.kind == Kind::Folded {
            for state in states.values() {
                state.call_method1(intern!(py, "pop"), (intern!(py, PENDING), py.None()))?;
            }
        }
        for (state, number) in &plan.states {
            let batch = &batches[*number];
            if let Some(product) = batch.rule.next_beta1_product()
                && product != batch.beta1_product
            {
                state.set_item(intern!(py, "beta1_product"), product)?;
            }
        }
        for (group, options) in groups.iter().zip(&options) {
            group.set_item(intern!(py, "step"), options.key.step.wrapping_add(1))?;
        }
        #[cfg(feature = "cuda")]
        self.lists.trim(host, batches, &mut self.skipped)?;
        Ok(())
    }

    /// The coordinates left alone since the last call.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    fn take_skipped(&mut self, host: &Bound<'_, PyAny>) -> PyResult<u64> {
        #[cfg(feature = "cuda")]
        self.lists.collect(host, &mut self.skipped)?;
        Ok(std::mem::take(&mut self.skipped))
    }
}

impl Engine {
    /// Nothing else may use or free the batches' buffers until their steps have ended.
    #[allow(unsafe_code)]
    unsafe fn run(&mut self, batches: &[Batch], runners: &[Runner]) -> PyResult<()> {
        let work = || batches.iter().zip(runners);
        // What can fail for want of memory comes before any change.
        #[cfg(feature = "cuda")]
        for (batch, runner) in work() {
            if let Runner::Cuda(queue) = runner {
                // SAFETY: as the caller vouches.
                unsafe { self.lists.bind(queue, batch) }.map_err(cuda::not_begun)?;
            }
        }
        let mut norm = None;
        if shares_norm(batches) {
            let total = norm.insert(SquaredNorm::default());
            for (batch, runner) in work().filter(|(batch, _)| batch.rule.is_uniform()) {
                let part = match runner {
                    Runner::Cpu(cpu) => {
                        let sum = if batch.is_f64 { cpu::norm::<f64> } else { cpu::norm::<f32> };
                        // SAFETY: as the caller vouches, and in the batch's precision.
                        unsafe { sum(cpu, batch) }.map_err(invalid)?
                    }
                    #[cfg(feature = "cuda")]
                    Runner::Cuda(queue) => {
                        self.lists.norm(queue, batch).map_err(cuda::not_begun)?
                    }
                };
                *total = *total + part;
            }
        }
        for (batch, runner) in work() {
            match runner {
                Runner::Cpu(cpu) => {
                    let step = if batch.is_f64 { cpu::step::<f64> } else { cpu::step::<f32> };
                    // SAFETY: as above.
                    let skipped = unsafe { step(cpu, batch, norm.as_ref()) };
                    self.skipped += skipped.map_err(invalid)? as u64;
                }
                #[cfg(feature = "cuda")]
                Runner::Cuda(queue) => {
                    self.lists.step(queue, batch, norm.as_ref()).map_err(cuda::failed)?
                }
            }
        }
        Ok(())
    }
}

#[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
fn runner(
    host: &Host<'_, '_>,
    batch: &Batch,
    scaler: Option<&Bound<'_, PyAny>>,
) -> PyResult<Runner> {
    match batch.device {
        Device::Cpu => {
            let threads = host.object.call_method0(intern!(host.object.py(), "threads"))?;
            let parallel = host.object.getattr(intern!(host.object.py(), "openmp"))?;
            // SAFETY: the host has it from PyTorch's libraries, which are never unloaded.
            #[allow(unsafe_code)]
            Ok(Runner::Cpu(unsafe {
                threads::shared_cpu(threads.extract()?, parallel.extract()?)
            }?))
        }
        #[cfg(feature = "cuda")]
        Device::Cuda(ordinal) => cuda::Queue::new(host, ordinal, scaler, batch).map(Runner::Cuda),
    }
}

fn shares_norm(batches: &[Batch]) -> bool {
    batches.iter().filter(|batch| batch.rule.is_uniform()).count() > 1
}

/// Whether the host has to know if a loss scaler skips this step. A GPU can decide that by itself
/// once no bias correction depends on it.
fn needs_host(batches: &[Batch]) -> bool {
    shares_norm(batches)
        || batches.iter().any(|batch| batch.device == Device::Cpu || batch.beta1_product != 0.0)
}

/// Empties the plan if the gradients have overflowed, and otherwise has it undo their scale.
fn unscale(plan: &mut Plan<'_>, scaler: &Bound<'_, PyAny>) -> PyResult<()> {
    let Some(scale) = scaler.call_method0("on_host")?.extract::<Option<f64>>()? else {
        *plan = Plan::default();
        return Ok(());
    };
    plan.batches.iter_mut().try_for_each(|batch| {
        *batch.rule.gradient_scale() /= scale;
        batch.rule.check().map_err(|error| {
            pyo3::exceptions::PyValueError::new_err(format!(
                "the loss scale is {scale:e}, and {error}"
            ))
        })
    })
}
