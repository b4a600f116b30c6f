//! The type that operands of different types meet in, by Spark's ANSI rules.

use deltaic_protocol::{DataType, Field, Schema};

use crate::decimal::MAX_PRECISION;

pub(crate) fn is_floating(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Float | DataType::Double)
}

pub(crate) fn is_temporal(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date | DataType::Timestamp | DataType::TimestampNtz)
}

/// To an expression a variant is nested too.
pub(crate) fn is_nested(data_type: &DataType) -> bool {
    data_type.is_nested() || *data_type == DataType::Variant
}

/// The precision and scale that hold every value of an integer or decimal type.
pub(crate) fn as_decimal(data_type: &DataType) -> Option<(u8, u8)> {
    Some(match data_type {
        DataType::Byte => (3, 0),
        DataType::Short => (5, 0),
        DataType::Integer => (10, 0),
        DataType::Long => (20, 0),
        DataType::Decimal { precision, scale } => (*precision, *scale),
        _ => return None,
    })
}

/// The type in which `=` compares the two, if there is one.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Void, other) | (other, Void) => other.clone(),
        (String, other) | (other, String) => match other {
            _ if other.is_integer() => Long,
            _ if other.is_numeric() => Double,
            _ if is_nested(other) => return None,
            _ => other.clone(),
        },
        _ if a.is_integer() && b.is_integer() => {
            if as_decimal(a) > as_decimal(b) { a } else { b }.clone()
        }
        _ if a.is_numeric() && b.is_numeric() => match (as_decimal(a), as_decimal(b)) {
            (Some((p1, s1)), Some((p2, s2))) => {
                // When both do not fit, digits go from the fraction rather than from the whole part.
                let whole = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(MAX_PRECISION - whole);
                Decimal { precision: whole + scale, scale }
            }
            _ => Double,
        },
        (Timestamp, other) | (other, Timestamp) if is_temporal(other) => Timestamp,
        (TimestampNtz, Date) | (Date, TimestampNtz) => TimestampNtz,
        (Array { element: a, .. }, Array { element: b, .. }) => DataType::array(common_type(a, b)?),
        (Map { key: k1, value: v1, .. }, Map { key: k2, value: v2, .. }) => {
            DataType::map(common_type(k1, k2)?, common_type(v1, v2)?)
        }
        (Struct(a), Struct(b)) if a.fields.len() == b.fields.len() => {
            let field = |(a, b): (&Field, &Field)| {
                Some(Field::new(&a.name, common_type(&a.data_type, &b.data_type)?, true))
            };
            Struct(Schema {
                fields: a.fields.iter().zip(&b.fields).map(field).collect::<Option<_>>()?,
            })
        }
        _ => return None,
    })
}
