//! Spark's ANSI casts: a value that does not fit is an error, never a wrapped number or a null.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::DataType as ArrowType;
use deltaic_protocol::{DataType, Result, ResultExt, Schema, bail};

use crate::arrays::with_nulls_of;
use crate::calendar::{self, DAY, Date, SECOND, Timestamp, Zone};
use crate::cells::{self, Cell, map_rows};
use crate::coerce::{as_decimal, is_floating, is_nested, is_temporal};
use crate::decimal::{self, Rounding};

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

/// Whether the cast goes between an instant and a wall-clock time, also inside a nested value.
pub(crate) fn reads_zone(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Timestamp, other) | (other, Timestamp) => {
            matches!(other, Date | TimestampNtz | String | Variant)
        }
        _ => from.children().into_iter().zip(to.children()).any(|(from, to)| reads_zone(from, to)),
    }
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
        _ => map_rows(std::slice::from_ref(array), to, &|row| match convert_cell_in(
            row.cell(0),
            from,
            to,
            zone,
        )
        .filter(|cell| cells::fits(cell, to))
        {
            Some(cell) => Ok(cell),
            None if mode == Mode::Try => Ok(Cell::Null),
            None => {
                let value: std::string::String =
                    to_text(row.cell(0), from).chars().take(80).collect();
                bail!(InvalidData, "cannot cast the {} value '{value}' to {}", from, to)
            }
        })?,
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

fn convert_cell_in<'a>(
    cell: Cell<'a>,
    from: &DataType,
    to: &DataType,
    zone: Zone,
) -> Option<Cell<'a>> {
    if zone.is_utc() || !reads_zone(from, to) {
        return convert_cell(cell, from, to);
    }
    match (cell, from) {
        (Cell::Int(utc), DataType::Timestamp) => {
            convert_cell(Cell::Int(zone.to_local(utc)?), from, to)
        }
        (Cell::Int(days), DataType::Date) => zone.to_utc(days.checked_mul(DAY)?).map(Cell::Int),
        (Cell::Int(local), _) => zone.to_utc(local).map(Cell::Int),
        (Cell::Text(text), _) => calendar::parse_timestamp_in(text.as_bytes(), zone).map(Cell::Int),
        _ => None,
    }
}

fn convert_cell<'a>(cell: Cell<'a>, from: &DataType, to: &DataType) -> Option<Cell<'a>> {
    use DataType::*;
    match (cell, from, to) {
        (Cell::Bytes(bytes), _, String) => {
            std::string::String::from_utf8(bytes.into_owned()).ok().map(Cell::from)
        }
        (cell, _, String) => Some(Cell::Text(to_text(cell, from))),

        (Cell::Text(text), ..) => from_text(text.trim_matches(|c: char| c <= ' '), to),
        (Cell::Int(days), Date, _) => days.checked_mul(DAY).map(Cell::Int),
        (Cell::Int(micros), _, Date) => Some(Cell::Int(micros.div_euclid(DAY))),
        (cell, Timestamp | TimestampNtz, Timestamp | TimestampNtz) => Some(cell),
        (Cell::Int(micros), Timestamp, _) if to.is_integer() => {
            Some(Cell::Int(micros.div_euclid(SECOND)))
        }
        (Cell::Int(micros), Timestamp, _) => from_decimal(micros.into(), 6, to),
        (Cell::Int(value), ..) => from_decimal(value.into(), 0, to),
        (Cell::Decimal(unscaled), Decimal { scale, .. }, _) => from_decimal(unscaled, *scale, to),
        (Cell::Float(value), ..) => from_float(value, to),
        _ => None,
    }
}

fn from_decimal(unscaled: i128, scale: u8, to: &DataType) -> Option<Cell<'static>> {
    let rescale = |target: u8, rounding| {
        decimal::shift(unscaled, i32::from(target) - i32::from(scale), rounding)
    };
    Some(match to {
        DataType::Boolean => (unscaled != 0).into(),
        DataType::Float | DataType::Double => Cell::Float(decimal::to_f64(unscaled, scale)),
        DataType::Decimal { scale, .. } => Cell::Decimal(rescale(*scale, Rounding::HalfUp)?),
        DataType::Timestamp => Cell::Int(rescale(6, Rounding::Down)?.try_into().ok()?),
        _ => Cell::Int(rescale(0, Rounding::Down)?.try_into().ok()?),
    })
}

fn from_float(value: f64, to: &DataType) -> Option<Cell<'static>> {
    let whole = |value: f64| {
        (value >= i64::MIN as f64 && value <= i64::MAX as f64).then_some(Cell::Int(value as i64))
    };
    match to {
        DataType::Boolean => Some((value != 0.0).into()),
        DataType::Decimal { .. } => from_text(&format!("{value:e}"), to),
        DataType::Timestamp => whole(value * SECOND as f64),
        _ => whole(value),
    }
}

fn from_text(text: &str, to: &DataType) -> Option<Cell<'static>> {
    let is_any = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    // Java lets a number end in the letter of its type.
    let number = || {
        text.strip_suffix(['d', 'D', 'f', 'F'])
            .filter(|rest| !rest.ends_with(['n', 'N']))
            .unwrap_or(text)
    };
    Some(match to {
        DataType::Boolean if is_any(&["t", "true", "y", "yes", "1"]) => true.into(),
        DataType::Boolean => is_any(&["f", "false", "n", "no", "0"]).then_some(false.into())?,
        DataType::Float => Cell::Float(number().parse::<f32>().ok()?.into()),
        DataType::Double => Cell::Float(number().parse().ok()?),
        DataType::Decimal { scale, .. } => {
            Cell::Decimal(decimal::parse(text.as_bytes(), (*scale).into(), Rounding::HalfUp)?)
        }
        DataType::Date => Cell::Int(calendar::parse_date(text.as_bytes())?.into()),
        DataType::Timestamp => Cell::Int(calendar::parse_timestamp(text.as_bytes())?),
        DataType::TimestampNtz => Cell::Int(calendar::parse_timestamp_ntz(text.as_bytes())?),
        _ => Cell::Int(text.parse().ok()?),
    })
}

/// A value as `CAST(value AS STRING)` prints it.
pub(crate) fn to_text<'a>(cell: Cell<'a>, from: &DataType) -> Cow<'a, str> {
    Cow::Owned(match (cell, from) {
        (Cell::Text(text), _) => return text,
        (Cell::Null, _) => "NULL".to_owned(),
        (Cell::Bytes(bytes), _) => String::from_utf8_lossy(&bytes).into_owned(),
        (Cell::Int(value), DataType::Boolean) => (value != 0).to_string(),
        (Cell::Int(days), DataType::Date) => Date::from_days(days).to_string(),
        (Cell::Int(micros), DataType::Timestamp | DataType::TimestampNtz) => {
            Timestamp(micros).to_string()
        }
        (Cell::Int(value), _) => value.to_string(),
        (Cell::Decimal(unscaled), _) => {
            decimal::format(unscaled, as_decimal(from).map_or(0, |(_, scale)| scale))
        }
        (Cell::Float(value), DataType::Float) => {
            java_float(value, format!("{}", value as f32), format!("{:E}", value as f32))
        }
        (Cell::Float(value), _) => java_float(value, format!("{value}"), format!("{value:E}")),
    })
}

/// Java prints at least one digit after the point, and an exponent outside 0.001 to 10,000,000.
fn java_float(value: f64, plain: String, scientific: String) -> String {
    if !value.is_finite() {
        return plain.replace("inf", "Infinity");
    }
    match value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        true if plain.contains('.') => plain,
        true => plain + ".0",
        false if scientific.contains('.') => scientific,
        false => scientific.replace('E', ".0E"),
    }
}
