//! Variant values: reading them, their JSON text, and casting them to plain types.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::error::ArrowError;
use deltaic_protocol::{DataType, Result, bail, err};
use parquet_variant::{MAX_NESTING_DEPTH, Variant};
use parquet_variant_json::VariantToJson;

/// The variant of each row of a variant column.
pub(crate) fn values(column: &ArrayRef) -> impl Iterator<Item = Result<Option<Variant<'_, '_>>>> {
    let [metadata, values] = [0, 1].map(|part| column.as_struct().column(part).as_binary::<i32>());
    (0..column.len()).map(move |row| {
        let variant = column.is_valid(row).then(|| parse(metadata.value(row), values.value(row)));
        variant.transpose().map_err(|cause| err!(Corrupt, "a variant value is damaged: {cause}"))
    })
}

/// The texts whose cast to `to`, which is not nested, is that of a variant column. A variant null is
/// null, and with `or_null` so is a value that has no such cast.
pub(crate) fn texts_for(column: &ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    let text = |variant: Result<Option<Variant>>| match variant? {
        None | Some(Variant::Null) => Ok(None),
        Some(variant) => match text_for(&variant, to)? {
            None if !or_null => {
                bail!(
                    InvalidData,
                    "the variant {} cannot be cast to {to}; use try_cast",
                    json(&variant)?
                )
            }
            text => Ok(text),
        },
    };
    Ok(Arc::new(values(column).map(text).collect::<Result<StringArray>>()?))
}

/// The text whose cast to `to` is that of the variant, if it has one.
fn text_for(variant: &Variant, to: &DataType) -> Result<Option<String>> {
    if let Some(text) = variant.as_string() {
        return Ok(Some(text.to_owned()));
    }
    let text = json(variant)?;
    Ok(match variant {
        // Dates and times are strings in JSON.
        _ if text.starts_with('"') => Some(text.trim_matches('"').to_owned()),
        _ if *to == DataType::String => Some(text),
        Variant::Object(_) | Variant::List(_) => None,
        Variant::BooleanTrue | Variant::BooleanFalse if to.is_numeric() => {
            Some(u8::from(*variant == Variant::BooleanTrue).to_string())
        }
        Variant::BooleanTrue | Variant::BooleanFalse => (*to == DataType::Boolean).then_some(text),
        _ if *to == DataType::Boolean => {
            text.parse::<f64>().ok().map(|number| (number != 0.0).to_string())
        }
        Variant::Double(number) if to.is_integer() => Some(format!("{:.0}", number.trunc())),
        _ if to.is_integer() => text.split('.').next().map(str::to_owned),
        _ => to.is_numeric().then_some(text),
    })
}

pub(crate) fn json(variant: &Variant) -> Result<String> {
    let mut text = Vec::new();
    write_json(variant, 0, &mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Reads one value. Spark orders an object's keys by UTF-16, which the check of their order takes for damage. Such
/// a value is checked only as it is walked.
pub fn parse<'a>(metadata: &'a [u8], value: &'a [u8]) -> Result<Variant<'a, 'a>, ArrowError> {
    match Variant::try_new(metadata, value) {
        Err(error) if error.to_string().contains("not sorted") => Ok(Variant::new(metadata, value)),
        checked => checked,
    }
}

/// Appends the JSON of a value at `depth`. Values that JSON cannot express become strings, spelled as Spark spells them.
pub fn write_json(variant: &Variant, depth: usize, out: &mut Vec<u8>) -> Result<(), ArrowError> {
    if depth > MAX_NESTING_DEPTH || out.len() > i32::MAX as usize {
        return Err(ArrowError::JsonError("it is too deep or too long".into()));
    }
    match variant {
        Variant::Object(object) => {
            out.push(b'{');
            for (place, (name, value)) in object.iter().enumerate() {
                out.extend((place > 0).then_some(b','));
                Variant::String(name).to_json(out)?;
                out.push(b':');
                write_json(&value, depth + 1, out)?;
            }
            out.push(b'}');
        }
        Variant::List(list) => {
            out.push(b'[');
            for (place, value) in list.iter().enumerate() {
                out.extend((place > 0).then_some(b','));
                write_json(&value, depth + 1, out)?;
            }
            out.push(b']');
        }
        Variant::Float(x) if !x.is_finite() => {
            write_json(&Variant::Double((*x).into()), depth, out)?
        }
        Variant::Double(x) if x.is_nan() => out.extend(b"\"NaN\""),
        Variant::Double(f64::INFINITY) => out.extend(b"\"Infinity\""),
        Variant::Double(f64::NEG_INFINITY) => out.extend(b"\"-Infinity\""),
        Variant::TimestampMicros(at) | Variant::TimestampNanos(at) => {
            write!(out, "\"{}+00:00\"", without_trailing_zeros(&at.naive_utc().to_string()))?;
        }
        Variant::TimestampNtzMicros(at) | Variant::TimestampNtzNanos(at) => {
            write!(out, "\"{}\"", without_trailing_zeros(&at.to_string()))?;
        }
        other => other.to_json(out)?,
    }
    Ok(())
}

fn without_trailing_zeros(time: &str) -> &str {
    if time.contains('.') { time.trim_end_matches('0') } else { time }
}
