//! The types of Kafka Connect and Debezium, from the schema that a message carries.

use deltaic_protocol::{DataType, Field, Schema};
use deltaic_records::{Json, Members};

pub(crate) const NANOSECOND: i64 = 1;
pub(crate) const MICROSECOND: i64 = 1_000;
pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const SECOND: i64 = 1_000_000_000;

/// What a value in a message stands for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Logical {
    /// Spelled as any JSON would have it.
    Plain(DataType),
    /// The unscaled value, as Base64.
    Decimal {
        precision: i64,
        scale: i64,
    },
    /// An object of that and its scale.
    VariableDecimal,
    /// Days since 1970.
    Days,
    /// A wall-clock time, in units of so many nanoseconds since 1970.
    Timestamp(i64),
    /// The same since midnight.
    Time(i64),
    /// ISO 8601 text that ends in `Z` although it has no zone.
    Iso(DataType),
    /// An object of the year, the hour and so on.
    Structured(DataType),
    /// Text that holds JSON.
    Json,
    Array(Box<Logical>),
    Map(Box<Logical>, Box<Logical>),
    Struct(Vec<(String, Logical)>),
}

/// The columns of the rows in a message, from its `schema`.
pub(crate) fn row_fields(
    schema: Json<'_>,
    is_envelope: bool,
) -> Result<Vec<(String, Logical)>, String> {
    let Logical::Struct(fields) = Logical::parse(&schema.members())? else {
        return Err("the message's schema is not that of a struct".into());
    };
    if !is_envelope {
        return Ok(fields);
    }
    let image = fields.into_iter().find_map(|(name, logical)| match logical {
        Logical::Struct(fields) if name == "before" || name == "after" => Some(fields),
        _ => None,
    });
    Ok(image.unwrap_or_default())
}

impl Logical {
    fn parse(schema: &Members<'_>) -> Result<Self, String> {
        let text = |name| schema.get(name).map(Json::text).unwrap_or_default();
        let part = |name| match schema.get(name) {
            Some(part) => Self::parse(&part.members()).map(Box::new),
            None => Err(format!("a type in the message's schema lacks its `{name}`")),
        };
        if let Some(named) = Self::named(&text("name"), schema)? {
            return Ok(named);
        }
        Ok(match &*text("type") {
            "boolean" => Self::Plain(DataType::Boolean),
            "int8" => Self::Plain(DataType::Byte),
            "int16" => Self::Plain(DataType::Short),
            "int32" => Self::Plain(DataType::Integer),
            "int64" => Self::Plain(DataType::Long),
            "float" | "float32" => Self::Plain(DataType::Float),
            "double" | "float64" => Self::Plain(DataType::Double),
            "string" => Self::Plain(DataType::String),
            "bytes" => Self::Plain(DataType::Binary),
            "array" => Self::Array(part("items")?),
            "map" => Self::Map(part("keys")?, part("values")?),
            "struct" => {
                let fields = schema.get("fields").map(Json::members).unwrap_or_default();
                Self::Struct(fields.values().map(Self::field).collect::<Result<_, _>>()?)
            }
            other => return Err(format!("the message's schema has the unknown type {other:?}")),
        })
    }

    fn field(schema: Json<'_>) -> Result<(String, Self), String> {
        let schema = schema.members();
        let name = schema.get("field").ok_or("a field in the message's schema has no name")?;
        Ok((name.text().into_owned(), Self::parse(&schema)?))
    }

    /// The types whose name changes how they are read. Any other is what its plain type says.
    fn named(name: &str, schema: &Members<'_>) -> Result<Option<Self>, String> {
        let known = ["org.apache.kafka.connect.", "io.debezium."];
        let Some(name) = known.iter().find_map(|prefix| name.strip_prefix(prefix)) else {
            return Ok(None);
        };
        Ok(Some(match name {
            "data.Decimal" => {
                let parameters = schema.get("parameters").map(Json::members).unwrap_or_default();
                let number = |name| parameters.get(name)?.text().parse::<i32>().ok().map(i64::from);
                Self::Decimal {
                    precision: number("connect.decimal.precision").unwrap_or(38),
                    scale: number("scale")
                        .ok_or("a decimal in the message's schema has no scale")?,
                }
            }
            "data.VariableScaleDecimal" => Self::VariableDecimal,
            "data.Json" => Self::Json,
            "data.Date" | "time.Date" => Self::Days,
            "data.Timestamp" | "time.Timestamp" => Self::Timestamp(MILLISECOND),
            "time.MicroTimestamp" => Self::Timestamp(MICROSECOND),
            "time.NanoTimestamp" => Self::Timestamp(NANOSECOND),
            "data.Time" | "time.Time" => Self::Time(MILLISECOND),
            "time.MicroTime" => Self::Time(MICROSECOND),
            "time.NanoTime" => Self::Time(NANOSECOND),
            "time.ZonedTimestamp" => Self::Plain(DataType::Timestamp),
            "time.IsoDate" => Self::Iso(DataType::Date),
            "time.IsoTime" => Self::Iso(DataType::String),
            "time.IsoTimestamp" => Self::Iso(DataType::TimestampNtz),
            "time.StructuredDate" => Self::Structured(DataType::Date),
            "time.StructuredTimestamp" => Self::Structured(DataType::TimestampNtz),
            "time.StructuredZonedTimestamp" => Self::Structured(DataType::Timestamp),
            "time.StructuredTime" | "time.StructuredZonedTime" | "time.StructuredDuration" => {
                Self::Structured(DataType::String)
            }
            _ => return Ok(None),
        }))
    }

    /// The type of a new column for such values. It is text where no other holds them all.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Plain(data_type) | Self::Iso(data_type) | Self::Structured(data_type) => {
                data_type.clone()
            }
            &Self::Decimal { precision, scale } => {
                // PostgreSQL keeps a negative scale in 11 bits, which Debezium reads without a sign.
                let scale = if scale > 1024 { scale - 2048 } else { scale };
                let digits = (precision - scale).max(0) + scale.max(0);
                DataType::decimal(digits as u64, scale.max(0) as u64).unwrap_or(DataType::String)
            }
            Self::VariableDecimal | Self::Time(_) | Self::Json => DataType::String,
            Self::Days => DataType::Date,
            Self::Timestamp(_) => DataType::TimestampNtz,
            Self::Array(element) => DataType::array(element.data_type()),
            Self::Map(key, value) => DataType::map(key.data_type(), value.data_type()),
            Self::Struct(fields) if fields.is_empty() => DataType::String,
            Self::Struct(fields) => {
                let field = |(name, own): &(String, Self)| Field::new(name, own.data_type(), true);
                DataType::Struct(Schema::new(fields.iter().map(field)))
            }
        }
    }
}

/// A type for the values of both, when a source column has changed within one input.
pub(crate) fn covering(one: &DataType, other: &DataType) -> DataType {
    use DataType::{Array, Decimal, Struct};
    match (one, other) {
        _ if one == other || other.widens_to(one) => one.clone(),
        _ if one.widens_to(other) => other.clone(),
        (&Decimal { precision, scale }, &Decimal { precision: digits, scale: places }) => {
            let whole = (precision - scale).max(digits - places);
            let scale = scale.max(places);
            DataType::decimal((whole + scale).into(), scale.into()).unwrap_or(DataType::String)
        }
        (Array { element: one, .. }, Array { element: other, .. }) => {
            DataType::array(covering(one, other))
        }
        (Struct(one), Struct(other)) => Struct(one.merge(other)),
        _ => DataType::String,
    }
}
