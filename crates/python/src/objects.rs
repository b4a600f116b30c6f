//! Arrow values as plain Python objects, for users who have no Arrow library.

use deltaic::arrow::array::{Array, AsArray, RecordBatch, StructArray};
use deltaic::arrow::datatypes::*;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

type Values<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

pub fn rows<'py>(py: Python<'py>, batches: &[RecordBatch]) -> PyResult<Bound<'py, PyList>> {
    let rows = PyList::empty(py);
    for batch in batches {
        py.check_signals()?;
        values(py, &StructArray::from(batch.clone()))?
            .into_iter()
            .try_for_each(|row| rows.append(row))?;
    }
    Ok(rows)
}

/// Converts an array of one of the types that a scan returns.
fn values<'py>(py: Python<'py>, array: &dyn Array) -> Values<'py> {
    let each = |value: &dyn Fn(usize) -> PyResult<Bound<'py, PyAny>>| -> Values<'py> {
        (0..array.len())
            .map(|row| if array.is_null(row) { Ok(py.None().into_bound(py)) } else { value(row) })
            .collect()
    };
    macro_rules! plain {
        ($array:expr) => {{
            let array = $array;
            each(&|row| array.value(row).into_bound_py_any(py))
        }};
    }
    match array.data_type() {
        DataType::Null => each(&|_| Ok(py.None().into_bound(py))),
        DataType::Boolean => plain!(array.as_boolean()),
        DataType::Int8 => plain!(array.as_primitive::<Int8Type>()),
        DataType::Int16 => plain!(array.as_primitive::<Int16Type>()),
        DataType::Int32 => plain!(array.as_primitive::<Int32Type>()),
        DataType::Int64 => plain!(array.as_primitive::<Int64Type>()),
        DataType::Float32 => plain!(array.as_primitive::<Float32Type>()),
        DataType::Float64 => plain!(array.as_primitive::<Float64Type>()),
        DataType::Utf8 => plain!(array.as_string::<i32>()),
        DataType::Binary => plain!(array.as_binary::<i32>()),
        DataType::Decimal128(..) => {
            let decimal = py.import("decimal")?.getattr("Decimal")?;
            each(&|row| {
                decimal.call1((array.as_primitive::<Decimal128Type>().value_as_string(row),))
            })
        }
        DataType::Date32 => {
            let module = py.import("datetime")?;
            let epoch = module.call_method1("date", (1970, 1, 1))?;
            let delta = module.getattr("timedelta")?;
            each(&|row| epoch.add(delta.call1((array.as_primitive::<Date32Type>().value(row),))?))
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let module = py.import("datetime")?;
            let utc = module.getattr("timezone")?.getattr("utc")?;
            let epoch = module
                .call_method1("datetime", (1970, 1, 1, 0, 0, 0, 0, zone.as_ref().map(|_| utc)))?;
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            let delta = module.getattr("timedelta")?;
            each(&|row| epoch.add(delta.call1((0, 0, micros.value(row)))?))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let elements = values(py, list.values())?;
            let offsets = list.value_offsets();
            each(&|row| {
                PyList::new(py, &elements[offsets[row] as usize..offsets[row + 1] as usize])
                    .map(Bound::into_any)
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let keys = values(py, map.keys())?;
            let items = values(py, map.values())?;
            let offsets = map.value_offsets();
            each(&|row| {
                let places = offsets[row] as usize..offsets[row + 1] as usize;
                let entries = places.map(|at| (&keys[at], &items[at]));
                // A list or a dictionary cannot be a dictionary's key.
                if map.key_type().is_nested() {
                    PyList::new(py, entries).map(Bound::into_any)
                } else {
                    dictionary(py, entries)
                }
            })
        }
        DataType::Struct(fields) => {
            let names: Vec<_> =
                fields.iter().map(|field| PyString::new(py, field.name()).into_any()).collect();
            let columns = array.as_struct().columns().iter().map(|column| values(py, column));
            let columns = columns.collect::<PyResult<Vec<_>>>()?;
            each(&|row| dictionary(py, names.iter().zip(columns.iter().map(|column| &column[row]))))
        }
        other => {
            Err(PyTypeError::new_err(format!("{other} has no plain Python form; use to_arrow()")))
        }
    }
}

fn dictionary<'a, 'py: 'a>(
    py: Python<'py>,
    mut entries: impl Iterator<Item = (&'a Bound<'py, PyAny>, &'a Bound<'py, PyAny>)>,
) -> PyResult<Bound<'py, PyAny>> {
    let dictionary = PyDict::new(py);
    entries.try_for_each(|(key, value)| dictionary.set_item(key, value))?;
    Ok(dictionary.into_any())
}
