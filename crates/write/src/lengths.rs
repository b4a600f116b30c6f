//! The limits of Spark's CHAR and VARCHAR, which a table stores as plain strings.

use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType as ArrowType;
use deltaic_expr::parse_text_limits;
use deltaic_protocol::{ColumnPath, DataType, Result, Schema, bail, field_keys};

use crate::cast::position;
use crate::rules::abridged;

/// The most characters that the strings at one place may have.
pub(crate) struct LengthLimit {
    /// The names of fields, with `element`, `key` or `value` for a step into an array or map.
    place: ColumnPath,
    declared: String,
    characters: u64,
}

impl LengthLimit {
    /// All limits of the fields of `schema`, which is that of the struct at `parent`.
    pub fn all(schema: &Schema, parent: &ColumnPath) -> Vec<Self> {
        let mut found = Vec::new();
        for field in &schema.fields {
            let path = parent.child(&field.name);
            // Spark records the whole type of the outermost column.
            let declared = field.metadata.get(field_keys::CHAR_VARCHAR);
            if let Some(declared) = declared.and_then(|declared| declared.as_str()) {
                // Spark does not quote the names in it, so one with a space cannot be read back.
                let limits = parse_text_limits(declared).unwrap_or_else(|error| {
                    tracing::warn!("the lengths of {path} ({declared}) are not checked: {error}");
                    Vec::new()
                });
                found.extend(limits.into_iter().map(|(steps, characters)| Self {
                    place: steps.iter().fold(path.clone(), |path, step| path.child(step)),
                    declared: declared.to_owned(),
                    characters,
                }));
            }
            found.extend(Self::inside(&field.data_type, &path));
        }
        found
    }

    fn inside(data_type: &DataType, path: &ColumnPath) -> Vec<Self> {
        match data_type {
            DataType::Struct(fields) => Self::all(fields, path),
            DataType::Array { element, .. } => Self::inside(element, &path.child("element")),
            DataType::Map { key, value, .. } => {
                let mut found = Self::inside(key, &path.child("key"));
                found.extend(Self::inside(value, &path.child("value")));
                found
            }
            _ => Vec::new(),
        }
    }

    /// `batch` has the table's types.
    pub fn enforce(&self, batch: &RecordBatch) -> Result<()> {
        let Self { place, declared, characters } = self;
        if let Some((column, steps)) = place.parts().split_first()
            && let Some(array) = batch.column_by_name(column)
            && let Some(text) = self.too_long(array, 0..batch.num_rows(), steps)
        {
            bail!(
                InvalidData,
                "{place} holds at most {characters} characters ({declared}), but a row has {}",
                abridged(text)
            );
        }
        Ok(())
    }

    /// Goes row by row, because what lies under a null is no value.
    fn too_long<'a>(
        &self,
        array: &'a dyn Array,
        rows: Range<usize>,
        steps: &[String],
    ) -> Option<&'a str> {
        let mut rows = rows.filter(|row| array.is_valid(*row));
        let Some((step, steps)) = steps.split_first() else {
            let texts = array.as_string_opt::<i32>()?;
            let most = self.characters;
            let exceeds =
                |text: &&str| text.len() as u64 > most && text.chars().count() as u64 > most;
            return rows.map(|row| texts.value(row)).find(exceeds);
        };
        let (inner, offsets) = match array.data_type() {
            ArrowType::Struct(fields) => {
                (array.as_struct().column(position(fields, step).ok()??), None)
            }
            ArrowType::List(_) => {
                let list = array.as_list::<i32>();
                (list.values(), Some(list.offsets()))
            }
            ArrowType::Map(..) => {
                let map = array.as_map();
                (if step == "key" { map.keys() } else { map.values() }, Some(map.offsets()))
            }
            _ => return None,
        };
        let start = |row: usize| offsets.map_or(row, |offsets| offsets[row] as usize);
        rows.find_map(|row| self.too_long(inner, start(row)..start(row + 1), steps))
    }
}
