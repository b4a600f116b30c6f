//! The Arrow PyCapsule interface, by which rows pass between libraries without a copy.

use std::ffi::CStr;
use std::sync::Arc;

use deltaic::arrow::array::{
    Array, ArrayIterator, ArrayReader, AsArray, RecordBatch, RecordBatchIterator,
    RecordBatchOptions, RecordBatchReader, make_array,
};
use deltaic::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use deltaic::arrow::error::ArrowError;
use deltaic::arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use deltaic::arrow::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

use crate::errors::exception;
use crate::objects;

const STREAM: &CStr = c"arrow_array_stream";
const ARRAY: &CStr = c"arrow_array";
const SCHEMA: &CStr = c"arrow_schema";

pub fn arrow_exception(error: ArrowError) -> PyErr {
    exception(error.into())
}

/// The batches of another library.
pub type Imported = Box<dyn RecordBatchReader + Send>;

/// Takes the rows of an object with `__arrow_c_stream__` or `__arrow_c_array__`.
pub fn import_rows(source: &Bound<'_, PyAny>) -> PyResult<Imported> {
    let arrays = if source.hasattr("__arrow_c_stream__")? {
        import_stream(source)?
    } else {
        import_array(source)?
    };
    let DataType::Struct(fields) = arrays.field().data_type() else {
        return Err(PyTypeError::new_err(format!(
            "the data is one column of {}, not rows; put it in a table or a data frame",
            arrays.field().data_type()
        )));
    };
    let schema = Arc::new(Schema::new(fields.clone()));
    let batch_schema = schema.clone();
    let batches = arrays.map(move |rows| {
        let rows = rows?;
        // What lies under a null row is arbitrary: it becomes a row of nulls.
        let columns = rows.as_struct().flatten().1;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(batch_schema.clone(), columns, &options)
    });
    Ok(Box::new(RecordBatchIterator::new(batches, schema)))
}

#[allow(unsafe_code, reason = "the interface hands over a C struct")]
fn import_stream(source: &Bound<'_, PyAny>) -> PyResult<Box<dyn ArrayReader + Send>> {
    let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast();
    // SAFETY: a capsule of this name points to an ArrowArrayStream, and we keep the capsule alive.
    // The stream is moved out and marked as released, so the capsule's destructor leaves it alone.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
    Ok(Box::new(ArrayStreamReader::try_new(stream).map_err(arrow_exception)?))
}

#[allow(unsafe_code, reason = "the interface hands over C structs")]
fn import_array(source: &Bound<'_, PyAny>) -> PyResult<Box<dyn ArrayReader + Send>> {
    let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
        source.call_method0("__arrow_c_array__")?.extract()?;
    let schema_pointer = schema.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>();
    let array_pointer = array.pointer_checked(Some(ARRAY))?.cast();
    // SAFETY: capsules of these names point to an ArrowSchema and to an ArrowArray that it describes,
    // and we keep both alive. The array is moved out and marked as released.
    let data = unsafe {
        from_ffi(FFI_ArrowArray::from_raw(array_pointer.as_ptr()), schema_pointer.as_ref())
    };
    let array = make_array(data.map_err(arrow_exception)?);
    let field = Field::new("", array.data_type().clone(), true);
    Ok(Box::new(ArrayIterator::new([Ok(array)], field.into())))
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
