//! A table at one version, and what its header says.

use std::collections::BTreeMap;
use std::fmt;

use arrow::datatypes::SchemaRef;
use serde::Serialize;

use crate::Version;

/// A table at one version. It never changes, and clones are cheap.
///
/// Its header is in memory; the list of files is read only when a scan or a listing needs it.
#[derive(Clone)]
pub struct Snapshot {
    inner: deltaic_log::Snapshot,
    /// Whether it was asked for as the table's present, rather than by a version or a time.
    was_newest: bool,
}

/// What an engine must support to read and to write a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Protocol {
    /// The least reader version.
    pub min_reader_version: i32,
    /// The least writer version.
    pub min_writer_version: i32,
    /// The table's features, sorted, including those that its versions imply.
    pub features: Vec<String>,
}

impl Protocol {
    pub(crate) fn new(protocol: &deltaic_protocol::Protocol) -> Self {
        Self {
            min_reader_version: protocol.min_reader_version,
            min_writer_version: protocol.min_writer_version,
            features: protocol.feature_names(),
        }
    }
}

impl Snapshot {
    pub(crate) fn new(inner: deltaic_log::Snapshot) -> Self {
        Self { inner, was_newest: false }
    }

    pub(crate) fn newest(inner: deltaic_log::Snapshot) -> Self {
        Self { inner, was_newest: true }
    }

    pub(crate) fn was_newest(&self) -> bool {
        self.was_newest
    }

    pub(crate) fn inner(&self) -> &deltaic_log::Snapshot {
        &self.inner
    }

    /// Its version.
    pub fn version(&self) -> Version {
        self.inner.version()
    }

    /// When it was committed, in milliseconds since the Unix epoch.
    pub fn timestamp_ms(&self) -> i64 {
        self.inner.timestamp()
    }

    /// The columns, as a scan returns them.
    pub fn schema(&self) -> SchemaRef {
        self.inner.config().arrow_schema().clone()
    }

    /// The schema as the log has it: JSON, with each column's comment, default and other metadata.
    pub fn schema_json(&self) -> &str {
        &self.inner.config().metadata().schema_string
    }

    /// What an engine must support to use the table.
    pub fn protocol(&self) -> Protocol {
        Protocol::new(self.inner.config().protocol())
    }

    /// The table's id, which only a reset changes.
    pub fn table_id(&self) -> &str {
        &self.inner.config().metadata().id
    }

    /// The table's name, if it was given one.
    pub fn name(&self) -> Option<&str> {
        self.inner.config().metadata().name.as_deref()
    }

    /// The table's comment.
    pub fn comment(&self) -> Option<&str> {
        self.inner.config().metadata().description.as_deref()
    }

    /// When the table was created, in milliseconds since the Unix epoch.
    pub fn created_ms(&self) -> Option<i64> {
        self.inner.config().metadata().created_time
    }

    /// The names of the partition columns.
    pub fn partition_columns(&self) -> &[String] {
        self.inner.config().partition_columns()
    }

    /// The table's properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.inner.config().metadata().configuration
    }

    /// The last epoch that a writer had committed by this version.
    pub fn last_epoch(&self, writer_id: &str) -> Option<i64> {
        self.inner.txn(writer_id).map(|txn| txn.version)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
