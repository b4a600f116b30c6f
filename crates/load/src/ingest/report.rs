//! What an ingest tells its caller, as it runs and at its end.

use std::sync::Arc;

use deltaic_protocol::Version;
use serde::Serialize;

/// Is told of each event. It must not block.
pub type Listener = Arc<dyn Fn(&IngestEvent) + Send + Sync>;

/// Something that a running ingest has done or found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IngestEvent {
    /// It has made a version.
    Committed(IngestCommit),
    /// The source answers, and holds so many messages, files or versions that have not been read.
    Behind(u64),
    /// The source cannot be reached for this reason, and is waited for.
    Waiting(String),
}

/// One commit of an ingest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IngestCommit {
    /// The version that it made.
    pub version: Version,
    /// The rows that it added, or in a changelog added or updated.
    pub rows_written: u64,
    /// The rows that a changelog deleted.
    pub rows_deleted: u64,
    /// The changes that were older than one of an earlier commit, or repeated it.
    pub changes_ignored: u64,
    /// The records that went to the rejects file instead.
    pub rows_rejected: u64,
    /// The columns that it added to an existing table.
    pub new_columns: Vec<String>,
    /// The time from the delivery of its records until it had landed.
    pub duration_ms: u64,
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
    /// The records of files and pipes that it passed over, because they had landed before.
    pub rows_skipped: u64,
    /// The columns that its commits added to an existing table.
    pub new_columns: Vec<String>,
    /// The writer's position before it began: a count of records, the position column's value, or
    /// the version of a source table.
    pub resumed_after: Option<i64>,
    /// The writer's position now.
    pub position: Option<i64>,
}

impl IngestReport {
    pub(super) fn add(&mut self, commit: &IngestCommit) {
        self.commits += 1;
        self.rows_written += commit.rows_written;
        self.rows_deleted += commit.rows_deleted;
        self.changes_ignored += commit.changes_ignored;
        self.rows_rejected += commit.rows_rejected;
        self.new_columns.extend_from_slice(&commit.new_columns);
    }
}
