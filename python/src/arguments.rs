//! Reading arguments, with errors that name them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub fn named<'py, T: FromPyObjectOwned<'py>>(
    name: impl std::fmt::Display,
    value: &Bound<'py, PyAny>,
) -> PyResult<T> {
    value.extract::<T>().map_err(|error| {
        let cause = Into::<PyErr>::into(error).into_value(value.py());
        PyValueError::new_err(format!("{name} cannot be {value:?}: {cause}"))
    })
}

pub fn choose<T: Copy>(name: &str, given: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|choice| choice.0 == given).map(|choice| choice.1).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|choice| format!("'{}'", choice.0)).collect();
        PyValueError::new_err(format!("{name} must be one of {}, not '{given}'", words.join(", ")))
    })
}
