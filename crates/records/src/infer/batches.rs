//! The columns of an input's Arrow batches.

use arrow::datatypes::FieldRef;
use deltaic_protocol::{ColumnPath, DataType, Field, Result, Schema};

use super::walk::NO_VALUE;
use super::{Evidence, nullable};

/// What becomes of a new column that has only nulls. The rule is the same as for text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Untyped {
    LeftOut,
    String,
}

/// One schema for all the batches, with a warning for each column that is a string for want of values.
pub(super) fn schema(
    evidence: &Evidence,
    settled: &Schema,
    untyped: Untyped,
) -> Result<(Schema, Vec<String>)> {
    let mut joined: Option<Schema> = None;
    for arrow in &evidence.arrow {
        let fields = arrow.fields().iter().map(|field| column(field, settled));
        let schema = Schema { fields: fields.collect::<Result<_>>()? };
        joined = Some(match joined {
            Some(joined) if joined != schema => {
                schema.validate()?;
                widened(&nullable(&joined).merge(&schema), &schema)
            }
            _ => schema,
        });
    }
    let mut joined = joined.unwrap_or_default();
    if !evidence.text.fields().is_empty() {
        joined = nullable(&joined);
        // The text may have values for it.
        joined.fields.retain(|field| {
            field.data_type != DataType::Void || evidence.text.field(&field.name).is_none()
        });
    }
    let mut typing = Typing { untyped, warnings: Vec::new() };
    let joined = typing.fields(joined, Some(settled), &ColumnPath::default());
    joined.validate()?;
    Ok((joined, typing.warnings))
}

/// A type that Delta lacks is no obstacle if the column has one already: its values may fit.
fn column(arrow: &FieldRef, settled: &Schema) -> Result<Field> {
    let field = match Field::from_arrow(arrow) {
        Ok(field) => field,
        Err(error) => {
            let own = settled.field(arrow.name()).ok_or(error)?;
            Field::new(arrow.name(), own.data_type.clone(), true)
        }
    };
    Ok(Field { data_type: without_empty_structs(field.data_type), ..field })
}

/// A struct of no fields tells no more than a null does.
fn without_empty_structs(data_type: DataType) -> DataType {
    match data_type {
        DataType::Struct(schema) if schema.fields.is_empty() => DataType::Void,
        DataType::Struct(schema) => {
            let field =
                |field: Field| Field { data_type: without_empty_structs(field.data_type), ..field };
            DataType::Struct(Schema::new(schema.fields.into_iter().map(field)))
        }
        DataType::Array { element, contains_null } => {
            DataType::Array { element: without_empty_structs(*element).into(), contains_null }
        }
        other => other,
    }
}

/// Keeps void out of new columns: few engines can open a table that has it.
struct Typing {
    untyped: Untyped,
    warnings: Vec<String>,
}

impl Typing {
    fn fields(&mut self, schema: Schema, settled: Option<&Schema>, path: &ColumnPath) -> Schema {
        Schema::new(schema.fields.into_iter().filter_map(|field| {
            if !field.data_type.any(&|inner| *inner == DataType::Void) {
                return Some(field);
            }
            let own = settled.and_then(|settled| settled.field(&field.name));
            let path = path.child(&field.name);
            let data_type =
                self.data_type(field.data_type, own.map(|own| &own.data_type), &path)?;
            Some(Field { data_type, nullable: true, ..field })
        }))
    }

    fn data_type(
        &mut self,
        given: DataType,
        settled: Option<&DataType>,
        path: &ColumnPath,
    ) -> Option<DataType> {
        match (given, settled) {
            (DataType::Struct(schema), Some(DataType::Struct(own))) => {
                Some(DataType::Struct(self.fields(schema, Some(own), path)))
            }
            (DataType::Struct(schema), None) => {
                let schema = self.fields(schema, None, path);
                (!schema.fields.is_empty()).then_some(DataType::Struct(schema))
            }
            (DataType::Array { element, .. }, Some(DataType::Array { element: own, .. })) => {
                self.data_type(*element, Some(own), path).map(DataType::array)
            }
            (DataType::Array { element, .. }, None) => {
                self.data_type(*element, None, path).map(DataType::array)
            }
            // A map's keys are values, so it cannot be left out.
            (DataType::Map { key, value, .. }, None) => {
                let mut part = |part| self.data_type(part, None, path).unwrap_or(DataType::String);
                Some(DataType::map(part(*key), part(*value)))
            }
            (DataType::Void, None) if self.untyped == Untyped::LeftOut => None,
            (DataType::Void, None) => {
                self.warnings.push(format!("the column `{}` {NO_VALUE}", path.parts().join(".")));
                Some(DataType::String)
            }
            (given, _) => Some(given),
        }
    }
}

/// The schema with its numbers wide enough for those of `other` too.
fn widened(schema: &Schema, other: &Schema) -> Schema {
    use DataType::{Byte, Double, Float, Integer, Long, Short};
    let rank = |data_type: &DataType| {
        [Byte, Short, Integer, Long, Float, Double].iter().position(|known| known == data_type)
    };
    Schema::new(schema.fields.iter().map(|field| {
        let theirs = other.field(&field.name).map_or(&field.data_type, |field| &field.data_type);
        let data_type = match (rank(&field.data_type), rank(theirs)) {
            (Some(own), Some(other)) if own != other && Some(own.max(other)) >= rank(&Float) => {
                Double
            }
            (Some(own), Some(other)) if own < other => theirs.clone(),
            _ => field.data_type.clone(),
        };
        Field { data_type, ..field.clone() }
    }))
}
