//! Values whose type the message declares.

use deltaic_protocol::DataType;
use deltaic_records::Json;

use super::logical::Logical;
use super::{Rewritten, decimal, push_list, push_quoted, shown, time};

/// Appends `value` for a column of the type `target`, if the column has one yet.
pub(crate) fn push(
    value: Json<'_>,
    logical: &Logical,
    target: Option<&DataType>,
    out: &mut String,
) -> Rewritten {
    let misread = || format!("{} is not spelled as its type in the message says", shown(value));
    let count = || value.raw().parse::<i64>().map_err(|_| misread());
    match logical {
        _ if value.is_null() => out.push_str("null"),
        // A column of numbers asks for the count itself.
        Logical::Days | Logical::Timestamp(_) | Logical::Time(_)
            if target.is_some_and(DataType::is_numeric) =>
        {
            out.push_str(value.raw());
        }
        Logical::Days => push_quoted(out, time::date(value.raw().parse().map_err(|_| misread())?)),
        Logical::Timestamp(unit) => push_quoted(out, time::timestamp(count()?, *unit)),
        Logical::Time(unit) => push_quoted(out, time::time(count()?, *unit)),
        Logical::Iso(_) => push_without_zone(value, out),
        Logical::Structured(_) | Logical::VariableDecimal if target.is_some_and(is_composite) => {
            out.push_str(value.raw());
        }
        Logical::Structured(_) => {
            push_quoted(out, time::structured(&value.members()).ok_or_else(misread)?);
        }
        Logical::VariableDecimal => push_quoted(out, variable_decimal(value).ok_or_else(misread)?),
        // With `decimal.format=NUMERIC` it is a number already.
        Logical::Decimal { scale, .. } if value.is_string() => {
            push_quoted(out, decimal::digits(&value.text(), *scale).ok_or_else(misread)?);
        }
        Logical::Json if target.is_some_and(is_composite) => push_embedded(value, out),
        Logical::Plain(DataType::Float) if target == Some(&DataType::Float) => {
            push_shortest::<f32>(value, out);
        }
        Logical::Plain(DataType::Double) => push_shortest::<f64>(value, out),
        Logical::Array(element) if value.is_array() => {
            let target = inner_type(target, "");
            let items = value.members();
            push_list(out, ['[', ']'], items.values(), |item, out| {
                push(item, element, target, out)
            })?;
        }
        Logical::Map(key, item) => push_map(value, key, item, inner_type(target, ""), out)?,
        Logical::Struct(fields) if value.is_object() => {
            push_object(value, out, |name, value, out| {
                let (_, logical) = fields.iter().find(|own| own.0 == name).ok_or_else(misread)?;
                push(value, logical, inner_type(target, name), out)
            })?;
        }
        _ => out.push_str(value.raw()),
    }
    Ok(())
}

/// Whether a column of this type takes JSON apart.
pub(super) fn is_composite(data_type: &DataType) -> bool {
    data_type.is_nested() || *data_type == DataType::Variant
}

/// The type of an array's elements, a map's values, or a struct's field.
pub(super) fn inner_type<'a>(outer: Option<&'a DataType>, field: &str) -> Option<&'a DataType> {
    match outer? {
        DataType::Array { element, .. } => Some(element),
        DataType::Map { value, .. } => Some(value),
        DataType::Struct(fields) => Some(&fields.field(field)?.data_type),
        _ => None,
    }
}

pub(super) fn push_object<'a>(
    object: Json<'a>,
    out: &mut String,
    mut push: impl FnMut(&str, Json<'a>, &mut String) -> Rewritten,
) -> Rewritten {
    push_list(out, ['{', '}'], object.members().fields(), |(name, value), out| {
        out.push_str(name.raw());
        out.push(':');
        push(&name.text(), value, out)
    })
}

/// A map is an object if its keys are strings, and otherwise a list of pairs.
pub(super) fn push_map(
    map: Json<'_>,
    key: &Logical,
    item: &Logical,
    target: Option<&DataType>,
    out: &mut String,
) -> Rewritten {
    if map.is_object() {
        return push_object(map, out, |_, value, out| push(value, item, target, out));
    }
    let no_map = || format!("{} is not a map", shown(map));
    if !map.is_array() {
        return Err(no_map());
    }
    push_list(out, ['{', '}'], map.members().values(), |pair, out| {
        let [name, value] = pair.members().values().collect::<Vec<_>>()[..] else {
            return Err(no_map());
        };
        let mut text = String::new();
        push(name, key, None, &mut text)?;
        if !text.starts_with('"') {
            text = serde_json::Value::from(text).to_string();
        }
        out.push_str(&text);
        out.push(':');
        push(value, item, target, out)
    })
}

pub(super) fn variable_decimal(value: Json<'_>) -> Option<String> {
    let parts = value.members();
    if parts.values().len() != 2 {
        return None;
    }
    let scale = parts.get("scale")?.raw().parse().ok()?;
    decimal::digits(&parts.get("value").filter(|value| value.is_string())?.text(), scale)
}

pub(super) fn push_without_zone(value: Json<'_>, out: &mut String) {
    match value.raw().strip_suffix("Z\"") {
        Some(start) => out.extend([start, "\""]),
        None => out.push_str(value.raw()),
    }
}

/// The JSON that a string holds, or the string if it holds none.
pub(super) fn push_embedded(value: Json<'_>, out: &mut String) {
    let text = value.text();
    out.push_str(Json::parse(&text).unwrap_or(value).raw());
}

/// Java may print more digits than a number has, as in `1.9999999999999998E23`.
pub(super) fn push_shortest<T>(value: Json<'_>, out: &mut String)
where
    T: std::str::FromStr + std::fmt::Debug + Into<f64> + Copy,
{
    match value.raw().parse::<T>() {
        Ok(number) if number.into().is_finite() => out.push_str(&format!("{number:?}")),
        _ => out.push_str(value.raw()),
    }
}
