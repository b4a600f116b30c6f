//! What a write did.

use std::collections::BTreeMap;

use deltaic_land::{Outcome, REJECTS_METRIC};
use deltaic_protocol::Version;
use serde::{Deserialize, Serialize};

/// What a write, or one epoch of a sink, did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WriteReport {
    /// The version that it made, or the newest one if it made none.
    pub version: Version,
    /// Whether it made a version. A replay does not, nor does a write with no rows and no epoch.
    pub committed: bool,
    /// Whether it was a replay of an epoch that the writer had committed before.
    pub skipped: bool,
    /// The rows that it added, or in a changelog added or updated.
    pub rows_written: u64,
    /// The rows that it replaced or deleted, as far as the files' statistics tell.
    pub rows_deleted: u64,
    /// The records that went to the rejects file instead.
    pub rows_rejected: u64,
    /// In a changelog, the changes that were older than one of an earlier commit, or repeated it.
    pub changes_ignored: u64,
    /// The data files that it added.
    pub files_added: u64,
    /// The data files that it removed.
    pub files_removed: u64,
    /// The size of the files that hold its rows. A changelog does not count it.
    pub bytes_written: u64,
    /// The columns that it added to an existing table.
    pub new_columns: Vec<String>,
}

impl WriteReport {
    /// The report of work with these counts, which has ended in `outcome`.
    pub(crate) fn after(self, outcome: &Outcome) -> Self {
        let version = outcome.version();
        match outcome {
            Outcome::Committed(_) => Self { version, committed: true, ..self },
            Outcome::Skipped(_) => Self { version, skipped: true, ..Self::default() },
            Outcome::Unchanged(_) => {
                let Self { rows_rejected, changes_ignored, .. } = self;
                Self { version, rows_rejected, changes_ignored, ..Self::default() }
            }
        }
    }

    /// The counts for the history, under Spark's names.
    pub(super) fn metrics(&self) -> BTreeMap<String, u64> {
        let mut metrics = vec![
            ("numFiles", self.files_added),
            ("numOutputRows", self.rows_written),
            ("numOutputBytes", self.bytes_written),
        ];
        if self.files_removed > 0 {
            metrics.push(("numRemovedFiles", self.files_removed));
            metrics.push(("numDeletedRows", self.rows_deleted));
        }
        if self.rows_rejected > 0 {
            metrics.push((REJECTS_METRIC, self.rows_rejected));
        }
        metrics.into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
    }
}
