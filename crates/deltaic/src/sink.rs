//! [`Sink`]: exactly-once writes for stream processors.

use std::fmt;
use std::time::Duration;

use arrow::array::RecordBatch;
use deltaic_land::Landing;
use deltaic_load::{Destination, Limits, Settings, WriteReport};
use serde::{Deserialize, Serialize};

use crate::builders::{commit_setters, table_setters, write_setters};
use crate::{Changelog, DataOptions, Result, Table};

/// Takes records one by one, and commits each epoch of them exactly once.
///
/// Records are buffered, and *flushed* to data files in the background when there are enough; a push
/// waits while the buffer is full and a flush is running. Readers see none of them before the epoch
/// is committed. Clones are the same sink, and can push from several threads.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
/// # let directory = tempfile::tempdir().unwrap();
/// # let table = deltaic::Table::connect(directory.path().to_str().unwrap()).await?;
/// let sink = table.sink("clicks").evolve(true).open().await?;
/// let next_epoch = sink.last_epoch().map_or(0, |epoch| epoch + 1);
/// for epoch in next_epoch..3 {
///     sink.push(&serde_json::json!({"page": "/", "batch": epoch})).await?;
///     sink.commit(epoch).await?;
/// }
/// assert_eq!(table.last_epoch("clicks").await?, Some(2));
/// # Ok(()) }
/// ```
///
/// After a flush or a commit fails, every call fails until [`recover`](Self::recover), so that no
/// epoch is committed with some of its records missing.
#[derive(Clone)]
pub struct Sink(deltaic_load::Sink);

impl Sink {
    /// The writer's last committed epoch, as far as this sink has seen.
    pub fn last_epoch(&self) -> Option<i64> {
        self.0.last_epoch()
    }

    /// Adds one record: a struct, a map or a JSON object.
    pub async fn push(&self, record: &(impl Serialize + Sync)) -> Result<()> {
        self.0.accept(|buffer| buffer.push(record)).await
    }

    /// Adds whole lines of NDJSON.
    pub async fn push_json(&self, lines: &[u8]) -> Result<()> {
        self.0.accept(|buffer| buffer.push_json(lines)).await
    }

    /// Adds the rows of a batch.
    pub async fn push_batch(&self, batch: RecordBatch) -> Result<()> {
        self.0
            .accept(|buffer| {
                buffer.push_batch(batch);
                Ok(())
            })
            .await
    }

    /// Writes the buffered records to files now, without committing them.
    pub async fn flush(&self) -> Result<()> {
        self.0.flush().await
    }

    /// Commits everything pushed since the last epoch, even if that is nothing. If the writer has
    /// reached `epoch` before, the records are dropped and the report says `skipped`.
    pub async fn commit(&self, epoch: i64) -> Result<WriteReport> {
        self.0.commit(epoch).await
    }

    /// Stores everything pushed since the last epoch, and returns what is needed to commit it later,
    /// after a restart if need be. Meanwhile the sink takes the records of the next epoch.
    ///
    /// A changelog's epoch depends on the rows that it changes, so there each must be committed
    /// before the next is prepared.
    pub async fn prepare(&self, epoch: i64) -> Result<Prepared> {
        self.0.prepare(epoch).await.map(Prepared)
    }

    /// Commits a prepared epoch. Doing so again is harmless, also after `CommitUnknown`.
    ///
    /// # Errors
    /// `InvalidInput` if an epoch prepared before it is not committed yet. `Conflict` if the table
    /// has changed so that its files no longer fit: recover, and push its records again.
    pub async fn commit_prepared(&self, prepared: &Prepared) -> Result<WriteReport> {
        self.0.commit_prepared(&prepared.0).await
    }

    /// Drops the records pushed since the last epoch, and deletes their files.
    pub async fn abort(&self) -> Result<()> {
        self.0.abort().await
    }

    /// Starts afresh from the table: aborts, forgets failures and prepared epochs, and returns the
    /// last committed epoch. Push the records that come after it again.
    pub async fn recover(&self) -> Result<Option<i64>> {
        self.0.recover().await
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The first half of a two-phase commit: see [`Sink::prepare`].
///
/// Serialise it into the stream processor's checkpoint, with JSON or another self-describing
/// format. It holds file names and statistics, and no secrets. Later releases can commit it too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Prepared(deltaic_load::Prepared);

impl Prepared {
    /// The epoch that it commits.
    pub fn epoch(&self) -> i64 {
        self.0.epoch()
    }
}

/// Sets up a [`Sink`].
#[must_use = "call `open`"]
pub struct SinkBuilder {
    table: Table,
    writer_id: String,
    settings: Settings,
    landing: Landing,
    options: Option<DataOptions>,
    limits: Limits,
    changelog: Option<Changelog>,
    compact: bool,
}

impl Table {
    /// Starts on a [`Sink`] that writes as `writer_id`, which should stay the same across restarts.
    pub fn sink(&self, writer_id: impl Into<String>) -> SinkBuilder {
        SinkBuilder {
            table: self.clone(),
            writer_id: writer_id.into(),
            settings: Settings::default(),
            landing: Landing::default(),
            options: None,
            limits: Limits::default(),
            changelog: None,
            compact: false,
        }
    }
}

impl SinkBuilder {
    /// Flushes when this many records are buffered: 50,000 by default.
    pub fn flush_rows(mut self, rows: usize) -> Self {
        self.limits.rows = rows;
        self
    }

    /// Flushes when the buffer is this large: 64 MiB by default.
    pub fn flush_bytes(mut self, bytes: usize) -> Self {
        self.limits.bytes = bytes;
        self
    }

    /// Flushes when a record has waited this long, even if no more are pushed.
    pub fn flush_interval(mut self, interval: Duration) -> Self {
        self.limits.age = Some(interval);
        self
    }

    /// Takes the records as inserts, updates and deletes rather than as new rows. The settings
    /// for files do not apply to them, and are refused.
    pub fn changelog(self, changelog: Changelog) -> Self {
        Self { changelog: Some(changelog), ..self }
    }

    /// Says how to read the records that are pushed, as [`Data::options`](crate::Data::options) does.
    pub fn options(self, options: DataOptions) -> Self {
        Self { options: Some(options), ..self }
    }

    /// Merges small files now and then after a commit, as `delta.autoOptimize.autoCompact` also
    /// asks. A failure to do so is only a warning.
    pub fn compact(self, compact: bool) -> Self {
        Self { compact, ..self }
    }

    table_setters!();
    write_setters!();
    commit_setters!();

    /// Reads the writer's last epoch, and returns the sink.
    pub async fn open(self) -> Result<Sink> {
        let changelog = self.changelog.map(|changelog| changelog.inner);
        let options = self.options.map(DataOptions::into_inner).transpose()?;
        let log = self.table.log().clone();
        let destination =
            Destination::new(log, self.settings, changelog, self.landing.options, self.compact)?;
        deltaic_load::Sink::open(destination, self.writer_id, self.limits, options).await.map(Sink)
    }
}

impl fmt::Debug for SinkBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SinkBuilder").field("table", &self.table).finish_non_exhaustive()
    }
}
