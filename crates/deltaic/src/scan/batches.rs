//! The result of a scan.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{self, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use deltaic_format::writer::{EncodeOptions, ParquetWriter};
use deltaic_scan::{FileTask, Scanner};
use deltaic_storage::BatchStream;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::{Context, Result, Version};

/// The rows of a scan, as a stream of Arrow batches.
///
/// Files are read and decoded a little ahead, on all of the context's threads and within its memory
/// budget. Dropping the stream stops that. No batch is empty, and the stream ends after an error.
pub struct Batches {
    context: Context,
    schema: SchemaRef,
    /// `None` if the rows are not those of a table.
    scanner: Option<Scanner>,
    batches: BatchStream,
    version: Version,
    skipped_by_log: Arc<AtomicU64>,
    /// What a change that is made of these rows depends on.
    pub(crate) scanned: Option<deltaic_land::Scanned>,
}

/// What a scan has read and what it has skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ScanReport {
    /// The version that is read; for changes, the last of the range.
    pub version: Version,
    /// Rows that were returned.
    pub rows: u64,
    /// Data files that were opened.
    pub files_read: u64,
    /// Data files that partition values or statistics ruled out.
    pub files_skipped: u64,
    /// Row groups of the opened files that may hold a wanted row.
    pub row_groups_read: u64,
    /// Row groups that their statistics ruled out.
    pub row_groups_skipped: u64,
    /// Rows of the other row groups that the page index ruled out.
    pub rows_skipped_by_pages: u64,
    /// Rows that the deletion vectors of the opened files hide.
    pub rows_deleted: u64,
    /// Bytes of column data that were fetched.
    pub bytes_read: u64,
}

impl Batches {
    pub(crate) fn new(
        scanner: Scanner,
        files: BoxStream<'static, Result<FileTask>>,
        version: Version,
        skipped_by_log: Arc<AtomicU64>,
    ) -> Self {
        let (context, schema) = (scanner.context().clone(), scanner.schema().clone());
        let batches = scanner.read(files);
        Self {
            context,
            schema,
            scanner: Some(scanner),
            batches,
            version,
            skipped_by_log,
            scanned: None,
        }
    }

    /// Rows from elsewhere, for code that takes a scan's. Their report counts nothing.
    pub fn from_stream(
        context: &Context,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self {
            context: context.clone(),
            schema,
            scanner: None,
            batches: batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed(),
            version: 0,
            skipped_by_log: Arc::default(),
            scanned: None,
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The counts so far. They are final once the stream has ended.
    pub fn report(&self) -> ScanReport {
        let metrics = self.scanner.as_ref().map(Scanner::metrics).unwrap_or_default();
        ScanReport {
            version: self.version,
            rows: metrics.rows_returned,
            files_read: metrics.files_read,
            files_skipped: metrics.files_skipped + self.skipped_by_log.load(Ordering::Relaxed),
            row_groups_read: metrics.row_groups_read,
            row_groups_skipped: metrics.row_groups_skipped,
            rows_skipped_by_pages: metrics.rows_skipped_by_pages,
            rows_deleted: metrics.rows_deleted,
            bytes_read: metrics.bytes_read,
        }
    }

    /// The next batch, or `None` at the end.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.batches.try_next().await
    }

    /// All remaining batches, in memory.
    pub async fn into_vec(self) -> Result<Vec<RecordBatch>> {
        self.batches.try_collect().await
    }

    /// Encodes the remaining rows as one Parquet file, handing its bytes to `write` in order.
    pub async fn write_parquet(
        &mut self,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut parts = self.parquet_parts();
        while let Some(part) = parts.try_next().await? {
            write(&part)?;
        }
        Ok(())
    }

    /// The bytes of [`write_parquet`](Self::write_parquet), as a stream.
    pub fn parquet_parts(&mut self) -> BoxStream<'_, Result<Vec<u8>>> {
        let options = EncodeOptions { mark_variants: true, ..EncodeOptions::default() };
        let writer = ParquetWriter::new(&self.context, self.schema(), &options);
        // The writer is `None` once the footer has been given out.
        let parts = stream::try_unfold((self, Some(writer)), |(rows, writer)| async move {
            let Some(mut writer) = writer.transpose()? else { return Ok(None) };
            Ok(Some(match rows.next_batch().await? {
                Some(batch) => (writer.write(batch).await?.concat(), (rows, Some(Ok(writer)))),
                None => (writer.finish().await?.concat(), (rows, None)),
            }))
        });
        parts.boxed()
    }
}

impl Stream for Batches {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batches").field(&self.report()).finish()
    }
}
