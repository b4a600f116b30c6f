//! Casts between types that are not nested, one value at a time.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use deltaic_protocol::{DataType, Result, bail};

use crate::calendar::{self, DAY, Date, SECOND, Timestamp, Zone};
use crate::cells::{Cell, fits, map_rows};
use crate::coerce::as_decimal;
use crate::decimal::{self, Rounding};

/// A value that does not fit is an error, or with `or_null` a null.
pub(crate) fn cast_cells(
    array: &ArrayRef,
    from: &DataType,
    to: &DataType,
    zone: Zone,
    or_null: bool,
) -> Result<ArrayRef> {
    map_rows(std::slice::from_ref(array), to, &|row| match convert_cell_in(
        row.cell(0),
        from,
        to,
        zone,
    ) {
        Some(cell) if fits(&cell, to) => Ok(cell),
        _ if or_null => Ok(Cell::Null),
        _ => {
            let value: String = to_text(row.cell(0), from).chars().take(80).collect();
            bail!(InvalidData, "cannot cast the {from} value '{value}' to {to}")
        }
    })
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

/// `None` if the value does not fit.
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
    let number = || match text.strip_suffix(['d', 'D', 'f', 'F']) {
        // The `f` of `inf` is no such letter.
        Some(digits) if !digits.ends_with(['n', 'N']) => digits,
        _ => text,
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
fn to_text<'a>(cell: Cell<'a>, from: &DataType) -> Cow<'a, str> {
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
    if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        return if plain.contains('.') { plain } else { plain + ".0" };
    }
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}
