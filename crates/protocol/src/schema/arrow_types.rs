//! Delta types to and from Arrow's.
//!
//! Each Delta type has one canonical Arrow type, which scans return and the writer encodes. Many
//! Arrow types map to the same Delta type.

use std::sync::Arc;

use arrow::datatypes::{
    DataType as Arrow, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef, TimeUnit,
};
use serde_json::Value;

use super::{DataType, Extension, Field, MAX_SCHEMA_DEPTH, Schema, Spatial, field_keys};
use crate::{Result, ResultExt, bail, remedy};

/// The key of an Arrow field's metadata that holds its Parquet field id.
pub const FIELD_ID_KEY: &str = "PARQUET:field_id";

/// Which names the Arrow fields get.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Naming {
    Logical,
    /// As in data files, with field ids.
    Physical,
}

/// Converts the types inside one field.
struct Conversion<'a> {
    naming: Naming,
    /// The field whose metadata gives the elements their ids and spatial marks, if they get any.
    owner: Option<&'a Field>,
}

pub(crate) fn to_arrow_field(field: &Field, naming: Naming) -> ArrowField {
    let (name, id, owner) = match naming {
        Naming::Logical => (field.name.as_str(), None, None),
        Naming::Physical => (field.physical_name(), field.column_id().map(i64::from), Some(field)),
    };
    let data_type = Conversion { naming, owner }.data_type(&field.data_type, name);
    let mut arrow = ArrowField::new(name, data_type, field.nullable);
    if !field.data_type.is_nested() {
        return annotated(arrow, &field.data_type, id, field.spatial(""));
    }
    // A type does not know its field, so in the logical one the elements have no mark.
    if let Some(places) = field.metadata.get(field_keys::SPATIAL) {
        arrow.metadata_mut().insert(field_keys::SPATIAL.to_owned(), places.to_string());
    }
    annotated(arrow, &field.data_type, id, None)
}

fn annotated(
    mut field: ArrowField,
    data_type: &DataType,
    id: Option<i64>,
    spatial: Option<Spatial>,
) -> ArrowField {
    if let Some(id) = id {
        field.metadata_mut().insert(FIELD_ID_KEY.to_owned(), id.to_string());
    }
    let field = match data_type {
        DataType::Void => field.with_nullable(true),
        DataType::Variant => Extension::Variant.mark(field),
        _ => field,
    };
    match spatial {
        Some(spatial) => spatial.mark(field),
        None => field,
    }
}

impl Conversion<'_> {
    fn data_type(&self, data_type: &DataType, path: &str) -> Arrow {
        match data_type {
            DataType::String => Arrow::Utf8,
            DataType::Long => Arrow::Int64,
            DataType::Integer => Arrow::Int32,
            DataType::Short => Arrow::Int16,
            DataType::Byte => Arrow::Int8,
            DataType::Float => Arrow::Float32,
            DataType::Double => Arrow::Float64,
            DataType::Boolean => Arrow::Boolean,
            DataType::Binary => Arrow::Binary,
            DataType::Date => Arrow::Date32,
            DataType::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            DataType::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
            DataType::Decimal { precision, scale } => Arrow::Decimal128(*precision, *scale as i8),
            DataType::Void => Arrow::Null,
            DataType::Variant => {
                let part = |name| ArrowField::new(name, Arrow::Binary, false);
                Arrow::Struct(Fields::from(vec![part("metadata"), part("value")]))
            }
            DataType::Struct(schema) => Arrow::Struct(
                schema.fields.iter().map(|f| to_arrow_field(f, self.naming)).collect(),
            ),
            DataType::Array { element, contains_null } => {
                Arrow::List(Arc::new(self.inner("element", element, *contains_null, path)))
            }
            DataType::Map { key, value, value_contains_null } => {
                let key = self.inner("key", key, false, path);
                let value = self.inner("value", value, *value_contains_null, path);
                let entries = Arrow::Struct(Fields::from(vec![key, value]));
                Arrow::Map(Arc::new(ArrowField::new("key_value", entries, false)), false)
            }
        }
    }

    fn inner(&self, name: &str, data_type: &DataType, nullable: bool, parent: &str) -> ArrowField {
        let path = format!("{parent}.{name}");
        let field = ArrowField::new(name, self.data_type(data_type, &path), nullable);
        let Some(owner) = self.owner else { return annotated(field, data_type, None, None) };
        let id = owner.metadata.get(field_keys::NESTED_IDS).and_then(|ids| ids[&path].as_i64());
        let place = &path[owner.physical_name().len()..];
        annotated(field, data_type, id, owner.spatial(place))
    }
}

impl DataType {
    /// The canonical Arrow type, with logical names.
    pub fn to_arrow(&self) -> Arrow {
        Conversion { naming: Naming::Logical, owner: None }.data_type(self, "")
    }

    /// The Delta type that holds the values of an Arrow type. Only a field can mark a variant.
    pub fn from_arrow(data_type: &Arrow) -> Result<Self> {
        type_from_arrow(data_type, 0)
    }
}

impl Field {
    /// The canonical Arrow field, with logical names.
    pub fn to_arrow(&self) -> ArrowField {
        to_arrow_field(self, Naming::Logical)
    }

    /// The Delta field for an Arrow field. Of its metadata, only a comment and spatial marks are kept.
    ///
    /// NOT NULL is kept only where it means the same to Delta: see `relax`.
    pub fn from_arrow(field: &ArrowField) -> Result<Self> {
        let converted = field_from_arrow(field, 0);
        let mut converted = converted.context(|| format!("column `{}`", field.name()))?;
        relax(&mut converted);
        Ok(converted)
    }
}

impl Schema {
    /// The canonical Arrow schema, with logical names.
    pub fn to_arrow(&self) -> SchemaRef {
        Arc::new(ArrowSchema::new(self.fields.iter().map(Field::to_arrow).collect::<Fields>()))
    }

    /// The Delta schema that holds batches of an Arrow schema.
    pub fn from_arrow(schema: &ArrowSchema) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| Field::from_arrow(field));
        Ok(Self { fields: fields.collect::<Result<_>>()? })
    }
}

/// To Arrow, a required field has a value wherever its parent has one. To Delta it has one in every
/// row, which forbids a null parent; and inside an array or a map, Spark allows no such field.
fn relax(field: &mut Field) {
    match &mut field.data_type {
        DataType::Struct(schema) => {
            for child in &mut schema.fields {
                child.nullable |= field.nullable;
                relax(child);
            }
        }
        DataType::Array { element, .. } => **element = element.to_nullable(),
        DataType::Map { key, value, .. } => {
            **key = key.to_nullable();
            **value = value.to_nullable();
        }
        _ => {}
    }
}

fn field_from_arrow(field: &ArrowField, depth: usize) -> Result<Field> {
    let data_type = match Extension::of(field) {
        None | Some(Extension::Json | Extension::Wkb) => type_from_arrow(field.data_type(), depth)?,
        Some(Extension::Variant) => DataType::Variant,
        Some(Extension::Uuid) => DataType::String,
        Some(Extension::Bool8) => DataType::Boolean,
        Some(foreign @ Extension::Foreign(_)) => return Err(foreign.refusal(field.data_type())),
    };
    let mut converted = Field::new(field.name(), data_type, field.is_nullable());
    let places = field.metadata().get(field_keys::SPATIAL);
    if let Some(places @ Value::Object(_)) = places.and_then(|text| serde_json::from_str(text).ok())
    {
        converted.metadata.insert(field_keys::SPATIAL.into(), places);
    }
    note_spatial(&mut converted, field, "");
    Ok(match field.metadata().get(field_keys::COMMENT) {
        Some(comment) => converted.with_metadata(field_keys::COMMENT, comment.as_str()),
        None => converted,
    })
}

fn note_spatial(owner: &mut Field, arrow: &ArrowField, place: &str) {
    if let Some(spatial) = Spatial::of(arrow) {
        owner.set_spatial(place, &spatial);
    }
    match arrow.data_type() {
        Arrow::List(element)
        | Arrow::LargeList(element)
        | Arrow::ListView(element)
        | Arrow::LargeListView(element)
        | Arrow::FixedSizeList(element, _) => {
            note_spatial(owner, element, &format!("{place}.element"));
        }
        Arrow::Map(entries, _) => {
            let Arrow::Struct(pair) = entries.data_type() else { return };
            for (step, field) in ["key", "value"].into_iter().zip(pair) {
                note_spatial(owner, field, &format!("{place}.{step}"));
            }
        }
        _ => {}
    }
}

fn type_from_arrow(data_type: &Arrow, depth: usize) -> Result<DataType> {
    if depth > MAX_SCHEMA_DEPTH {
        bail!(LimitExceeded, "the type nests over {MAX_SCHEMA_DEPTH} levels deep; flatten it");
    }
    let inner = |field: &ArrowField| field_from_arrow(field, depth + 1);
    Ok(match data_type {
        Arrow::Null => DataType::Void,
        Arrow::Boolean => DataType::Boolean,
        Arrow::Int8 => DataType::Byte,
        Arrow::Int16 | Arrow::UInt8 => DataType::Short,
        Arrow::Int32 | Arrow::UInt16 => DataType::Integer,
        Arrow::Int64 | Arrow::UInt32 => DataType::Long,
        Arrow::UInt64 => DataType::decimal(20, 0)?,
        Arrow::Float16 | Arrow::Float32 => DataType::Float,
        Arrow::Float64 => DataType::Double,
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => DataType::String,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
            DataType::Binary
        }
        Arrow::Date32 | Arrow::Date64 => DataType::Date,
        Arrow::Timestamp(_, Some(_)) => DataType::Timestamp,
        Arrow::Timestamp(_, None) => DataType::TimestampNtz,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale) => {
            // A negative scale stands for zeros before the point.
            let zeros = u64::from((*scale).min(0).unsigned_abs());
            let Ok(decimal) =
                DataType::decimal(u64::from(*precision) + zeros, (*scale).max(0) as u64)
            else {
                bail!(
                    InvalidInput,
                    "Delta's decimals have at most 38 digits, too few for {data_type}; declare one \
                     that holds its values, or a STRING, with {}",
                    remedy!(schema(..))
                )
            };
            decimal
        }
        Arrow::Dictionary(_, values) => type_from_arrow(values, depth)?,
        Arrow::RunEndEncoded(_, values) => field_from_arrow(values, depth)?.data_type,
        Arrow::Struct(fields) => DataType::Struct(Schema {
            fields: fields.iter().map(|field| inner(field)).collect::<Result<_>>()?,
        }),
        Arrow::List(element)
        | Arrow::LargeList(element)
        | Arrow::ListView(element)
        | Arrow::LargeListView(element)
        | Arrow::FixedSizeList(element, _) => DataType::Array {
            element: Box::new(inner(element)?.data_type),
            contains_null: element.is_nullable(),
        },
        Arrow::Map(entries, _) => match entries.data_type() {
            Arrow::Struct(pair) if pair.len() == 2 => DataType::Map {
                key: Box::new(inner(&pair[0])?.data_type),
                value: Box::new(inner(&pair[1])?.data_type),
                value_contains_null: pair[1].is_nullable(),
            },
            _ => bail!(InvalidInput, "the entries of an Arrow map are not pairs"),
        },
        other => bail!(
            InvalidInput,
            "Delta has no type for Arrow's {other}; cast it first, or declare a STRING with {}",
            remedy!(schema(..))
        ),
    })
}
