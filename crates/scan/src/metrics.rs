//! Counts of what a scan read and what it skipped.

use std::sync::{Mutex, PoisonError};

/// What a scanner has done so far, over all its tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metrics {
    /// Files whose footer was read.
    pub files_read: u64,
    /// Tasks that their partition values ruled out.
    pub files_skipped: u64,
    /// Row groups that their statistics did not rule out.
    pub row_groups_read: u64,
    /// Row groups that their statistics ruled out.
    pub row_groups_skipped: u64,
    /// Rows of the other row groups that the page index ruled out.
    pub rows_skipped_by_pages: u64,
    /// Rows that the deletion vectors of the opened files hide.
    pub rows_deleted: u64,
    /// Bytes of column data that were fetched.
    pub bytes_read: u64,
    /// Rows that were returned.
    pub rows_returned: u64,
}

#[derive(Default)]
pub(crate) struct SharedMetrics(Mutex<Metrics>);

impl SharedMetrics {
    pub fn with<T>(&self, work: impl FnOnce(&mut Metrics) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
