//! Single values, and their forms as partition text and as Arrow arrays.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType as Arrow, *};
use chrono::DateTime;
use serde::{Deserialize, Serialize};

use crate::calendar::{self, Zone};
use crate::decimal::{self, Rounding};
use crate::{DataType, Result, bail, err};

/// One value of a type that is not nested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is a value of the `DataType` of the same name")]
pub enum Scalar {
    /// The null of any type.
    Null,
    Boolean(bool),
    Byte(i8),
    Short(i16),
    Integer(i32),
    Long(i64),
    Float(#[serde(with = "as_text")] f32),
    Double(#[serde(with = "as_text")] f64),
    /// `value` counts units of 10^-`scale`.
    Decimal {
        #[serde(with = "as_text")]
        value: i128,
        precision: u8,
        scale: u8,
    },
    String(String),
    Binary(Vec<u8>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since the Unix epoch.
    Timestamp(i64),
    /// Microseconds since 1970-01-01 00:00:00.
    TimestampNtz(i64),
}

/// JSON numbers cannot hold NaN, the infinities or 38 digits.
mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &impl Display, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
        input: D,
    ) -> Result<T, D::Error> {
        String::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}

impl Scalar {
    /// The value's type. That of null is void.
    pub fn data_type(&self) -> DataType {
        match *self {
            Self::Null => DataType::Void,
            Self::Boolean(_) => DataType::Boolean,
            Self::Byte(_) => DataType::Byte,
            Self::Short(_) => DataType::Short,
            Self::Integer(_) => DataType::Integer,
            Self::Long(_) => DataType::Long,
            Self::Float(_) => DataType::Float,
            Self::Double(_) => DataType::Double,
            Self::Decimal { precision, scale, .. } => DataType::Decimal { precision, scale },
            Self::String(_) => DataType::String,
            Self::Binary(_) => DataType::Binary,
            Self::Date(_) => DataType::Date,
            Self::Timestamp(_) => DataType::Timestamp,
            Self::TimestampNtz(_) => DataType::TimestampNtz,
        }
    }

    /// Parses an entry of `partitionValues`. The empty string is null, and a timestamp without a
    /// zone is in UTC.
    pub fn from_partition_text(text: Option<&str>, data_type: &DataType) -> Result<Self> {
        Self::from_partition_text_in(text, data_type, Zone::UTC)
    }

    /// [`from_partition_text`](Self::from_partition_text) for a table in `zone`.
    pub fn from_partition_text_in(
        text: Option<&str>,
        data_type: &DataType,
        zone: Zone,
    ) -> Result<Self> {
        let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(Self::Null) };
        let trimmed = text.trim();
        let parsed = match *data_type {
            DataType::String => Some(Self::String(text.to_owned())),
            DataType::Binary => Some(Self::Binary(text.into())),
            // Writers that take values from directory names log this; only text could mean it.
            _ if text == crate::path::NULL_PARTITION => Some(Self::Null),
            DataType::Boolean => trimmed.to_ascii_lowercase().parse().ok().map(Self::Boolean),
            DataType::Byte => trimmed.parse().ok().map(Self::Byte),
            DataType::Short => trimmed.parse().ok().map(Self::Short),
            DataType::Integer => trimmed.parse().ok().map(Self::Integer),
            DataType::Long => trimmed.parse().ok().map(Self::Long),
            DataType::Float => trimmed.parse().ok().map(Self::Float),
            DataType::Double => trimmed.parse().ok().map(Self::Double),
            DataType::Decimal { precision, scale } => {
                let value = decimal::parse(trimmed.as_bytes(), scale.into(), Rounding::HalfUp)
                    .filter(|value| decimal::fits(*value, precision));
                value.map(|value| Self::Decimal { value, precision, scale })
            }
            DataType::Date => calendar::parse_date(text.as_bytes()).map(Self::Date),
            DataType::Timestamp => {
                calendar::parse_timestamp_in(text.as_bytes(), zone).map(Self::Timestamp)
            }
            DataType::TimestampNtz => {
                calendar::parse_timestamp_ntz(text.as_bytes()).map(Self::TimestampNtz)
            }
            _ => None,
        };
        parsed.ok_or_else(|| err!(Corrupt, "the partition value `{text}` is not a {data_type}"))
    }

    /// The entry for `partitionValues`, where null and the empty string are both `None`.
    pub fn to_partition_text(&self) -> Result<Option<String>> {
        let time = |micros: i64| {
            DateTime::from_timestamp_micros(micros)
                .ok_or_else(|| err!(InvalidData, "a partition value is too far from today"))
        };
        let text = match self {
            Self::Null => String::new(),
            Self::Boolean(value) => value.to_string(),
            Self::Byte(value) => value.to_string(),
            Self::Short(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Long(value) => value.to_string(),
            // Spark spells the infinities out.
            Self::Float(value) => format!("{value:?}").replace("inf", "Infinity"),
            Self::Double(value) => format!("{value:?}").replace("inf", "Infinity"),
            Self::Decimal { value, scale, .. } => decimal::format(*value, *scale),
            Self::String(value) => value.clone(),
            Self::Binary(value) => String::from_utf8(value.clone()).map_err(|_| {
                err!(
                    InvalidData,
                    "a binary partition value is not UTF-8, so other engines would read it wrongly; \
                     partition by its hex form instead"
                )
            })?,
            Self::Date(days) => {
                time(i64::from(*days).saturating_mul(calendar::DAY))?.format("%F").to_string()
            }
            Self::Timestamp(micros) => time(*micros)?.format("%FT%T%.6fZ").to_string(),
            Self::TimestampNtz(micros) => time(*micros)?.format("%F %T%.6f").to_string(),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// The value in one row of an array of a canonical type.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if array.is_null(row) {
            return Ok(Self::Null);
        }
        Ok(match array.data_type() {
            Arrow::Null => Self::Null,
            Arrow::Boolean => Self::Boolean(array.as_boolean().value(row)),
            Arrow::Int8 => Self::Byte(array.as_primitive::<Int8Type>().value(row)),
            Arrow::Int16 => Self::Short(array.as_primitive::<Int16Type>().value(row)),
            Arrow::Int32 => Self::Integer(array.as_primitive::<Int32Type>().value(row)),
            Arrow::Int64 => Self::Long(array.as_primitive::<Int64Type>().value(row)),
            Arrow::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row)),
            Arrow::Float64 => Self::Double(array.as_primitive::<Float64Type>().value(row)),
            Arrow::Decimal128(precision, scale @ 0..) => Self::Decimal {
                value: array.as_primitive::<Decimal128Type>().value(row),
                precision: *precision,
                scale: *scale as u8,
            },
            Arrow::Utf8 => Self::String(array.as_string::<i32>().value(row).to_owned()),
            Arrow::Binary => Self::Binary(array.as_binary::<i32>().value(row).to_owned()),
            Arrow::Date32 => Self::Date(array.as_primitive::<Date32Type>().value(row)),
            Arrow::Timestamp(TimeUnit::Microsecond, zone) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
                if zone.is_some() { Self::Timestamp(micros) } else { Self::TimestampNtz(micros) }
            }
            other => bail!(InvalidInput, "a value of type {other} is not a single value"),
        })
    }

    /// An array that repeats the value. `data_type` matters only for null.
    pub fn to_array(&self, data_type: &DataType, rows: usize) -> ArrayRef {
        fn repeat<T: ArrowPrimitiveType>(value: T::Native, rows: usize, of: &Scalar) -> ArrayRef {
            let array = PrimitiveArray::<T>::from_value(value, rows);
            Arc::new(array.with_data_type(of.data_type().to_arrow()))
        }
        match self {
            Self::Null => new_null_array(&data_type.to_arrow(), rows),
            Self::Boolean(value) => Arc::new(BooleanArray::from(vec![*value; rows])),
            Self::Byte(value) => repeat::<Int8Type>(*value, rows, self),
            Self::Short(value) => repeat::<Int16Type>(*value, rows, self),
            Self::Integer(value) => repeat::<Int32Type>(*value, rows, self),
            Self::Long(value) => repeat::<Int64Type>(*value, rows, self),
            Self::Float(value) => repeat::<Float32Type>(*value, rows, self),
            Self::Double(value) => repeat::<Float64Type>(*value, rows, self),
            Self::Decimal { value, .. } => repeat::<Decimal128Type>(*value, rows, self),
            Self::String(value) => Arc::new(StringArray::from_iter_values(repeat_n(value, rows))),
            Self::Binary(value) => Arc::new(BinaryArray::from_iter_values(repeat_n(value, rows))),
            Self::Date(value) => repeat::<Date32Type>(*value, rows, self),
            Self::Timestamp(value) | Self::TimestampNtz(value) => {
                repeat::<TimestampMicrosecondType>(*value, rows, self)
            }
        }
    }
}

#[cfg(test)]
#[path = "scalar_tests.rs"]
mod tests;
