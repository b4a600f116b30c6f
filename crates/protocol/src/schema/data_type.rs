//! The types of Delta columns.

use std::fmt;

use super::{ColumnPath, Field, Schema};
use crate::decimal::MAX_PRECISION;
use crate::{Result, bail};

/// The type of a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataType {
    /// UTF-8 text.
    String,
    /// A 64-bit integer.
    Long,
    /// A 32-bit integer.
    Integer,
    /// A 16-bit integer.
    Short,
    /// An 8-bit integer.
    Byte,
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// True or false.
    Boolean,
    /// Bytes.
    Binary,
    /// A day.
    Date,
    /// An instant, in microseconds.
    Timestamp,
    /// A date and time of day in no zone, in microseconds.
    TimestampNtz,
    /// An exact number.
    Decimal {
        /// All its digits, at most 38.
        precision: u8,
        /// Those after the point.
        scale: u8,
    },
    /// A JSON-like value of any shape.
    Variant,
    /// A column that is always null and is not stored.
    Void,
    /// Named fields.
    Struct(Schema),
    /// A list.
    Array {
        /// The type of its elements.
        element: Box<DataType>,
        /// Whether an element may be null.
        contains_null: bool,
    },
    /// Keys, which are never null, with their values.
    Map {
        /// The type of its keys.
        key: Box<DataType>,
        /// The type of its values.
        value: Box<DataType>,
        /// Whether a value may be null.
        value_contains_null: bool,
    },
}

/// The types without parameters, by their names in the log.
const NAMED: [(&str, DataType); 14] = [
    ("string", DataType::String),
    ("long", DataType::Long),
    ("integer", DataType::Integer),
    ("short", DataType::Short),
    ("byte", DataType::Byte),
    ("float", DataType::Float),
    ("double", DataType::Double),
    ("boolean", DataType::Boolean),
    ("binary", DataType::Binary),
    ("date", DataType::Date),
    ("timestamp", DataType::Timestamp),
    ("timestamp_ntz", DataType::TimestampNtz),
    ("variant", DataType::Variant),
    ("void", DataType::Void),
];

impl DataType {
    /// A decimal type, if Delta has it.
    pub fn decimal(precision: u64, scale: u64) -> Result<Self> {
        if precision == 0 || precision > MAX_PRECISION.into() || scale > precision {
            bail!(
                InvalidInput,
                "decimal({precision},{scale}) is not a Delta type: the precision must be 1 to \
                 {MAX_PRECISION}, and the scale at most the precision"
            );
        }
        Ok(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    /// An array whose elements may be null.
    pub fn array(element: DataType) -> Self {
        Self::Array { element: Box::new(element), contains_null: true }
    }

    /// A map whose values may be null.
    pub fn map(key: DataType, value: DataType) -> Self {
        Self::Map { key: Box::new(key), value: Box::new(value), value_contains_null: true }
    }

    /// Parses the log's name of a type that is not nested, such as `long` or `decimal(9,2)`.
    pub fn from_name(name: &str) -> Result<Self> {
        if let Some((_, data_type)) = NAMED.into_iter().find(|(known, _)| *known == name) {
            return Ok(data_type);
        }
        let arguments = |of: &str| name.strip_prefix(of)?.strip_prefix('(')?.strip_suffix(')');
        let digits = arguments("decimal").and_then(|arguments| {
            let (precision, scale) = arguments.split_once(',')?;
            Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
        });
        if let Some((precision, scale)) = digits {
            return Self::decimal(precision, scale);
        }
        match name {
            "decimal" => Self::decimal(10, 0),
            "null" => Ok(Self::Void),
            _ if arguments("varchar").or(arguments("char")).is_some() => Ok(Self::String),
            _ => bail!(Unsupported, "the column type `{name}` is not supported"),
        }
    }

    /// Whether this is a struct, an array or a map.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::Array { .. } | Self::Map { .. })
    }

    /// Whether this is the struct in which one of Spark's user-defined types is stored.
    pub fn is_user_defined(&self) -> bool {
        matches!(self, Self::Struct(schema) if schema.fields.iter().any(Field::is_in_user_type))
    }

    /// Whether this is byte, short, integer or long.
    pub fn is_integer(&self) -> bool {
        self.integer_bytes().is_some()
    }

    /// Whether this is an integer, a float or a decimal.
    pub fn is_numeric(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float | Self::Double | Self::Decimal { .. })
    }

    fn integer_bytes(&self) -> Option<u8> {
        match self {
            Self::Byte => Some(1),
            Self::Short => Some(2),
            Self::Integer => Some(4),
            Self::Long => Some(8),
            _ => None,
        }
    }

    /// Whether type widening allows a column of this type to become `wider`.
    pub fn widens_to(&self, wider: &Self) -> bool {
        let holds = |precision: u8, scale: u8| {
            matches!(*wider, Self::Decimal { precision: p, scale: s }
                if s >= scale && p.saturating_sub(s) >= precision.saturating_sub(scale))
        };
        match self {
            _ if self == wider => false,
            Self::Byte | Self::Short | Self::Integer => {
                wider.integer_bytes() > self.integer_bytes()
                    || *wider == Self::Double
                    || holds(10, 0)
            }
            Self::Long => holds(20, 0),
            Self::Float => *wider == Self::Double,
            Self::Date => *wider == Self::TimestampNtz,
            Self::Decimal { precision, scale } => holds(*precision, *scale),
            _ => false,
        }
    }

    /// Whether Iceberg allows that widening too.
    pub fn widens_in_iceberg_to(&self, wider: &Self) -> bool {
        self.widens_to(wider)
            && match (self, wider) {
                (Self::Decimal { scale: old, .. }, Self::Decimal { scale: new, .. }) => old == new,
                _ => *self == Self::Float || wider.is_integer(),
            }
    }

    /// The types directly inside this one.
    pub fn children(&self) -> Vec<&DataType> {
        match self {
            Self::Struct(schema) => schema.fields.iter().map(|field| &field.data_type).collect(),
            Self::Array { element, .. } => vec![element],
            Self::Map { key, value, .. } => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// Whether this type or one inside it passes `test`.
    pub fn any(&self, test: &dyn Fn(&DataType) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    pub(super) fn depth(&self) -> usize {
        self.children().iter().map(|child| 1 + child.depth()).max().unwrap_or(0)
    }

    /// This struct, or the structs that are reached through arrays and maps alone.
    pub fn nearest_structs(&self) -> Vec<&Schema> {
        match self {
            Self::Struct(schema) => vec![schema],
            _ => self.children().into_iter().flat_map(Self::nearest_structs).collect(),
        }
    }

    /// As [`nearest_structs`](Self::nearest_structs), to change them.
    pub fn nearest_structs_mut(&mut self) -> Vec<&mut Schema> {
        match self {
            Self::Struct(schema) => vec![schema],
            Self::Array { element, .. } => element.nearest_structs_mut(),
            Self::Map { key, value, .. } => {
                key.nearest_structs_mut().into_iter().chain(value.nearest_structs_mut()).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        match *self {
            Self::Decimal { precision, scale } => {
                Self::decimal(precision.into(), scale.into()).map(drop)
            }
            Self::Struct(_) => Ok(()),
            _ => self.children().into_iter().try_for_each(Self::validate),
        }
    }
}

/// Prints the log's names, which Spark's DDL accepts too.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Array { element, .. } => write!(f, "array<{element}>"),
            Self::Map { key, value, .. } => write!(f, "map<{key}, {value}>"),
            Self::Struct(schema) => {
                let fields = schema.fields.iter().map(|field| {
                    format!("{}: {}", ColumnPath::from(field.name.as_str()), field.data_type)
                });
                write!(f, "struct<{}>", fields.collect::<Vec<_>>().join(", "))
            }
            named => {
                let name = NAMED.into_iter().find(|(_, data_type)| data_type == named);
                f.write_str(name.ok_or(fmt::Error)?.0)
            }
        }
    }
}
