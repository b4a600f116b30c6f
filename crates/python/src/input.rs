//! Rows on their way into the library.

use std::path::PathBuf;
use std::sync::Mutex;

use deltaic::arrow::array::RecordBatchReader;
use deltaic::{Data, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::capsule::{arrow_exception, import_rows};
use crate::feed::Feed;
use crate::keywords::Keywords;
use crate::options::data_options;
use crate::runtime::wait_feeding;
use crate::scan::Scan;

/// Rows for one call.
#[pyclass(frozen, module = "deltaic._native")]
pub struct Input(Mutex<Option<(Data, Option<Feed>)>>);

#[pymethods]
impl Input {
    #[staticmethod]
    fn files(paths: Vec<PathBuf>, options: Keywords<'_>) -> PyResult<Self> {
        Self::new(
            paths.into_iter().map(Data::file).reduce(Data::chain).unwrap_or_else(Data::empty),
            options,
            None,
        )
    }

    /// A temporary file, whose name means nothing.
    #[staticmethod]
    fn pipe(path: PathBuf, options: Keywords<'_>) -> PyResult<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self::new(Data::pipe(&name, std::fs::File::open(&path)?), options, None)
    }

    #[staticmethod]
    fn ndjson(text: &[u8], options: Keywords<'_>) -> PyResult<Self> {
        Self::new(Data::ndjson(text), options, None)
    }

    /// Arrow data that is in memory already, and can therefore be read again after a conflict.
    #[staticmethod]
    fn frame(py: Python<'_>, frame: &Bound<'_, PyAny>, options: Keywords<'_>) -> PyResult<Self> {
        let reader = import_rows(frame)?;
        let schema = reader.schema();
        let batches =
            py.detach(|| reader.collect::<Result<Vec<_>, _>>()).map_err(arrow_exception)?;
        Self::new(Data::batches(schema, batches), options, None)
    }

    /// The rows of scans, which bring along the versions that they read.
    #[staticmethod]
    fn scans(
        py: Python<'_>,
        scans: Vec<(PyRef<'_, Scan>, Keywords<'_>)>,
        options: Keywords<'_>,
    ) -> PyResult<Self> {
        let mut parts = Vec::new();
        for (scan, scan_options) in scans {
            parts.push(Data::from(scan.start(py, scan_options)?));
        }
        let data = parts.into_iter().reduce(Data::chain).unwrap_or_else(Data::empty);
        Self::new(data, options, None)
    }

    /// The batches of `first`, then those of each item of `rest`.
    #[staticmethod]
    fn stream(
        first: &Bound<'_, PyAny>,
        rest: Py<PyIterator>,
        options: Keywords<'_>,
    ) -> PyResult<Self> {
        let (data, feed) = Feed::new(import_rows(first)?, rest);
        Self::new(data, options, Some(feed))
    }
}

impl Input {
    fn new(data: Data, options: Keywords<'_>, feed: Option<Feed>) -> PyResult<Self> {
        let data = data.options(data_options(&options)?);
        options.finish()?;
        Ok(Self(Mutex::new(Some((data, feed)))))
    }

    /// Runs the work that `start` makes of the rows.
    pub fn run<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        py: Python<'_>,
        start: impl FnOnce(Data) -> PyResult<F>,
    ) -> PyResult<T> {
        let taken = self.0.lock().ok().and_then(|mut input| input.take());
        let (data, feed) =
            taken.ok_or_else(|| PyValueError::new_err("the input was used before"))?;
        wait_feeding(py, feed, start(data)?)
    }
}
