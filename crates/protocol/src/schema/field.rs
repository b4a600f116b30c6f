//! A column, and the meaning of its metadata.

use serde_json::{Map, Value, json};

use super::DataType;
use crate::{Result, err};

/// The keys of a field's metadata that the protocol defines.
pub mod field_keys {
    /// The column's comment.
    pub const COMMENT: &str = "comment";
    /// Under column mapping, the column's name in files and statistics.
    pub const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
    /// Under column mapping, the column's Parquet field id.
    pub const COLUMN_ID: &str = "delta.columnMapping.id";
    /// The Parquet field ids of the array elements and map keys and values inside the column.
    pub const NESTED_IDS: &str = "delta.columnMapping.nested.ids";
    /// The SQL that computes a generated column.
    pub const GENERATION_EXPRESSION: &str = "delta.generationExpression";
    /// The SQL of the column's default.
    pub const DEFAULT: &str = "CURRENT_DEFAULT";
    /// A condition on the column, as JSON.
    pub const INVARIANTS: &str = "delta.invariants";
    /// The widenings that the column has gone through.
    pub const TYPE_CHANGES: &str = "delta.typeChanges";
    /// The first value of an identity column.
    pub const IDENTITY_START: &str = "delta.identity.start";
    /// The step of an identity column.
    pub const IDENTITY_STEP: &str = "delta.identity.step";
    /// The last value that an identity column gave out.
    pub const IDENTITY_HIGH_WATER_MARK: &str = "delta.identity.highWaterMark";
    /// Whether writers may supply the values of an identity column.
    pub const IDENTITY_ALLOW_EXPLICIT: &str = "delta.identity.allowExplicitInsert";
    /// Spark's record of a `CHAR(n)` or `VARCHAR(n)` column, which is stored as a string.
    pub const CHAR_VARCHAR: &str = "__CHAR_VARCHAR_TYPE_STRING";
    /// The collations of the column's strings.
    pub const COLLATIONS: &str = "__COLLATIONS";
    /// Marks, in memory only, a field of the type in which a user-defined type is stored.
    pub(crate) const IN_USER_TYPE: &str = "deltaic.inUserDefinedType";
    /// Says, in memory only, which of a field's bytes are geometries or geographies.
    pub(crate) const SPATIAL: &str = "deltaic.spatial";
}

use field_keys::*;

/// A column, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The logical name.
    pub name: String,
    /// The type.
    pub data_type: DataType,
    /// Whether it may be null.
    pub nullable: bool,
    /// What else the log says of it: see [`field_keys`].
    pub metadata: Map<String, Value>,
}

/// How an identity column numbers its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The first value.
    pub start: i64,
    /// The difference between values, never 0.
    pub step: i64,
    /// The last value given out.
    pub high_water_mark: Option<i64>,
    /// Whether writers may supply values.
    pub allow_explicit_insert: bool,
}

impl Field {
    /// A field with no metadata.
    pub fn new(name: impl Into<String>, data_type: DataType, nullable: bool) -> Self {
        Self { name: name.into(), data_type, nullable, metadata: Map::new() }
    }

    /// Sets one key of the metadata.
    pub fn with_metadata(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    /// The name in files, statistics and partition values.
    ///
    /// [`TableConfig`](crate::TableConfig) drops the mapping from the schema of a table that does
    /// not use it, so this is right in every mode.
    pub fn physical_name(&self) -> &str {
        self.text(PHYSICAL_NAME).unwrap_or(&self.name)
    }

    /// The Parquet field id, under column mapping.
    pub fn column_id(&self) -> Option<i32> {
        self.metadata.get(COLUMN_ID)?.as_i64()?.try_into().ok()
    }

    /// The comment.
    pub fn comment(&self) -> Option<&str> {
        self.text(COMMENT)
    }

    /// A collation of the column, or of strings inside it, that does not order text by its bytes.
    pub fn collation(&self) -> Option<&str> {
        let own = self.metadata.get(COLLATIONS).and_then(Value::as_object).into_iter().flatten();
        let mut names = own.filter_map(|(_, name)| name.as_str());
        names.find(|name| !name.ends_with("UTF8_BINARY")).or_else(|| {
            let inner = self.data_type.nearest_structs();
            inner.into_iter().flat_map(|schema| &schema.fields).find_map(Self::collation)
        })
    }

    /// The length of a `CHAR(n)` column.
    pub fn char_length(&self) -> Option<usize> {
        self.text(CHAR_VARCHAR)?.strip_prefix("char(")?.strip_suffix(')')?.parse().ok()
    }

    /// Whether it is a part of one of Spark's user-defined types, such as an ML vector. Spark takes
    /// those for single values: their fields have no mapping, statistics or constraints.
    pub fn is_in_user_type(&self) -> bool {
        self.metadata.contains_key(IN_USER_TYPE)
    }

    /// The SQL that computes the column.
    pub fn generation_expression(&self) -> Option<&str> {
        self.text(GENERATION_EXPRESSION)
    }

    /// The SQL of the column's default.
    pub fn default_expression(&self) -> Option<&str> {
        self.text(DEFAULT)
    }

    /// The SQL of the column's invariant.
    pub fn invariant(&self) -> Result<Option<String>> {
        let Some(text) = self.text(INVARIANTS) else { return Ok(None) };
        let parsed: Value = serde_json::from_str(text).unwrap_or_default();
        let sql = parsed["expression"]["expression"].as_str().ok_or_else(|| {
            err!(Corrupt, "the invariant of column `{}` cannot be read: {text}", self.name)
        })?;
        Ok(Some(sql.to_owned()))
    }

    /// The numbering of an identity column.
    pub fn identity(&self) -> Option<Identity> {
        let number = |key| self.metadata.get(key)?.as_i64();
        Some(Identity {
            start: number(IDENTITY_START)?,
            step: number(IDENTITY_STEP)?,
            high_water_mark: number(IDENTITY_HIGH_WATER_MARK),
            allow_explicit_insert: self.metadata.get(IDENTITY_ALLOW_EXPLICIT) == Some(&json!(true)),
        })
    }

    /// Makes this an identity column, or moves its high-water mark.
    pub fn set_identity(&mut self, identity: Identity) {
        let metadata = &mut self.metadata;
        metadata.insert(IDENTITY_START.into(), identity.start.into());
        metadata.insert(IDENTITY_STEP.into(), identity.step.into());
        metadata.insert(IDENTITY_ALLOW_EXPLICIT.into(), identity.allow_explicit_insert.into());
        match identity.high_water_mark {
            Some(mark) => metadata.insert(IDENTITY_HIGH_WATER_MARK.into(), mark.into()),
            None => metadata.remove(IDENTITY_HIGH_WATER_MARK),
        };
    }

    /// The widenings that the column has gone through, each from one type to another.
    pub fn type_changes(&self) -> Result<Vec<(DataType, DataType)>> {
        let changes = self.metadata.get(TYPE_CHANGES).and_then(Value::as_array);
        let parse = |change: &Value| {
            Ok((DataType::from_json(&change["fromType"])?, DataType::from_json(&change["toType"])?))
        };
        changes.into_iter().flatten().map(parse).collect()
    }

    /// Notes a widening of the column, or of the `element`, `key` or `value` at `field_path` in it.
    pub fn record_type_change(&mut self, from: &DataType, to: &DataType, field_path: &[&str]) {
        let mut change = json!({"fromType": from.to_json(), "toType": to.to_json()});
        if !field_path.is_empty() {
            change["fieldPath"] = field_path.join(".").into();
        }
        match self.metadata.get_mut(TYPE_CHANGES) {
            Some(Value::Array(changes)) => changes.push(change),
            _ => drop(self.metadata.insert(TYPE_CHANGES.into(), json!([change]))),
        }
    }

    /// Forgets the physical name and ids, which mean nothing outside the table that gave them.
    pub(crate) fn remove_mapping(&mut self) {
        self.metadata.retain(|key, _| !key.starts_with("delta.columnMapping."));
    }
}
