//! What optimize did.

use deltaic_protocol::Version;
use serde::Serialize;

/// What optimize did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OptimizeReport {
    /// The table's version afterwards.
    pub version: Version,
    /// Whether there was anything to commit.
    pub committed: bool,
    /// Whether these results of a plan had been committed before.
    pub skipped: bool,
    /// The files that were rewritten.
    pub files_removed: u64,
    /// The files that they became.
    pub files_added: u64,
    /// The size of the rewritten files.
    pub bytes_removed: u64,
    /// The size of the new files.
    pub bytes_added: u64,
    /// The rows in the new files.
    pub rows: u64,
    /// The deletion vectors that are no longer needed.
    pub deletion_vectors_removed: u64,
    /// The deleted rows that are now gone from the files too.
    pub deleted_rows_purged: u64,
    /// The tasks left out because another writer changed one of their files first.
    pub tasks_lost: u64,
}
