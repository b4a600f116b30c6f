//! Giving columns their physical names and field ids.

use serde_json::{Map, Value};

use super::MappingMode;
use crate::field_keys::{COLUMN_ID, NESTED_IDS, PHYSICAL_NAME};
use crate::{DataType, Field, Result, Schema, bail};

/// Refuses a mapped schema in which a column could not be found in the files.
pub(super) fn check_complete(schema: &Schema, mode: MappingMode) -> Result<()> {
    for field in schema.all_fields() {
        let lacks_name = !field.metadata.contains_key(PHYSICAL_NAME);
        let lacks_id = mode == MappingMode::Id && field.column_id().is_none();
        if (lacks_name || lacks_id) && !field.is_in_user_type() {
            let name = &field.name;
            bail!(
                Corrupt,
                "the table uses column mapping, but `{name}` has no physical name or id"
            );
        }
    }
    Ok(())
}

/// The highest id that any column or element has.
pub(super) fn highest_id(schema: &Schema) -> i64 {
    let mut highest = 0;
    for field in schema.all_fields() {
        let nested = field.metadata.get(NESTED_IDS).and_then(Value::as_object);
        let ids = nested.into_iter().flat_map(Map::values).chain(field.metadata.get(COLUMN_ID));
        highest = ids.filter_map(Value::as_i64).fold(highest, i64::max);
    }
    highest
}

/// Names and numbers the columns that are new, counting up from `last_id`.
pub(super) fn assign(
    schema: &mut Schema,
    last_id: &mut i64,
    name: &mut dyn FnMut(&Field) -> String,
) {
    schema.for_each_field_mut(&mut |field| {
        if field.is_in_user_type() {
            return;
        }
        if !field.metadata.contains_key(PHYSICAL_NAME) {
            let physical = name(field);
            field.metadata.insert(PHYSICAL_NAME.into(), physical.into());
        }
        field.metadata.entry(COLUMN_ID).or_insert_with(|| next(last_id));
    });
}

/// Numbers array elements and map keys and values, as Iceberg needs.
pub(super) fn assign_nested(schema: &mut Schema, last_id: &mut i64) {
    schema.for_each_field_mut(&mut |field| {
        if field.is_in_user_type() {
            return;
        }
        let known = field.metadata.get(NESTED_IDS).and_then(Value::as_object);
        let mut ids = known.cloned().unwrap_or_default();
        number_elements(&field.data_type, field.physical_name(), &mut ids, last_id);
        if !ids.is_empty() {
            field.metadata.insert(NESTED_IDS.into(), ids.into());
        }
    });
}

fn number_elements(
    data_type: &DataType,
    path: &str,
    ids: &mut Map<String, Value>,
    last_id: &mut i64,
) {
    let names: &[&str] = match data_type {
        DataType::Array { .. } => &["element"],
        DataType::Map { .. } => &["key", "value"],
        _ => return,
    };
    for (name, child) in names.iter().zip(data_type.children()) {
        let path = format!("{path}.{name}");
        ids.entry(&path).or_insert_with(|| next(last_id));
        number_elements(child, &path, ids, last_id);
    }
}

fn next(last_id: &mut i64) -> Value {
    *last_id = last_id.saturating_add(1);
    (*last_id).into()
}
