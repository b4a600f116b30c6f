//! Paths into variants and into JSON text, such as `$.items[0].name`.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder, BooleanArray, StringArray, StructArray};
use arrow::datatypes::DataType as ArrowType;
use deltaic_protocol::{DataType, Result, bail, err};
use parquet_variant::{Variant, VariantBuilder};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::definition::{Definition, custom, not_constant, wrong_type};
use crate::cast::Mode;
use crate::node::Node;
use crate::{variant, variant_text};

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("variant_get try_variant_get", 2..=3, variant_get),
    custom("get_json_object", 2..=2, get_json_object),
    // What `value:path` stands for.
    custom("extract_path", 2..=2, |name, args| match args[0].data_type() {
        DataType::Variant => variant_get(name, args),
        _ => get_json_object(name, args),
    }),
    custom("parse_json try_parse_json", 1..=1, parse_json),
    custom("to_json", 1..=1, |name, args| {
        check_is(name, &args[0], &DataType::Variant)?;
        Node::call(name, args, DataType::String, |args| {
            let text =
                |value: Result<Option<Variant>>| value?.map(|it| variant::json(&it)).transpose();
            Ok(Arc::new(variant::values(&args[0]).map(text).collect::<Result<StringArray>>()?))
        })
    }),
    custom("is_variant_null", 1..=1, |name, args| {
        check_is(name, &args[0], &DataType::Variant)?;
        Node::call(name, args, DataType::Boolean, |args| {
            let is_null =
                |value: Result<Option<Variant>>| Ok(Some(matches!(value?, Some(Variant::Null))));
            Ok(Arc::new(variant::values(&args[0]).map(is_null).collect::<Result<BooleanArray>>()?))
        })
    }),
];

enum PathStep {
    Field(String),
    Element(usize),
}

fn check_is(name: &str, value: &Node, data_type: &DataType) -> Result<()> {
    if value.data_type() == data_type { Ok(()) } else { Err(wrong_type(name, value.data_type())) }
}

fn steps(name: &str, path: &Node) -> Result<Vec<PathStep>> {
    let path = path.constant_text().ok_or_else(|| not_constant(name, "path"))?;
    parse_path(&path).ok_or_else(|| {
        err!(InvalidInput, "`{path}` is not a path; write it like $.items[0]['unit price']")
    })
}

fn parse_path(path: &str) -> Option<Vec<PathStep>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = if let Some(name) = rest.strip_prefix('.') {
            let (name, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            if matches!(name, "" | "*") {
                return None;
            }
            (PathStep::Field(name.to_owned()), after)
        } else if let Some(quote) = ["['", "[\""].iter().find(|quote| rest.starts_with(**quote)) {
            let (name, after) = rest[2..].split_once(&format!("{}]", &quote[1..]))?;
            (PathStep::Field(name.to_owned()), after)
        } else {
            let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
            (PathStep::Element(index.parse().ok()?), after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

fn variant_get(name: &str, mut args: Vec<Node>) -> Result<Node> {
    check_is(name, &args[0], &DataType::Variant)?;
    let steps = steps(name, &args[1])?;
    let wanted = match args.get(2).map(Node::constant_text) {
        Some(Some(text)) => Some(crate::parse_type(&text)?),
        Some(None) => return Err(not_constant(name, "type")),
        None => None,
    };
    args.truncate(2);
    let found = Node::call(name, args, DataType::Variant, move |args| {
        variant_column(variant::values(&args[0]).map(|value| {
            let mut builder = VariantBuilder::new();
            let Some(found) = value?.and_then(|value| follow(value, &steps)) else {
                return Ok(None);
            };
            builder.try_append_value(found)?;
            Ok(Some(builder))
        }))
    })?;
    match wanted {
        Some(to) => {
            found.cast(&to, if name.starts_with("try") { Mode::Try } else { Mode::Explicit })
        }
        None => Ok(found),
    }
}

/// Fields are not searched by their order, which writers disagree on.
fn follow<'m, 'v>(value: Variant<'m, 'v>, steps: &[PathStep]) -> Option<Variant<'m, 'v>> {
    steps.iter().try_fold(value, |value, step| match (value, step) {
        (Variant::Object(object), PathStep::Field(wanted)) => {
            object.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
        }
        (Variant::List(list), PathStep::Element(index)) => list.get(*index),
        _ => None,
    })
}

fn parse_json(name: &str, args: Vec<Node>) -> Result<Node> {
    check_is(name, &args[0], &DataType::String)?;
    let is_lenient = name.starts_with("try");
    Node::call(name, args, DataType::Variant, move |args| {
        variant_column(args[0].as_string::<i32>().iter().map(|text| {
            match text.map(variant_text::from_json) {
                Some(Ok(builder)) => Ok(Some(builder)),
                Some(Err(cause)) if !is_lenient => {
                    bail!(InvalidData, "a text is not valid JSON: {cause}")
                }
                _ => Ok(None),
            }
        }))
    })
}

fn variant_column(rows: impl Iterator<Item = Result<Option<VariantBuilder>>>) -> Result<ArrayRef> {
    let (mut metadata, mut values) = (BinaryBuilder::new(), BinaryBuilder::new());
    let mut valid = Vec::new();
    for row in rows {
        let parts = row?.map(VariantBuilder::finish);
        valid.push(parts.is_some());
        let (own_metadata, value) = parts.unwrap_or_default();
        metadata.append_value(own_metadata);
        values.append_value(value);
    }
    let ArrowType::Struct(fields) = DataType::Variant.to_arrow() else {
        bail!(Internal, "a variant is not a struct");
    };
    let parts: Vec<ArrayRef> = vec![Arc::new(metadata.finish()), Arc::new(values.finish())];
    Ok(Arc::new(StructArray::try_new(fields, parts, Some(valid.into()))?))
}

/// As in Spark, text that is not JSON has nothing at any path.
fn get_json_object(name: &str, args: Vec<Node>) -> Result<Node> {
    check_is(name, &args[0], &DataType::String)?;
    let steps = steps(name, &args[1])?;
    Node::call(name, args, DataType::String, move |args| {
        let texts = args[0].as_string::<i32>().iter();
        Ok(Arc::new(texts.map(|text| json_at(text?, &steps)).collect::<StringArray>()))
    })
}

fn json_at(text: &str, steps: &[PathStep]) -> Option<String> {
    let mut value: &RawValue = serde_json::from_str(text).ok()?;
    for step in steps {
        value = match step {
            PathStep::Field(name) => value.deserialize_map(FirstField(name)).ok()??,
            PathStep::Element(index) => {
                *serde_json::from_str::<Vec<_>>(value.get()).ok()?.get(*index)?
            }
        };
    }
    match value.get() {
        "null" => None,
        string if string.starts_with('"') => serde_json::from_str(string).ok(),
        other => Some(without_spaces(other)),
    }
}

/// Finds a field of an object. Of several with one name, Spark takes the first that is not null.
struct FirstField<'a>(&'a str);

impl<'de> Visitor<'de> for FirstField<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((name, value)) = fields.next_entry::<String, Option<&RawValue>>()? {
            if name == self.0 {
                found = found.or(value);
            }
        }
        Ok(found)
    }
}

fn without_spaces(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |character: &char| {
        in_string ^= *character == '"' && !is_escaped;
        is_escaped = *character == '\\' && !is_escaped;
        in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}
