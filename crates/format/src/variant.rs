//! Variant values: putting shredded ones together, and converting to and from JSON text.
//!
//! In memory a variant column is a struct of two binaries, `metadata` and `value`, marked with the
//! extension name `arrow.parquet.variant`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, ListArray, MapArray, StringArray, StringBuilder,
    StructArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::error::ArrowError;
use deltaic_expr::variant::{parse, write_json};
use deltaic_expr::variant_text;
use deltaic_protocol::{Error, Result, bail, err, is_variant};
use parquet_variant_compute::{VariantArray, unshred_variant};

use crate::reader::guarded;

/// Turns a stored variant, shredded or not, into a struct of `fields`.
pub fn unshred(stored: &ArrayRef, fields: &Fields) -> Result<ArrayRef> {
    let stored = stored.as_struct();
    let values = stored.column_by_name("value");
    let is_whole = stored.column_by_name("typed_value").is_none()
        && values.is_some_and(|values| values.null_count() == stored.null_count());
    let put_together = || {
        let shredded = VariantArray::try_new(stored).map_err(invalid)?;
        Ok(unshred_variant(&shredded).map_err(invalid)?.into_inner())
    };
    let whole = if is_whole { stored.clone() } else { guarded(put_together)? };
    let part = |field: &FieldRef| match whole.column_by_name(field.name()) {
        Some(part) => Ok(cast(part, field.data_type())?),
        None => Err(err!(Corrupt, "a variant is stored without its `{}`", field.name())),
    };
    let parts = fields.iter().map(part).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), parts, whole.nulls().cloned())?))
}

/// Builds a variant column from JSON texts.
#[derive(Default)]
pub struct VariantColumn {
    metadata: BinaryBuilder,
    values: BinaryBuilder,
    valid: Vec<bool>,
}

impl VariantColumn {
    /// Adds a value; the text `null` is a variant null. A failure leaves the column as it was.
    pub fn append_json(&mut self, text: &str) -> Result<()> {
        let builder = variant_text::from_json(text)
            .map_err(|cause| err!(InvalidData, "a variant value is not valid JSON: {cause}"))?;
        let (metadata, value) = builder.finish();
        self.push(&metadata, &value, true);
        Ok(())
    }

    /// Adds a missing value.
    pub fn append_null(&mut self) {
        self.push(&[], &[], false);
    }

    fn push(&mut self, metadata: &[u8], value: &[u8], is_valid: bool) {
        self.metadata.append_value(metadata);
        self.values.append_value(value);
        self.valid.push(is_valid);
    }

    /// Takes the values, leaving the column empty.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let DataType::Struct(fields) = deltaic_protocol::DataType::Variant.to_arrow() else {
            bail!(Internal, "a variant is not a struct");
        };
        let parts: Vec<ArrayRef> =
            vec![Arc::new(self.metadata.finish()), Arc::new(self.values.finish())];
        let nulls = std::mem::take(&mut self.valid).into();
        Ok(Arc::new(StructArray::try_new(fields, parts, Some(nulls))?))
    }
}

/// Parses JSON texts into a variant column. A null stays null.
pub fn from_json(texts: &StringArray) -> Result<ArrayRef> {
    let mut column = VariantColumn::default();
    for text in texts {
        match text {
            Some(text) => column.append_json(text)?,
            None => column.append_null(),
        }
    }
    column.finish()
}

/// The JSON text of each value of a variant column.
pub fn to_json(variants: &dyn Array) -> Result<StringArray> {
    let part = |name| variants.as_struct_opt()?.column_by_name(name)?.as_binary_opt::<i32>();
    let (Some(metadata), Some(values)) = (part("metadata"), part("value")) else {
        bail!(InvalidInput, "{} is not the type of a variant", variants.data_type());
    };
    guarded(|| {
        let mut texts = StringBuilder::with_capacity(values.len(), values.value_data().len());
        let mut text = Vec::new();
        for row in 0..variants.len() {
            if variants.is_null(row) {
                texts.append_null();
                continue;
            }
            text.clear();
            parse(metadata.value(row), values.value(row))
                .and_then(|variant| write_json(&variant, 0, &mut text))
                .map_err(invalid)?;
            texts.append_value(String::from_utf8_lossy(&text));
        }
        Ok(texts.finish())
    })
}

/// The field with JSON text in place of every variant, at any depth, marked `delta.type = variant`.
pub fn json_field(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        _ if is_variant(field) => {
            let marker = HashMap::from([("delta.type".to_owned(), "variant".to_owned())]);
            let text = Field::new(field.name(), DataType::Utf8, field.is_nullable());
            return Arc::new(text.with_metadata(marker));
        }
        DataType::Struct(children) => DataType::Struct(children.iter().map(json_field).collect()),
        DataType::List(element) => DataType::List(json_field(element)),
        DataType::Map(entries, sorted) => DataType::Map(json_field(entries), *sorted),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Converts a column to `json`, the type that [`json_field`] gives it.
pub fn json_column(array: &ArrayRef, json: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match json {
        _ if array.data_type() == json => array.clone(),
        DataType::Struct(fields) => {
            // A child holds no valid variant in the rows where its parent is null.
            let children = array.as_struct().flatten().1.into_iter().zip(fields);
            let children = children.map(|(child, field)| json_column(&child, field.data_type()));
            Arc::new(StructArray::try_new(fields.clone(), children.collect::<Result<_>>()?, nulls)?)
        }
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            let values = json_column(list.values(), element.data_type())?;
            Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, nulls)?)
        }
        DataType::Map(entries, sorted) => {
            let map = array.as_map();
            let pairs: ArrayRef = Arc::new(map.entries().clone());
            let pairs = json_column(&pairs, entries.data_type())?.as_struct().clone();
            let offsets = map.offsets().clone();
            Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls, *sorted)?)
        }
        _ => Arc::new(to_json(array)?),
    })
}

fn invalid(cause: ArrowError) -> Error {
    err!(Corrupt, "a variant value is damaged: {cause}")
}

#[cfg(test)]
mod tests {
    use parquet_variant_compute::{ShreddedSchemaBuilder, shred_variant};

    use super::*;

    fn texts() -> StringArray {
        let objects = [r#"{"a":1,"b":[true,null,"é\n"]}"#, r#"{"a":"not a number"}"#, "{}"];
        objects.into_iter().chain(["null", "2.5"]).map(Some).chain([None]).collect()
    }

    #[test]
    fn json_survives_the_round_trip_and_a_missing_value_is_not_the_text_null() {
        assert_eq!(to_json(&from_json(&texts()).unwrap()).unwrap(), texts());
    }

    #[test]
    fn shredded_values_are_put_together_whether_or_not_they_fit_the_shredded_type() {
        let whole = from_json(&texts()).unwrap();
        let shape = ShreddedSchemaBuilder::new().with_path("a", &DataType::Int64).unwrap().build();
        let shredded = shred_variant(&VariantArray::try_new(&whole).unwrap(), &shape).unwrap();
        let shredded: ArrayRef = Arc::new(shredded.into_inner());
        let again = unshred(&shredded, whole.as_struct().fields()).unwrap();
        assert_eq!(to_json(&again).unwrap(), texts());
    }

    #[test]
    fn bad_json_leaves_the_column_as_it_was() {
        let mut column = VariantColumn::default();
        assert!(column.append_json("{").is_err());
        assert!(column.finish().unwrap().is_empty());
    }

    #[test]
    fn keys_in_the_order_of_utf16_are_read() {
        let metadata = [&[1, 2, 0, 4, 7], "😀ａ".as_bytes()].concat();
        let mut column = VariantColumn::default();
        column.push(&metadata, &[2, 2, 0, 1, 0, 1, 2, 4, 8], true);
        assert_eq!(
            to_json(&column.finish().unwrap()).unwrap().value(0),
            r#"{"😀":true,"ａ":false}"#
        );
    }

    #[test]
    fn damaged_bytes_are_an_error() {
        let mut column = VariantColumn::default();
        column.push(&[1, 0, 0], &[2, 200], true);
        assert!(to_json(&column.finish().unwrap()).unwrap_err().to_string().contains("damaged"));
    }
}
