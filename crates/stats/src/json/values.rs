//! Types the JSON values of one statistic. What does not parse is null: unknown, never wrong.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, Int64Array, PrimitiveArray, StringArray,
};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use deltaic_protocol::decimal::{self, Rounding};
use deltaic_protocol::{DataType, calendar};

use super::sections::Side;

pub(crate) fn counts(values: &[&[u8]]) -> Int64Array {
    parse_all::<Int64Type>(values, &|text| {
        lexical_core::parse(text).ok().filter(|count| *count >= 0)
    })
}

pub(crate) fn booleans(values: &[&[u8]]) -> BooleanArray {
    values.iter().map(|value| serde_json::from_slice::<bool>(value).ok()).collect()
}

/// `None` for a type that has no bounds in the log.
pub(crate) fn bounds(values: &[&[u8]], data_type: &DataType, side: Side) -> Option<ArrayRef> {
    let outwards = if side == Side::Min { Rounding::Floor } else { Rounding::Ceiling };
    let timestamps = |parse: fn(&[u8]) -> Option<i64>| {
        let micros = parse_all::<TimestampMicrosecondType>(values, &parse);
        Arc::new(micros.with_data_type(data_type.to_arrow()))
    };
    Some(match *data_type {
        DataType::Byte | DataType::Short | DataType::Integer | DataType::Long => {
            let integers = parse_all::<Int64Type>(values, &|text| {
                let rounded = || decimal::parse(text, 0, outwards)?.try_into().ok();
                lexical_core::parse(text).ok().or_else(rounded)
            });
            arrow::compute::cast(&integers, &data_type.to_arrow()).ok()?
        }
        DataType::Boolean => Arc::new(booleans(values)),
        DataType::Float => {
            Arc::new(parse_all::<Float32Type>(values, &|text| lexical_core::parse(text).ok()))
        }
        DataType::Double => {
            Arc::new(parse_all::<Float64Type>(values, &|text| lexical_core::parse(text).ok()))
        }
        DataType::Decimal { precision, scale } => {
            let fits = |value: &i128| decimal::fits(*value, precision);
            let decimals = parse_all::<Decimal128Type>(values, &|text| {
                decimal::parse(text, scale.into(), outwards).filter(fits)
            });
            Arc::new(decimals.with_data_type(data_type.to_arrow()))
        }
        DataType::Date => {
            Arc::new(parse_all::<Date32Type>(values, &|text| calendar::parse_date(dashed(text)?)))
        }
        DataType::Timestamp => timestamps(|text| calendar::parse_timestamp(dashed(text)?)),
        DataType::TimestampNtz => timestamps(|text| calendar::parse_timestamp_ntz(dashed(text)?)),
        DataType::String => {
            Arc::new(values.iter().map(|value| string(value)).collect::<StringArray>())
        }
        _ => return None,
    })
}

/// The text, if it has a dash as dates do: a bare number would pass for a year.
fn dashed(text: &[u8]) -> Option<&[u8]> {
    text.get(1..)?.contains(&b'-').then_some(text)
}

/// Quotes are dropped first: NaN, the infinities and some writers' decimals are in strings.
fn parse_all<T: ArrowPrimitiveType>(
    values: &[&[u8]],
    parse: &dyn Fn(&[u8]) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let parse = |value: &&[u8]| match value {
        [] => None,
        [b'"', inner @ .., b'"'] => parse(inner),
        bare => parse(bare),
    };
    values.iter().map(parse).collect()
}

fn string(value: &[u8]) -> Option<Cow<'_, str>> {
    match value {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
            std::str::from_utf8(inner).ok().map(Cow::Borrowed)
        }
        [b'"', ..] => serde_json::from_slice::<String>(value).ok().map(Cow::Owned),
        _ => None,
    }
}
