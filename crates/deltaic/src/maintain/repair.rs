//! Giving up the files that a table has lost.

use deltaic_land::Landing;
use deltaic_maintain::{Lost, find_lost, repair};
use serde::Serialize;

use crate::builders::{commit_setters, runs_when_awaited};
use crate::inspect::display_path;
use crate::{Result, Table, Version};

/// Repairs a table when it is awaited: see [`Table::repair`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Repair {
    table: Table,
    force: bool,
    landing: Landing,
}

/// What [`Table::repair`] found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RepairReport {
    /// The table's version afterwards.
    pub version: Version,
    /// Whether the files were taken out of the table.
    pub committed: bool,
    /// Their rows, unless the log lacks a count.
    pub rows_lost: Option<u64>,
    /// The files.
    pub files: Vec<LostFile>,
}

/// A data file that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LostFile {
    /// Its path below the table's root, or its URL.
    pub path: String,
    /// What is gone: that file, or its deletion vector.
    pub missing: String,
    /// Its rows, if the log says.
    pub rows: Option<u64>,
}

impl Table {
    /// Finds the data files that are gone, or whose deletion vectors are, so that reads fail.
    ///
    /// If it is [forced](Repair::force), it commits their removal, and the other rows can be read.
    pub fn repair(&self) -> Repair {
        Repair { table: self.clone(), force: false, landing: Landing::default() }
    }
}

impl Repair {
    /// Gives up the rows of those files.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    commit_setters!();

    async fn run(self) -> Result<RepairReport> {
        let log = self.table.log();
        let (version, committed, lost) = if self.force {
            let (outcome, lost) = repair(log, self.landing).await?;
            (outcome.version(), outcome.is_committed(), lost)
        } else {
            let snapshot = log.latest().await?;
            (snapshot.version(), false, find_lost(&snapshot).await?)
        };
        let described = |Lost { file, missing }| LostFile {
            path: display_path(&file.path),
            missing: display_path(&missing),
            rows: file.live_records(),
        };
        let files: Vec<_> = lost.into_iter().map(described).collect();
        let rows_lost = files.iter().map(|file| file.rows).sum();
        Ok(RepairReport { version, committed, rows_lost, files })
    }
}

runs_when_awaited!(Repair => RepairReport);
