//! Brings Debezium's envelope in Arrow or Parquet into the form of its flattened records.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, nullif};
use arrow::datatypes::DataType;
use deltaic_expr::struct_field;
use deltaic_protocol::{Result, same_name};

use super::pass::Pass;
use super::shape::{FLAT_LSN, FLAT_OP, Kind};
use super::tables::NAME_PARTS;
use crate::columns::{self, OP, batch_of, named};
use crate::position::readable;

type Columns = Vec<(String, ArrayRef)>;

/// The same rows, with all that says what each change is in columns at the top.
pub(super) fn flatten(batch: &RecordBatch, pass: &Pass) -> Result<RecordBatch> {
    let record: Columns = named(batch).collect();
    let holds_image = |body: &Columns| {
        let is_image = |name| fields_of(get(body, name)).is_ok_and(|row| !row.is_empty());
        ["before", "after"]
            .into_iter()
            .any(|name| pass.given.field(name).is_none() && is_image(name))
    };
    let is_column = pass.given.field("payload").is_some();
    let payload = if is_column { Columns::new() } else { fields_of(get(&record, "payload"))? };
    let envelope = [&record, &payload].into_iter().find(|body| holds_image(body));
    let find = |name: &str, path: &[String]| {
        let mut found = envelope.into_iter().chain([&record]).map(|top| within(top, name, path));
        found.find_map(Result::transpose).transpose()
    };

    let named_op = pass.changelog.op_column.as_ref().zip(pass.op_path.as_ref());
    let op = named_op.map(|(name, path)| find(name, path)).transpose()?.flatten();
    let mut flat = match (envelope, op) {
        (Some(body), Some(op)) => open(body, &op, pass)?,
        (Some(body), None) if let Some(op) = get(body, "op") => open(body, op, pass)?,
        (_, Some(op)) if named_op.is_some_and(|(name, _)| get(&record, name).is_none()) => {
            record.iter().cloned().chain([(OP.to_owned(), op)]).collect()
        }
        _ => record.clone(),
    };
    for (number, (name, path)) in pass.changelog.order_by.iter().zip(&pass.order_paths).enumerate()
    {
        if get(&flat, name).is_none()
            && let Some(values) = find(name, path)?
        {
            flat.push((columns::order(number), cast(&readable(&values), &DataType::Utf8)?));
        }
    }
    batch_of(flat, batch.num_rows())
}

fn open(body: &Columns, op: &ArrayRef, pass: &Pass) -> Result<Columns> {
    let (before, after) = (fields_of(get(body, "before"))?, fields_of(get(body, "after"))?);
    let has = |image, row| {
        get(body, image).is_some_and(|own| !own.data_type().is_null() && own.is_valid(row))
    };
    let ops = cast(op, &DataType::Utf8)?;
    // A tombstone has nothing at all, and `m` is the op that changes nothing.
    let op_of = |(row, op)| match op {
        None if !has("before", row) && !has("after", row) => Some("m"),
        op => op,
    };
    let ops: StringArray = ops.as_string::<i32>().iter().enumerate().map(op_of).collect();
    let is_delete = |op| Some(Kind::parse(op, FLAT_OP, true) == Ok(Some(Kind::Delete)));
    let deletes: BooleanArray = ops.iter().map(is_delete).collect();

    let has_old_key = pass.changelog.keys.iter().all(|key| get(&before, key).is_some());
    let mut flat = Columns::new();
    for (name, new) in if after.is_empty() { &before } else { &after } {
        let Some(old) = get(&before, name) else {
            flat.push((name.clone(), new.clone()));
            continue;
        };
        let common = if new.data_type().is_null() { old.data_type() } else { new.data_type() };
        let (old, new) = (cast(old, common)?, cast(new, common)?);
        flat.push((name.clone(), zip(&deletes, &old, &new)?));
        if has_old_key && let Some(number) = pass.changelog.key_number(name) {
            flat.push((columns::old_key(number), nullif(&old, &deletes)?));
        }
    }
    let ops: ArrayRef = Arc::new(ops);
    flat.extend([(OP.to_owned(), ops.clone()), (FLAT_OP.to_owned(), ops)]);
    let source = fields_of(get(body, "source"))?;
    for (part, name) in NAME_PARTS.map(|part| (part, format!("__{part}"))) {
        flat.extend(get(&source, part).map(|values| (name, values.clone())));
    }
    flat.extend(get(&source, "lsn").map(|values| (FLAT_LSN.to_owned(), values.clone())));
    Ok(flat)
}

fn get<'a>(columns: &'a Columns, name: &str) -> Option<&'a ArrayRef> {
    columns.iter().find(|(own, _)| same_name(own, name)).map(|(_, values)| values)
}

/// The fields of a struct, null wherever it is. Anything else has none.
fn fields_of(values: Option<&ArrayRef>) -> Result<Columns> {
    let Some((values, DataType::Struct(fields))) = values.map(|own| (own, own.data_type())) else {
        return Ok(Columns::new());
    };
    let field = |name: &String| Some(struct_field(values, name)?.map(|own| (name.clone(), own)));
    fields.iter().filter_map(|own| field(own.name())).collect()
}

fn within(top: &Columns, name: &str, path: &[String]) -> Result<Option<ArrayRef>> {
    if let Some(values) = get(top, name) {
        return Ok(Some(values.clone()));
    }
    let mut found = path.first().and_then(|first| get(top, first)).cloned();
    for name in path.iter().skip(1) {
        found = get(&fields_of(found.as_ref())?, name).cloned();
    }
    Ok(found)
}
