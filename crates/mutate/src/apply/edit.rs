//! Turns one batch of old rows into the rows to store and the rows of the change feed.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::DataType;
use deltaic_protocol::columns::{CHANGE_TYPE, ROW_COMMIT_VERSION, ROW_ID};
use deltaic_protocol::{Result, err};
use roaring::RoaringTreemap;

use super::splice::{Edit, splice};
use crate::bind::{Program, Rows};
use crate::columns::{batch_of, column, named, positions, rows_at, select, take_rows};

/// Rows that are ready to be written.
#[derive(Default)]
pub(crate) struct Edited {
    pub stored: Vec<RecordBatch>,
    pub feed: Vec<RecordBatch>,
}

/// The changes of one file.
pub(super) struct Editor {
    pub program: Arc<Program>,
    pub by_clause: Vec<RoaringTreemap>,
    /// Whether the rows that do not change are stored again.
    pub copies: bool,
}

impl Editor {
    /// `partners` holds the source rows for the updates among `old`.
    pub fn edit(&self, old: &RecordBatch, partners: Option<&RecordBatch>) -> Result<Edited> {
        let program = &*self.program;
        let mut edited = Edited::default();
        let mut edits = Vec::new();
        for (clause, chosen) in program.changes().zip(&self.by_clause) {
            let at = rows_at(positions(old)?, chosen);
            if at.is_empty() {
                continue;
            }
            let before = take_rows(old, &at)?;
            let Some(projection) = &clause.projection else {
                edits.extend(at.values().iter().map(|&row| Edit { row, replacement: None }));
                if program.feeds {
                    edited.feed.push(feed_rows(program, &before, "delete")?);
                }
                continue;
            };
            let mut rows = Rows::of_target(&before)?;
            if clause.reads_source() {
                let partners = partners
                    .ok_or_else(|| err!(Internal, "an updated row has lost its source row"))?;
                let partners = take_rows(partners, &rows_at(positions(partners)?, chosen))?;
                rows = rows.beside(&Rows::of_source(&partners)?)?;
            }
            let after = program.complete_updated(&projection.evaluate(&rows)?, &projection.kept)?;
            if program.feeds {
                edited.feed.push(feed_rows(program, &before, "update_preimage")?);
                edited.feed.push(feed_rows(program, &after, "update_postimage")?);
            }
            let batch = edited.stored.len();
            let replace = |(new, &row)| Edit { row, replacement: Some((batch, new)) };
            edits.extend(at.values().iter().enumerate().map(replace));
            edited.stored.push(stored_rows(program, &after, Some(&before))?);
        }
        if self.copies {
            edits.sort_unstable();
            let old = select(old, &program.stored_columns())?;
            edited.stored = vec![splice(&old, &edited.stored, &edits)?];
        }
        Ok(edited)
    }
}

/// New rows as they are stored: an updated row keeps its id, and every row takes the new commit's version.
pub(super) fn stored_rows(
    program: &Program,
    new: &RecordBatch,
    before: Option<&RecordBatch>,
) -> Result<RecordBatch> {
    let mut columns: Vec<_> = named(&select(new, &program.table_columns())?).collect();
    if program.tracks_rows {
        let fresh = new_null_array(&DataType::Int64, new.num_rows());
        let ids = before.map_or(Ok(&fresh), |before| column(before, ROW_ID))?.clone();
        columns.extend([(ROW_ID.to_owned(), ids), (ROW_COMMIT_VERSION.to_owned(), fresh)]);
    }
    batch_of(columns, new.num_rows())
}

pub(super) fn feed_rows(
    program: &Program,
    rows: &RecordBatch,
    change_type: &str,
) -> Result<RecordBatch> {
    let types: ArrayRef = Arc::new(StringArray::new_repeated(change_type, rows.num_rows()));
    let rows = select(rows, &program.table_columns())?;
    batch_of(named(&rows).chain([(CHANGE_TYPE.to_owned(), types)]), rows.num_rows())
}
