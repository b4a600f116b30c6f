//! A call's keyword arguments, which `deltaic._options` describes to mypy.

use std::time::Duration;

use deltaic::{Error, ErrorKind};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString};

use crate::errors::exception;

/// The keywords that have not been taken yet. One whose value is `None` counts as not given.
pub struct Keywords<'py>(Bound<'py, PyDict>);

impl<'py> FromPyObject<'_, 'py> for Keywords<'py> {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        given.cast::<PyDict>()?.copy().map(Self)
    }
}

impl<'py> Keywords<'py> {
    /// The fields of a dataclass.
    pub fn of_fields(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        object.getattr("__dict__")?.extract()
    }

    pub fn take<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        if value.is_none() {
            return Ok(None);
        }
        value.extract().map(Some).map_err(|cause: T::Error| {
            let cause: PyErr = cause.into();
            invalid(format!("`{name}` is not valid: {}", cause.value(self.0.py())))
        })
    }

    pub fn required<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.take(name)?.ok_or_else(|| invalid(format!("`{name}` must be given")))
    }

    pub fn text(&self, name: &str) -> PyResult<Option<String>> {
        self.take(name)
    }

    /// False unless it is given.
    pub fn flag(&self, name: &str) -> PyResult<bool> {
        Ok(self.take(name)?.unwrap_or(false))
    }

    pub fn duration(&self, name: &str) -> PyResult<Option<Duration>> {
        self.take(name)
    }

    /// One name or several.
    pub fn names(&self, name: &str) -> PyResult<Option<Vec<String>>> {
        Ok(self.take::<Names>(name)?.map(|names| names.0))
    }

    pub fn properties(&self, name: &str) -> PyResult<Vec<(String, String)>> {
        Ok(self.take::<Properties>(name)?.map(|properties| properties.0).unwrap_or_default())
    }

    /// Refuses a keyword that nobody took, as Python does.
    pub fn finish(self) -> PyResult<()> {
        match self.0.keys().iter().next() {
            Some(name) => {
                Err(PyTypeError::new_err(format!("unexpected keyword argument {name:?}")))
            }
            None => Ok(()),
        }
    }
}

pub fn invalid(message: impl Into<String>) -> PyErr {
    exception(Error::new(ErrorKind::InvalidInput, message.into()))
}

struct Names(Vec<String>);

impl FromPyObject<'_, '_> for Names {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if given.is_instance_of::<PyString>() {
            return Ok(Self(vec![given.extract()?]));
        }
        given.try_iter()?.map(|name| name?.extract()).collect::<PyResult<_>>().map(Self)
    }
}

/// A mapping whose values are text, numbers or booleans, all as the text that a table stores.
pub struct Properties(pub Vec<(String, String)>);

impl FromPyObject<'_, '_> for Properties {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let mut properties = Vec::new();
        for item in given.call_method0("items")?.try_iter()? {
            let (key, value): (String, Bound<'_, PyAny>) = item?.extract()?;
            let text = match value.cast::<PyBool>() {
                Ok(flag) => flag.is_true().to_string(),
                Err(_) => value.str()?.extract()?,
            };
            properties.push((key, text));
        }
        Ok(Self(properties))
    }
}

/// Calls a builder's setters with what was given.
pub trait Set: Sized {
    /// Calls it if there is a value.
    fn set<T>(self, value: Option<T>, setter: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => setter(self, value),
            None => self,
        }
    }

    /// Calls it with each of the names.
    fn set_each(self, names: Option<Vec<String>>, setter: impl Fn(Self, String) -> Self) -> Self {
        names.into_iter().flatten().fold(self, setter)
    }

    /// Calls it with each key and its value.
    fn set_pairs<V>(
        self,
        pairs: Vec<(String, V)>,
        setter: impl Fn(Self, String, V) -> Self,
    ) -> Self {
        pairs.into_iter().fold(self, |builder, (key, value)| setter(builder, key, value))
    }
}

impl<T> Set for T {}
