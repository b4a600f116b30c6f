//! Builds Arrow batches to a plan: from text, column by column, or from other Arrow batches.
//!
//! A value that does not fit is a [`Fault`] of its row. The rows with faults are then taken out
//! and the rest built again, so the loops that build never have to undo anything.

mod leaf;
mod meaning;
mod nested;
pub(crate) mod rows;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use deltaic_protocol::Result;

use crate::infer::plan::Plan;
use crate::infer::shape::Place;
use crate::options::Settings;
use crate::rejects::Reject;
use crate::split::{Malformed, Records};

/// A value that does not fit its column.
#[derive(Debug)]
struct Fault {
    row: usize,
    /// The names from the column down to the value, joined by dots.
    column: String,
    reason: String,
}

/// The batch of a piece, and the records that are not in it.
pub(crate) struct Built {
    pub batch: RecordBatch,
    pub rejects: Vec<Reject>,
}

/// Builds the arrays of one text.
struct Builder<'a> {
    text: &'a str,
    settings: &'a Settings,
    faults: Vec<Fault>,
    /// Something was not spelled the plain way, so it may tell inference something new.
    irregular: bool,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, settings: &'a Settings) -> Self {
        Self { text, settings, faults: Vec::new(), irregular: false }
    }

    fn fault(&mut self, row: usize, reason: String) {
        self.irregular = true;
        self.faults.push(Fault { row, column: String::new(), reason });
    }

    /// Says that the faults from `first` on were within the field `name`.
    fn name_faults(&mut self, first: usize, name: &str) {
        for fault in &mut self.faults[first..] {
            let dot = if fault.column.is_empty() { "" } else { "." };
            fault.column = format!("{name}{dot}{}", fault.column);
        }
    }

    fn columns(&mut self, records: &Records<'_>, plan: &Plan) -> Result<Vec<ArrayRef>> {
        let rows = records.spans.len();
        let arrays = self.fields(&records.columns, rows, plan.arrow.fields(), &plan.nodes)?;
        for &index in &plan.required {
            let first = self.faults.len();
            self.refuse_nulls(&arrays[index], |_| true);
            self.name_faults(first, &plan.schema.fields[index].name);
        }
        Ok(arrays)
    }
}

/// Builds a block's batch. If the block is irregular, `review` is first shown all of its records.
pub(crate) fn text(
    place: &Place<'_>,
    mut records: Records<'_>,
    plan: &Plan,
    review: &dyn Fn(&Records<'_>) -> Result<()>,
) -> Result<Built> {
    let mut builder = Builder::new(place.text, place.settings);
    let mut arrays = builder.columns(&records, plan)?;
    if builder.irregular {
        review(&records)?;
    }
    let malformed = std::mem::take(&mut records.malformed).into_iter();
    let mut faulty: Vec<_> = malformed.map(|malformed| (malformed, None)).collect();
    while !builder.faults.is_empty() {
        let mut keep = vec![true; records.spans.len()];
        for Fault { row, column, reason } in builder.faults.drain(..) {
            if std::mem::replace(&mut keep[row], false) {
                let span = records.spans[row].start as usize..records.spans[row].end as usize;
                faulty.push((Malformed { span, reason }, Some(column)));
            }
        }
        records.retain(&keep);
        arrays = builder.columns(&records, plan)?;
    }
    faulty.sort_by_key(|(malformed, _)| malformed.span.start);
    Ok(Built {
        batch: batch(plan, arrays, records.spans.len())?,
        rejects: Reject::in_text(place, faulty),
    })
}

fn batch(plan: &Plan, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(plan.arrow.clone(), arrays, &options)?)
}
