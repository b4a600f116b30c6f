//! Turns a predicate into the JSON hint by which a server may leave out partitions.
//!
//! A hint must hold for every row that the predicate keeps. So only comparisons that mean the same
//! to any server are sent; the whole predicate is applied again to what comes back.

use deltaic_expr::{Comparison, Expr};
use deltaic_protocol::{DataType, MappingMode, Scalar, TableConfig};
use serde_json::{Value, json};

/// Servers refuse a larger or deeper tree.
const MAX_HINT_BYTES: usize = 64 << 10;

/// A condition on partition columns that `predicate` implies, if one can be expressed.
pub(super) fn json_hint(predicate: &Expr, config: &TableConfig) -> Option<String> {
    // Servers disagree on which of a mapped column's two names a hint should use.
    if config.mapping_mode() != MappingMode::None {
        return None;
    }
    let hint = implied(predicate, config)?.to_string();
    (hint.len() <= MAX_HINT_BYTES).then_some(hint)
}

fn implied(expr: &Expr, config: &TableConfig) -> Option<Value> {
    match expr {
        Expr::And(parts) => {
            join("and", parts.iter().filter_map(|part| implied(part, config)).collect())
        }
        Expr::Or(parts) => {
            join("or", parts.iter().map(|part| implied(part, config)).collect::<Option<_>>()?)
        }
        Expr::IsNull(value) => Some(node("isNull", vec![column(value, config)?.0])),
        Expr::Not(inner) if matches!(**inner, Expr::IsNull(_)) => {
            Some(node("not", vec![implied(inner, config)?]))
        }
        Expr::Compare { op, left, right } => compare(*op, left, right, config),
        Expr::Between { value, low, high } => {
            let ends = [(Comparison::GtEq, low), (Comparison::LtEq, high)];
            let within = ends.iter().filter_map(|(op, end)| compare(*op, value, end, config));
            join("and", within.collect())
        }
        Expr::In { value, list } => {
            let equal = list.iter().map(|item| compare(Comparison::Eq, value, item, config));
            join("or", equal.collect::<Option<_>>()?)
        }
        _ => None,
    }
}

fn compare(op: Comparison, left: &Expr, right: &Expr, config: &TableConfig) -> Option<Value> {
    let column_and_literal = |named: &Expr, constant: &Expr| {
        let (column, data_type) = column(named, config)?;
        let text = literal(constant, data_type)?;
        let value = json!({"op": "literal", "value": text, "valueType": column["valueType"]});
        Some([column, value])
    };
    let children = column_and_literal(left, right)
        .or_else(|| column_and_literal(right, left).map(|[column, value]| [value, column]))?;
    let name = match op {
        Comparison::Eq | Comparison::NullSafeEq => "equal",
        Comparison::NotEq => return Some(node("not", vec![node("equal", children.into())])),
        Comparison::Lt => "lessThan",
        Comparison::LtEq => "lessThanOrEqual",
        Comparison::Gt => "greaterThan",
        Comparison::GtEq => "greaterThanOrEqual",
    };
    Some(node(name, children.into()))
}

fn column<'a>(expr: &Expr, config: &'a TableConfig) -> Option<(Value, &'a DataType)> {
    let Expr::Column(path) = expr else { return None };
    let field = config.resolve(path).ok().filter(|column| column.is_partition)?.field;
    let value_type = match field.data_type {
        DataType::Boolean => "bool",
        DataType::Integer => "int",
        DataType::Long => "long",
        // A `CHAR` is compared with its padding, which a server does not do.
        DataType::String if field.char_length().is_none() => "string",
        DataType::Date => "date",
        _ => return None,
    };
    Some((json!({"op": "column", "name": field.name, "valueType": value_type}), &field.data_type))
}

fn literal(expr: &Expr, column: &DataType) -> Option<String> {
    let value = match expr {
        Expr::Literal(value) => value,
        Expr::DoubleQuoted(text) => &Scalar::String(text.clone()),
        _ => return None,
    };
    let is_alike = match (value, column) {
        // Beyond ASCII, Java and Spark order strings differently.
        (Scalar::String(text), DataType::String | DataType::Date) => text.is_ascii(),
        (Scalar::Integer(_) | Scalar::Long(_), DataType::Integer | DataType::Long) => true,
        _ => value.data_type() == *column,
    };
    if !is_alike {
        return None;
    }
    // Through the column's type, which spells the value as partitions do or refuses it.
    let text = value.to_partition_text().ok()??;
    Scalar::from_partition_text(Some(&text), column).ok()?.to_partition_text().ok()?
}

fn join(op: &str, mut children: Vec<Value>) -> Option<Value> {
    if children.len() < 2 { children.pop() } else { Some(node(op, children)) }
}

fn node(op: &str, children: Vec<Value>) -> Value {
    json!({"op": op, "children": children})
}
