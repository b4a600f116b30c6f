//! The text of one value, plain or as JSON.
//!
//! Nothing is lost in either: NaN and the infinities are spelled out, decimals keep every digit,
//! and binary is base64.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic::Result;

/// The values of one column.
pub struct Cells<'a> {
    nulls: Option<NullBuffer>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// Numbers and booleans, which JSON spells as they are.
    Bare(ArrayFormatter<'a>),
    Float(ArrayFormatter<'a>),
    /// Dates and times.
    Quoted(ArrayFormatter<'a>),
    Text(&'a StringArray),
    Variant(&'a StringArray),
    Binary(&'a BinaryArray),
    Struct(Object<'a>),
    List(&'a [i32], Box<Cells<'a>>),
    Map(&'a [i32], Box<[Cells<'a>; 2]>),
}

/// Named columns, each with its name as a JSON key.
pub struct Object<'a>(Vec<(String, Cells<'a>)>);

impl<'a> Object<'a> {
    pub fn new(fields: &arrow::datatypes::Fields, columns: &'a [ArrayRef]) -> Result<Self> {
        let members = fields.iter().zip(columns).map(|(field, column)| {
            let mut key = String::new();
            push_json_string(field.name(), &mut key);
            Ok((key + ":", Cells::new(field, column)?))
        });
        members.collect::<Result<_>>().map(Self)
    }

    pub fn push_json(&self, row: usize, out: &mut String) -> Result<()> {
        push_joined(['{', '}'], &self.0, out, |(key, cells), out| {
            out.push_str(key);
            cells.push_json(row, out)
        })
    }
}

impl<'a> Cells<'a> {
    pub fn new(field: &Field, array: &'a ArrayRef) -> Result<Self> {
        let formatter = || ArrayFormatter::try_new(array, &FormatOptions::new());
        let is_variant = field.metadata().get("delta.type").is_some_and(|name| name == "variant");
        let kind = match array.data_type() {
            DataType::Utf8 if is_variant => Kind::Variant(array.as_string()),
            DataType::Utf8 => Kind::Text(array.as_string()),
            DataType::Binary => Kind::Binary(array.as_binary()),
            DataType::Struct(fields) => {
                Kind::Struct(Object::new(fields, array.as_struct().columns())?)
            }
            DataType::List(element) => {
                let list = array.as_list::<i32>();
                Kind::List(list.value_offsets(), Box::new(Self::new(element, list.values())?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (key, value) = map.entries_fields();
                let entries = [Self::new(key, map.keys())?, Self::new(value, map.values())?];
                Kind::Map(map.value_offsets(), Box::new(entries))
            }
            other if other.is_floating() => Kind::Float(formatter()?),
            other if other.is_temporal() => Kind::Quoted(formatter()?),
            _ => Kind::Bare(formatter()?),
        };
        Ok(Self { nulls: array.logical_nulls(), kind })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// A value that is not null, without quotes. Nested values are JSON.
    pub fn push_plain(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.kind {
            Kind::Bare(values) | Kind::Quoted(values) => values.value(row).write(out)?,
            Kind::Float(values) => {
                let start = out.len();
                values.value(row).write(out)?;
                if out[start..].ends_with("inf") {
                    out.replace_range(out.len() - "inf".len().., "Infinity");
                }
            }
            Kind::Text(values) | Kind::Variant(values) => out.push_str(values.value(row)),
            Kind::Binary(values) => STANDARD.encode_string(values.value(row), out),
            Kind::Struct(object) => object.push_json(row, out)?,
            Kind::List(offsets, elements) => {
                let places = offsets[row] as usize..offsets[row + 1] as usize;
                push_joined(['[', ']'], places, out, |place, out| elements.push_json(place, out))?;
            }
            Kind::Map(offsets, entries) => {
                let (places, mut key) =
                    (offsets[row] as usize..offsets[row + 1] as usize, String::new());
                push_joined(['{', '}'], places, out, |place, out| {
                    key.clear();
                    entries[0].push_plain(place, &mut key)?;
                    push_json_string(&key, out);
                    out.push(':');
                    entries[1].push_json(place, out)
                })?;
            }
        }
        Ok(())
    }

    fn push_json(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.kind {
            _ if self.is_null(row) => out.push_str("null"),
            Kind::Text(values) => push_json_string(values.value(row), out),
            kind => {
                let start = out.len();
                self.push_plain(row, out)?;
                let is_named = matches!(kind, Kind::Float(_)) && out.ends_with(char::is_alphabetic);
                if is_named || matches!(kind, Kind::Quoted(_) | Kind::Binary(_)) {
                    out.insert(start, '"');
                    out.push('"');
                }
            }
        }
        Ok(())
    }
}

fn push_joined<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    mut push: impl FnMut(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (place, item) in items.into_iter().enumerate() {
        out.extend((place > 0).then_some(','));
        push(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn push_json_string(mut text: &str, out: &mut String) {
    out.push('"');
    while let Some(at) = text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        out.push_str(&text[..at]);
        let _ = match text.as_bytes()[at] {
            b'\n' => write!(out, "\\n"),
            b'\t' => write!(out, "\\t"),
            control @ ..b' ' => write!(out, "\\u{control:04x}"),
            quote => write!(out, "\\{}", quote as char),
        };
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.push('"');
}

/// The columns of a batch.
pub fn of_batch(batch: &arrow::array::RecordBatch) -> Result<Vec<Cells<'_>>> {
    let fields = batch.schema_ref().fields().iter();
    fields.zip(batch.columns()).map(|(field, column)| Cells::new(field, column)).collect()
}
