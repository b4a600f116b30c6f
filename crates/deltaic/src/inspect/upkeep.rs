//! Checkpoints, compaction and clean-up of the log, for when the automatic ones are not enough.

use std::ops::RangeInclusive;

use deltaic_protocol::ResultExt;
use serde::Serialize;

use crate::builders::runs_when_awaited;
use crate::{Result, Table, Version};

/// Writes a checkpoint when awaited: see [`Table::checkpoint`].
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is awaited"]
pub struct Checkpoint {
    table: Table,
    keep_log: bool,
}

/// What a [`Checkpoint`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckpointReport {
    /// The version that has a checkpoint now.
    pub version: Version,
    /// False if it had a sound one already.
    pub written: bool,
    /// How many live files the checkpoint lists.
    pub num_files: u64,
    /// The checkpoint's size.
    pub size_bytes: u64,
    /// The expired log files that were deleted afterwards.
    pub cleanup: LogCleanup,
}

/// The expired log files that were deleted.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LogCleanup {
    /// How many.
    pub num_files: u64,
    /// Their size.
    pub size_bytes: u64,
}

impl Table {
    /// Checkpoints the newest version, as commits do by themselves every `delta.checkpointInterval`
    /// versions. Then it [cleans up the log](Self::clean_up_log), unless the table turns that off.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { table: self.clone(), keep_log: false }
    }

    /// Deletes the log files that are older than `delta.logRetentionDuration` and that a checkpoint
    /// has replaced. Their versions can no longer be read.
    pub async fn clean_up_log(&self) -> Result<LogCleanup> {
        clean_up(&self.log().latest().await?).await
    }

    /// Writes one file with the net effect of `versions`, which readers take in place of their
    /// commits. It suits a table too large to checkpoint often. Returns the file's size.
    pub async fn compact_log(&self, versions: RangeInclusive<Version>) -> Result<u64> {
        deltaic_log::write_compaction(&self.log().latest().await?, versions).await
    }
}

async fn clean_up(snapshot: &deltaic_log::Snapshot) -> Result<LogCleanup> {
    let cleaned = deltaic_log::clean_up(snapshot).await?;
    Ok(LogCleanup { num_files: cleaned.files, size_bytes: cleaned.bytes })
}

impl Checkpoint {
    /// Leaves expired log files where they are.
    pub fn keep_log(self, keep_log: bool) -> Self {
        Self { keep_log, ..self }
    }

    async fn run(self) -> Result<CheckpointReport> {
        let snapshot = self.table.log().latest().await?;
        let cleans_up = !self.keep_log && snapshot.cleans_up_log()?;
        let written = deltaic_log::write_checkpoint(&snapshot).await?;
        self.table.log().remember(&written.snapshot);
        let version = snapshot.version();
        let mut cleanup = LogCleanup::default();
        if cleans_up {
            let failed =
                || format!("version {version} has its checkpoint, but the clean-up failed");
            cleanup = clean_up(&written.snapshot).await.context(failed)?;
        }
        let (num_files, size_bytes) = (written.files, written.bytes);
        Ok(CheckpointReport { version, written: written.is_new, num_files, size_bytes, cleanup })
    }
}

runs_when_awaited!(Checkpoint => CheckpointReport);
