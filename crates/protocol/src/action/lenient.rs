//! Deserialisers for what real writers leave in the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads null as the type's default.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Reads a map of text whose values may be null, or numbers and booleans without quotes.
pub fn nullable_text_map<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, Option<String>>, D::Error> {
    optional_text_map(input).map(Option::unwrap_or_default)
}

/// As [`nullable_text_map`], telling a missing map from an empty one.
pub fn optional_text_map<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<BTreeMap<String, Option<String>>>, D::Error> {
    let map = Option::<BTreeMap<String, Text>>::deserialize(input)?;
    Ok(map.map(|map| map.into_iter().map(|(key, Text(value))| (key, value)).collect()))
}

/// As [`nullable_text_map`], dropping the nulls.
pub fn text_map<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let map = nullable_text_map(input)?;
    Ok(map.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

struct Text(Option<String>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(match Value::deserialize(input)? {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }))
    }
}
