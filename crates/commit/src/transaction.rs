//! A change to a table, as data.

use std::collections::{BTreeMap, HashSet};

use deltaic_expr::Expr;
use deltaic_protocol::{Action, Actions, Add, Feature, FileKey, Result, TableConfig, bail, keys};

use crate::epoch::Epoch;

/// What a transaction's actions depend on. A blind append read nothing.
#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    /// A new file that may hold a row matching any of these is a conflict.
    pub predicates: Vec<Expr>,
    /// Any new or removed file is a conflict.
    pub whole_table: bool,
    /// The removal of any of these is a conflict.
    pub files: HashSet<FileKey>,
}

impl ReadSet {
    /// The read set of an operation that depends on every row.
    pub fn whole_table() -> Self {
        Self { whole_table: true, ..Self::default() }
    }

    /// The read set of an operation that depends on `files`, and on any new row that `filter` admits.
    pub fn of_files(filter: Option<Expr>, files: &[Add]) -> Self {
        Self {
            predicates: filter.into_iter().collect(),
            whole_table: false,
            files: files.iter().map(Add::key).collect(),
        }
    }

    /// Whether nothing was read.
    pub fn is_empty(&self) -> bool {
        !self.whole_table && self.predicates.is_empty() && self.files.is_empty()
    }
}

/// Actions to commit, with what they were derived from.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    /// The operation's name in the history, as Spark spells it.
    pub operation: String,
    /// Its arguments, for the history.
    pub parameters: BTreeMap<String, String>,
    /// Its counts, for the history.
    pub metrics: BTreeMap<String, u64>,
    /// The user's own note, for the history.
    pub note: Option<String>,
    /// The user's own fields of `commitInfo`.
    pub meta: BTreeMap<String, String>,
    /// The changes. The commit adds `commitInfo`, each epoch's `txn` and row tracking's domain.
    pub actions: Actions,
    /// What the changes depend on.
    pub reads: ReadSet,
    /// The writers' positions, recorded in the same commit.
    pub epochs: Vec<Epoch>,
    /// Whether it makes a version even with no action and no epoch, as a restore does.
    pub commits_if_empty: bool,
}

impl Transaction {
    /// An empty transaction of the named operation.
    pub fn new(operation: impl Into<String>) -> Self {
        Self { operation: operation.into(), ..Self::default() }
    }

    /// Makes this transaction take the table from `old` to `new`, logging only what differs.
    pub fn set_config(&mut self, old: Option<&TableConfig>, new: &TableConfig) {
        let header = &mut self.actions.header;
        header.retain(|action| !matches!(action, Action::Protocol(_) | Action::Metadata(_)));
        if old.is_none_or(|old| old.metadata() != new.metadata()) {
            header.insert(0, new.metadata().clone().into());
        }
        if old.is_none_or(|old| old.protocol() != new.protocol()) {
            header.insert(0, new.protocol().clone().into());
        }
    }

    /// Whether it only adds rows, without having looked at any.
    pub(crate) fn is_blind_append(&self) -> bool {
        self.reads.is_empty() && self.actions.counts().removed == 0
    }

    /// Whether it only rearranges rows, so that rows added meanwhile do not concern it.
    pub(crate) fn only_moves_data(&self) -> bool {
        let counts = self.actions.counts();
        !self.actions.is_empty()
            && !counts.changes_rows()
            && counts.change_files == 0
            && self.actions.header.iter().all(|action| matches!(action, Action::DomainMetadata(_)))
    }

    /// Whether it may count as having come before a blind append that won. A new rule must see
    /// every row, so no change of metadata may.
    pub(crate) fn is_write_serializable(&self, before: &TableConfig) -> bool {
        let level = before.properties().get(keys::ISOLATION_LEVEL);
        level.is_some_and(|level| level.eq_ignore_ascii_case("WriteSerializable"))
            && !self.actions.header.iter().any(|action| matches!(action, Action::Metadata(_)))
    }

    /// Refuses what the table, as it stands before this transaction, does not allow.
    pub(crate) fn check_allowed(&self, before: Option<&TableConfig>) -> Result<()> {
        let Some(before) = before else { return Ok(()) };
        before.check_writable()?;
        if self.actions.counts().removing_rows > 0 {
            check_not_append_only(before)?;
        }
        Ok(())
    }
}

/// Refuses to change or remove rows of an append-only table.
pub fn check_not_append_only(config: &TableConfig) -> Result<()> {
    if config.is_active(Feature::AppendOnly) {
        bail!(
            InvalidInput,
            "the table is append-only, so rows cannot be changed or removed; to allow it, set {} \
             to false",
            keys::APPEND_ONLY
        );
    }
    Ok(())
}
