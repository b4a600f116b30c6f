//! What a statement did, and Spark's names for it in the table's history.

use serde::{Deserialize, Serialize};

/// The counts of one statement, or of one task of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metrics {
    /// Rows in the source.
    pub source_rows: u64,
    /// Rows that are new.
    pub rows_inserted: u64,
    /// Rows that were updated.
    pub rows_updated: u64,
    /// Rows that are gone.
    pub rows_deleted: u64,
    /// Of the updated rows, those that no source row matched.
    pub unmatched_rows_updated: u64,
    /// Of the deleted rows, those that no source row matched.
    pub unmatched_rows_deleted: u64,
    /// Unchanged rows that were written again with their file.
    pub rows_copied: u64,
    /// Data files that were written.
    pub files_added: u64,
    /// Data files that left the table.
    pub files_removed: u64,
    /// Data files that partition values and statistics ruled out unread.
    pub files_skipped: u64,
    /// The size of the added files.
    pub bytes_added: u64,
    /// The size of the removed files.
    pub bytes_removed: u64,
    /// Deletion vectors that were written.
    pub vectors_added: u64,
    /// Deletion vectors that were replaced or left with their file.
    pub vectors_removed: u64,
    /// Deletion vectors that were replaced.
    pub vectors_updated: u64,
    /// Files that were written for the change feed.
    pub change_files_added: u64,
}

impl Metrics {
    pub(crate) fn add(&mut self, other: &Metrics) {
        self.source_rows += other.source_rows;
        self.rows_inserted += other.rows_inserted;
        self.rows_updated += other.rows_updated;
        self.rows_deleted += other.rows_deleted;
        self.unmatched_rows_updated += other.unmatched_rows_updated;
        self.unmatched_rows_deleted += other.unmatched_rows_deleted;
        self.rows_copied += other.rows_copied;
        self.files_added += other.files_added;
        self.files_removed += other.files_removed;
        self.files_skipped += other.files_skipped;
        self.bytes_added += other.bytes_added;
        self.bytes_removed += other.bytes_removed;
        self.vectors_added += other.vectors_added;
        self.vectors_removed += other.vectors_removed;
        self.vectors_updated += other.vectors_updated;
        self.change_files_added += other.change_files_added;
    }

    pub(crate) fn of_merge(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("numSourceRows", self.source_rows),
            ("numOutputRows", self.rows_inserted + self.rows_updated + self.rows_copied),
            ("numTargetRowsInserted", self.rows_inserted),
            ("numTargetRowsUpdated", self.rows_updated),
            ("numTargetRowsDeleted", self.rows_deleted),
            ("numTargetRowsMatchedUpdated", self.rows_updated - self.unmatched_rows_updated),
            ("numTargetRowsMatchedDeleted", self.rows_deleted - self.unmatched_rows_deleted),
            ("numTargetRowsNotMatchedBySourceUpdated", self.unmatched_rows_updated),
            ("numTargetRowsNotMatchedBySourceDeleted", self.unmatched_rows_deleted),
            ("numTargetRowsCopied", self.rows_copied),
            ("numTargetFilesAdded", self.files_added),
            ("numTargetFilesRemoved", self.files_removed),
            ("numTargetFilesSkipped", self.files_skipped),
            ("numTargetBytesAdded", self.bytes_added),
            ("numTargetBytesRemoved", self.bytes_removed),
            ("numTargetDeletionVectorsAdded", self.vectors_added),
            ("numTargetDeletionVectorsRemoved", self.vectors_removed),
            ("numTargetDeletionVectorsUpdated", self.vectors_updated),
            ("numTargetChangeFilesAdded", self.change_files_added),
        ]
    }

    /// Those of a delete or an update, which has its own name for the rows that it `changed`.
    pub(crate) fn without_source(&self, changed: (&'static str, u64)) -> Vec<(&'static str, u64)> {
        vec![
            changed,
            ("numCopiedRows", self.rows_copied),
            ("numAddedFiles", self.files_added),
            ("numRemovedFiles", self.files_removed),
            ("numSkippedFiles", self.files_skipped),
            ("numAddedBytes", self.bytes_added),
            ("numRemovedBytes", self.bytes_removed),
            ("numDeletionVectorsAdded", self.vectors_added),
            ("numDeletionVectorsRemoved", self.vectors_removed),
            ("numDeletionVectorsUpdated", self.vectors_updated),
            ("numAddedChangeFiles", self.change_files_added),
        ]
    }
}
