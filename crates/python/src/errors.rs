//! The library's errors as the exceptions of `deltaic.errors`.

use deltaic::{Error, Remedy};
use pyo3::prelude::*;

pub fn exception(error: Error) -> PyErr {
    Python::attach(|py| {
        let message = error.worded(|remedy| keyword(py, remedy));
        let details = (format!("{:?}", error.kind()), message, error.status(), error.body());
        let made =
            py.import("deltaic.errors").and_then(|errors| errors.call_method1("_make", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// A remedy as the keyword argument that makes it.
pub fn keyword(py: Python<'_>, remedy: Remedy<'_>) -> String {
    let call = (remedy.name(), remedy.argument());
    py.import("deltaic._remedies")
        .and_then(|remedies| remedies.call_method1("keyword", call)?.extract())
        .unwrap_or_else(|_| remedy.to_string())
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for deltaic::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}
