//! Fits Arrow batches to a plan, by the writer's own lossless casts.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic_protocol::{DataType, Error, Field, Result, ResultExt};
use deltaic_write::cast_lossless;

use super::Built;
use crate::infer::plan::Plan;
use crate::read::Rows;
use crate::rejects::Reject;
use crate::split::{by_name, folded};

/// Whether a batch has the plan's columns already, so that there is nothing to cast.
pub(crate) fn fits(batch: &RecordBatch, plan: &Plan) -> bool {
    batch.schema_ref().fields().iter().enumerate().all(|(position, own)| {
        let in_place =
            plan.arrow.fields().get(position).filter(|wanted| wanted.name() == own.name());
        let wanted = in_place.or_else(|| Some(plan.arrow.fields().find(own.name())?.1));
        wanted.is_some_and(|wanted| wanted.data_type() == own.data_type())
    })
}

/// Casts a batch. Without `every_fault`, only the first fault of each column is looked for.
pub(crate) fn build(rows: &Rows, plan: &Plan, every_fault: bool) -> Result<Built> {
    let batch = &rows.batch;
    let positions = by_name(batch.schema_ref().fields().iter().map(|field| field.name().as_str()));
    let column = |batch: &RecordBatch, field: &Field| match positions.get(&*folded(&field.name)) {
        Some(&position) => batch.column(position).clone(),
        None => new_null_array(&field.data_type.to_arrow(), batch.num_rows()),
    };
    let (mut arrays, mut faults) = (Vec::new(), BTreeMap::new());
    for (index, field) in plan.schema.fields.iter().enumerate() {
        let array = column(batch, field);
        let mut fault = |row: usize, reason: String| {
            faults.entry(row).or_insert((field.name.clone(), reason));
            every_fault
        };
        if let Some(nulls) = plan.required.contains(&index).then(|| array.logical_nulls()).flatten()
        {
            let mut null_rows = (0..array.len()).filter(|&row| nulls.is_null(row));
            null_rows.all(|row| fault(row, "the value is null, but the column is NOT NULL".into()));
        }
        match cast_lossless(&array, &field.data_type) {
            Ok(cast) => arrays.push(cast),
            Err(error) => {
                // Types that never cast are nobody's row's fault.
                cast_lossless(&array.slice(0, 0), &field.data_type)
                    .context(|| format!("column `{}`", field.name))?;
                find_faults(&array, 0, &field.data_type, error, &mut fault);
            }
        }
    }
    if faults.is_empty() {
        return Ok(Built {
            batch: super::batch(plan, arrays, batch.num_rows())?,
            rejects: Vec::new(),
        });
    }

    let keep: BooleanArray =
        (0..batch.num_rows()).map(|row| Some(every_fault && !faults.contains_key(&row))).collect();
    let kept = filter_record_batch(batch, &keep)?;
    let cast = |field: &Field| cast_lossless(&column(&kept, field), &field.data_type);
    let arrays = plan.schema.fields.iter().map(cast).collect::<Result<_>>()?;
    let reject = |(row, (column, reason))| {
        Ok(Reject {
            at: rows.location(row),
            column: Some(column),
            reason,
            record: shown(batch, row)?,
        })
    };
    let rejects = faults.into_iter().map(reject).collect::<Result<_>>()?;
    Ok(Built { batch: super::batch(plan, arrays, kept.num_rows())?, rejects })
}

/// Halves an array that failed to cast until single rows are left. Returns whether to go on.
fn find_faults(
    array: &ArrayRef,
    first_row: usize,
    data_type: &DataType,
    error: Error,
    fault: &mut dyn FnMut(usize, String) -> bool,
) -> bool {
    if array.len() <= 1 {
        return fault(first_row, error.to_string());
    }
    let half = array.len() / 2;
    [(0, half), (half, array.len() - half)].into_iter().all(|(start, length)| {
        let part = array.slice(start, length);
        cast_lossless(&part, data_type)
            .err()
            .is_none_or(|error| find_faults(&part, first_row + start, data_type, error, fault))
    })
}

/// A row as a JSON object of its values' texts.
fn shown(batch: &RecordBatch, row: usize) -> Result<String> {
    let mut values = serde_json::Map::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let text =
            ArrayFormatter::try_new(array, &FormatOptions::new())?.value(row).try_to_string()?;
        values.insert(field.name().clone(), array.is_valid(row).then_some(text).into());
    }
    Ok(serde_json::Value::Object(values).to_string())
}
