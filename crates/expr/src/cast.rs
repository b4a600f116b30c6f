//! Spark's ANSI casts: a value that does not fit is an error, never a wrapped number or a null.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::DataType as ArrowType;
use deltaic_protocol::{DataType, Result, ResultExt, Schema, bail};

use crate::arrays::with_nulls_of;
use crate::calendar::Zone;
use crate::cast_cells::cast_cells;
use crate::coerce::{as_decimal, is_floating, is_nested, is_temporal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Into a column: structs go by name, and numbers are not taken for booleans or timestamps.
    Store,
    /// `CAST`: structs go by position.
    Explicit,
    /// `TRY_CAST`: what does not fit is null.
    Try,
}

/// Casts an array of any Arrow flavour to the canonical type of `to`, as assigning it to a column
/// does. Overflow and malformed text are errors; fractions are cut or rounded as in Spark. Fields of
/// structs are matched by name, and missing ones are null.
pub fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if *array.data_type() == to.to_arrow() {
        return Ok(array.clone());
    }
    let from = match (DataType::from_arrow(array.data_type())?, to) {
        // Only the field that held the array could say that it is a variant.
        (DataType::Struct(_), DataType::Variant) => DataType::Variant,
        (from, _) => from,
    };
    check(&from, to, Mode::Store)?;
    let strict = CastOptions { safe: false, ..Default::default() };
    convert(
        &cast_with_options(array, &from.to_arrow(), &strict)?,
        &from,
        to,
        Mode::Store,
        Zone::UTC,
    )
}

/// Refuses a cast that no value could pass.
pub(crate) fn check(from: &DataType, to: &DataType, mode: Mode) -> Result<()> {
    use DataType::*;
    let possible = match (from, to) {
        (Void, _) | (Variant, Variant) => true,
        (Variant, to) if !is_nested(to) && *to != Void => mode != Mode::Store,
        (Struct(from), Struct(to)) => {
            for (source, target) in field_sources(from, to, mode)?.into_iter().zip(&to.fields) {
                if let Some(source) = source {
                    check(&from.fields[source].data_type, &target.data_type, mode)?;
                }
            }
            true
        }
        (Array { element: from, .. }, Array { element: to, .. }) => return check(from, to, mode),
        (Map { key: k1, value: v1, .. }, Map { key: k2, value: v2, .. }) => {
            return check(k1, k2, mode).and_then(|()| check(v1, v2, mode));
        }
        _ if is_nested(from) || is_nested(to) || *to == Void => false,
        (String, _) | (_, String) => true,
        (Boolean | Timestamp, other) | (other, Boolean | Timestamp) if other.is_numeric() => {
            mode != Mode::Store
        }
        _ => {
            from == to
                || (from.is_numeric() && to.is_numeric())
                || (is_temporal(from) && is_temporal(to))
        }
    };
    if !possible {
        bail!(InvalidInput, "cannot cast {} to {}", from, to);
    }
    Ok(())
}

/// For each field of `to`, the position of the field of `from` that fills it.
fn field_sources(from: &Schema, to: &Schema, mode: Mode) -> Result<Vec<Option<usize>>> {
    if mode != Mode::Store {
        if from.fields.len() != to.fields.len() {
            bail!(
                InvalidInput,
                "cannot cast a struct of {} fields to one of {}",
                from.fields.len(),
                to.fields.len()
            );
        }
        return Ok((0..from.fields.len()).map(Some).collect());
    }
    if let Some(extra) = from.fields.iter().find(|field| to.field(&field.name).is_none()) {
        bail!(InvalidInput, "the struct has a field `{}` that its target lacks", extra.name);
    }
    Ok(to.fields.iter().map(|target| from.index_of(&target.name)).collect())
}

/// Whether the cast never reverses the order of two values.
pub(crate) fn keeps_order(from: &DataType, to: &DataType) -> bool {
    (from.is_numeric() && to.is_numeric()) || (is_temporal(from) && is_temporal(to))
}

/// Runs a cast that [`check`] accepted on an array of the canonical type of `from`.
pub(crate) fn convert(
    array: &ArrayRef,
    from: &DataType,
    to: &DataType,
    mode: Mode,
    zone: Zone,
) -> Result<ArrayRef> {
    use DataType::*;
    let target = to.to_arrow();
    if *array.data_type() == target {
        return Ok(array.clone());
    }
    Ok(match (from, to, &target) {
        (Void, ..) => new_null_array(&target, array.len()),
        (Variant, ..) => {
            let texts = crate::variant::texts_for(array, to, mode == Mode::Try)?;
            convert(&texts, &String, to, mode, zone)?
        }
        (Struct(from), Struct(to), ArrowType::Struct(fields)) => {
            let mut columns = Vec::new();
            for (source, target) in field_sources(from, to, mode)?.into_iter().zip(&to.fields) {
                let Some(position) = source else {
                    columns.push(new_null_array(&target.data_type.to_arrow(), array.len()));
                    continue;
                };
                let source = &from.fields[position];
                let child = with_nulls_of(array, array.as_struct().column(position))?;
                let converted = convert(&child, &source.data_type, &target.data_type, mode, zone);
                columns.push(converted.context(|| format!("field {}", source.name))?);
            }
            let nulls = array.nulls().cloned();
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?)
        }
        (Array { element: from, .. }, Array { element: to, .. }, ArrowType::List(field)) => {
            let array = without_spare_entries(array)?;
            let list = array.as_list::<i32>();
            let values = convert(list.values(), from, to, mode, zone)?;
            Arc::new(ListArray::try_new(
                field.clone(),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            )?)
        }
        (
            Map { key: k1, value: v1, .. },
            Map { key: k2, value: v2, .. },
            ArrowType::Map(field, sorted),
        ) => {
            let array = without_spare_entries(array)?;
            let map = array.as_map();
            let ArrowType::Struct(fields) = field.data_type() else {
                bail!(Internal, "a map has no entries")
            };
            let columns = vec![
                convert(map.keys(), k1, k2, mode, zone)?,
                convert(map.values(), v1, v2, mode, zone)?,
            ];
            let entries = StructArray::try_new(fields.clone(), columns, None)?;
            Arc::new(MapArray::try_new(
                field.clone(),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                *sorted,
            )?)
        }
        _ if cannot_fail(from, to) => arrow::compute::cast(array, &target)?,
        _ => cast_cells(array, from, to, zone, mode == Mode::Try)?,
    })
}

/// Drops the entries of lists or maps that a slice or a null hides, which must not fail a cast.
fn without_spare_entries(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(take(array, &UInt32Array::from_iter_values(0..array.len() as u32), None)?)
}

/// The casts that Arrow does faster, and with the same result.
fn cannot_fail(from: &DataType, to: &DataType) -> bool {
    let wider_integer = from.is_integer() && to.is_integer() && as_decimal(from) < as_decimal(to);
    let to_float = (from.is_integer() || is_floating(from)) && is_floating(to);
    wider_integer || to_float || (*from == DataType::String && *to == DataType::Binary)
}
