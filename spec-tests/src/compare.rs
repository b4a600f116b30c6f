//! Compares rows by their values, whatever Arrow encoding each side has.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, Schema, TimeUnit};
use serde_json::Value;

use crate::Result;

/// The columns' types and the sorted rows, each as a text that only equal ones share.
pub struct Rows {
    columns: Vec<String>,
    rows: Vec<String>,
}

impl Rows {
    /// The named `columns` of `batches`. The fields at `json_paths` are compared after parsing.
    pub fn new(
        schema: &Schema,
        batches: &[RecordBatch],
        columns: &[&str],
        json_paths: &[String],
    ) -> Result<Self> {
        let mut rows = Vec::new();
        for batch in batches {
            let mut texts = vec![String::new(); batch.num_rows()];
            for name in columns {
                let values = texts_of(batch.column(schema.index_of(name)?), name, json_paths)?;
                texts
                    .iter_mut()
                    .zip(values)
                    .for_each(|(row, value)| *row += &format!("{name}={value} "));
            }
            rows.extend(texts);
        }
        rows.sort_unstable();
        let typed = |name: &&str| {
            Ok(format!("{name}: {}", kind(schema.field_with_name(name)?.data_type())))
        };
        Ok(Self { columns: columns.iter().map(typed).collect::<Result<_>>()?, rows })
    }

    pub fn must_equal(&self, expected: &Self) -> Result<()> {
        if self.columns != expected.columns {
            return Err(
                format!("the columns are {:?}, not {:?}", self.columns, expected.columns).into()
            );
        }
        if self.rows.len() != expected.rows.len() {
            return Err(
                format!("there are {} rows, not {}", self.rows.len(), expected.rows.len()).into()
            );
        }
        match self.rows.iter().zip(&expected.rows).find(|(found, expected)| found != expected) {
            Some((found, expected)) => {
                Err(format!("a row is\n  {found}\nnot\n  {expected}").into())
            }
            None => Ok(()),
        }
    }
}

/// A type without what the comparison ignores: encoding, width, unit and nullability.
fn kind(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => kind(values),
        Utf8 | LargeUtf8 | Utf8View => "string".into(),
        Binary | LargeBinary | BinaryView => "binary".into(),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
            format!("decimal({scale})")
        }
        Timestamp(_, Some(_)) => "timestamp".into(),
        Timestamp(_, None) => "timestamp_ntz".into(),
        List(element) | LargeList(element) => format!("array<{}>", kind(element.data_type())),
        Struct(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|f| format!("{}: {}", f.name(), kind(f.data_type()))).collect();
            format!("struct<{}>", fields.join(", "))
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) => {
                format!("map<{}, {}>", kind(pair[0].data_type()), kind(pair[1].data_type()))
            }
            other => other.to_string(),
        },
        other if other.is_integer() => "integer".into(),
        other if other.is_floating() => "float".into(),
        other => other.to_string(),
    }
}

/// One text a row for the field at `path`.
fn texts_of(array: &ArrayRef, path: &str, json_paths: &[String]) -> Result<Vec<String>> {
    use DataType::*;
    let child =
        |array: &ArrayRef, name: &str| texts_of(array, &format!("{path}.{name}"), json_paths);
    let each = |text: &dyn Fn(usize) -> String| {
        (0..array.len())
            .map(|row| if array.is_null(row) { "null".into() } else { text(row) })
            .collect()
    };
    let integers = |scale: i128| -> Result<Vec<String>> {
        let values = cast(array, &Int64)?;
        Ok(each(&|row| {
            (i128::from(values.as_primitive::<Int64Type>().value(row)) * scale).to_string()
        }))
    };
    Ok(match array.data_type() {
        Null => vec!["null".into(); array.len()],
        Dictionary(_, values) => texts_of(&cast(array, values)?, path, json_paths)?,
        Utf8 | LargeUtf8 | Utf8View => {
            let (values, is_json) =
                (cast(array, &Utf8)?, json_paths.iter().any(|json| json == path));
            each(&|row| match values.as_string::<i32>().value(row) {
                text if is_json => serde_json::from_str(text).map_or_else(
                    |_| format!("not JSON {text:?}"),
                    |json| format!("json {}", plain_numbers(json)),
                ),
                text => format!("{text:?}"),
            })
        }
        Binary | LargeBinary | BinaryView => {
            let values = cast(array, &Binary)?;
            each(&|row| format!("{:02x?}", values.as_binary::<i32>().value(row)))
        }
        Float32 | Float64 => {
            let values = cast(array, &Float64)?;
            each(&|row| format!("{:?}", values.as_primitive::<Float64Type>().value(row)))
        }
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
            let values = cast(array, &Decimal128(38, *scale))?;
            each(&|row| values.as_primitive::<Decimal128Type>().value(row).to_string())
        }
        Timestamp(TimeUnit::Second, _) => integers(1_000_000_000)?,
        Timestamp(TimeUnit::Millisecond, _) => integers(1_000_000)?,
        Timestamp(TimeUnit::Microsecond, _) => integers(1_000)?,
        Struct(fields) => {
            let children = fields.iter().zip(array.as_struct().columns());
            let children = children
                .map(|(field, array)| child(array, field.name()))
                .collect::<Result<Vec<_>>>()?;
            each(&|row| {
                format!("({})", Vec::from_iter(children.iter().map(|c| c[row].as_str())).join(", "))
            })
        }
        LargeList(element) => texts_of(&cast(array, &List(element.clone()))?, path, json_paths)?,
        List(_) => {
            let list = array.as_list::<i32>();
            let (elements, ends) = (child(list.values(), "element")?, list.value_offsets());
            each(&|row| {
                format!("[{}]", elements[ends[row] as usize..ends[row + 1] as usize].join(", "))
            })
        }
        Map(..) => {
            let map = array.as_map();
            let (keys, values, ends) =
                (child(map.keys(), "key")?, child(map.values(), "value")?, map.value_offsets());
            each(&|row| {
                let places = ends[row] as usize..ends[row + 1] as usize;
                let mut entries =
                    Vec::from_iter(places.map(|at| format!("{}: {}", keys[at], values[at])));
                entries.sort_unstable();
                format!("{{{}}}", entries.join(", "))
            })
        }
        _ => integers(1)?,
    })
}

/// Makes `1.0` and `1` the same number, and sorts the keys.
fn plain_numbers(json: Value) -> Value {
    match json {
        Value::Array(items) => items.into_iter().map(plain_numbers).collect(),
        Value::Object(mut members) => {
            members.sort_keys();
            members.into_iter().map(|(key, value)| (key, plain_numbers(value))).collect()
        }
        Value::Number(ref number) if number.is_f64() => match number.as_f64() {
            Some(float) if float == float as i64 as f64 => (float as i64).into(),
            _ => json,
        },
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{
        BinaryArray, Decimal128Array, Float32Array, Float64Array, Int8Array, Int64Array,
        StringArray, StringViewArray, TimestampMicrosecondArray, TimestampMillisecondArray,
    };

    use super::*;

    fn are_equal(left: impl Array + 'static, right: impl Array + 'static, json: &[String]) -> bool {
        let rows = |array: ArrayRef| {
            let batch = RecordBatch::try_from_iter([("c", array)]).unwrap();
            Rows::new(&batch.schema(), &[batch], &["c"], json).unwrap()
        };
        rows(Arc::new(left)).must_equal(&rows(Arc::new(right))).is_ok()
    }

    #[test]
    fn encodings_and_order_are_ignored() {
        assert!(are_equal(Int8Array::from(vec![1, 2]), Int64Array::from(vec![2, 1]), &[]));
        assert!(are_equal(
            Float32Array::from(vec![f32::NAN]),
            Float64Array::from(vec![f64::NAN]),
            &[]
        ));
        assert!(are_equal(StringArray::from(vec!["a"]), StringViewArray::from(vec!["a"]), &[]));
        let (millis, micros) =
            (TimestampMillisecondArray::from(vec![1]), TimestampMicrosecondArray::from(vec![1000]));
        assert!(are_equal(millis, micros, &[]));
        let (spaced, sorted) = (
            StringArray::from(vec![r#"{"b": 1.0, "a": 2}"#]),
            StringArray::from(vec![r#"{"a":2,"b":1}"#]),
        );
        assert!(are_equal(spaced, sorted, &["c".into()]));
    }

    #[test]
    fn differences_in_meaning_are_found() {
        assert!(!are_equal(Int8Array::from(vec![1, 1, 2]), Int8Array::from(vec![1, 2, 2]), &[]));
        let null = || StringArray::from(vec![None::<&str>]);
        assert!(!are_equal(StringArray::from(vec![""]), null(), &[]));
        assert!(!are_equal(StringArray::from(vec!["null"]), null(), &["c".into()]));
        assert!(!are_equal(StringArray::from(vec!["a"]), BinaryArray::from(vec![&b"a"[..]]), &[]));
        let instant = || TimestampMicrosecondArray::from(vec![1]);
        assert!(!are_equal(instant(), instant().with_timezone("UTC"), &[]));
        let zero =
            |scale| Decimal128Array::from(vec![0]).with_precision_and_scale(9, scale).unwrap();
        assert!(!are_equal(zero(1), zero(2), &[]));
    }
}
