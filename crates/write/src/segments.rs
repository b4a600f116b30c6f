//! Rows on their way to the temporary file and back, a few batches at a time.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use deltaic_protocol::Result;
use deltaic_storage::{Context, Spill, Spilled};
use futures::FutureExt;
use futures::future::BoxFuture;

/// Starts writing each list of batches, none of them empty, as one segment.
pub(crate) fn write(
    context: &Context,
    spill: &Spill,
    segments: Vec<Vec<RecordBatch>>,
) -> BoxFuture<'static, Result<Vec<Spilled>>> {
    let spill = spill.clone();
    let write_one = move |batches: &Vec<RecordBatch>| {
        spill.write_batch(&concat_batches(batches[0].schema_ref(), batches)?)
    };
    context.cpu(move || segments.iter().map(write_one).collect()).map(|done| done?).boxed()
}

/// Takes segments from the front, at least one and about `bytes` of them, and reads them.
pub(crate) fn read(
    context: &Context,
    segments: &mut VecDeque<Spilled>,
    bytes: usize,
) -> BoxFuture<'static, Result<Vec<RecordBatch>>> {
    let mut taken = Vec::new();
    let mut total = 0;
    while let Some(segment) = segments.pop_front_if(|_| total <= bytes) {
        total += segment.size();
        taken.push(segment);
    }
    context.cpu(move || taken.iter().map(Spilled::read_batch).collect()).map(|done| done?).boxed()
}
