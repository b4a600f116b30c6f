//! One bound of a column, in a form that all ordered types share.

use deltaic_protocol::Scalar;

/// The least or greatest value of a column.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Extreme {
    /// An integer, a boolean as 0 or 1, an unscaled decimal, the days of a date, or the
    /// microseconds of a timestamp.
    Integer(i128),
    /// A float or a double.
    Float(f64),
    /// A string.
    Text(String),
}

impl Extreme {
    /// `None` for null, and for the types that have no bounds in the log.
    pub fn from_scalar(value: Scalar) -> Option<Self> {
        Some(match value {
            Scalar::Boolean(value) => Self::Integer(value.into()),
            Scalar::Byte(value) => Self::Integer(value.into()),
            Scalar::Short(value) => Self::Integer(value.into()),
            Scalar::Integer(value) | Scalar::Date(value) => Self::Integer(value.into()),
            Scalar::Long(value) | Scalar::Timestamp(value) | Scalar::TimestampNtz(value) => {
                Self::Integer(value.into())
            }
            Scalar::Decimal { value, .. } => Self::Integer(value),
            Scalar::Float(value) => Self::Float(value.into()),
            Scalar::Double(value) => Self::Float(value),
            Scalar::String(text) => Self::Text(text),
            Scalar::Null | Scalar::Binary(_) => return None,
        })
    }

    pub(crate) fn lesser(self, other: Self) -> Self {
        if other.is_below(&self) { other } else { self }
    }

    pub(crate) fn greater(self, other: Self) -> Self {
        if self.is_below(&other) { other } else { self }
    }

    /// Like `<`, but -0.0 is below 0.0, so that a bound is a value that the file has.
    fn is_below(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(own), Self::Float(other)) => own.total_cmp(other).is_lt(),
            _ => self < other,
        }
    }
}
