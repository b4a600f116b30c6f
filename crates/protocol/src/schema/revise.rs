//! The schema string of a changed schema, in which all that did not change stays as it was logged.
//!
//! A [`Schema`] does not hold everything that its JSON can: Spark's user-defined types, other names
//! for a type, and keys that we do not know.

use std::collections::HashMap;

use serde_json::Value;

use super::{DataType, Field, Schema};
use crate::{Result, ResultExt, bail, err};

impl Schema {
    /// The schema string of `self`, which was made by editing `old`, whose string is `logged`.
    pub(crate) fn revised_string(&self, old: &Schema, logged: &str) -> Result<String> {
        match serde_json::from_str(logged) {
            Ok(logged) => Ok(revise_struct(self, old, logged)?.to_string()),
            Err(_) => Ok(self.to_schema_string()),
        }
    }
}

/// A schema string without the entries of its fields' metadata whose keys begin with `prefix`.
pub(crate) fn without_metadata(logged: &str, prefix: &str) -> Result<String> {
    fn strip(json: &mut Value, prefix: &str) {
        match json {
            Value::Array(fields) => fields.iter_mut().for_each(|field| strip(field, prefix)),
            Value::Object(members) => {
                for (key, member) in members {
                    match member {
                        Value::Object(metadata) if key == "metadata" => {
                            metadata.retain(|key, _| !key.starts_with(prefix));
                        }
                        _ => strip(member, prefix),
                    }
                }
            }
            _ => {}
        }
    }
    let mut json = serde_json::from_str(logged)
        .map_err(|cause| err!(Corrupt, "the schema is not valid JSON: {cause}"))?;
    strip(&mut json, prefix);
    Ok(json.to_string())
}

fn revise_struct(new: &Schema, old: &Schema, mut logged: Value) -> Result<Value> {
    let Value::Array(logged_fields) = logged["fields"].take() else {
        bail!(Corrupt, "a struct in the schema has no list of fields");
    };
    let pairs = old.fields.iter().zip(logged_fields);
    let mut known: HashMap<_, _> = pairs.map(|pair| (pair.0.physical_name(), pair)).collect();
    let mut fields = Vec::with_capacity(new.fields.len());
    for field in &new.fields {
        fields.push(match known.remove(field.physical_name()) {
            Some((old, logged)) => {
                revise_field(field, old, logged).context(|| format!("column `{}`", field.name))?
            }
            None => field.to_json(),
        });
    }
    logged["fields"] = fields.into();
    Ok(logged)
}

fn revise_field(new: &Field, old: &Field, mut logged: Value) -> Result<Value> {
    logged["type"] = revise_type(&new.data_type, &old.data_type, logged["type"].take())?;
    logged["name"] = new.name.as_str().into();
    logged["nullable"] = new.nullable.into();
    logged["metadata"] = new.logged_metadata();
    Ok(logged)
}

fn revise_type(new: &DataType, old: &DataType, mut logged: Value) -> Result<Value> {
    use DataType::{Array, Map, Struct};
    if new == old {
        return Ok(logged);
    }
    if logged["type"] == "udt" {
        bail!(
            Unsupported,
            "it has the user-defined type {}, whose parts cannot change; add another column instead",
            logged["class"].as_str().or(logged["pyClass"].as_str()).unwrap_or("of another engine")
        );
    }
    let mut revise = |key: &str, new: &DataType, old: &DataType| {
        revise_type(new, old, logged[key].take()).map(|revised| logged[key] = revised)
    };
    match (new, old) {
        (Struct(new), Struct(old)) => return revise_struct(new, old, logged),
        (Array { element, contains_null }, Array { element: old, .. }) => {
            revise("elementType", element, old)?;
            logged["containsNull"] = (*contains_null).into();
        }
        (Map { key, value, value_contains_null }, Map { key: old_key, value: old_value, .. }) => {
            revise("keyType", key, old_key)?;
            revise("valueType", value, old_value)?;
            logged["valueContainsNull"] = (*value_contains_null).into();
        }
        _ => return Ok(new.to_json()),
    }
    Ok(logged)
}
