//! Shredding: the common fields of a variant column, stored as typed columns beside the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields};
use deltaic_protocol::Result;
use parquet_variant::Variant;
use parquet_variant_compute::{VariantArray, shred_variant};

use crate::reader::guarded;

/// A field is shredded if one sampled value in this many has it, with one type.
const RAREST_FIELD: usize = 10;

/// Limits on the columns that one variant becomes.
const MAX_FIELDS: usize = 100;
const MAX_DEPTH: usize = 3;

/// How one variant column is stored.
#[derive(Clone, Debug)]
pub struct Shredding {
    /// The fields that get columns of their own.
    shape: DataType,
}

impl Shredding {
    /// The shredding that suits a sample of the column, unless its values have no field in common.
    pub fn for_sample(sample: &ArrayRef) -> Option<Self> {
        let [metadata, values] =
            [0, 1].map(|part| sample.as_struct().column(part).as_binary::<i32>());
        let mut seen = SampledValues::default();
        for row in (0..sample.len()).filter(|row| sample.is_valid(*row)) {
            // A malformed value is the writer's to refuse.
            if let Ok(variant) = Variant::try_new(metadata.value(row), values.value(row)) {
                seen.add(&variant, 0);
            }
        }
        let least = (sample.len() - sample.null_count()).div_ceil(RAREST_FIELD).max(1);
        let mut room = MAX_FIELDS;
        seen.shape(least, &mut room).filter(DataType::is_nested).map(|shape| Self { shape })
    }

    /// The type of the column in files.
    pub fn stored_type(&self) -> DataType {
        let metadata = Field::new("metadata", DataType::Binary, false);
        DataType::Struct([metadata].into_iter().chain(value_fields(&self.shape)).collect())
    }

    /// The column as files store it. A value of another type than its field's stays in `value`.
    pub fn apply(&self, variants: &ArrayRef) -> Result<ArrayRef> {
        guarded(|| {
            let shredded = shred_variant(&VariantArray::try_new(variants)?, &self.shape)?;
            let shredded: ArrayRef = Arc::new(shredded.into_inner());
            Ok(cast(&shredded, &self.stored_type())?)
        })
    }
}

fn value_fields(shape: &DataType) -> [Field; 2] {
    let typed = match shape {
        DataType::Struct(fields) => {
            let group = |field: &Arc<Field>| {
                let parts = Fields::from_iter(value_fields(field.data_type()));
                Field::new(field.name(), DataType::Struct(parts), false)
            };
            DataType::Struct(fields.iter().map(group).collect())
        }
        leaf => leaf.clone(),
    };
    [Field::new("value", DataType::Binary, true), Field::new("typed_value", typed, true)]
}

/// The values that a sample has at one path.
#[derive(Default)]
struct SampledValues {
    scalars: BTreeMap<DataType, usize>,
    objects: usize,
    fields: BTreeMap<String, SampledValues>,
}

impl SampledValues {
    fn add(&mut self, variant: &Variant, depth: usize) {
        let scalar = match variant {
            Variant::Object(object) if depth < MAX_DEPTH => {
                self.objects += 1;
                for (name, value) in object.iter() {
                    self.fields.entry(name.to_owned()).or_default().add(&value, depth + 1);
                }
                return;
            }
            Variant::BooleanTrue | Variant::BooleanFalse => DataType::Boolean,
            Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
                DataType::Int64
            }
            Variant::Double(_) => DataType::Float64,
            Variant::String(_) | Variant::ShortString(_) => DataType::Utf8,
            _ => return,
        };
        *self.scalars.entry(scalar).or_default() += 1;
    }

    /// The commonest type, if `least` values have it. Each leaf takes one of `room`.
    fn shape(&self, least: usize, room: &mut usize) -> Option<DataType> {
        let commonest = self.scalars.iter().max_by_key(|(_, count)| **count);
        if let Some((scalar, count)) = commonest.filter(|(_, count)| **count > self.objects) {
            if *count < least || *room == 0 {
                return None;
            }
            *room -= 1;
            return Some(scalar.clone());
        }
        let mut fields: Vec<Field> = Vec::new();
        for (name, seen) in &self.fields {
            // Engines that ignore letter case refuse two columns of one name.
            let is_usable = !name.is_empty()
                && !fields.iter().any(|field| deltaic_protocol::same_name(field.name(), name));
            if is_usable && let Some(shape) = seen.shape(least, room) {
                fields.push(Field::new(name, shape, true));
            }
        }
        (!fields.is_empty()).then(|| DataType::Struct(fields.into()))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;
    use crate::variant::{from_json, to_json, unshred};

    fn variants(texts: &[Option<String>]) -> ArrayRef {
        from_json(&StringArray::from(texts.to_vec())).unwrap()
    }

    #[test]
    fn every_value_comes_back_whatever_type_its_field_was_shredded_as() {
        let values = [
            "true",
            "0",
            "1",
            "-9223372036854775808",
            "1.5",
            "1.0",
            "1e300",
            r#""1""#,
            r#""true""#,
            "null",
            "[1]",
            "{}",
            r#"{"b":1}"#,
            r#"{"b":"x","c":2}"#,
        ];
        let object = |value: &str| Some(format!(r#"{{"a":{value},"z":0}}"#));
        let mut texts: Vec<_> = values.map(object).into();
        texts.extend(values.map(|value| Some(value.to_owned())).into_iter().chain([None]));
        let whole = variants(&texts);
        for sampled in values {
            let shredding = Shredding::for_sample(&variants(&[object(sampled)])).unwrap();
            let stored = shredding.apply(&whole).unwrap();
            assert_eq!(*stored.data_type(), shredding.stored_type());
            let again = unshred(&stored, whole.as_struct().fields()).unwrap();
            assert_eq!(to_json(&again).unwrap(), to_json(&whole).unwrap(), "{sampled}");
        }
    }

    #[test]
    fn rare_fields_get_no_column() {
        let texts: Vec<_> = (0..100).map(|row| Some(format!(r#"{{"id":1,"k{row}":1}}"#))).collect();
        let shredding = Shredding::for_sample(&variants(&texts)).unwrap();
        let id = Field::new("id", DataType::Int64, true);
        assert_eq!(shredding.shape, DataType::Struct([id].into_iter().collect()));
    }
}
