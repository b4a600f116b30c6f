//! Deserialisers for what real writers leave in the log.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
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
    Ok(Option::<TextMap>::deserialize(input)?.map(|map| map.0))
}

/// As [`nullable_text_map`], dropping the nulls.
pub fn text_map<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let map = nullable_text_map(input)?;
    Ok(map.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

struct TextMap(BTreeMap<String, Option<String>>);

impl<'de> Deserialize<'de> for TextMap {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(BTreeMap::new()))
    }
}

impl<'de> Visitor<'de> for TextMap {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            let text = match value {
                Value::Null => None,
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            };
            self.0.insert(key, text);
        }
        Ok(self)
    }
}
