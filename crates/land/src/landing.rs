//! What is asked of a commit, apart from the change itself, and how it ended.

use std::collections::BTreeMap;
use std::time::Duration;

use deltaic_commit::{Epoch, Relay, is_reserved_field};
use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_protocol::{Result, Txn, Version, bail};
use serde::{Deserialize, Serialize};

use crate::files::NewFiles;

/// The name in a commit's metrics of the count of rejected records.
pub const REJECTS_METRIC: &str = "numRejectedRecords";

/// What the caller of any operation can ask of its commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitOptions {
    /// Commit only while this is the newest version.
    pub if_version: Option<Version>,
    /// The commit's `userMetadata`.
    pub note: Option<String>,
    /// More fields for its `commitInfo`.
    pub meta: BTreeMap<String, String>,
    /// How long to go on after conflicts, in place of the table handle's time.
    pub conflict_timeout: Option<Duration>,
}

/// One run of an operation towards its commit.
#[derive(Clone, Debug, Default)]
pub struct Landing {
    /// What the caller asked for.
    pub options: CommitOptions,
    /// The writers' positions. They are recorded even if the operation has nothing to do.
    pub epochs: Vec<Epoch>,
    /// More of the writers' positions, under application ids of their own.
    pub companions: Vec<Txn>,
    /// The records of its input that were set aside, for the history.
    pub rejected: u64,
    /// The plan that it commits, which may land only once.
    pub plan: Option<PlanMark>,
    /// The scans that its rows come from. Those of the same table must not be out of date.
    pub scans: Vec<Scanned>,
    /// The snapshot to stage on first.
    pub start: Start,
    /// The files that were stored for it beforehand.
    pub files: NewFiles,
    /// Its place among the commits of a stream.
    pub relay: Relay,
}

/// Names a plan in the commit that lands it.
#[derive(Clone, Debug)]
pub struct PlanMark {
    /// The plan's own id.
    pub id: String,
    /// The version that it was made on, if there was a table.
    pub read_version: Option<Version>,
}

/// A read of some table's newest version.
#[derive(Clone, Debug)]
pub struct Scanned {
    /// The version that was read.
    pub snapshot: Snapshot,
    /// True of every row that was read.
    pub filter: Option<Expr>,
}

/// The snapshot that an operation is first staged on.
#[derive(Clone, Debug, Default)]
pub enum Start {
    /// The newest.
    #[default]
    Latest,
    /// The newest that the handle has seen, which costs no request.
    Known,
    /// None: the work was done elsewhere, and creates the table.
    Missing,
    /// The one that the work was done on, elsewhere.
    At {
        /// The table that it was done for.
        table_id: String,
        /// The version that was read.
        version: Version,
    },
}

/// How an operation ended, when it did not fail.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It made this version.
    Committed(Snapshot),
    /// This version showed that its epochs or its plan had landed before, so it did nothing.
    Skipped(Snapshot),
    /// It found nothing to do in this version.
    Unchanged(Snapshot),
}

impl CommitOptions {
    /// Refuses what no commit can carry.
    pub fn check(&self) -> Result<()> {
        let is_unusable = |name: &&String| name.is_empty() || is_reserved_field(name);
        if let Some(name) = self.meta.keys().find(is_unusable) {
            bail!(
                InvalidInput,
                "`{name}` cannot name custom metadata, as it is empty or a field that every commit \
                 has; choose a name of your own, such as `job_id`"
            );
        }
        Ok(())
    }
}

impl Landing {
    /// A landing with these options and no epoch, staged on the newest version.
    pub fn new(options: CommitOptions) -> Self {
        Self { options, ..Self::default() }
    }

    /// For the commits that follow this one in an operation of several.
    pub fn for_later_commits(&self) -> Self {
        Self::new(CommitOptions { if_version: None, ..self.options.clone() })
    }

    /// Adds a writer's position, in place of any that it has for that writer.
    pub fn set_epoch(&mut self, epoch: Epoch) {
        self.epochs.retain(|other| other.writer_id != epoch.writer_id);
        self.epochs.push(epoch);
    }

    /// `Skipped`, if `table` has its epochs. For callers that would do costly work before the run.
    pub fn replayed_in(&self, table: Option<&Snapshot>) -> Result<Option<Outcome>> {
        if Epoch::all_reached(&self.epochs, table)? {
            return Ok(table.cloned().map(Outcome::Skipped));
        }
        Ok(None)
    }
}

impl Outcome {
    /// The table as the operation left it.
    pub fn snapshot(&self) -> &Snapshot {
        let (Self::Committed(snapshot) | Self::Skipped(snapshot) | Self::Unchanged(snapshot)) =
            self;
        snapshot
    }

    /// The version of [`snapshot`](Self::snapshot).
    pub fn version(&self) -> Version {
        self.snapshot().version()
    }

    /// Whether it made a version.
    pub fn is_committed(&self) -> bool {
        matches!(self, Self::Committed(_))
    }

    /// Whether it was a replay.
    pub fn is_skipped(&self) -> bool {
        matches!(self, Self::Skipped(_))
    }
}
