//! The one loop that takes deliveries to their commits.

use std::pin::pin;

use deltaic_land::{Epoch, Landing, NewFiles};
use deltaic_protocol::{ErrorKind, Result, bail};
use deltaic_records::Data;
use futures::future::{Either, select};
use tokio::task::JoinHandle;

use super::report::{IngestCommit, IngestEvent, IngestReport};
use super::run::{Limits, Run};
use super::source::{Delivery, Source};
use crate::destination::{Batch, Destination};

/// Commits all that `source` delivers, read with the options of `options`. After an error, the
/// batches before it stay committed.
pub async fn ingest(
    destination: &Destination,
    source: Box<dyn Source>,
    options: Data,
    limits: Limits,
) -> Result<IngestReport> {
    if limits.max_records == 0 {
        bail!(InvalidInput, "the rows in a commit must be above 0");
    }
    let run = Run::new(limits, destination);
    run.log.while_preparing(run.refresh()).await?;
    let report = IngestReport { resumed_after: run.own_position(), ..IngestReport::default() };
    let mut reader = Reader { destination, run: &run, source, options };
    let mut committer = Committer { destination, run: &run, report, compaction: None };

    let landed = land(&mut reader, &mut committer).await;
    let Committer { report, compaction, .. } = committer;
    if let Some(compaction) = compaction {
        _ = compaction.await;
    }
    match (landed, report.rows_written) {
        (Ok(()), _) => Ok(IngestReport {
            version: run.log.known().map(|snapshot| snapshot.version()),
            rows_skipped: run.passed_over(),
            position: run.own_position(),
            ..report
        }),
        (Err(error), 0) => Err(error),
        (Err(error), rows) => Err(error.context(format!(
            "stopped part-way; the rows before stay committed ({rows} from this run)"
        ))),
    }
}

async fn land(reader: &mut Reader<'_>, committer: &mut Committer<'_>) -> Result<()> {
    let mut next = reader.next().await?;
    while let Some(waiting) = next {
        let epochs = waiting.landing.epochs.clone();
        let may_overlap = waiting.batch.leaves_table_as_it_is();
        let commit = committer.commit(waiting);
        // The next batch is stored while this one commits. A commit is never abandoned.
        let (committed, read_ahead) = if may_overlap {
            match select(pin!(commit), pin!(reader.next())).await {
                Either::Left((Ok(()), next)) => (Ok(()), Some(next.await)),
                Either::Left((failed, _)) => (failed, None),
                Either::Right((next, commit)) => (commit.await, Some(next)),
            }
        } else {
            (commit.await, None)
        };
        next = match (committed, read_ahead) {
            (Ok(()), Some(next)) => next?,
            (Ok(()), None) => reader.next().await?,
            (Err(error), read_ahead) => {
                if let Some(Ok(Some(stored))) = read_ahead {
                    stored.landing.files.discard(reader.run.log.store()).await;
                    reader.destination.discard(stored.batch).await;
                }
                let table = reader.run.log.known();
                let was_overtaken = error.kind() == ErrorKind::Conflict
                    && Epoch::all_reached(&epochs, table.as_ref()).is_err();
                if !was_overtaken || !reader.source.rewind() {
                    return Err(error);
                }
                reader.next().await?
            }
        };
    }
    Ok(())
}

/// Records that wait for their commit, and the positions after them.
struct Waiting {
    batch: Batch,
    landing: Landing,
    delivered_ms: i64,
}

struct Reader<'a> {
    destination: &'a Destination,
    run: &'a Run,
    source: Box<dyn Source>,
    options: Data,
}

impl Reader<'_> {
    async fn next(&mut self) -> Result<Option<Waiting>> {
        let Some(delivery) = self.source.next(self.run).await? else { return Ok(None) };
        let Delivery { data, epochs, companions, state_files } = delivery;
        let delivered_ms = self.run.context().now_ms();
        let mut files = NewFiles::stored_since(delivered_ms);
        files.add_keys(state_files);
        let read = self.destination.read(data.read_like(&self.options));
        match self.run.log.while_confirming(read).await {
            Ok(batch) => {
                let landing = Landing { epochs, companions, files, ..Landing::default() };
                Ok(Some(Waiting { batch, landing, delivered_ms }))
            }
            Err(error) => {
                files.discard(self.run.log.store()).await;
                Err(error)
            }
        }
    }
}

struct Committer<'a> {
    destination: &'a Destination,
    run: &'a Run,
    report: IngestReport,
    compaction: Option<JoinHandle<()>>,
}

impl Committer<'_> {
    async fn commit(&mut self, Waiting { batch, landing, delivered_ms }: Waiting) -> Result<()> {
        let written = self.destination.commit(batch, landing, delivered_ms).await?;
        if !written.committed {
            self.report.rows_rejected += written.rows_rejected;
            self.report.changes_ignored += written.changes_ignored;
            return Ok(());
        }
        let commit = IngestCommit {
            version: written.version,
            rows_written: written.rows_written,
            rows_deleted: written.rows_deleted,
            changes_ignored: written.changes_ignored,
            rows_rejected: written.rows_rejected,
            duration_ms: (self.run.context().now_ms() - delivered_ms).max(0).cast_unsigned(),
        };
        self.report.add(&commit);
        self.run.report(&IngestEvent::Committed(commit));

        let Some(compaction) = self.destination.after(&written) else { return Ok(()) };
        // A changelog touches the files that are being joined, so beside it that would never land.
        if self.run.applies_changes() {
            compaction.await;
        } else if self.compaction.as_ref().is_none_or(JoinHandle::is_finished) {
            self.compaction = Some(tokio::spawn(compaction));
        }
        Ok(())
    }
}
