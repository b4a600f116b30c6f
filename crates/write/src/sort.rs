//! Sorts any number of rows by a numeric key, in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use deltaic_format::writer::batch_weight;
use deltaic_protocol::Result;
use deltaic_storage::{BatchStream, Context, Memory, Reservation, Spill, Spilled};
use futures::{StreamExt, TryStreamExt, stream};

use crate::segments;

/// A merge holds one segment of each run, so memory suffices for about this many runs.
const SEGMENTS_IN_MEMORY: usize = 1024;
const MIN_SEGMENT_BYTES: usize = 16 << 10;

/// Each column of a segment costs about as much to store and read as this many bytes of values.
const MIN_SEGMENT_BYTES_PER_COLUMN: usize = 1 << 10;

const OUTPUT_BYTES: usize = 4 << 20;

/// A row's key, its batch and its place in that.
type Entry = (u64, u32, u32);

/// An external merge sort: what does not fit in memory goes to a temporary file in sorted runs.
pub struct Sorter {
    context: Context,
    /// Each with its keys as a last column.
    batches: Vec<RecordBatch>,
    held: Reservation,
    spill: Spill,
    runs: Vec<VecDeque<Spilled>>,
}

impl Sorter {
    /// A sorter that keeps to `memory`.
    pub fn new(context: &Context, memory: &Memory) -> Self {
        Self {
            context: context.clone(),
            batches: Vec::new(),
            held: memory.reserve(0),
            spill: Spill::default(),
            runs: Vec::new(),
        }
    }

    /// Adds rows with a key each. All batches must have one schema.
    pub async fn push(&mut self, batch: RecordBatch, keys: Vec<u64>) -> Result<()> {
        let (schema, mut columns, rows) = batch.into_parts();
        let key = Arc::new(Field::new("sort key", DataType::UInt64, false));
        let fields: Vec<_> = schema.fields().iter().cloned().chain([key]).collect();
        columns.push(Arc::new(UInt64Array::from(keys)));
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        self.held.grow(batch_weight(&batch) + rows * size_of::<Entry>());
        self.batches.push(batch);
        if self.held.is_over_limit() {
            self.spill_run().await?;
        }
        Ok(())
    }

    /// All rows in the order of their keys.
    pub async fn finish(mut self) -> Result<BatchStream> {
        let sorted = if self.runs.is_empty() {
            sorted(&self.context, self.batches, OUTPUT_BYTES).await?
        } else {
            self.spill_run().await?;
            let runs =
                self.runs.into_iter().map(|segments| SortedRun { segments, head: None }).collect();
            let merge = RunMerger { context: self.context, runs };
            stream::try_unfold(merge, RunMerger::step).try_flatten().boxed()
        };
        let held = self.held;
        let without_key = move |mut batch: RecordBatch| {
            // The rows stay in memory for as long as this stream.
            let _ = &held;
            batch.remove_column(batch.num_columns() - 1);
            batch
        };
        Ok(sorted.map_ok(without_key).boxed())
    }

    async fn spill_run(&mut self) -> Result<()> {
        let columns = self.batches.first().map_or(0, RecordBatch::num_columns);
        let least_bytes = MIN_SEGMENT_BYTES.max(columns * MIN_SEGMENT_BYTES_PER_COLUMN);
        let segment_bytes = (self.held.limit() / SEGMENTS_IN_MEMORY).max(least_bytes);
        let rows = sorted(&self.context, std::mem::take(&mut self.batches), segment_bytes).await?;
        let written = rows
            .map_ok(|batch| segments::write(&self.context, &self.spill, vec![vec![batch]]))
            .try_buffered(self.context.threads());
        self.runs.push(written.boxed().try_concat().await?.into());
        self.held.resize(0);
        Ok(())
    }
}

fn keys(batch: &RecordBatch) -> &[u64] {
    batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values()
}

/// Sorts rows that are in memory, into batches of about `bytes`.
async fn sorted(context: &Context, batches: Vec<RecordBatch>, bytes: usize) -> Result<BatchStream> {
    let (entries, batches) = context.cpu(move || (sorted_entries(&batches), batches)).await?;
    let row_bytes = batches.iter().map(batch_weight).sum::<usize>() / entries.len().max(1);
    let step = (bytes / row_bytes.max(1)).max(1);
    let starts = stream::iter((0..entries.len()).step_by(step));
    let shared = Arc::new((entries, batches));
    let (context, threads) = (context.clone(), context.threads());
    let gathered = starts.map(move |start| {
        let shared = shared.clone();
        context.cpu(move || {
            let (entries, batches) = &*shared;
            let place = |&(_, batch, row): &Entry| (batch as usize, row as usize);
            let rows: Vec<_> = entries[start..].iter().take(step).map(place).collect();
            interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &rows)
        })
    });
    Ok(gathered.buffered(threads).map(|batch| Ok(batch??)).boxed())
}

fn sorted_entries(batches: &[RecordBatch]) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
    for (batch, number) in batches.iter().zip(0..) {
        entries.extend(keys(batch).iter().zip(0..).map(|(&key, row)| (key, number, row)));
    }
    entries.sort_unstable();
    entries
}

struct SortedRun {
    segments: VecDeque<Spilled>,
    /// The run's next rows. It is never an empty batch.
    head: Option<RecordBatch>,
}

struct RunMerger {
    context: Context,
    runs: Vec<SortedRun>,
}

impl RunMerger {
    /// Sorts the rows that no unread row can come before. That uses up at least one head.
    async fn step(mut self) -> Result<Option<(BatchStream, Self)>> {
        for run in &mut self.runs {
            if run.head.is_none() && !run.segments.is_empty() {
                run.head = segments::read(&self.context, &mut run.segments, 0).await?.pop();
            }
        }
        let last_keys = self.runs.iter().filter_map(|run| keys(run.head.as_ref()?).last().copied());
        let Some(bound) = last_keys.min() else { return Ok(None) };
        let mut ready = Vec::new();
        for run in &mut self.runs {
            let Some(head) = run.head.take() else { continue };
            let rows = keys(&head).partition_point(|&key| key <= bound);
            ready.extend((rows > 0).then(|| head.slice(0, rows)));
            run.head = (rows < head.num_rows()).then(|| head.slice(rows, head.num_rows() - rows));
        }
        Ok(Some((sorted(&self.context, ready, OUTPUT_BYTES).await?, self)))
    }
}
