//! Finds values that Arrow lets an array hold although its type forbids them.
//!
//! A decimal with too many digits would be stored as another number. A malformed variant would
//! fail every reader of its file, and a map that has a key twice fails some.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Decimal128Type;
use arrow::util::display::array_value_to_string;
use deltaic_expr::repeated_key;
use deltaic_protocol::{DataType, Result, bail, err};
use parquet_variant::Variant;

use crate::cast::{hide, used_values};
use crate::rules::abridged;

/// Whether [`validate`] has anything to look at in this type.
pub(crate) fn needs_validation(data_type: &DataType) -> bool {
    data_type.any(&|inner| {
        matches!(inner, DataType::Decimal { .. } | DataType::Variant | DataType::Map { .. })
    })
}

/// Checks an array of `data_type`'s canonical Arrow type.
pub(crate) fn validate(array: &ArrayRef, data_type: &DataType) -> Result<()> {
    match data_type {
        _ if !needs_validation(data_type) => Ok(()),
        DataType::Decimal { precision, .. } => {
            Ok(array.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)?)
        }
        DataType::Struct(schema) => {
            for (child, field) in array.as_struct().columns().iter().zip(&schema.fields) {
                if needs_validation(&field.data_type) {
                    validate(&hide(child, array.nulls())?, &field.data_type)?;
                }
            }
            Ok(())
        }
        DataType::Array { element, .. } => {
            let list = array.as_list::<i32>();
            validate(&used_values(list.offsets(), list.nulls(), list.values())?.1, element)
        }
        DataType::Map { key, value, .. } => {
            let map = array.as_map();
            let (offsets, keys) = used_values(map.offsets(), map.nulls(), map.keys())?;
            if let Some(position) = repeated_key(&keys, &offsets)? {
                let shown = abridged(&array_value_to_string(&keys, position)?);
                bail!(InvalidData, "a map has the key {shown} twice; keep one of its values");
            }
            validate(&keys, key)?;
            validate(&used_values(map.offsets(), map.nulls(), map.values())?.1, value)
        }
        // Only a variant is left.
        _ => {
            let metadata = array.as_struct().column(0).as_binary::<i32>();
            let values = array.as_struct().column(1).as_binary::<i32>();
            for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
                Variant::try_new(metadata.value(row), values.value(row))
                    .map_err(|cause| err!(InvalidData, "a variant is malformed: {cause}"))?;
            }
            Ok(())
        }
    }
}
