//! Inserts the source rows that have no match.

use arrow::array::{RecordBatch, UInt32Array};
use deltaic_protocol::Result;
use roaring::RoaringTreemap;

use super::Output;
use super::edit::{Edited, feed_rows, stored_rows};
use crate::bind::{Program, Rows, first_that_holds};
use crate::columns::rows_outside;
use crate::job::Job;

/// `matched` numbers the rows of the job's source. A commit with any change file is read from
/// those alone, so `feeds` must be set when another part of the merge wrote one.
pub(crate) async fn insert_unmatched(
    job: &Job,
    output: &Output,
    matched: &RoaringTreemap,
    feeds: bool,
) -> Result<()> {
    if job.program.inserts.is_empty() {
        return Ok(());
    }
    let columns = job.program.insert_uses.source();
    let mut first_row = 0;
    for block in &job.source.blocks {
        let unmatched = rows_outside(first_row, block.rows, matched);
        first_row += block.rows as u64;
        if unmatched.is_empty() {
            continue;
        }
        let source = block.read(&job.store, &columns).await?;
        let program = job.program.clone();
        let inserted = job.compute(move || inserted(&program, &source, &unmatched, feeds)).await?;
        let rows: usize = inserted.stored.iter().map(RecordBatch::num_rows).sum();
        output.count(|metrics| metrics.rows_inserted += rows as u64);
        output.write(inserted, None).await?;
    }
    Ok(())
}

fn inserted(
    program: &Program,
    source: &RecordBatch,
    unmatched: &UInt32Array,
    feeds: bool,
) -> Result<Edited> {
    let rows = Rows::of_source(source)?.keep(unmatched)?;
    let mut inserted = Edited::default();
    for (clause, chosen) in program.inserts.iter().zip(first_that_holds(&program.inserts, &rows)?) {
        let Some(projection) = &clause.projection else { continue };
        if chosen.is_empty() {
            continue;
        }
        let new = program.complete_inserted(&projection.evaluate(&rows.keep(&chosen)?)?)?;
        if feeds {
            inserted.feed.push(feed_rows(program, &new, "insert")?);
        }
        inserted.stored.push(stored_rows(program, &new, None)?);
    }
    Ok(inserted)
}
