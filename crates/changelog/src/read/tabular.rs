//! The shapes of changes in CSV, Parquet or Arrow, where every row has the columns of its file.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use deltaic_protocol::{Error, Result, err, same_name};
use deltaic_records::Misfit;
use hashbrown::HashMap;

use super::pass::Pass;
use super::shape::{Kind, Mention, Producer, Shape};
use super::tables::{NAME_PARTS, dotted};
use crate::columns::{self, OP, find, is_hidden};
use crate::types::placeholder::is_placeholder_bytes;

/// The number of each row's shape, or none for a row that does not count.
pub(super) fn shapes(
    batch: &RecordBatch,
    names: &[String],
    pass: &Pass,
    misfits: &mut Vec<(usize, Misfit)>,
) -> Result<Vec<Option<i32>>> {
    check_columns(names, pass)?;
    let usual = pass.usual_op_column(|name| names.iter().any(|own| own == name));
    let producer = Producer::of_op_column(usual.clone().unwrap_or_default());
    let named = pass.changelog.op_column.as_deref();
    let op_column = if named.is_some() { named } else { usual? };
    let ops = match op_column {
        Some(_) if names.iter().any(|name| name == OP) => texts(batch, OP)?,
        Some(name) => texts(batch, name)?,
        None => None,
    };
    let is_own = |name: &&String| {
        let is_given =
            pass.given.field(name).is_some() || pass.changelog.key_number(name).is_some();
        let is_op =
            op_column.is_some_and(|op| same_name(op, name)) && (named.is_some() || !is_given);
        !is_hidden(name) && !is_op && (is_given || !producer.adds(name))
    };
    let own: Vec<&String> = names.iter().filter(is_own).collect();
    let large = large_values(batch, &own)?;
    let admitted = admitted_rows(batch, producer, pass)?;

    let mut numbers = HashMap::new();
    let mut shapes = vec![None; batch.num_rows()];
    for row in (0..batch.num_rows()).filter(|&row| admitted[row]) {
        let op = ops.as_ref().filter(|ops| ops.is_valid(row)).map(|ops| ops.value(row).trim());
        let parsed = op_column.map(|name| Kind::parse(op, name, producer.is_debezium()));
        let kind = match parsed.unwrap_or(Ok(Some(Kind::Upsert))) {
            Ok(Some(kind)) => kind,
            Ok(None) => continue,
            Err(misfit) => {
                misfits.push((row, misfit));
                continue;
            }
        };
        let is_unchanged = |(_, values): &&(usize, BinaryArray)| {
            values.is_valid(row) && is_placeholder_bytes(values.value(row))
        };
        let unchanged: Vec<usize> = large.iter().filter(is_unchanged).map(|own| own.0).collect();
        let number = numbers.entry((kind, unchanged)).or_insert_with_key(|(_, unchanged)| {
            let mention = |(at, name): (usize, &&String)| Mention {
                name: (*name).clone(),
                is_unchanged: unchanged.contains(&at),
            };
            let counts = |mention: &Mention| kind.sets() || pass.changelog.orders_by(&mention.name);
            let columns = own.iter().enumerate().map(mention).filter(counts).collect();
            pass.shapes.number(Shape { kind, producer, columns, has_old_row: false })
        });
        shapes[row] = Some(*number);
    }
    Ok(shapes)
}

fn check_columns(names: &[String], pass: &Pass) -> Result<()> {
    let has = |name: &str| names.iter().any(|own| same_name(own, name));
    let changelog = &pass.changelog;
    if let Some(op) = changelog.op_column.as_ref().filter(|op| !has(op) && !has(OP)) {
        return Err(no_column("op", op, names));
    }
    let mut orders = changelog.order_by.iter().enumerate();
    if let Some((_, name)) = orders.find(|(at, name)| !has(name) && !has(&columns::order(*at))) {
        return Err(no_column("ordering", name, names));
    }
    match changelog.keys.iter().find(|key| !has(key)) {
        Some(key) => Err(no_column("key", key, names)),
        None => Ok(()),
    }
}

fn no_column(role: &str, name: &str, names: &[String]) -> Error {
    let shown =
        names.iter().filter(|name| !is_hidden(name)).take(30).map(|name| format!("`{name}`"));
    let shown = shown.collect::<Vec<_>>().join(", ");
    err!(InvalidInput, "the changes have no {role} column `{name}`; they have {shown}")
}

fn texts(batch: &RecordBatch, name: &str) -> Result<Option<StringArray>> {
    let as_text = |values: &ArrayRef| Ok(cast(values, &DataType::Utf8)?.as_string::<i32>().clone());
    find(batch, name).map(as_text).transpose()
}

/// The columns in which a placeholder occurs, by their place in `names`.
fn large_values(batch: &RecordBatch, names: &[&String]) -> Result<Vec<(usize, BinaryArray)>> {
    let mut found = Vec::new();
    for (at, name) in names.iter().enumerate() {
        let may_be_large =
            |own: &&ArrayRef| matches!(own.data_type(), DataType::Utf8 | DataType::Binary);
        if let Some(values) = find(batch, name).filter(may_be_large) {
            let values = cast(values, &DataType::Binary)?.as_binary::<i32>().clone();
            if values.iter().flatten().any(is_placeholder_bytes) {
                found.push((at, values));
            }
        }
    }
    Ok(found)
}

fn admitted_rows(batch: &RecordBatch, producer: Producer, pass: &Pass) -> Result<Vec<bool>> {
    let mut parts = [None, None, None];
    if producer.is_debezium() {
        for (values, part) in parts.iter_mut().zip(NAME_PARTS) {
            let short = texts(batch, &format!("__{part}"))?;
            *values = short.or(texts(batch, &format!("__source_{part}"))?);
        }
    }
    if parts[2].is_none() {
        return Ok(vec![pass.tables.admits(""); batch.num_rows()]);
    }
    let operations = texts(batch, "__op")?.or(texts(batch, "__deleted")?);
    let mut answers = HashMap::new();
    let admits = |row: usize| {
        let name = parts.each_ref().map(|values| {
            values.as_ref().filter(|values| values.is_valid(row)).map(|values| values.value(row))
        });
        let has_operation = operations.as_ref().is_some_and(|values| values.is_valid(row));
        let is_tombstone = name[2].is_none() && !has_operation;
        is_tombstone || *answers.entry(name).or_insert_with(|| pass.tables.admits(&dotted(name)))
    };
    Ok((0..batch.num_rows()).map(admits).collect())
}
