//! Each record as one value: JSON and a log's line as they were written, and a row of CSV or Arrow as
//! an object of its fields.

use std::ops::Range;

use deltaic_protocol::Result;

use super::arrow_json::{self, object, quoted};
use super::json_column::JsonColumn;
use super::{Built, batch};
use crate::infer::plan::Plan;
use crate::options::Settings;
use crate::read::{Framing, Piece, Rows, TextBlock, encoding, frame};
use crate::rejects::Reject;
use crate::split::{Malformed, Records, json};

/// Builds the batch of a plan that has only the column for records.
pub(crate) fn build(piece: &Piece, plan: &Plan, settings: &Settings) -> Result<Built> {
    let mut column = JsonColumn::new(&plan.schema.fields[0].data_type);
    let rejects = match piece {
        Piece::Text(block) => push_text(block, &mut column, settings)?,
        Piece::Rows(rows) => push_rows(rows, &mut column)?,
    };
    let array = column.finish()?;
    let rows = array.len();
    Ok(Built { batch: batch(plan, vec![array], rows)?, rejects, rescued: false })
}

fn push_text(
    block: &TextBlock,
    column: &mut JsonColumn,
    settings: &Settings,
) -> Result<Vec<Reject>> {
    let (text, mut malformed) = encoding::decode(block);
    let mut note = |span: Range<usize>, pushed: std::result::Result<(), String>| {
        malformed.extend(pushed.err().map(|reason| Malformed::new(span, reason)));
    };
    let framing = &block.origin.framing;
    if let Framing::Delimited(_) = framing {
        let records = Records::split(block, &text, settings)?;
        for row in 0..records.spans.len() {
            let fields = records.columns.iter();
            let record =
                object(fields.map(|own| (quoted(&own.name), own.cells[row].to_json(&text))));
            note(records.span(row), column.push(&record));
        }
        malformed.extend(records.malformed);
    } else {
        for span in frame::records(framing, text.as_bytes()) {
            let record = &text[span.clone()];
            let pushed = match (framing, record.trim_ascii()) {
                (Framing::Text, _) => column.push_text(record),
                (_, "null") => Ok(()),
                (_, value) => json::check_value(value).and_then(|()| column.push(value)),
            };
            note(span, pushed);
        }
    }
    Ok(Reject::in_text(block, &text, malformed))
}

fn push_rows(rows: &Rows, column: &mut JsonColumn) -> Result<Vec<Reject>> {
    let batch = &rows.batch;
    let records =
        arrow_json::objects(batch.schema_ref().fields(), batch.columns(), batch.num_rows())?;
    let push = |(row, record): (usize, String)| {
        let reason = column.push(&record).err()?;
        Some(Reject { at: rows.location(row), column: None, reason, record, bytes: None })
    };
    Ok(records.into_iter().enumerate().filter_map(push).collect())
}
