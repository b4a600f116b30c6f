//! An epoch whose files are stored, and which any process can commit.

use deltaic_commit::{TableLog, Transaction};
use deltaic_protocol::{Action, FormatVersion, bail};
use serde::{Deserialize, Serialize};

use crate::write::{Draft, Progress, check_files_exist, outdated};
use crate::{ChangeReport, Result, Version, WriteReport};

/// The first half of a two-phase commit: see [`Sink::prepare`](crate::Sink::prepare).
///
/// Serialise it into the stream processor's checkpoint, with JSON or another self-describing
/// format. It holds file names and statistics, and no secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prepared {
    pub(super) format: FormatVersion,
    pub(super) progress: Progress,
    pub(super) work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Work {
    /// The epoch was committed before.
    Replay,
    Append(Box<Draft>),
    Change {
        table_id: String,
        read_version: Version,
        transaction: Box<Transaction>,
        report: WriteReport,
    },
}

impl Prepared {
    /// The epoch that it commits.
    pub fn epoch(&self) -> i64 {
        self.progress.epoch.as_ref().map_or(0, |epoch| epoch.epoch)
    }

    /// Its files are never deleted here: a copy of it may have been committed, or may yet be.
    pub(super) async fn commit(&self, log: &TableLog) -> Result<WriteReport> {
        let snapshot = log.try_latest().await?;
        if let Some(skipped) = self.progress.admit(snapshot.as_ref())? {
            return Ok(WriteReport::nothing(&skipped));
        }
        match &self.work {
            Work::Replay => bail!(
                Conflict,
                "epoch {} was in the table when it was prepared and no longer is; recover, and \
                 push its records again",
                self.epoch()
            ),
            Work::Append(draft) => {
                check_files_exist(log, &draft.written.adds).await?;
                draft.try_commit(log, snapshot, &self.progress).await?.ok_or_else(|| outdated(log))
            }
            Work::Change { table_id, read_version, transaction, report } => {
                if snapshot.is_none_or(|snapshot| snapshot.config().metadata().id != *table_id) {
                    return Err(outdated(log));
                }
                let adds = transaction.actions.iter().filter_map(|action| match action {
                    Action::Add(add) => Some(add.clone()),
                    _ => None,
                });
                check_files_exist(log, &adds.collect::<Vec<_>>()).await?;
                let transaction =
                    Transaction { epoch: self.progress.epoch.clone(), ..(**transaction).clone() };
                let outcome = log.commit(Some(&log.at(*read_version).await?), transaction).await?;
                Ok(match outcome.is_committed() {
                    true => WriteReport {
                        version: outcome.version(),
                        committed: true,
                        ..report.clone()
                    },
                    false => WriteReport::nothing(&outcome),
                })
            }
        }
    }
}

pub(super) fn write_report(change: &ChangeReport) -> WriteReport {
    WriteReport {
        version: change.version,
        committed: change.committed,
        skipped: change.skipped,
        rows_written: change.rows_inserted + change.rows_updated,
        rows_deleted: change.rows_deleted,
        rows_rejected: change.rows_rejected,
        files_added: change.files_added,
        files_removed: change.files_removed,
        ..WriteReport::default()
    }
}
