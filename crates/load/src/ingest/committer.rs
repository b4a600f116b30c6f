//! Commits batches in their order, and reports them.

use deltaic_land::{Ahead, Epoch, Relay};
use deltaic_protocol::{Error, Result};
use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesOrdered;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::raw_changes::warn_of_envelopes;
use super::reader::Waiting;
use super::report::{IngestCommit, IngestEvent, IngestReport};
use super::run::Run;
use crate::destination::Destination;
use crate::write::WriteReport;

/// The first batch that did not land.
pub(super) struct Failure {
    pub error: Error,
    /// Its positions, if it came as far as its commit.
    pub epochs: Vec<Epoch>,
}

pub(super) struct Committer<'a> {
    destination: &'a Destination,
    run: &'a Run,
    report: IngestReport,
    compaction: Option<JoinHandle<()>>,
}

struct Landed {
    written: WriteReport,
    delivered_ms: i64,
    _under_way: oneshot::Sender<()>,
}

impl<'a> Committer<'a> {
    pub fn new(destination: &'a Destination, run: &'a Run, report: IngestReport) -> Self {
        Self { destination, run, report, compaction: None }
    }

    /// Commits until the batches end or one fails. When it returns, no commit is under way.
    pub async fn commit_all(
        &mut self,
        batches: &mut mpsc::Receiver<Result<Waiting>>,
    ) -> Result<(), Failure> {
        let mut commits = FuturesOrdered::new();
        let mut newest: Option<Ahead> = None;
        let mut end = None;
        while end.is_none() || !commits.is_empty() {
            let next_batch = async {
                OptionFuture::from(newest.as_mut().map(Ahead::stored)).await;
                batches.recv().await
            };
            tokio::select! {
                biased;
                Some(ended) = commits.next() => {
                    match ended {
                        Ok(landed) => self.report(landed).await,
                        Err(failure) => {
                            // The one behind it cannot land either.
                            commits.count().await;
                            return Err(failure);
                        }
                    }
                    if commits.is_empty() {
                        newest = None;
                    }
                }
                batch = next_batch, if end.is_none() => match batch {
                    Some(Ok(mut waiting)) => {
                        let (relay, seen) = Relay::after(newest.take());
                        // A changelog is applied to the table as the last commit has left it.
                        if !self.run.applies_changes() {
                            waiting.landing.relay = relay;
                        }
                        newest = Some(seen);
                        commits.push_back(commit(self.destination, waiting));
                    }
                    Some(Err(error)) => end = Some(Err(Failure { error, epochs: Vec::new() })),
                    None => end = Some(Ok(())),
                },
            }
        }
        end.unwrap_or(Ok(()))
    }

    /// What has been committed, once any compaction has ended.
    pub async fn finish(self) -> IngestReport {
        OptionFuture::from(self.compaction).await;
        self.report
    }

    async fn report(&mut self, landed: Landed) {
        let written = &landed.written;
        if !written.committed {
            self.report.rows_rejected += written.rows_rejected;
            self.report.changes_ignored += written.changes_ignored;
            return;
        }
        let commit = IngestCommit {
            version: written.version,
            rows_written: written.rows_written,
            rows_deleted: written.rows_deleted,
            changes_ignored: written.changes_ignored,
            rows_rejected: written.rows_rejected,
            new_columns: written.new_columns.clone(),
            duration_ms: (self.run.context().now_ms() - landed.delivered_ms).max(0).cast_unsigned(),
        };
        if commit.version == 0 {
            warn_of_envelopes(self.run);
        }
        self.report.add(&commit);
        self.run.report(&IngestEvent::Committed(commit));

        let Some(compaction) = self.destination.after(written) else { return };
        // A changelog touches the files that are being joined, so beside it that would never land.
        if self.run.applies_changes() {
            compaction.await;
        } else if self.compaction.as_ref().is_none_or(JoinHandle::is_finished) {
            self.compaction = Some(tokio::spawn(compaction));
        }
    }
}

async fn commit(destination: &Destination, waiting: Waiting) -> Result<Landed, Failure> {
    let Waiting { batch, landing, delivered_ms, under_way } = waiting;
    let epochs = landing.epochs.clone();
    match destination.commit(batch, landing, delivered_ms).await {
        Ok(written) => Ok(Landed { written, delivered_ms, _under_way: under_way }),
        Err(error) => Err(Failure { error, epochs }),
    }
}
