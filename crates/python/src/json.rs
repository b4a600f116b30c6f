//! Arguments and reports as JSON text.

use deltaic::{Error, ErrorKind, Result};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::errors::OrRaise;

/// An argument that arrives as JSON text.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> FromPyObject<'_, '_> for Json<T> {
    type Error = PyErr;

    fn extract(text: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let invalid = |cause| {
            Error::new(ErrorKind::InvalidInput, format!("an argument is not valid: {cause}"))
        };
        serde_json::from_str(text.extract()?).map(Self).map_err(invalid).or_raise()
    }
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::new(ErrorKind::Internal, cause.to_string()))
}

/// Calls a builder's setter if there is a value for it.
pub trait Set: Sized {
    fn set<T>(self, value: Option<T>, setter: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => setter(self, value),
            None => self,
        }
    }
}

impl<T> Set for T {}
