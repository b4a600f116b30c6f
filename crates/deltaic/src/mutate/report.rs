//! What a change did.

use deltaic_load::Merged;
use deltaic_protocol::Version;
use serde::Serialize;

/// The outcome of a merge, changelog, delete or update.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChangeReport {
    /// The version that was committed, or else the one that was read.
    pub version: Version,
    /// Whether a version was committed. None is when no row changes and there is no epoch to record.
    pub committed: bool,
    /// Whether the writer had already reached the epoch, so that nothing was done.
    pub skipped: bool,
    /// Rows in the source; of a changelog, the rows that its changes come to.
    pub source_rows: u64,
    /// Records of the source that went to the rejects file.
    pub rows_rejected: u64,
    /// Changes that were older than one of an earlier commit, or repeated it.
    pub changes_ignored: u64,
    /// Rows that are new.
    pub rows_inserted: u64,
    /// Rows that were updated.
    pub rows_updated: u64,
    /// Rows that are gone.
    pub rows_deleted: u64,
    /// Unchanged rows that were written again with their file.
    pub rows_copied: u64,
    /// Data files that were written.
    pub files_added: u64,
    /// Data files that left the table.
    pub files_removed: u64,
    /// Data files that partition values and statistics ruled out unread.
    pub files_skipped: u64,
    /// Data files that got a new deletion vector.
    pub deletion_vectors_added: u64,
}

impl ChangeReport {
    pub(super) fn new(Merged { outcome, metrics, rejected, ignored }: &Merged) -> Self {
        Self {
            version: outcome.version(),
            committed: outcome.is_committed(),
            skipped: outcome.is_skipped(),
            source_rows: metrics.source_rows,
            rows_rejected: *rejected,
            changes_ignored: *ignored,
            rows_inserted: metrics.rows_inserted,
            rows_updated: metrics.rows_updated,
            rows_deleted: metrics.rows_deleted,
            rows_copied: metrics.rows_copied,
            files_added: metrics.files_added,
            files_removed: metrics.files_removed,
            files_skipped: metrics.files_skipped,
            deletion_vectors_added: metrics.vectors_added,
        }
    }
}
