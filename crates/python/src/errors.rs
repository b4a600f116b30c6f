//! The library's errors as the exceptions of `deltaic.errors`.

use std::cell::RefCell;
use std::collections::HashMap;

use deltaic::{Error, Remedy};
use pyo3::prelude::*;

pub fn exception(error: Error) -> PyErr {
    Python::attach(|py| {
        let message = error.worded(|remedy| keyword(py, remedy));
        let details = (format!("{:?}", error.kind()), message, error.status(), error.body());
        let made =
            py.import("deltaic.errors").and_then(|errors| errors.call_method1("_make", details));
        match made {
            Ok(exception) => PyErr::from_value(exception),
            Err(failure) => failure,
        }
    })
}

/// A remedy as the keyword argument that makes it.
pub fn keyword(py: Python<'_>, remedy: Remedy<'_>) -> String {
    let call = (remedy.name(), remedy.argument());
    py.import("deltaic._remedies")
        .and_then(|remedies| remedies.call_method1("keyword", call)?.extract())
        .unwrap_or_else(|_| remedy.to_string())
}

/// Like [`keyword`], for the threads that write rejects, which may outlive the interpreter.
pub fn keyword_on_any_thread(remedy: Remedy<'_>) -> String {
    thread_local! {
        /// Many rejects have one remedy, and are not each to wait for the interpreter's lock.
        static KEYWORDS: RefCell<HashMap<String, String>> = RefCell::default();
    }
    let ask = |call: &String| Python::try_attach(|py| keyword(py, remedy)).unwrap_or(call.clone());
    KEYWORDS
        .with_borrow_mut(|known| known.entry(remedy.to_string()).or_insert_with_key(ask).clone())
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for deltaic::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}
