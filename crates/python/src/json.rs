//! What the library serialises: reports, which become dictionaries, and plans, which stay text.

use deltaic::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::PyString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::errors::OrRaise;

/// A report, with the keys that the command's `--json` has.
pub struct Report(String);

impl Report {
    pub fn of(value: &impl Serialize) -> PyResult<Self> {
        to_json(value).map(Self)
    }
}

impl<'py> IntoPyObject<'py> for Report {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        py.import("json")?.call_method1("loads", (self.0,))
    }
}

/// A plan, a task, a result or a prepared epoch, which Python hands on without looking inside.
pub struct Message<T>(pub T);

impl<T: DeserializeOwned> FromPyObject<'_, '_> for Message<T> {
    type Error = PyErr;

    fn extract(text: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let invalid = |cause| {
            Error::new(ErrorKind::InvalidInput, format!("an argument is not valid: {cause}"))
        };
        serde_json::from_str(text.extract()?).map(Self).map_err(invalid).or_raise()
    }
}

impl<'py, T: Serialize> IntoPyObject<'py> for Message<T> {
    type Target = PyString;
    type Output = Bound<'py, Self::Target>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(PyString::new(py, &to_json(&self.0)?))
    }
}

fn to_json(value: &impl Serialize) -> PyResult<String> {
    let failed = |cause: serde_json::Error| Error::new(ErrorKind::Internal, cause.to_string());
    serde_json::to_string(value).map_err(failed).or_raise()
}
