//! Fits Arrow batches to a plan that has a rescue column, a column at a time.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{filter_record_batch, nullif};
use deltaic_protocol::{ErrorKind, Field, Result, Schema, bail, same_name, unworded};

use super::rescue::{self, Rescued};
use super::{Builder, Built, arrow_json, rows};
use crate::infer::catch_all::Rescue;
use crate::infer::plan::{Plan, UNKNOWN_COLUMN};
use crate::options::Settings;
use crate::read::Rows;
use crate::rejects::Reject;
use crate::split::json;

pub(crate) fn build(
    rows: &Rows,
    plan: &Plan,
    rescue: &Rescue,
    settings: &Settings,
) -> Result<Built> {
    let count = rows.batch.num_rows();
    let fields = &plan.schema.fields[..plan.nodes.len()];
    let absent = |field: &Field| new_null_array(&field.data_type.to_arrow(), count);
    let mut arrays: Vec<ArrayRef> = fields.iter().map(absent).collect();
    let mut builder = Builder::new("", settings);
    for (position, own) in rows.batch.schema_ref().fields().iter().enumerate() {
        let column = Rows::new(None, rows.batch.project(&[position])?, 0);
        let mark = builder.mark();
        match fields.iter().position(|field| same_name(&field.name, own.name())) {
            Some(index) => arrays[index] = fit(&column, &plan.only(index), &mut builder)?,
            None => rescue_all(&column, &format!("the column {UNKNOWN_COLUMN}"), &mut builder)?,
        }
        builder.name_since(mark, own.name());
    }
    let (array, faults) = rescue::column(std::mem::take(&mut builder.rescued), count, rescue)?;
    arrays.push(array);
    builder.faults = faults;
    builder.refuse_missing(&arrays, plan);

    let (mut keep, mut rejects) = (vec![true; count], Vec::new());
    builder.faults.sort_by_key(|fault| fault.row);
    for fault in builder.faults {
        if std::mem::replace(&mut keep[fault.row], false) {
            rejects.push(Reject::of_row(rows, fault.row, Some(fault.column), fault.reason)?);
        }
    }
    let batch = filter_record_batch(&super::batch(plan, arrays, count)?, &keep.into())?;
    Ok(Built { rescued: super::has_rescued(plan, batch.columns()), batch, rejects })
}

/// The array of one column for the plan of that column, with nulls for what it rescues.
fn fit(column: &Rows, plan: &Plan, builder: &mut Builder<'_>) -> Result<ArrayRef> {
    let has_new_fields = Schema::from_arrow(column.batch.schema_ref())
        .is_ok_and(|own| !plan.schema.new_columns(&own).is_empty());
    let is_nested = plan.schema.fields[0].data_type.is_nested();
    let rejects = match rows::build(column, plan, builder.settings) {
        Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
        Ok(built) if built.rejects.is_empty() && !has_new_fields => {
            return Ok(built.batch.column(0).clone());
        }
        _ if is_nested => return through_json(column, plan, builder),
        Ok(built) => built.rejects,
        Err(error) => {
            rescue_all(column, unworded(&error), builder)?;
            return Ok(new_null_array(plan.arrow.field(0).data_type(), column.batch.num_rows()));
        }
    };
    let mut texts = texts(column)?;
    let mut is_rescued = vec![false; texts.len()];
    for Reject { at, reason, .. } in rejects {
        let row = at.number as usize;
        let json = texts[row].take().unwrap_or_else(|| "null".to_owned());
        builder.rescued.push(Rescued { row, steps: Vec::new(), json, reason });
        is_rescued[row] = true;
    }
    let fitting = nullif(column.batch.column(0), &BooleanArray::from(is_rescued))?;
    let field = column.batch.schema_ref().field(0).clone().with_nullable(true);
    let batch =
        RecordBatch::try_new(arrow::datatypes::Schema::new([field.into()]).into(), vec![fitting])?;
    let built = rows::build(&Rows { batch, ..column.clone() }, plan, builder.settings)?;
    Ok(built.batch.column(0).clone())
}

/// Reads nested values as JSON is read, which rescues just the part that does not fit.
fn through_json(column: &Rows, plan: &Plan, builder: &mut Builder<'_>) -> Result<ArrayRef> {
    let (mut text, mut cells) = (String::new(), Vec::new());
    for json in texts(column)? {
        let start = text.len();
        text.push_str(json.as_deref().unwrap_or("null"));
        let Some(cell) = json::whole_value(&text, start) else {
            bail!(LimitExceeded, "a value nests too deeply to be rescued");
        };
        cells.push(cell);
    }
    let mut of_text = Builder::new(&text, builder.settings);
    let array = of_text.array(&cells, plan.arrow.field(0).data_type(), &plan.nodes[0])?;
    builder.rescued.append(&mut of_text.rescued);
    Ok(array)
}

fn rescue_all(column: &Rows, reason: &str, builder: &mut Builder<'_>) -> Result<()> {
    for (row, json) in texts(column)?.into_iter().enumerate() {
        let rescued = |json| Rescued { row, steps: Vec::new(), json, reason: reason.to_owned() };
        builder.rescued.extend(json.map(rescued));
    }
    Ok(())
}

fn texts(column: &Rows) -> Result<arrow_json::Texts> {
    arrow_json::values(column.batch.schema_ref().field(0), column.batch.column(0))
}
