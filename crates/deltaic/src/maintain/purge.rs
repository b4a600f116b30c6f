//! Erasing what was deleted.

use deltaic_changelog::forget_keys;
use deltaic_land::Landing;
use deltaic_maintain::{plan_purge, purge};
use serde::Serialize;

use crate::builders::{commit_setters, runs_when_awaited};
use crate::{Result, Table, Version};

/// Purges a table when it is awaited: see [`Table::purge`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Purge {
    table: Table,
    force: bool,
    landing: Landing,
}

/// What [`Table::purge`] did, or without force would do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PurgeReport {
    /// The table's version afterwards.
    pub version: Version,
    /// Whether anything was erased.
    pub committed: bool,
    /// How many versions can no longer be read.
    pub versions_lost: u64,
    /// The live files that are written anew, as they hold deleted rows or dropped columns.
    pub files_rewritten: u64,
    /// The files that are deleted, the log's aside.
    pub files_deleted: u64,
    /// Their size.
    pub bytes_deleted: u64,
}

impl Table {
    /// Erases all that the newest version does not show: deleted rows, dropped columns, earlier
    /// versions, the change feed, and the keys that changelogs remember.
    ///
    /// Unless it is [forced](Purge::force), it changes nothing, and reports what that would cost.
    pub fn purge(&self) -> Purge {
        Purge { table: self.clone(), force: false, landing: Landing::default() }
    }
}

impl Purge {
    /// Does it. Readers of earlier versions fail from then on. So may a write that is under way, which
    /// then commits nothing.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    commit_setters!();

    async fn run(self) -> Result<PurgeReport> {
        let log = self.table.log();
        let planned = plan_purge(log).await?;
        let versions_lost = planned.versions_lost;
        let purged = if self.force {
            let later = self.landing.for_later_commits();
            forget_keys(log, self.landing).await?;
            purge(log, later).await?
        } else {
            planned
        };
        Ok(PurgeReport {
            version: purged.version,
            committed: self.force,
            versions_lost,
            files_rewritten: purged.files_rewritten,
            files_deleted: purged.files_deleted,
            bytes_deleted: purged.bytes_deleted,
        })
    }
}

runs_when_awaited!(Purge => PurgeReport);
