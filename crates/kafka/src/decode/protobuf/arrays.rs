//! The values of Protobuf messages, as Arrow arrays.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use arrow::error::ArrowError;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};

type ArrowResult<T> = Result<T, ArrowError>;
type Messages<'a> = [Option<&'a DynamicMessage>];

/// The types that are being built, one within the other.
type Enclosing = Vec<MessageDescriptor>;

/// A column for each field. One that can be unset is then null, and any other has its default.
pub(super) fn of_fields(
    descriptor: &MessageDescriptor,
    rows: &Messages<'_>,
    enclosing: &mut Enclosing,
) -> ArrowResult<(Fields, Vec<ArrayRef>)> {
    enclosing.push(descriptor.clone());
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for field in descriptor.fields() {
        let is_set = |row: &&DynamicMessage| !field.supports_presence() || row.has_field(&field);
        let values: Vec<Option<Cow<'_, Value>>> =
            rows.iter().map(|row| Some(row.filter(is_set)?.get_field(&field))).collect();
        let values: Vec<_> = values.iter().map(Option::as_deref).collect();
        let column = of_field(&field, &values, enclosing)?;
        fields.push(Field::new(field.name(), column.data_type().clone(), true));
        columns.push(column);
    }
    enclosing.pop();
    Ok((fields.into(), columns))
}

fn of_field(
    field: &FieldDescriptor,
    values: &[Option<&Value>],
    enclosing: &mut Enclosing,
) -> ArrowResult<ArrayRef> {
    let nulls = Some(NullBuffer::from_iter(values.iter().map(Option::is_some)));
    if let Kind::Message(entry) = field.kind()
        && field.is_map()
    {
        let (mut lengths, mut pairs) = (Vec::new(), Vec::new());
        for map in values.iter().map(|value| value.and_then(Value::as_map)) {
            let start = pairs.len();
            pairs.extend(map.into_iter().flatten());
            pairs[start..].sort_by_key(|(key, _)| *key);
            lengths.push(pairs.len() - start);
        }
        let keys: Vec<Value> = pairs.iter().map(|(key, _)| (*key).clone().into()).collect();
        let keys: Vec<_> = keys.iter().map(Some).collect();
        let keys = of_kind(&entry.map_entry_key_field().kind(), &keys, enclosing)?;
        let items: Vec<_> = pairs.iter().map(|(_, value)| Some(*value)).collect();
        let items = of_kind(&entry.map_entry_value_field().kind(), &items, enclosing)?;
        let parts = [
            Field::new("key", keys.data_type().clone(), false),
            Field::new("value", items.data_type().clone(), true),
        ];
        let entries = StructArray::try_new(parts.into_iter().collect(), vec![keys, items], None)?;
        let entry = Field::new("entries", entries.data_type().clone(), false);
        let offsets = OffsetBuffer::from_lengths(lengths);
        return Ok(Arc::new(MapArray::try_new(entry.into(), offsets, entries, nulls, false)?));
    }
    if field.is_list() {
        let lists =
            || values.iter().map(|value| value.and_then(Value::as_list).unwrap_or_default());
        let items =
            of_kind(&field.kind(), &lists().flatten().map(Some).collect::<Vec<_>>(), enclosing)?;
        let item = Field::new_list_field(items.data_type().clone(), true);
        let offsets = OffsetBuffer::from_lengths(lists().map(<[Value]>::len));
        return Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, nulls)?));
    }
    of_kind(&field.kind(), values, enclosing)
}

fn of_kind(
    kind: &Kind,
    values: &[Option<&Value>],
    enclosing: &mut Enclosing,
) -> ArrowResult<ArrayRef> {
    fn each<'a, T>(
        values: &[Option<&'a Value>],
        get: impl Fn(&'a Value) -> Option<T>,
    ) -> impl Iterator<Item = Option<T>> {
        values.iter().map(move |value| value.and_then(&get))
    }
    Ok(match kind {
        Kind::Double => Arc::new(Float64Array::from_iter(each(values, Value::as_f64))),
        Kind::Float => Arc::new(Float32Array::from_iter(each(values, Value::as_f32))),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => {
            Arc::new(Int32Array::from_iter(each(values, Value::as_i32)))
        }
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => {
            Arc::new(Int64Array::from_iter(each(values, Value::as_i64)))
        }
        Kind::Uint32 | Kind::Fixed32 => {
            Arc::new(UInt32Array::from_iter(each(values, Value::as_u32)))
        }
        Kind::Uint64 | Kind::Fixed64 => {
            Arc::new(UInt64Array::from_iter(each(values, Value::as_u64)))
        }
        Kind::Bool => Arc::new(BooleanArray::from_iter(each(values, Value::as_bool))),
        Kind::String => Arc::new(StringArray::from_iter(each(values, Value::as_str))),
        Kind::Bytes => Arc::new(BinaryArray::from_iter(each(values, Value::as_bytes))),
        Kind::Enum(names) => {
            let name = |number: i32| {
                names.get_value(number).map_or(number.to_string(), |own| own.name().to_owned())
            };
            Arc::new(StringArray::from_iter(each(values, |value| value.as_enum_number().map(name))))
        }
        Kind::Message(descriptor) => of_messages(
            descriptor,
            &each(values, Value::as_message).collect::<Vec<_>>(),
            enclosing,
        )?,
    })
}

fn of_messages(
    descriptor: &MessageDescriptor,
    rows: &Messages<'_>,
    enclosing: &mut Enclosing,
) -> ArrowResult<ArrayRef> {
    let well_known = descriptor.full_name().strip_prefix("google.protobuf.");
    let is_wrapper = descriptor.parent_file().name() == "google/protobuf/wrappers.proto";
    if well_known == Some("Timestamp") {
        return timestamps(rows);
    }
    // These become JSON text: a column's type can neither contain itself nor be an empty struct.
    if (well_known.is_some() && !is_wrapper)
        || enclosing.contains(descriptor)
        || descriptor.fields().len() == 0
    {
        let json = rows.iter().map(|row| row.map(serde_json::to_string).transpose());
        let json = json.collect::<Result<StringArray, _>>();
        return Ok(Arc::new(json.map_err(|cause| ArrowError::JsonError(cause.to_string()))?));
    }
    let (fields, mut columns) = of_fields(descriptor, rows, enclosing)?;
    if is_wrapper {
        return Ok(columns.swap_remove(0));
    }
    let nulls = NullBuffer::from_iter(rows.iter().map(Option::is_some));
    Ok(Arc::new(StructArray::try_new(fields, columns, Some(nulls))?))
}

/// In microseconds, unless one has finer digits: the options then decide what becomes of those.
fn timestamps(rows: &Messages<'_>) -> ArrowResult<ArrayRef> {
    let nanos_of = |row: &DynamicMessage| {
        let seconds = row.get_field_by_number(1).and_then(|value| value.as_i64()).unwrap_or(0);
        let nanos = row.get_field_by_number(2).and_then(|value| value.as_i32()).unwrap_or(0);
        i128::from(seconds) * 1_000_000_000 + i128::from(nanos)
    };
    let nanos: Vec<_> = rows.iter().map(|row| row.map(nanos_of)).collect();
    let is_fine = nanos.iter().flatten().any(|nanos| nanos % 1000 != 0);
    let (unit, divisor) =
        if is_fine { (TimeUnit::Nanosecond, 1) } else { (TimeUnit::Microsecond, 1000) };
    let count = |nanos: i128| {
        i64::try_from(nanos / divisor)
            .map_err(|_| ArrowError::ComputeError("a timestamp is out of range".to_owned()))
    };
    let counts = nanos.into_iter().map(|nanos| nanos.map(count).transpose());
    let counts = counts.collect::<ArrowResult<Int64Array>>()?;
    arrow::compute::cast(&counts, &DataType::Timestamp(unit, Some("UTC".into())))
}
