//! The settings of a sink.

use std::fmt;
use std::time::Duration;

use deltaic_protocol::bail;

use super::Sink;
use super::ledger::Limits;
use crate::write::{Settings, setters};
use crate::{Changelog, Result, Table};

/// Sets up a [`Sink`].
#[must_use = "call `open`"]
pub struct SinkBuilder {
    pub(super) table: Table,
    pub(super) writer_id: String,
    pub(super) settings: Settings,
    pub(super) limits: Limits,
    pub(super) changelog: Option<Changelog>,
    pub(super) compact: bool,
}

impl Table {
    /// Starts on a [`Sink`] that writes as `writer_id`, which should stay the same across restarts.
    pub fn sink(&self, writer_id: impl Into<String>) -> SinkBuilder {
        SinkBuilder {
            table: self.clone(),
            writer_id: writer_id.into(),
            settings: Settings::default(),
            limits: Limits::default(),
            changelog: None,
            compact: false,
        }
    }
}

impl SinkBuilder {
    /// Flushes when this many records are buffered: 50,000 by default.
    pub fn flush_rows(mut self, rows: usize) -> Self {
        self.limits.rows = rows;
        self
    }

    /// Flushes when the buffer is this large: 64 MiB by default.
    pub fn flush_bytes(mut self, bytes: usize) -> Self {
        self.limits.bytes = bytes;
        self
    }

    /// Flushes when a record has waited this long, even if no more are pushed.
    pub fn flush_interval(mut self, interval: Duration) -> Self {
        self.limits.age = Some(interval);
        self
    }

    /// Takes the records as inserts, updates and deletes rather than as new rows. The table must
    /// exist. Of the settings for writes only `evolve` applies, and the others are refused.
    pub fn changelog(self, changelog: Changelog) -> Self {
        Self { changelog: Some(changelog), ..self }
    }

    /// Merges small files now and then after a commit, as `delta.autoOptimize.autoCompact` also
    /// asks. A failure to do so is only a warning.
    pub fn compact(self, compact: bool) -> Self {
        Self { compact, ..self }
    }

    setters!();

    /// Reads the writer's last epoch, and returns the sink.
    pub async fn open(mut self) -> Result<Sink> {
        if self.changelog.is_some() {
            if std::mem::take(&mut self.settings.evolve) {
                self.changelog = self.changelog.map(|changelog| changelog.evolve(true));
            }
            if self.settings != Settings::default() {
                bail!(
                    InvalidInput,
                    "a sink of changes takes no partitioning, properties, file settings or note; \
                     set them on the table"
                );
            }
        }
        let sink = Sink::new(self);
        sink.recover().await?;
        Ok(sink)
    }
}

impl fmt::Debug for SinkBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SinkBuilder").field("table", &self.table).finish_non_exhaustive()
    }
}
