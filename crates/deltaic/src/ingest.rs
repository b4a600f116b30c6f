//! Lands files or a pipe in a table, a commit a batch, and goes on where the table says it stopped.
//!
//! The position is stored as `txn` actions, so it needs no table feature and survives checkpoints.
//! The writer id's epoch is the number of records consumed, or the position column's last value.
//! In the first case `<writer id>#fingerprint` holds a hash of those records.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use deltaic_commit::{Epoch, TableLog};
use deltaic_protocol::{Txn, bail};
use futures::future::{BoxFuture, Either, select};
use futures::{FutureExt, future};
use serde::Serialize;

use crate::data::{Position, Source, Tail, TailOptions};
use crate::write::{Draft, Follows, Progress, Settings, compact_after, setters};
use crate::{Data, Result, Table, Version, WriteReport};

impl Table {
    /// Appends the records of `data` in batches, each a commit.
    ///
    /// With a [writer id](Ingest::writer_id), running it again after a crash, or when a file has
    /// grown, adds exactly the records that are not in the table yet.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let table = deltaic::Table::connect(directory.path().to_str().unwrap()).await?;
    /// use deltaic::Data;
    ///
    /// table.ingest(Data::csv("id\n1\n2\n")).writer_id("export").await?;
    /// let grown = table.ingest(Data::csv("id\n1\n2\n3\n")).writer_id("export").await?;
    /// assert_eq!(grown.rows_written, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` if the input does not begin with the records that the writer has committed.
    /// After any error, the batches before it stay committed.
    pub fn ingest(&self, data: impl Into<Data>) -> Ingest {
        Ingest {
            table: self.clone(),
            data: data.into(),
            settings: Settings::default(),
            writer_id: None,
            options: TailOptions {
                max_records: 50_000,
                max_wait: Some(Duration::from_secs(10)),
                ..TailOptions::default()
            },
            compact: false,
            stop: future::pending().boxed(),
        }
    }
}

/// An ingest that runs when it is awaited: see [`Table::ingest`].
#[must_use = "nothing is written until this is awaited"]
pub struct Ingest {
    table: Table,
    data: Data,
    settings: Settings,
    writer_id: Option<String>,
    options: TailOptions,
    compact: bool,
    stop: BoxFuture<'static, ()>,
}

/// What an ingest did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IngestReport {
    /// The table's newest version; `None` if there is still no table.
    pub version: Option<Version>,
    /// The versions that it made, not counting compactions.
    pub commits: u64,
    /// The rows that it added.
    pub rows_written: u64,
    /// The records that went to the rejects file instead.
    pub rows_rejected: u64,
    /// The writer's position before it began: a count of records, or the position column's value.
    pub resumed_after: Option<i64>,
    /// The writer's position now.
    pub position: Option<i64>,
}

impl Ingest {
    /// Records the position in each commit under this name, and resumes from it.
    pub fn writer_id(self, writer_id: impl Into<String>) -> Self {
        Self { writer_id: Some(writer_id.into()), ..self }
    }

    /// The most records in a commit: 50,000 by default. It may differ from run to run.
    pub fn rows_per_commit(mut self, rows: usize) -> Self {
        self.options.max_records = rows;
        self
    }

    /// The longest that a record waits for more to arrive: 10 seconds by default.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.options.max_wait = Some(interval);
        self
    }

    /// Waits at the end of the last file for more records, [until](Self::until) it is stopped.
    pub fn follow(mut self, follow: bool) -> Self {
        self.options.follow = follow;
        self
    }

    /// Takes the position from an increasing integer column, such as a Kafka offset, rather than
    /// from the count of records. The input may then begin anywhere up to that position.
    pub fn position_column(mut self, column: impl Into<String>) -> Self {
        self.options.position_column = Some(column.into());
        self
    }

    /// Merges small files now and then after a commit, as `delta.autoOptimize.autoCompact` also
    /// asks. A failure to do so is only a warning.
    pub fn compact(self, compact: bool) -> Self {
        Self { compact, ..self }
    }

    /// When `stop` completes, commits the records that have been read and ends.
    pub fn until(self, stop: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { stop: stop.boxed(), ..self }
    }

    setters!();

    async fn run(self) -> Result<IngestReport> {
        let Self { table, data, settings, writer_id, mut options, compact, stop } = self;
        if options.max_records == 0 {
            bail!(InvalidInput, "the rows in a commit must be above 0");
        }
        let log = table.log();
        let position = resume(log, writer_id.as_deref(), &mut options).await?;
        let tail = data.into_tail(table.context(), options)?;
        let mut reader = Reader { log, settings, writer_id, position, tail, stop: Some(stop) };
        let mut report = IngestReport { resumed_after: position, ..IngestReport::default() };

        if let Err(error) = reader.land(compact, &mut report).await {
            return Err(match report.rows_written {
                0 => error,
                rows => error.context(format!(
                    "stopped part-way; the rows before stay committed ({rows} from this run)"
                )),
            });
        }
        let version = log.known().map(|snapshot| snapshot.version());
        Ok(IngestReport { version, position: reader.position, ..report })
    }
}

impl fmt::Debug for Ingest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ingest").field("table", &self.table).finish_non_exhaustive()
    }
}

impl IntoFuture for Ingest {
    type Output = Result<IngestReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl IngestReport {
    fn add(&mut self, written: &WriteReport) {
        self.commits += u64::from(written.committed);
        self.rows_written += written.rows_written;
        self.rows_rejected += written.rows_rejected;
    }
}

fn fingerprint_id(writer_id: &str) -> String {
    format!("{writer_id}#fingerprint")
}

/// Has `options` start after the writer's committed position, and returns that.
async fn resume(
    log: &TableLog,
    writer_id: Option<&str>,
    options: &mut TailOptions,
) -> Result<Option<i64>> {
    let snapshot = log.try_latest().await?;
    let Some(writer_id) = writer_id else {
        if options.position_column.is_some() {
            bail!(InvalidInput, "a position column needs a writer id to be recorded under");
        }
        return Ok(None);
    };
    let recorded = |id: &str| Some(snapshot.as_ref()?.txn(id)?.version);
    let Some(epoch) = recorded(writer_id) else {
        if recorded(&fingerprint_id(writer_id)).is_some() {
            bail!(
                InvalidInput,
                "the writer `{writer_id}` has landed records, but its position has expired under \
                 delta.setTransactionRetentionDuration, so a rerun would land them twice; ingest \
                 only the new records, under a new writer id"
            );
        }
        return Ok(None);
    };
    match (
        options.position_column.is_some(),
        recorded(&fingerprint_id(writer_id)),
        u64::try_from(epoch),
    ) {
        (true, None, _) => options.after_value = Some(epoch),
        (false, Some(fingerprint), Ok(records)) => {
            options.resume =
                Some(Position { records, offset: 0, fingerprint: fingerprint.cast_unsigned() });
        }
        _ => bail!(
            InvalidInput,
            "the writer `{writer_id}` is at {epoch}, but counted in another way (by records, by a \
             position column, or by epochs of its own); count as it did, or use a new writer id"
        ),
    }
    Ok(Some(epoch))
}

/// Records that are stored and wait for their commit.
struct Batch {
    draft: Draft,
    source: Source,
    progress: Progress,
}

struct Reader<'a> {
    log: &'a TableLog,
    settings: Settings,
    writer_id: Option<String>,
    /// The writer's epoch once the batches read so far are committed.
    position: Option<i64>,
    tail: Tail,
    stop: Option<BoxFuture<'static, ()>>,
}

impl Reader<'_> {
    /// Commits every batch, and counts each in `report` as it lands.
    async fn land(&mut self, compact: bool, report: &mut IngestReport) -> Result<()> {
        let log = self.log;
        let mut next = self.next().await?;
        while let Some(Batch { draft, mut source, progress }) = next {
            let overlap = !draft.changes_config();
            let commit = async {
                let written = draft.commit_or_replay(log, &mut source, &progress).await?;
                report.add(&written);
                compact_after(log, &written, compact).await;
                Result::<()>::Ok(())
            };
            next = if overlap {
                // The next batch is stored while this one commits. A commit is never abandoned.
                match select(pin!(commit), pin!(self.next())).await {
                    Either::Left((committed, next)) => {
                        committed?;
                        next.await?
                    }
                    Either::Right((next, commit)) => match (commit.await, next) {
                        (Err(error), Ok(Some(stored))) => {
                            stored.draft.written.discard(log.store()).await;
                            return Err(error);
                        }
                        (committed, next) => committed.and(next)?,
                    },
                }
            } else {
                commit.await?;
                self.next().await?
            };
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<Batch>> {
        let chunk = loop {
            let Some(stop) = &mut self.stop else { break self.tail.next().await? };
            if let Either::Right((chunk, _)) = select(stop, pin!(self.tail.next())).await {
                break chunk?;
            }
            self.stop = None;
            self.tail.stop();
        };
        let Some(chunk) = chunk else { return Ok(None) };
        let context = self.log.store().context();
        let mut source = Data::from_records(chunk.data).into_source(context)?;
        let draft = Draft::stage_on_known(self.log, &self.settings, &mut source).await?;
        let mut progress = Progress::default();
        if let Some(writer_id) = &self.writer_id {
            let epoch = chunk.last_value.unwrap_or(chunk.position.records.cast_signed());
            progress.epoch = Some(Epoch::new(writer_id, epoch));
            progress.follows = Follows::Exactly(self.position.replace(epoch));
            progress.companion = chunk.last_value.is_none().then(|| Txn {
                app_id: fingerprint_id(writer_id),
                version: chunk.position.fingerprint.cast_signed(),
                // Without a time it never expires, so it cannot be lost before its epoch is.
                last_updated: None,
            });
        }
        Ok(Some(Batch { draft, source, progress }))
    }
}
