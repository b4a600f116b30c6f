//! The Arrow PyCapsule interface, by which rows pass between libraries without a copy.

use std::ffi::CStr;

use deltaic::arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use deltaic::arrow::datatypes::{Schema, SchemaRef};
use deltaic::arrow::error::ArrowError;
use deltaic::arrow::ffi::FFI_ArrowSchema;
use deltaic::arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

use crate::errors::exception;
use crate::objects;

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";

pub fn arrow_exception(error: ArrowError) -> PyErr {
    exception(error.into())
}

#[allow(unsafe_code, reason = "the interface hands over a C struct")]
pub fn import_stream(source: &Bound<'_, PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast();
    // SAFETY: a capsule of this name points to an ArrowArrayStream, and we keep the capsule alive.
    // The stream is moved out and marked as released, so the capsule's destructor leaves it alone.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
    RecordBatchStreamReader::try_new(stream).map_err(arrow_exception)
}

#[allow(unsafe_code, reason = "the interface hands over a C struct")]
pub fn import_schema(source: &Bound<'_, PyAny>) -> PyResult<Schema> {
    let capsule = source.call_method0("__arrow_c_schema__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>();
    // SAFETY: a capsule of this name points to an ArrowSchema, which lives as long as the capsule.
    Schema::try_from(unsafe { pointer.as_ref() }).map_err(arrow_exception)
}

pub fn export_stream(
    py: Python<'_>,
    reader: Box<dyn RecordBatchReader + Send>,
) -> PyResult<Bound<'_, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(reader), STREAM)
}

/// Rows in memory, which any Arrow library can take.
#[pyclass(frozen, module = "deltaic._native")]
pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Rows {
    pub fn none(schema: SchemaRef) -> Self {
        Self { schema, batches: Vec::new() }
    }
}

#[pymethods]
impl Rows {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.schema).map_err(arrow_exception)?;
        PyCapsule::new_with_value(py, schema, SCHEMA)
    }

    /// The interface lets a producer ignore the requested schema.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batches = self.batches.clone().into_iter().map(Ok);
        export_stream(py, Box::new(RecordBatchIterator::new(batches, self.schema.clone())))
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// The names of the columns.
    #[getter]
    fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// The rows as dictionaries of plain Python values.
    fn to_pylist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        objects::rows(py, &self.batches)
    }
}
