//! Builds Arrow batches to a plan: from text, column by column, or from other Arrow batches.
//!
//! A value that does not fit is a [`Fault`] of its row. The rows with faults are then taken out
//! and the rest built again, so the loops that build never have to undo anything. With a rescue
//! column, only the value is taken out.

mod arrow_json;
mod json_column;
mod leaf;
mod meaning;
mod nested;
mod rescue;
pub(crate) mod rescue_rows;
pub(crate) mod rows;
pub(crate) mod whole;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use deltaic_protocol::Result;

use self::rescue::{Fault, Rescued, Step};
use crate::infer::plan::Plan;
use crate::infer::shape::BlockText;
use crate::options::Settings;
use crate::rejects::Reject;
use crate::split::{Malformed, Records};

/// The batch of a piece, and the records that are not in it.
pub(crate) struct Built {
    pub batch: RecordBatch,
    pub rejects: Vec<Reject>,
    /// Some value went to the rescue column.
    pub rescued: bool,
}

/// Builds the arrays of one text.
struct Builder<'a> {
    text: &'a str,
    settings: &'a Settings,
    faults: Vec<Fault>,
    rescued: Vec<Rescued>,
    /// Something was not spelled the plain way, so it may tell inference something new.
    irregular: bool,
}

/// How many faults and rescued values a builder had at some point.
#[derive(Clone, Copy)]
struct FaultCounts {
    faults: usize,
    rescued: usize,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, settings: &'a Settings) -> Self {
        Self { text, settings, faults: Vec::new(), rescued: Vec::new(), irregular: false }
    }

    fn fault(&mut self, row: usize, reason: String) {
        self.irregular = true;
        self.faults.push(Fault { row, column: String::new(), reason });
    }

    fn mark(&self) -> FaultCounts {
        FaultCounts { faults: self.faults.len(), rescued: self.rescued.len() }
    }

    /// Says that what was found since `mark` was within the field `name`.
    fn name_since(&mut self, mark: FaultCounts, name: &str) {
        for fault in &mut self.faults[mark.faults..] {
            let dot = if fault.column.is_empty() { "" } else { "." };
            fault.column = format!("{name}{dot}{}", fault.column);
        }
        for rescued in &mut self.rescued[mark.rescued..] {
            rescued.steps.push(Step::Name(name.to_owned()));
        }
    }

    fn columns(&mut self, records: &Records<'_>, plan: &Plan) -> Result<Vec<ArrayRef>> {
        let rows = records.spans.len();
        let fields = &plan.arrow.fields()[..plan.nodes.len()];
        let mut arrays = self.fields(&records.columns, rows, fields, &plan.nodes)?;
        if let Some(rescue) = &plan.rescue {
            let (array, faults) = rescue::column(std::mem::take(&mut self.rescued), rows, rescue)?;
            arrays.push(array);
            self.faults.extend(faults);
        }
        self.refuse_missing(&arrays, plan);
        Ok(arrays)
    }

    /// Faults the nulls of the plan's NOT NULL columns.
    fn refuse_missing(&mut self, arrays: &[ArrayRef], plan: &Plan) {
        for &index in &plan.required {
            let mark = self.mark();
            self.refuse_nulls(&arrays[index], |_| true);
            self.name_since(mark, &plan.schema.fields[index].name);
        }
    }
}

/// Builds a block's batch. If the block is irregular, `review` is first shown all of its records.
pub(crate) fn text(
    BlockText { block, text, settings }: BlockText<'_>,
    mut records: Records<'_>,
    plan: &Plan,
    review: &dyn Fn(&Records<'_>) -> Result<()>,
) -> Result<Built> {
    let mut builder = Builder::new(text, settings);
    let mut arrays = builder.columns(&records, plan)?;
    if builder.irregular {
        review(&records)?;
    }
    let mut faulty = std::mem::take(&mut records.malformed);
    while !builder.faults.is_empty() {
        let mut keep = vec![true; records.spans.len()];
        for Fault { row, column, reason } in builder.faults.drain(..) {
            if std::mem::replace(&mut keep[row], false) {
                faulty.push(Malformed { span: records.span(row), column: Some(column), reason });
            }
        }
        records.retain(&keep);
        arrays = builder.columns(&records, plan)?;
    }
    Ok(Built {
        rescued: has_rescued(plan, &arrays),
        batch: batch(plan, arrays, records.spans.len())?,
        rejects: Reject::in_text(block, text, faulty),
    })
}

fn has_rescued(plan: &Plan, arrays: &[ArrayRef]) -> bool {
    plan.rescue.is_some() && arrays.last().is_some_and(|array| array.null_count() < array.len())
}

fn batch(plan: &Plan, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(plan.arrow.clone(), arrays, &options)?)
}
