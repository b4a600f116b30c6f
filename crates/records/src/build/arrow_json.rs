//! Arrow values as JSON text, spelled so that the reader of JSON takes them back.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Field, Fields};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic_format::variant;
use deltaic_protocol::{DataType, Result, is_variant};
use serde_json::Value;

/// The text of each value, or `None` for a null.
pub(super) type Texts = Vec<Option<String>>;

pub(super) fn values(field: &Field, array: &ArrayRef) -> Result<Texts> {
    if is_variant(field) {
        return Ok(variant::to_json(array)?.iter().map(|json| json.map(str::to_owned)).collect());
    }
    let texts: Vec<String> = match array.data_type() {
        Arrow::Struct(fields) => objects(fields, array.as_struct().columns(), array.len())?,
        Arrow::List(item)
        | Arrow::LargeList(item)
        | Arrow::FixedSizeList(item, _)
        | Arrow::ListView(item)
        | Arrow::LargeListView(item) => {
            let lists = cast(array, &Arrow::LargeList(item.clone()))?;
            let list = |row| {
                let items = values(item, &lists.as_list::<i64>().value(row))?;
                let items: Vec<&str> = items.iter().map(or_null).collect();
                Ok(format!("[{}]", items.join(",")))
            };
            (0..array.len()).map(list).collect::<Result<_>>()?
        }
        Arrow::Map(..) => (0..array.len()).map(|row| map(array, row)).collect::<Result<_>>()?,
        Arrow::Dictionary(_, plain) => return values(field, &cast(array, plain)?),
        other if DataType::from_arrow(other).is_ok_and(|own| own == DataType::Binary) => {
            let bytes = cast(array, &Arrow::LargeBinary)?;
            let bytes = bytes.as_binary::<i64>();
            (0..array.len()).map(|row| quoted(&STANDARD.encode(bytes.value(row)))).collect()
        }
        other => {
            let is_bare = other.is_numeric() || *other == Arrow::Boolean;
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            let scalar = |row| {
                let text = formatter.value(row).try_to_string()?;
                let is_json = is_bare && !matches!(&*text, "NaN" | "inf" | "-inf");
                Ok(if is_json { text } else { quoted(&text) })
            };
            (0..array.len()).map(scalar).collect::<Result<_>>()?
        }
    };
    let nulls = array.logical_nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    Ok(texts.into_iter().enumerate().map(|(row, text)| is_valid(row).then_some(text)).collect())
}

/// An object for each of `rows` rows.
pub(super) fn objects(fields: &Fields, arrays: &[ArrayRef], rows: usize) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    for (field, array) in fields.iter().zip(arrays) {
        columns.push((quoted(field.name()), values(field, array)?));
    }
    let row = |row: usize| {
        object(columns.iter().map(|(name, texts)| (name.clone(), or_null(&texts[row]))))
    };
    Ok((0..rows).map(row).collect())
}

fn map(array: &ArrayRef, row: usize) -> Result<String> {
    let pairs = array.as_map().value(row);
    let keys = values(&pairs.fields()[0], pairs.column(0))?;
    let items = values(&pairs.fields()[1], pairs.column(1))?;
    let name = |key: &str| if key.starts_with('"') { key.to_owned() } else { quoted(key) };
    Ok(object(keys.iter().map(or_null).map(name).zip(items.iter().map(or_null))))
}

/// An object of names, which are in quotes, and values.
pub(super) fn object(entries: impl Iterator<Item = (String, impl AsRef<str>)>) -> String {
    let entries: Vec<String> =
        entries.map(|(name, value)| format!("{name}:{}", value.as_ref())).collect();
    format!("{{{}}}", entries.join(","))
}

pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn or_null(json: &Option<String>) -> &str {
    json.as_deref().unwrap_or("null")
}
