//! Copying a table.

use deltaic_land::Landing;
use deltaic_maintain::{CloneOptions, clone};
use serde::Serialize;

use crate::builders::{commit_setters, runs_when_awaited};
use crate::{Result, Table, Version};

/// Clones a table when it is awaited: see [`Table::clone_to`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct CloneTo {
    source: Table,
    target: Table,
    version: Option<Version>,
    options: CloneOptions,
    landing: Landing,
}

/// What [`Table::clone_to`] did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CloneReport {
    /// The target's version afterwards.
    pub version: Version,
    /// False if the target was up to date.
    pub committed: bool,
    /// The version that was cloned.
    pub source_version: Version,
    /// The data files that joined the target.
    pub files_added: u64,
    /// Those that left it.
    pub files_removed: u64,
    /// The files of all kinds that were copied.
    pub files_copied: u64,
    /// Their size.
    pub bytes_copied: u64,
}

impl Table {
    /// Makes `target`, which may be in another store, a copy of this table: its rows, schema,
    /// properties, constraints and writers' positions, but not its history.
    ///
    /// Cloning to the same target again copies only what has changed, and adds a version there.
    ///
    /// # Errors
    /// `AlreadyExists` if the target is another table. `InvalidInput` if it holds other files, or if
    /// its rows were changed since the last clone, unless the clone is [forced](CloneTo::force).
    pub fn clone_to(&self, target: &Table) -> CloneTo {
        CloneTo {
            source: self.clone(),
            target: target.clone(),
            version: None,
            options: CloneOptions::default(),
            landing: Landing::default(),
        }
    }
}

impl CloneTo {
    /// Clones this version instead of the newest.
    pub fn version(self, version: Version) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Names the source's files instead of copying them. A vacuum of the source can then delete
    /// files that the clone needs.
    pub fn shallow(mut self, shallow: bool) -> Self {
        self.options.shallow = shallow;
        self
    }

    /// Also replaces rows that were changed in the target since it was cloned.
    pub fn force(mut self, force: bool) -> Self {
        self.options.force = force;
        self
    }

    commit_setters!();

    async fn run(self) -> Result<CloneReport> {
        let source = match self.version {
            Some(version) => self.source.log().at(version).await?,
            None => self.source.log().latest().await?,
        };
        let (outcome, cloned) =
            clone(&source, self.target.log(), self.options, self.landing).await?;
        Ok(CloneReport {
            version: outcome.version(),
            committed: outcome.is_committed(),
            source_version: source.version(),
            files_added: cloned.files_added,
            files_removed: cloned.files_removed,
            files_copied: cloned.files_copied,
            bytes_copied: cloned.bytes_copied,
        })
    }
}

runs_when_awaited!(CloneTo => CloneReport);
