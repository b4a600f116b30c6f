//! The entry to a scan: from a stream of tasks to a stream of batches.

use std::sync::Arc;
use std::task::Poll;

use arrow::datatypes::SchemaRef;
use deltaic_format::reader::{ParquetFile, Piece, decode_in_order};
use deltaic_protocol::{Result, TableConfig};
use deltaic_storage::{BatchStream, Context, FileSource, in_flight};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::file_scan::{FileScan, FileWindow, Scan};
use crate::metrics::Metrics;
use crate::shape::{ScanOptions, Shape};
use crate::task::FileTask;

/// Files are opened ahead of the decoding until they hold about this much.
const OPEN_AHEAD_BYTES: u64 = 16 << 20;

/// An open file is taken to hold so many times its size, up to what a large one's footer takes.
const OPEN_FILE_TIMES: u64 = 4;
const OPEN_FILE_BYTES: u64 = 1 << 20;

/// A limit up to this is likely to be met by the first file, so none is opened ahead.
const SMALL_LIMIT: u64 = 1000;

/// Reads the files of one version of a table. Clones share their metrics.
///
/// Batches have logical names and canonical types, with partition columns filled in and deletion
/// vectors applied. They come in the order of the tasks and of the rows, and none is empty.
#[derive(Clone)]
pub struct Scanner(Arc<Scan>);

impl Scanner {
    /// Checks the options against the table's schema.
    pub fn new(
        files: Arc<dyn FileSource>,
        context: Context,
        config: Arc<TableConfig>,
        options: ScanOptions,
    ) -> Result<Self> {
        let shape = Shape::new(&config, &options)?;
        let metrics = Default::default();
        Ok(Self(Arc::new(Scan { files, context, shape, limit: options.limit, metrics })))
    }

    /// The context whose threads decode.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.0.shape.schema
    }

    /// What has been read and skipped so far.
    pub fn metrics(&self) -> Metrics {
        self.0.metrics.with(|metrics| *metrics)
    }

    /// The number of rows in a task's file, deleted ones included, from its footer.
    pub async fn physical_rows(&self, task: &FileTask) -> Result<u64> {
        let file = self.0.files.file(&task.path, task.size)?;
        Ok(ParquetFile::open(file, &self.0.context).await?.num_rows())
    }

    /// The rows of one task.
    pub fn read_file(&self, task: FileTask) -> BatchStream {
        self.read(stream::iter([Ok(task)]))
    }

    /// The rows of all tasks, decoded on all threads within the context's memory budget.
    pub fn read(
        &self,
        tasks: impl Stream<Item = Result<FileTask>> + Send + 'static,
    ) -> BatchStream {
        let mut batches = Some(decode_in_order(&self.0.context, self.pieces(tasks.boxed())));
        let mut remaining = self.0.limit.unwrap_or(u64::MAX);
        let scan = self.0.clone();
        stream::poll_fn(move |cx| {
            if remaining == 0 {
                // Dropping the source stops the reading ahead.
                batches = None;
            }
            let Some(batches) = &mut batches else { return Poll::Ready(None) };
            batches.poll_next_unpin(cx).map_ok(|batch| {
                let rows = remaining.min(batch.num_rows() as u64);
                remaining -= rows;
                scan.metrics.with(|metrics| metrics.rows_returned += rows);
                if rows < batch.num_rows() as u64 { batch.slice(0, rows as usize) } else { batch }
            })
        })
        .boxed()
    }

    fn pieces(
        &self,
        tasks: BoxStream<'static, Result<FileTask>>,
    ) -> BoxStream<'static, Result<Piece>> {
        let scan = self.0.clone();
        // With a predicate, a window's rows are not known before it is read.
        let is_counted = scan.shape.filter.is_none() && scan.shape.skipper.is_none();
        let mut remaining = scan.limit;
        let needs_few_rows = is_counted && remaining.is_some_and(|rows| rows <= SMALL_LIMIT);
        let ahead = if needs_few_rows { 0 } else { OPEN_AHEAD_BYTES };
        let opening = tasks.map(move |task| {
            let size = task.as_ref().ok().and_then(|task| task.size).unwrap_or(u64::MAX);
            let held = size.saturating_mul(OPEN_FILE_TIMES).min(OPEN_FILE_BYTES);
            let scan = scan.clone();
            (held, async move { FileScan::open(scan, task?).await })
        });
        let mut windows = in_flight(opening, ahead)
            .map_ok(|windows| stream::iter(windows).map(Ok))
            .try_flatten()
            .boxed();
        stream::poll_fn(move |cx| {
            if remaining == Some(0) {
                return Poll::Ready(None);
            }
            windows.poll_next_unpin(cx).map_ok(|window: FileWindow| {
                let limit = remaining;
                if is_counted {
                    remaining = limit.map(|limit| limit.saturating_sub(window.wanted_rows()));
                }
                window.into_piece(limit)
            })
        })
        .boxed()
    }
}
