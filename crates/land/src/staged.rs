//! A change between its two halves: the files are stored, and any process can commit it.
//!
//! This is the only form in which a change is stored. It is made of the protocol's own actions, SQL
//! and plain values, so that it outlives the structs that the library works with.

use std::collections::BTreeMap;

use deltaic_commit::{Epoch, Follows, ReadSet, TableLog, Transaction};
use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_protocol::{Actions, FileKey, Result, Version};
use serde::{Deserialize, Serialize};

use crate::files::NewFiles;
use crate::landing::{CommitOptions, Landing, Start};
use crate::operation::Operation;

/// A transaction, what it was made on, and the files that were stored for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Staged {
    /// The id of the table that it was made on, and the version. `None` if it creates the table.
    pub base: Option<(String, Version)>,
    /// What to commit, with the writers' positions.
    pub transaction: Transaction,
    /// The new files, of every kind.
    pub files: NewFiles,
}

impl Landing {
    /// Stages `operation` on `base`, and commits nothing.
    pub async fn prepare(
        mut self,
        log: &TableLog,
        base: Option<&Snapshot>,
        operation: &mut dyn Operation,
    ) -> Result<Staged> {
        let staging = async {
            self.options.check()?;
            operation.stage(base, &mut self.files).await
        };
        match staging.await {
            Ok(transaction) => {
                self.files.discard_unless_named(log.store(), &transaction.actions).await;
                Ok(Staged {
                    base: base.map(|base| (base.table_id().to_owned(), base.version())),
                    transaction: self.complete(transaction),
                    files: self.files,
                })
            }
            Err(error) => {
                self.files.discard(log.store()).await;
                Err(error)
            }
        }
    }
}

impl Staged {
    /// The landing that commits it, as often as it is asked to, with its own note and metadata.
    pub fn landing(&self, options: CommitOptions) -> Landing {
        let Transaction { note, meta, epochs, .. } = &self.transaction;
        Landing {
            options: CommitOptions { note: note.clone(), meta: meta.clone(), ..options },
            epochs: epochs.clone(),
            start: match self.base.clone() {
                Some((table_id, version)) => Start::At { table_id, version },
                None => Start::Missing,
            },
            files: self.files.clone().shared(),
            ..Landing::default()
        }
    }
}

/// The stored form. A later release may add optional fields, and must change no other.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    table_id: Option<String>,
    read_version: Option<Version>,
    operation: String,
    parameters: BTreeMap<String, String>,
    metrics: BTreeMap<String, u64>,
    note: Option<String>,
    meta: BTreeMap<String, String>,
    /// As in a commit file.
    actions: Actions,
    read_whole_table: bool,
    /// As SQL.
    read_predicates: Vec<Expr>,
    /// Each file's path, and its deletion vector's id.
    read_files: Vec<(String, Option<String>)>,
    positions: Vec<StoredPosition>,
    /// Their keys below the table's root.
    new_files: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredPosition {
    writer_id: String,
    epoch: i64,
    /// The writer's last epoch must be this one or a later one, or with `exactly` just this one.
    follows: Option<i64>,
    exactly: bool,
}

impl From<Staged> for Stored {
    fn from(Staged { base, transaction, files }: Staged) -> Self {
        let (table_id, read_version) = base.unzip();
        let reads = transaction.reads;
        let mut read_files: Vec<_> =
            reads.files.into_iter().map(|file| (file.path, file.deletion_vector)).collect();
        read_files.sort();
        Self {
            table_id,
            read_version,
            operation: transaction.operation,
            parameters: transaction.parameters,
            metrics: transaction.metrics,
            note: transaction.note,
            meta: transaction.meta,
            actions: transaction.actions,
            read_whole_table: reads.whole_table,
            read_predicates: reads.predicates,
            read_files,
            positions: transaction.epochs.into_iter().map(StoredPosition::from).collect(),
            new_files: files.keys().map(str::to_owned).collect(),
        }
    }
}

impl From<Stored> for Staged {
    fn from(stored: Stored) -> Self {
        let file_key = |(path, deletion_vector)| FileKey { path, deletion_vector };
        let mut files = NewFiles::default();
        files.add_keys(stored.new_files);
        let transaction = Transaction {
            operation: stored.operation,
            parameters: stored.parameters,
            metrics: stored.metrics,
            note: stored.note,
            meta: stored.meta,
            actions: stored.actions,
            reads: ReadSet {
                predicates: stored.read_predicates,
                whole_table: stored.read_whole_table,
                files: stored.read_files.into_iter().map(file_key).collect(),
            },
            epochs: stored.positions.into_iter().map(Epoch::from).collect(),
            commits_if_empty: false,
        };
        Self { base: stored.table_id.zip(stored.read_version), transaction, files }
    }
}

impl From<Epoch> for StoredPosition {
    fn from(Epoch { writer_id, epoch, follows }: Epoch) -> Self {
        let (follows, exactly) = match follows {
            Follows::Anything => (None, false),
            Follows::AtLeast(earlier) => (Some(earlier), false),
            Follows::Exactly(earlier) => (earlier, true),
        };
        Self { writer_id, epoch, follows, exactly }
    }
}

impl From<StoredPosition> for Epoch {
    fn from(stored: StoredPosition) -> Self {
        let follows = match stored.follows {
            earlier if stored.exactly => Follows::Exactly(earlier),
            Some(earlier) => Follows::AtLeast(earlier),
            None => Follows::Anything,
        };
        Self::new(stored.writer_id, stored.epoch).following(follows)
    }
}
