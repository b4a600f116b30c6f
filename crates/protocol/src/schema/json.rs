//! Schemas as the JSON of `metaData.schemaString`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

use super::field_keys::{IN_USER_TYPE, SPATIAL};
use super::{DataType, Field, Schema, Spatial, too_deep};
use crate::{Result, ResultExt, bail, err};

impl Schema {
    /// Parses a schema string.
    pub fn parse(text: &str) -> Result<Self> {
        let json = serde_json::from_str(text).map_err(|cause| {
            if cause.to_string().starts_with("recursion limit") {
                return too_deep();
            }
            err!(Corrupt, "the schema is not valid JSON: {cause}")
        })?;
        Self::from_json(&json)
    }

    /// The schema string.
    pub fn to_schema_string(&self) -> String {
        self.to_json().to_string()
    }

    fn from_json(json: &Value) -> Result<Self> {
        let Some(fields) = json["fields"].as_array() else {
            bail!(Corrupt, "a struct in the schema has no list of fields");
        };
        Ok(Self { fields: fields.iter().map(Field::from_json).collect::<Result<_>>()? })
    }

    fn to_json(&self) -> Value {
        let fields: Vec<_> = self.fields.iter().map(Field::to_json).collect();
        json!({"type": "struct", "fields": fields})
    }
}

impl Field {
    fn from_json(json: &Value) -> Result<Self> {
        let Some(name) = json["name"].as_str() else {
            bail!(Corrupt, "a field in the schema has no name");
        };
        let mut field = Self {
            name: name.to_owned(),
            data_type: DataType::from_json(&json["type"]).context(|| format!("column `{name}`"))?,
            nullable: json["nullable"].as_bool().unwrap_or(true),
            metadata: json["metadata"].as_object().cloned().unwrap_or_default(),
        };
        // Only the type says what is spatial, whatever the log holds under our key.
        field.metadata.remove(SPATIAL);
        field.note_spatial(&json["type"], "");
        Ok(field)
    }

    pub(super) fn to_json(&self) -> Value {
        let metadata = self.logged_metadata();
        let mut json = json!({"name": self.name, "nullable": self.nullable, "metadata": metadata});
        json["type"] = self.data_type.to_json();
        self.spell_spatial(&mut json["type"], "");
        json
    }

    /// Its metadata, less what is only in memory.
    pub(super) fn logged_metadata(&self) -> Value {
        let mut metadata = self.metadata.clone();
        metadata.retain(|key, _| key != IN_USER_TYPE && key != SPATIAL);
        metadata.into()
    }
}

impl DataType {
    pub(super) fn from_json(json: &Value) -> Result<Self> {
        if let Some(name) = json.as_str() {
            let is_spatial = Spatial::from_name(name).is_some();
            return if is_spatial { Ok(Self::Binary) } else { Self::from_name(name) };
        }
        let inner = |key: &str| Self::from_json(&json[key]).map(Box::new);
        let flag = |key: &str| json[key].as_bool().unwrap_or(true);
        match json["type"].as_str() {
            Some("struct") => Schema::from_json(json).map(Self::Struct),
            Some("array") => Ok(Self::Array {
                element: inner("elementType")?,
                contains_null: flag("containsNull"),
            }),
            Some("map") => Ok(Self::Map {
                key: inner("keyType")?,
                value: inner("valueType")?,
                value_contains_null: flag("valueContainsNull"),
            }),
            // Spark's user-defined types are stored as their SQL type.
            Some("udt") => {
                let mut stored = Self::from_json(&json["sqlType"])?;
                for schema in stored.nearest_structs_mut() {
                    schema.for_each_field_mut(&mut |field| {
                        field.metadata.insert(IN_USER_TYPE.into(), true.into());
                    });
                }
                Ok(stored)
            }
            Some(other) => bail!(Unsupported, "the column type `{other}` is not supported"),
            None => bail!(Corrupt, "the schema gives no type"),
        }
    }

    pub(super) fn to_json(&self) -> Value {
        match self {
            Self::Struct(schema) => schema.to_json(),
            Self::Array { element, contains_null } => json!({
                "type": "array", "elementType": element.to_json(), "containsNull": contains_null,
            }),
            Self::Map { key, value, value_contains_null } => json!({
                "type": "map",
                "keyType": key.to_json(),
                "valueType": value.to_json(),
                "valueContainsNull": value_contains_null,
            }),
            named => named.to_string().into(),
        }
    }
}

macro_rules! serde_as_in_the_log {
    ($($name:ident),+) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                self.to_json().serialize(output)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Self::from_json(&Value::deserialize(input)?).map_err(de::Error::custom)
            }
        }
    )+};
}

serde_as_in_the_log!(Schema, Field, DataType);
