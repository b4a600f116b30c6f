//! Fits Arrow batches to a plan, by the writer's own lossless casts.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, filter};
use arrow::datatypes::DataType as Arrow;
use deltaic_protocol::{DataType, Error, Field, Result, ResultExt, unworded};
use deltaic_write::cast_lossless;

use super::meaning::interpreted;
use super::{Builder, Built};
use crate::infer::plan::Plan;
use crate::infer::walk::Node;
use crate::options::Settings;
use crate::read::Rows;
use crate::rejects::Reject;
use crate::split::{Cell, Kind, by_name, folded};

/// Whether a batch has the plan's columns already, so that there is nothing to cast.
pub(crate) fn fits(batch: &RecordBatch, plan: &Plan) -> bool {
    batch.schema_ref().fields().iter().enumerate().all(|(position, own)| {
        let in_place =
            plan.arrow.fields().get(position).filter(|wanted| wanted.name() == own.name());
        let wanted = in_place.or_else(|| Some(plan.arrow.fields().find(own.name())?.1));
        wanted.is_some_and(|wanted| wanted.data_type() == own.data_type())
    })
}

/// Casts a batch. Without a place for faults, only the first fault of each column is looked for.
pub(crate) fn build(rows: &Rows, plan: &Plan, settings: &Settings) -> Result<Built> {
    let every_fault = settings.options.rejects.is_some() || settings.options.rescue.is_some();
    let batch = &rows.batch;
    let positions = by_name(batch.schema_ref().fields().iter().map(|field| field.name().as_str()));
    let column = |field: &Field| match positions.get(&*folded(&field.name)) {
        Some(&position) => {
            let own = batch.schema_ref().field(position);
            let array = batch.column(position);
            interpreted(own, array, field, &settings.options)
        }
        None => Ok(new_null_array(&field.data_type.to_arrow(), batch.num_rows())),
    };
    let (mut sources, mut arrays, mut faults) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (index, field) in plan.schema.fields.iter().enumerate() {
        // Notes a fault, and says whether to look for more.
        let mut fault = |row: usize, reason: String| {
            faults.entry(row).or_insert((field.name.clone(), reason));
            every_fault
        };
        let array = coerced(column(field)?, &plan.nodes[index], settings, &mut fault)?;
        sources.push(array.clone());
        if plan.required.contains(&index)
            && let Some(nulls) = array.logical_nulls()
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
        let batch = super::batch(plan, arrays, batch.num_rows())?;
        return Ok(Built { batch, rejects: Vec::new(), rescued: false });
    }

    let keep: BooleanArray =
        (0..batch.num_rows()).map(|row| Some(every_fault && !faults.contains_key(&row))).collect();
    let cast = |(field, source): (&Field, ArrayRef)| {
        cast_lossless(&filter(&source, &keep)?, &field.data_type)
    };
    let arrays = plan.schema.fields.iter().zip(sources).map(cast).collect::<Result<_>>()?;
    let reject = |(row, (column, reason))| Reject::of_row(rows, row, Some(column), reason);
    let rejects = faults.into_iter().map(reject).collect::<Result<_>>()?;
    Ok(Built { batch: super::batch(plan, arrays, keep.true_count())?, rejects, rescued: false })
}

/// Coerces between strings and other scalars as the values of JSON are, and puts zoneless
/// timestamps in the caller's zone. Values with faults become nulls.
fn coerced(
    array: ArrayRef,
    node: &Node,
    settings: &Settings,
    fault: &mut dyn FnMut(usize, String) -> bool,
) -> Result<ArrayRef> {
    let Node::Leaf(leaf) = node else { return Ok(array) };
    let source = match array.data_type() {
        Arrow::Dictionary(_, values) => values,
        plain => plain,
    };
    let through_text = match leaf.data_type {
        DataType::String => {
            source.is_numeric() || source.is_temporal() || *source == Arrow::Boolean
        }
        DataType::Binary | DataType::Variant | DataType::Void => false,
        DataType::Timestamp if matches!(source, Arrow::Timestamp(_, None)) => {
            settings.zone.is_some()
        }
        DataType::Date | DataType::Timestamp | DataType::TimestampNtz if source.is_integer() => {
            true
        }
        _ => DataType::from_arrow(source).is_ok_and(|source| source == DataType::String),
    };
    if !through_text {
        return Ok(array);
    }
    let strict = CastOptions { safe: false, ..Default::default() };
    let strings = cast_with_options(&array, &Arrow::Utf8, &strict)?;
    let mut text = String::new();
    let mut cells = Vec::with_capacity(array.len());
    for value in strings.as_string::<i32>() {
        let start = text.len();
        text.push_str(value.unwrap_or_default());
        cells.push(value.map_or(Cell::NULL, |_| Cell::new(Kind::String, start, text.len())));
    }
    let mut builder = Builder::new(&text, settings);
    let array = builder.leaf(&cells, &leaf.data_type.to_arrow(), leaf)?;
    builder.faults.into_iter().all(|found| fault(found.row, found.reason));
    Ok(array)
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
        return fault(first_row, unworded(&error).to_owned());
    }
    let half = array.len() / 2;
    [(0, half), (half, array.len() - half)].into_iter().all(|(start, length)| {
        let part = array.slice(start, length);
        match cast_lossless(&part, data_type) {
            Ok(_) => true,
            Err(error) => find_faults(&part, first_row + start, data_type, error, fault),
        }
    })
}
