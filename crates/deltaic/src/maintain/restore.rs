//! Going back to an earlier version.

use deltaic_land::Landing;
use serde::Serialize;

use crate::builders::{commit_setters, runs_when_awaited};
use crate::{Result, Table, Version};

/// Restores a table when it is awaited: see [`Table::restore`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Restore {
    table: Table,
    point: RestorePoint,
    force: bool,
    landing: Landing,
}

#[derive(Debug)]
enum RestorePoint {
    Version(Version),
    Time(i64),
}

/// What [`Table::restore`] did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The new version.
    pub version: Version,
    /// The version whose contents it has.
    pub restored_version: Version,
    /// The files that came back.
    pub files_restored: u64,
    /// Their size.
    pub bytes_restored: u64,
    /// The files that left.
    pub files_removed: u64,
    /// Their size.
    pub bytes_removed: u64,
}

impl Table {
    /// Commits a new version with the rows, schema and properties of an earlier one. No data is
    /// copied. The protocol is not lowered, and writers' epochs and metadata domains stay as they are.
    ///
    /// # Errors
    /// `NotFound` if the version has left the log, or a file that it needs was vacuumed.
    /// `InvalidInput` if vacuum may take one, unless the restore is [forced](Restore::force).
    pub fn restore(&self, version: Version) -> Restore {
        Restore::new(self, RestorePoint::Version(version))
    }

    /// Restores the version that was current at a time, in milliseconds since the Unix epoch.
    pub fn restore_as_of(&self, timestamp_ms: i64) -> Restore {
        Restore::new(self, RestorePoint::Time(timestamp_ms))
    }
}

impl Restore {
    fn new(table: &Table, point: RestorePoint) -> Self {
        Self { table: table.clone(), point, force: false, landing: Landing::default() }
    }

    /// Accepts a version whose files left the table longer ago than its retention. A vacuum that
    /// runs at the same time may delete them, and the table can then not be read.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    commit_setters!();

    async fn run(self) -> Result<RestoreReport> {
        let log = self.table.log();
        let restored_version = match self.point {
            RestorePoint::Version(version) => version,
            RestorePoint::Time(timestamp_ms) => {
                log.latest().await?.version_at(timestamp_ms).await?
            }
        };
        let (outcome, restored) =
            deltaic_maintain::restore(log, restored_version, self.force, self.landing).await?;
        Ok(RestoreReport {
            version: outcome.version(),
            restored_version,
            files_restored: restored.files_restored,
            bytes_restored: restored.bytes_restored,
            files_removed: restored.files_removed,
            bytes_removed: restored.bytes_removed,
        })
    }
}

runs_when_awaited!(Restore => RestoreReport);
