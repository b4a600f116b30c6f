//! Lands files or a pipe in a table, a commit a batch, and goes on where the table says it stopped.

use std::pin::pin;

use deltaic_land::{Epoch, Follows};
use deltaic_protocol::{Result, Txn, Version, bail};
use deltaic_records::{Data, Tail, TailOptions};
use futures::future::{BoxFuture, Either, select};
use serde::Serialize;

use crate::destination::{Batch, Destination};
use crate::input::column_names;
use crate::resume::{fingerprint_id, resume};
use crate::write::WriteReport;

/// An input, and how it is cut into commits.
pub struct Ingest {
    /// The records.
    pub data: Data,
    /// The name under which each commit records the position.
    pub writer_id: Option<String>,
    /// Where a batch ends.
    pub options: TailOptions,
    /// When it completes, the records that have been read are committed, and the ingest ends.
    pub stop: BoxFuture<'static, ()>,
}

/// What an ingest did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IngestReport {
    /// The table's newest version; `None` if there is still no table.
    pub version: Option<Version>,
    /// The versions that it made, not counting compactions.
    pub commits: u64,
    /// The rows that it added, or in a changelog added or updated.
    pub rows_written: u64,
    /// The rows that a changelog deleted.
    pub rows_deleted: u64,
    /// The changes that were older than one of an earlier commit, or repeated it.
    pub changes_ignored: u64,
    /// The records that went to the rejects file instead.
    pub rows_rejected: u64,
    /// The records that it passed over, because the writer's position was beyond them.
    pub rows_skipped: u64,
    /// The writer's position before it began: a count of records, or the position column's value.
    pub resumed_after: Option<i64>,
    /// The writer's position now.
    pub position: Option<i64>,
}

impl Ingest {
    /// Commits every batch. After an error, those before it stay committed.
    pub async fn run(self, destination: &Destination) -> Result<IngestReport> {
        let Self { data, writer_id, mut options, stop } = self;
        if options.max_records == 0 {
            bail!(InvalidInput, "the rows in a commit must be above 0");
        }
        let log = &destination.log;
        let position = resume(log, writer_id.as_deref(), &mut options).await?;
        let counts_records = options.position_column.is_none();
        let tail = Tail::new(data, log.store().context(), options)?;
        let mut reader =
            Reader { destination, writer_id, counts_records, position, tail, stop: Some(stop) };
        let mut report = IngestReport { resumed_after: position, ..IngestReport::default() };

        if let Err(error) = reader.land(&mut report).await {
            return Err(match report.rows_written {
                0 => error,
                rows => error.context(format!(
                    "stopped part-way; the rows before stay committed ({rows} from this run)"
                )),
            });
        }
        let version = log.known().map(|snapshot| snapshot.version());
        let rows_skipped = reader.tail.passed_over();
        Ok(IngestReport { version, rows_skipped, position: reader.position, ..report })
    }
}

impl IngestReport {
    fn add(&mut self, written: &WriteReport) {
        self.commits += u64::from(written.committed);
        self.rows_written += written.rows_written;
        self.rows_deleted += written.rows_deleted;
        self.changes_ignored += written.changes_ignored;
        self.rows_rejected += written.rows_rejected;
    }
}

/// Records that wait for their commit, and the position after them.
struct Waiting {
    batch: Batch,
    epochs: Vec<Epoch>,
    companions: Vec<Txn>,
}

struct Reader<'a> {
    destination: &'a Destination,
    writer_id: Option<String>,
    /// Otherwise the position is a column's value.
    counts_records: bool,
    /// The writer's epoch once the batches read so far are committed.
    position: Option<i64>,
    tail: Tail,
    stop: Option<BoxFuture<'static, ()>>,
}

impl Reader<'_> {
    /// Commits every batch, and counts each in `report` as it lands.
    async fn land(&mut self, report: &mut IngestReport) -> Result<()> {
        let destination = self.destination;
        let mut next = self.next().await?;
        while let Some(Waiting { batch, epochs, companions }) = next {
            let overlap = batch.leaves_table_as_it_is();
            let commit = async {
                let written = destination.commit(batch, epochs, companions).await?;
                report.add(&written);
                destination.after(&written).await;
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
                            destination.discard(stored.batch).await;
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
        let columns = column_names(destination.log.known().as_ref());
        self.tail.ending().map_or(Ok(()), |ending| ending.check_append(&columns))
    }

    async fn next(&mut self) -> Result<Option<Waiting>> {
        let chunk = loop {
            let Some(stop) = &mut self.stop else { break self.tail.next().await? };
            if let Either::Right((chunk, _)) = select(stop, pin!(self.tail.next())).await {
                break chunk?;
            }
            self.stop = None;
            self.tail.stop();
        };
        let Some(chunk) = chunk else { return Ok(None) };
        let batch = self.destination.read(chunk.data).await?;
        let mut waiting = Waiting { batch, epochs: Vec::new(), companions: Vec::new() };
        let position = if self.counts_records {
            Some(chunk.position.records.cast_signed())
        } else {
            chunk.last_value
        };
        // Malformed records have no value, so a batch of only those leaves the position as it is.
        if let (Some(writer_id), Some(epoch)) = (&self.writer_id, position)
            && position != self.position
        {
            let follows = Follows::Exactly(self.position.replace(epoch));
            waiting.epochs.push(Epoch::new(writer_id, epoch).following(follows));
            if self.counts_records {
                waiting.companions.push(Txn {
                    app_id: fingerprint_id(writer_id),
                    version: chunk.position.fingerprint.cast_signed(),
                    // Without a time it never expires, so it cannot be lost before its epoch is.
                    last_updated: None,
                });
            }
        }
        Ok(Some(waiting))
    }
}
