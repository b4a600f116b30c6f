//! The one schema under which files of differing schemas are all read.

use std::collections::HashMap;

use deltaic_protocol::{ColumnPath, DataType, Field, Result, Schema, bail, keys};

#[derive(Default)]
pub(super) struct JoinedSchema {
    schema: Schema,
    /// The last schema that was joined. Most files repeat it.
    last: Schema,
    /// For each column, the file that gave it its type.
    origins: HashMap<String, String>,
    may_widen: bool,
}

impl JoinedSchema {
    pub fn new(may_widen: bool) -> Self {
        Self { may_widen, ..Self::default() }
    }

    /// Takes in the columns of the file at `key`.
    pub fn join(&mut self, columns: &Schema, key: &str) -> Result<()> {
        if *columns == self.last {
            return Ok(());
        }
        self.schema = self.schema.merge(columns);
        for field in &columns.fields {
            let index = self.schema.require(&field.name)?;
            let own = &mut self.schema.fields[index];
            let origin = self.origins.entry(own.name.clone()).or_insert_with(|| key.to_owned());
            let mut join = Join { may_widen: self.may_widen, origin, key };
            join.field(own, &field.data_type, &ColumnPath::default())?;
        }
        self.last = columns.clone();
        Ok(())
    }

    pub fn into_schema(self) -> Schema {
        self.schema
    }
}

struct Join<'a> {
    may_widen: bool,
    origin: &'a str,
    key: &'a str,
}

/// A widening inside a field: from a type, to a type, at these steps into arrays and maps.
type Widening = (DataType, DataType, Vec<&'static str>);

impl Join<'_> {
    fn field(&mut self, own: &mut Field, other: &DataType, parent: &ColumnPath) -> Result<()> {
        let mut widenings = Vec::new();
        self.types(&mut own.data_type, other, &parent.child(&own.name), &[], &mut widenings)?;
        for (from, to, steps) in widenings {
            if !own.type_changes()?.contains(&(from.clone(), to.clone())) {
                own.record_type_change(&from, &to, &steps);
            }
        }
        Ok(())
    }

    fn types(
        &mut self,
        own: &mut DataType,
        other: &DataType,
        path: &ColumnPath,
        steps: &[&'static str],
        widenings: &mut Vec<Widening>,
    ) -> Result<()> {
        let into = |step| [steps, &[step]].concat();
        match (own, other) {
            (_, DataType::Void) => {}
            (DataType::Struct(own), DataType::Struct(other)) => {
                for field in &other.fields {
                    let index = own.require(&field.name)?;
                    self.field(&mut own.fields[index], &field.data_type, path)?;
                }
            }
            (DataType::Array { element, .. }, DataType::Array { element: other, .. }) => {
                self.types(element, other, path, &into("element"), widenings)?;
            }
            (
                DataType::Map { key, value, .. },
                DataType::Map { key: other_key, value: other, .. },
            ) => {
                self.types(key, other_key, path, &into("key"), widenings)?;
                self.types(value, other, path, &into("value"), widenings)?;
            }
            (own, other) if own == other => {}
            (own, other) if self.may_widen && own.widens_to(other) => {
                let narrow = std::mem::replace(own, other.clone());
                widenings.push((narrow, other.clone(), steps.to_vec()));
            }
            (own, other) if self.may_widen && other.widens_to(own) => {
                widenings.push((other.clone(), own.clone(), steps.to_vec()));
            }
            (own, other) => {
                let Self { origin, key, .. } = self;
                let way_out = if own.widens_to(other) || other.widens_to(own) {
                    format!("set the property {}=true", keys::ENABLE_TYPE_WIDENING)
                } else {
                    "move one of them out of the folder".to_owned()
                };
                bail!(
                    InvalidInput,
                    "the column {path} is {own} in {origin} and {other} in {key}; {way_out}, or \
                     write the folder to a new table"
                );
            }
        }
        Ok(())
    }
}
