//! The library's errors as the exceptions of `deltaic.errors`.

use deltaic::Error;
use pyo3::prelude::*;

pub fn exception(error: Error) -> PyErr {
    Python::attach(|py| {
        let details =
            (format!("{:?}", error.kind()), error.to_string(), error.status(), error.body());
        let made =
            py.import("deltaic.errors").and_then(|errors| errors.call_method1("_make", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for deltaic::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}
