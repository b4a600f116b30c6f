//! Delta schemas: fields, their types and metadata, and the forms they take in JSON and Arrow.

mod arrow_types;
mod column_path;
mod data_type;
mod extension;
mod field;
mod json;
mod merge;
mod revise;
mod spatial;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fmt;

pub use self::arrow_types::FIELD_ID_KEY;
pub(crate) use self::arrow_types::{Naming, to_arrow_field};
pub use self::column_path::ColumnPath;
pub use self::data_type::DataType;
pub use self::extension::{Extension, is_variant};
pub use self::field::{Field, Identity, field_keys};
pub(crate) use self::revise::without_metadata;
pub use self::spatial::Spatial;
use crate::{Error, Result, bail, err};

/// How deep structs, arrays and maps may nest in the schema of a table.
pub const MAX_SCHEMA_DEPTH: usize = 40;

/// How many fields, nested ones included, the schema of a table that deltaic writes may have.
pub const MAX_COLUMNS: usize = 50_000;

/// The columns of a table, or the fields of a struct.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    /// In order.
    pub fields: Vec<Field>,
}

/// Whether two column names are the same one. Letter case does not count.
pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || !(a.is_ascii() && b.is_ascii()) && a.to_lowercase() == b.to_lowercase()
}

impl Schema {
    /// A schema of these fields.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect() }
    }

    /// The position of the field with this name, in any letter case.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        let exact = self.fields.iter().position(|field| field.name == name);
        exact.or_else(|| self.fields.iter().position(|field| same_name(&field.name, name)))
    }

    /// The field with this name, in any letter case.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.index_of(name).map(|index| &self.fields[index])
    }

    /// As [`index_of`](Self::index_of), with an error that lists the columns there are.
    pub fn require(&self, name: &str) -> Result<usize> {
        const LISTED: usize = 30;
        self.index_of(name).ok_or_else(|| {
            let mut names: Vec<_> = self.fields.iter().take(LISTED).map(|f| &*f.name).collect();
            if self.fields.len() > LISTED {
                names.push("…");
            }
            err!(InvalidInput, "there is no column `{name}`; the columns are {}", names.join(", "))
        })
    }

    /// The fields along `path`, outermost first. A path goes through structs only.
    pub fn walk(&self, path: &ColumnPath) -> Result<Vec<&Field>> {
        let mut fields: Vec<&Field> = Vec::new();
        for name in path.parts() {
            let schema = match fields.last() {
                None => self,
                Some(Field { data_type: DataType::Struct(schema), .. }) => schema,
                Some(field) => bail!(
                    InvalidInput,
                    "there is no column {path}: `{}` is {}, not a struct",
                    field.name,
                    field.data_type
                ),
            };
            fields.push(&schema.fields[schema.require(name)?]);
        }
        if fields.is_empty() {
            bail!(InvalidInput, "a column name is empty");
        }
        Ok(fields)
    }

    /// Whether any field passes `test`, also those nested in structs, arrays and maps.
    pub fn any_field(&self, test: &mut dyn FnMut(&Field) -> bool) -> bool {
        self.fields.iter().any(|field| {
            test(field) || field.data_type.nearest_structs().iter().any(|s| s.any_field(test))
        })
    }

    /// Every field at any depth, parents before their children.
    pub(crate) fn all_fields(&self) -> Vec<&Field> {
        let mut all = Vec::new();
        for field in &self.fields {
            all.push(field);
            all.extend(field.data_type.nearest_structs().into_iter().flat_map(Self::all_fields));
        }
        all
    }

    /// Whether any type passes `test`, at any depth.
    pub fn any_type(&self, test: &dyn Fn(&DataType) -> bool) -> bool {
        self.fields.iter().any(|field| field.data_type.any(test))
    }

    /// Calls `change` on every field at any depth, parents before their children.
    pub fn for_each_field_mut(&mut self, change: &mut dyn FnMut(&mut Field)) {
        for field in &mut self.fields {
            change(field);
            for nested in field.data_type.nearest_structs_mut() {
                nested.for_each_field_mut(change);
            }
        }
    }

    /// Refuses a schema that no table may have: repeated or empty names, or one past a limit.
    pub fn validate(&self) -> Result<()> {
        if self.fields.iter().any(|field| field.data_type.depth() > MAX_SCHEMA_DEPTH) {
            return Err(too_deep());
        }
        if self.all_fields().len() > MAX_COLUMNS {
            bail!(
                LimitExceeded,
                "the schema has over {MAX_COLUMNS} fields; use a map or a variant"
            );
        }
        self.validate_fields()
    }

    fn validate_fields(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for Field { name, data_type, .. } in &self.fields {
            if name.is_empty() {
                bail!(InvalidInput, "a column has no name; give it one");
            }
            if !seen.insert(name.to_lowercase()) {
                bail!(
                    InvalidInput,
                    "the column `{name}` appears twice (letter case does not tell columns apart); \
                     rename one"
                );
            }
            let in_column = |error: Error| error.context(format_args!("column `{name}`"));
            data_type.validate().map_err(in_column)?;
            for nested in data_type.nearest_structs() {
                nested.validate_fields().map_err(in_column)?;
            }
        }
        Ok(())
    }
}

fn too_deep() -> Error {
    err!(LimitExceeded, "the schema nests over {MAX_SCHEMA_DEPTH} levels deep; flatten it")
}

/// Prints the fields as Spark's DDL.
impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, field) in self.fields.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            let not_null = if field.nullable { "" } else { " NOT NULL" };
            let name = ColumnPath::from(field.name.as_str());
            write!(f, "{separator}{name} {}{not_null}", field.data_type)?;
        }
        Ok(())
    }
}
