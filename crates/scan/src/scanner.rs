//! The entry to a scan: options, and the streams of batches.

use std::sync::Arc;
use std::task::Poll;

use arrow::datatypes::SchemaRef;
use deltaic_expr::Expr;
use deltaic_format::reader::{ParquetFile, Piece, decode_in_order};
use deltaic_protocol::{ColumnPath, Result, TableConfig};
use deltaic_storage::{BatchStream, Context, FileSource, in_flight};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::file_scan::{FileScan, Part};
use crate::metrics::{Metrics, SharedMetrics};
use crate::shape::Shape;
use crate::task::FileTask;

/// Files are opened ahead of the decoding until they hold about this much.
const OPEN_AHEAD_BYTES: u64 = 16 << 20;

/// An open file holds some times its own size if it is small, and otherwise its footer.
const OPEN_FILE_BYTES: u64 = 1 << 20;

/// A limit up to this is likely to be met by the first file, so none is opened ahead.
const SMALL_LIMIT: u64 = 1000;

/// Which columns and rows a scan returns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ScanOptions {
    /// Columns in any letter case, any of the protocol's `columns`, and expressions such as paths.
    /// `None` is the table's columns.
    pub columns: Option<Vec<String>>,
    /// Return only the rows of which this is true.
    pub predicate: Option<Expr>,
    /// Leave out row groups and pages of which this cannot be true, but test no row against it.
    pub skip: Option<Expr>,
    /// Stop each stream after this many rows.
    pub limit: Option<u64>,
    /// Return variants as JSON text.
    pub variant_json: bool,
    /// Return top-level strings as views.
    pub string_views: bool,
    /// Make every column nullable, so that files that break a NOT NULL can be read.
    pub all_nullable: bool,
    /// The tasks are those of the change feed, whose three columns follow the table's.
    pub changes: bool,
}

impl ScanOptions {
    /// The schema of the batches. It fails if the options do not fit the table.
    pub fn schema(&self, config: &TableConfig) -> Result<SchemaRef> {
        Ok(Shape::new(config, self)?.schema)
    }

    /// What the predicate and `skip` say of the table's own columns: only those have statistics.
    pub fn condition_on(&self, config: &TableConfig) -> Option<Expr> {
        let is_own = |path: &&ColumnPath| config.schema().field(&path.parts()[0]).is_some();
        let parts = [&self.predicate, &self.skip].into_iter().flatten().flat_map(Expr::conjuncts);
        let parts: Vec<_> =
            parts.filter(|part| part.columns().iter().all(is_own)).cloned().collect();
        (!parts.is_empty()).then(|| Expr::all(parts))
    }
}

/// What all the files of a scan share.
pub(crate) struct Plan {
    pub files: Arc<dyn FileSource>,
    pub context: Context,
    pub config: Arc<TableConfig>,
    pub shape: Shape,
    pub limit: Option<u64>,
    pub metrics: SharedMetrics,
}

/// Reads the files of one version of a table. Clones share their metrics.
///
/// Batches have logical names and canonical types, with partition columns filled in and deletion
/// vectors applied. They come in the order of the tasks and of the rows, and none is empty.
#[derive(Clone)]
pub struct Scanner(Arc<Plan>);

impl Scanner {
    /// Checks the options against the table's schema.
    pub fn new(
        files: Arc<dyn FileSource>,
        context: Context,
        config: Arc<TableConfig>,
        options: ScanOptions,
    ) -> Result<Self> {
        let (shape, limit) = (Shape::new(&config, &options)?, options.limit);
        Ok(Self(Arc::new(Plan {
            files,
            context,
            config,
            shape,
            limit,
            metrics: Default::default(),
        })))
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
        let batches = decode_in_order(&self.0.context, self.pieces(tasks.boxed()));
        let (plan, mut remaining) = (self.0.clone(), self.0.limit.unwrap_or(u64::MAX));
        let mut batches = Some(batches);
        stream::poll_fn(move |cx| {
            // Dropping the source stops the reading ahead.
            batches.take_if(|_| remaining == 0);
            let Some(batches) = &mut batches else { return Poll::Ready(None) };
            batches.poll_next_unpin(cx).map_ok(|batch| {
                let rows = remaining.min(batch.num_rows() as u64);
                remaining -= rows;
                plan.metrics.with(|metrics| metrics.rows_returned += rows);
                if rows < batch.num_rows() as u64 { batch.slice(0, rows as usize) } else { batch }
            })
        })
        .boxed()
    }

    fn pieces(
        &self,
        tasks: BoxStream<'static, Result<FileTask>>,
    ) -> BoxStream<'static, Result<Piece>> {
        let plan = self.0.clone();
        // With a predicate, a part's rows are not known before it is read.
        let is_counted = plan.shape.filter.is_none() && plan.shape.skipper.is_none();
        let mut remaining = plan.limit;
        let ahead = if is_counted && remaining.is_some_and(|n| n <= SMALL_LIMIT) {
            0
        } else {
            OPEN_AHEAD_BYTES
        };
        let opening = tasks.map(move |task| {
            let size = task.as_ref().ok().and_then(|task| task.size).unwrap_or(u64::MAX);
            (size.saturating_mul(4).min(OPEN_FILE_BYTES), open(plan.clone(), task))
        });
        let mut parts = in_flight(opening, ahead)
            .map_ok(|parts| stream::iter(parts).map(Ok))
            .try_flatten()
            .boxed();
        stream::poll_fn(move |cx| {
            if remaining == Some(0) {
                return Poll::Ready(None);
            }
            parts.poll_next_unpin(cx).map_ok(|part: Part| {
                let limit = remaining;
                if is_counted {
                    remaining = limit.map(|limit| limit.saturating_sub(part.wanted_rows()));
                }
                part.into_piece(limit)
            })
        })
        .boxed()
    }
}

async fn open(plan: Arc<Plan>, task: Result<FileTask>) -> Result<Vec<Part>> {
    FileScan::open(plan, task?).await
}
