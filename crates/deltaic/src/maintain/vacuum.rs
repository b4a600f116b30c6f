//! Deleting files that the table no longer needs.

use std::time::Duration;

use deltaic_maintain::{VacuumOptions, vacuum};
use serde::Serialize;

use crate::builders::runs_when_awaited;
use crate::{Result, Table};

/// Vacuums a table when it is awaited: see [`Table::vacuum`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Vacuum {
    table: Table,
    options: VacuumOptions,
}

/// What [`Table::vacuum`] deleted, or in a dry run would delete.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct VacuumReport {
    /// Whether the files were only found.
    pub dry_run: bool,
    /// The retention that applied.
    pub retention_seconds: u64,
    /// The number of files.
    pub files_deleted: u64,
    /// Their size.
    pub bytes_deleted: u64,
    /// Their paths below the table's root, sorted.
    pub paths: Vec<String>,
}

impl Table {
    /// Deletes the files that no version within the retention needs: removed data files, their
    /// deletion vectors, change files, and what failed writes left. It makes no version.
    ///
    /// # Errors
    /// `InvalidInput` for a retention below the table's, unless it is [forced](Vacuum::force).
    pub fn vacuum(&self) -> Vacuum {
        Vacuum { table: self.clone(), options: VacuumOptions::default() }
    }
}

impl Vacuum {
    /// Replaces the table's `delta.deletedFileRetentionDuration`, which is a week by default.
    pub fn retain(mut self, retention: Duration) -> Self {
        self.options.retain = Some(retention);
        self
    }

    /// Accepts a retention below the table's. A reader or a writer that has been running for longer
    /// than the retention may then lose its files.
    pub fn force(mut self, force: bool) -> Self {
        self.options.force = force;
        self
    }

    /// Finds the files, and deletes none.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.options.dry_run = dry_run;
        self
    }

    async fn run(self) -> Result<VacuumReport> {
        let vacuumed = vacuum(self.table.log(), self.options).await?;
        Ok(VacuumReport {
            dry_run: self.options.dry_run,
            retention_seconds: vacuumed.retention.as_secs(),
            files_deleted: vacuumed.files.len() as u64,
            bytes_deleted: vacuumed.files.iter().map(|(_, size)| size).sum(),
            paths: vacuumed.files.into_iter().map(|(key, _)| key).collect(),
        })
    }
}

runs_when_awaited!(Vacuum => VacuumReport);
