//! The columns of a checkpoint, and the way between them and the actions that name no data file.
//!
//! Those actions are few, so they go through their JSON form and share its rules.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, ListArray, RecordBatch,
    StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{Field, Int32Type, Int64Type, SchemaRef};
use deltaic_protocol::{Action, Result, bail, err};
use serde_json::{Map, Value};

use crate::index::builder::map_array;
use crate::index::columns::{field, string_map};

pub(super) fn group(name: &str, fields: Vec<Field>) -> Field {
    Field::new_struct(name, fields, true)
}

fn strings(name: &str) -> Field {
    Field::new_list(name, field("element", Utf8), true)
}

/// The header's columns. The first field of each is one that its action always has.
pub(super) fn header_fields() -> Vec<Field> {
    let metadata = vec![
        field("id", Utf8),
        field("name", Utf8),
        field("description", Utf8),
        group("format", vec![field("provider", Utf8), string_map("options")]),
        field("schemaString", Utf8),
        strings("partitionColumns"),
        string_map("configuration"),
        field("createdTime", Int64),
    ];
    let protocol = vec![
        field("minReaderVersion", Int32),
        field("minWriterVersion", Int32),
        strings("readerFeatures"),
        strings("writerFeatures"),
    ];
    let txn = vec![field("appId", Utf8), field("version", Int64), field("lastUpdated", Int64)];
    let domain =
        vec![field("domain", Utf8), field("configuration", Utf8), field("removed", Boolean)];
    vec![
        group("metaData", metadata),
        group("protocol", protocol),
        group("txn", txn),
        group("domainMetadata", domain),
    ]
}

/// The columns that only a V2 checkpoint has, in the same manner.
pub(super) fn v2_fields() -> Vec<Field> {
    let sidecar = vec![
        field("path", Utf8),
        field("sizeInBytes", Int64),
        field("modificationTime", Int64),
        string_map("tags"),
    ];
    let metadata = vec![field("version", Int64), string_map("tags")];
    vec![group("checkpointMetadata", metadata), group("sidecar", sidecar)]
}

/// The columns of file actions in a checkpoint that has none. Spark cannot do without them.
pub(super) fn bare_file_fields() -> Vec<Field> {
    let add = vec![
        field("path", Utf8),
        string_map("partitionValues"),
        field("size", Int64),
        field("modificationTime", Int64),
        field("dataChange", Boolean),
    ];
    let remove =
        vec![field("path", Utf8), field("deletionTimestamp", Int64), field("dataChange", Boolean)];
    vec![group("add", add), group("remove", remove)]
}

/// The actions in a batch of [`header_fields`] and [`v2_fields`].
pub(super) fn to_actions(batch: &RecordBatch) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        for row in 0..batch.num_rows() {
            if column.is_valid(row) && column.as_struct().column(0).is_valid(row) {
                let line = Map::from_iter([(field.name().clone(), to_json(column, row))]);
                actions.extend(Action::parse_line(Value::Object(line).to_string().as_bytes())?);
            }
        }
    }
    Ok(actions)
}

fn to_json(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        Utf8 => array.as_string::<i32>().value(row).into(),
        Int32 => array.as_primitive::<Int32Type>().value(row).into(),
        Int64 => array.as_primitive::<Int64Type>().value(row).into(),
        Boolean => array.as_boolean().value(row).into(),
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|item| to_json(&items, item)).collect()
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let keys = entries.column(0).as_string::<i32>();
            (0..keys.len()).map(|at| (keys.value(at), to_json(entries.column(1), at))).collect()
        }
        DataType::Struct(fields) => std::iter::zip(fields, array.as_struct().columns())
            .filter(|(_, column)| column.is_valid(row))
            .map(|(field, column)| (field.name().as_str(), to_json(column, row)))
            .collect(),
        _ => Value::Null,
    }
}

/// One row for each of `actions`, none of which names a data file.
pub(super) fn from_actions(schema: &SchemaRef, actions: &[Action]) -> Result<RecordBatch> {
    let to_value = |action: &Action| {
        let mut line = Vec::new();
        action.write_line(&mut line);
        serde_json::from_slice(&line).map_err(|cause| err!(Internal, "{cause}"))
    };
    let lines: Vec<Value> = actions.iter().map(to_value).collect::<Result<_>>()?;
    let columns = schema.fields().iter().map(|field| {
        from_json(field, &lines.iter().map(|line| &line[field.name()]).collect::<Vec<_>>())
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

fn from_json(field: &Field, values: &[&Value]) -> Result<ArrayRef> {
    let each = || values.iter().copied();
    if each().all(Value::is_null) {
        return Ok(arrow::array::new_null_array(field.data_type(), values.len()));
    }
    let valid = NullBuffer::from_iter(each().map(|value| !value.is_null()));
    Ok(match field.data_type() {
        Utf8 => Arc::new(each().map(Value::as_str).collect::<StringArray>()),
        Int32 => Arc::new(each().map(|v| v.as_i64()?.try_into().ok()).collect::<Int32Array>()),
        Int64 => Arc::new(each().map(Value::as_i64).collect::<Int64Array>()),
        Boolean => Arc::new(each().map(Value::as_bool).collect::<BooleanArray>()),
        DataType::List(element) => {
            let items: Vec<_> = each().filter_map(Value::as_array).flatten().collect();
            let offsets =
                OffsetBuffer::from_lengths(each().map(|v| v.as_array().map_or(0, Vec::len)));
            let items = from_json(element, &items)?;
            Arc::new(ListArray::try_new(element.clone(), offsets, items, Some(valid))?)
        }
        DataType::Map(..) => {
            let entries = || each().filter_map(Value::as_object).flatten();
            let keys: StringArray = entries().map(|(key, _)| Some(key)).collect();
            let items: StringArray = entries().map(|(_, value)| value.as_str()).collect();
            let lengths = each().map(|value| value.as_object().map_or(0, Map::len)).collect();
            map_array(field, Arc::new(keys), Arc::new(items), lengths, valid)?
        }
        DataType::Struct(fields) => {
            let children = fields.iter().map(|child| {
                from_json(child, &each().map(|value| &value[child.name()]).collect::<Vec<_>>())
            });
            let children = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), children, Some(valid))?)
        }
        other => bail!(Internal, "a checkpoint's header has no column of type {other}"),
    })
}
