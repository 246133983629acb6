//! A potential that is a Python function.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use sgtula_sampler::{Interval, Oracle, Potential, StepKey};

use super::floats;

/// `function(position, key)` takes a bytearray, which is its to keep, and returns the value and the
/// subgradient's bytes.
#[derive(Clone)]
pub struct Callback {
    pub function: Arc<Py<PyAny>>,
    pub supports: Arc<[Interval]>,
    pub oracle: Oracle,
    pub batch: Option<StepKey>,
}

impl Potential for Callback {
    type Error = PyErr;

    fn dimension(&self) -> usize {
        self.supports.len()
    }

    fn evaluate(&mut self, position: &[f64], subgradient: &mut [f64]) -> PyResult<f64> {
        Python::attach(|py| {
            let position = PyByteArray::new(py, bytemuck::cast_slice(position));
            let key = self.batch.map(|key| (key.seed, key.stream, key.step));
            let (value, bytes): (f64, Bound<'_, PyBytes>) =
                self.function.bind(py).call1((position, key))?.extract()?;
            subgradient.copy_from_slice(&floats(bytes.as_bytes()));
            Ok(value)
        })
    }

    fn oracle(&self) -> Oracle {
        self.oracle
    }

    fn select_batch(&mut self, key: StepKey) {
        self.batch = Some(key);
    }

    fn support(&self, coordinate: usize) -> Interval {
        self.supports[coordinate]
    }
}
