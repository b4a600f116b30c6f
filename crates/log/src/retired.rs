//! The tables that a reset has replaced, which the log remembers by a marker each.
//!
//! The marker's name holds a hash of the table's id, so every listing of the log brings it for
//! nothing, and a table that was never reset pays nothing.

use std::sync::Arc;

use twox_hash::XxHash3_64;

use crate::name::{LOG_DIRECTORY, file_name};

const MARKER_PREFIX: &str = "_replaced.";

/// The key of the marker which says that the table `table_id` was replaced.
pub fn retirement_key(table_id: &str) -> String {
    format!("{LOG_DIRECTORY}/{MARKER_PREFIX}{:016x}", XxHash3_64::oneshot(table_id.as_bytes()))
}

/// Whether `key` is such a marker.
pub fn is_retirement_key(key: &str) -> bool {
    file_name(key).starts_with(MARKER_PREFIX)
}

/// The markers that a listing found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Retired(Arc<Vec<String>>);

impl Retired {
    pub fn add(&mut self, marker_key: String) {
        Arc::make_mut(&mut self.0).push(marker_key);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, table_id: &str) -> bool {
        !self.is_empty() && self.0.contains(&retirement_key(table_id))
    }
}
