//! Reads prepared epochs of format 1. These structs mirror stored JSON, and never change.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_land::{Epoch, Follows, NewFiles, ReadSet, Staged, Transaction};
use deltaic_protocol::{Action, Actions, Add, FileKey, TableConfig, Version};
use serde::Deserialize;

use super::prepared::{PreparedEpoch, WrittenFor};
use crate::write::WriteReport;

#[derive(Deserialize)]
pub(super) struct Prepared {
    progress: Progress,
    work: Work,
}

#[derive(Deserialize)]
struct Progress {
    epoch: Position,
    follows: Earlier,
}

#[derive(Deserialize)]
struct Position {
    writer_id: String,
    epoch: i64,
}

#[derive(Deserialize)]
enum Earlier {
    Anything,
    AtLeast(i64),
}

#[derive(Deserialize)]
enum Work {
    Replay,
    Append(Append),
    Change(Box<Change>),
}

#[derive(Deserialize)]
struct Append {
    settings: AppendSettings,
    base: Option<Arc<TableConfig>>,
    config: Arc<TableConfig>,
    written: AppendedFiles,
    rejected: u64,
}

#[derive(Deserialize)]
struct AppendSettings {
    evolve: bool,
    note: Option<String>,
}

#[derive(Deserialize)]
struct AppendedFiles {
    adds: Vec<Add>,
    rows: u64,
    bytes: u64,
}

#[derive(Deserialize)]
struct Change {
    table_id: String,
    read_version: Version,
    transaction: ChangeTransaction,
    report: WriteReport,
}

#[derive(Deserialize)]
struct ChangeTransaction {
    operation: String,
    parameters: BTreeMap<String, String>,
    metrics: BTreeMap<String, u64>,
    actions: Actions,
    reads: ChangeReads,
}

#[derive(Deserialize)]
struct ChangeReads {
    predicates: Vec<Expr>,
    whole_table: bool,
    files: Vec<ReadFile>,
}

#[derive(Deserialize)]
struct ReadFile {
    path: String,
    deletion_vector: Option<String>,
}

impl From<Prepared> for PreparedEpoch {
    fn from(Prepared { progress, work }: Prepared) -> Self {
        let Position { writer_id, epoch } = progress.epoch;
        let follows = match (&work, progress.follows) {
            (Work::Replay, _) => Follows::AtLeast(epoch),
            (_, Earlier::AtLeast(earlier)) => Follows::AtLeast(earlier),
            (_, Earlier::Anything) => Follows::Anything,
        };
        let mut prepared = match work {
            Work::Replay => {
                let change = staged(None, Transaction::default());
                Self { change, report: WriteReport::default(), written_for: None }
            }
            Work::Append(append) => append.into(),
            Work::Change(change) => (*change).into(),
        };
        prepared.change.transaction.epochs = vec![Epoch::new(writer_id, epoch).following(follows)];
        prepared
    }
}

impl From<Append> for PreparedEpoch {
    fn from(Append { settings, base, config, written, rejected }: Append) -> Self {
        let report = WriteReport {
            rows_written: written.rows,
            bytes_written: written.bytes,
            rows_rejected: rejected,
            ..WriteReport::default()
        };
        let transaction = Transaction {
            note: settings.note,
            actions: written.adds.into_iter().collect(),
            ..Transaction::new("WRITE")
        };
        let written_for =
            WrittenFor { before: base, after: config, may_add_columns: settings.evolve };
        Self { change: staged(None, transaction), report, written_for: Some(written_for) }
    }
}

impl From<Change> for PreparedEpoch {
    fn from(Change { table_id, read_version, transaction, report }: Change) -> Self {
        let ChangeTransaction { operation, parameters, metrics, actions, reads } = transaction;
        let file_key = |ReadFile { path, deletion_vector }| FileKey { path, deletion_vector };
        let reads = ReadSet {
            predicates: reads.predicates,
            whole_table: reads.whole_table,
            files: reads.files.into_iter().map(file_key).collect(),
        };
        let transaction =
            Transaction { parameters, metrics, actions, reads, ..Transaction::new(operation) };
        let change = staged(Some((table_id, read_version)), transaction);
        Self { change, report, written_for: None }
    }
}

/// Format 1 does not list its new files. They are those that its actions bring.
fn staged(base: Option<(String, Version)>, transaction: Transaction) -> Staged {
    let mut files = NewFiles::default();
    for action in transaction.actions.files() {
        match &*action {
            Action::Add(add) => files.add_data([add]),
            Action::Cdc(cdc) => files.add_changes([cdc]),
            _ => {}
        }
    }
    Staged { base, transaction, files }
}
