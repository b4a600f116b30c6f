//! Runs a whole statement in this process.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::compute::concat;
use deltaic_commit::{Epoch, Outcome, ReadSet, TableLog, Transaction, check_not_append_only};
use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_protocol::{Action, Add, ErrorKind, Feature, Result, TableConfig, same_name};
use deltaic_storage::TableStore;

use crate::apply::{Changes, Output, change_files, insert_unmatched, remove_files};
use crate::candidates::Candidates;
use crate::columns::batch_of;
use crate::job::{Basis, Job};
use crate::metrics::Metrics;
use crate::search::{self, Cover};
use crate::source::Source;
use crate::statement::Statement;

/// A statement whose files are written and whose transaction is not yet committed.
pub struct Prepared {
    /// It has no actions if no row changes.
    pub transaction: Transaction,
    /// What committing it does.
    pub metrics: Metrics,
    changes: Changes,
}

/// The actions that take some rows out of a table.
pub struct Removal {
    /// Removed files, their rewritten or marked remainders, and change files.
    pub actions: Vec<Action>,
    /// What was read to find the rows.
    pub reads: ReadSet,
    /// What the actions do.
    pub metrics: Metrics,
    /// The files that were written for the actions.
    pub files: NewFiles,
}

/// Files that no commit has yet.
#[derive(Default)]
pub struct NewFiles(Changes);

impl NewFiles {
    /// Deletes them. Call it only when it is certain that no commit has them.
    pub async fn discard(self, store: &TableStore) {
        self.0.discard(store).await;
    }
}

/// Runs and commits a statement, again and again while other writers' commits conflict with it.
///
/// The `epoch` is recorded even if no row changes.
pub async fn execute(
    log: &TableLog,
    statement: &Statement,
    source: &Source,
    epoch: Option<Epoch>,
) -> Result<(Outcome, Metrics)> {
    let (records_epoch, attempted) = (epoch.is_some(), &Mutex::new(None));
    let swap = |changes: Option<Changes>| {
        std::mem::replace(&mut *attempted.lock().unwrap_or_else(PoisonError::into_inner), changes)
    };
    let attempt = |snapshot: Snapshot| async move {
        // An attempt follows only one that surely lost.
        if let Some(lost) = swap(None) {
            lost.discard(snapshot.store()).await;
        }
        let Prepared { transaction, metrics, changes } =
            prepare(&snapshot, statement, source).await?;
        swap(Some(changes));
        Ok(((records_epoch || !transaction.actions.is_empty()).then_some(transaction), metrics))
    };
    let result = log.run(epoch, attempt).await;
    let lost = match &result {
        Ok((outcome, _)) => outcome.is_skipped(),
        Err(error) => error.kind() != ErrorKind::CommitUnknown,
    };
    if let Some(changes) = swap(None).filter(|_| lost) {
        changes.discard(log.store()).await;
    }
    result.map(|(outcome, metrics)| (outcome, metrics.unwrap_or_default()))
}

/// Runs a statement on `snapshot`, up to but not including the commit.
pub async fn prepare(
    snapshot: &Snapshot,
    statement: &Statement,
    source: &Source,
) -> Result<Prepared> {
    let basis = Basis::new(snapshot, statement.clone(), source.schema())?;
    let (reads, changes) =
        run(snapshot, &Job::new(snapshot.store(), &basis, source.clone())?).await?;
    let transaction = basis.transaction(snapshot, reads, &changes)?;
    Ok(Prepared { transaction, metrics: changes.metrics.clone(), changes })
}

/// Deletes the rows of `snapshot` for which `predicate` is true, for a transaction that will leave
/// the table with `config`.
pub async fn remove_where(
    snapshot: &Snapshot,
    config: &Arc<TableConfig>,
    predicate: &Expr,
) -> Result<Removal> {
    let source = Source::none();
    let mut basis = Basis::new(snapshot, Statement::Delete(predicate.clone()), source.schema())?;
    basis.config = config.clone();
    let (reads, changes) = run(snapshot, &Job::new(snapshot.store(), &basis, source)?).await?;
    let (actions, metrics) = (changes.to_actions(config)?, changes.metrics.clone());
    Ok(Removal { actions, reads, metrics, files: NewFiles(changes) })
}

/// Whether [`remove_where`] may write change files. A commit that has any is read from those alone,
/// so the rows that it adds must then go to change files too.
pub fn removal_writes_change_data(config: &TableConfig, predicate: &Expr) -> bool {
    config.is_active(Feature::ChangeDataFeed) && !decided_by_partitions(config, predicate)
}

async fn run(snapshot: &Snapshot, job: &Job) -> Result<(ReadSet, Changes)> {
    if job.program.predicate.is_some() {
        check_not_append_only(&job.program.config)?;
    }
    let mut candidates =
        Candidates::find(snapshot, &job.program, Cover::of(job).await?.as_ref()).await?;
    let (reads, files) = (candidates.read_set(), std::mem::take(&mut candidates.files));
    let output = Output::new(job);
    output.count(|metrics| {
        (metrics.source_rows, metrics.files_skipped) = (job.source.rows(), candidates.skipped)
    });
    let work = change_rows(job, &output, files, candidates.filter.as_ref()).await;
    Ok((reads, output.finish(work).await?))
}

async fn change_rows(
    job: &Job,
    output: &Output,
    files: Vec<Add>,
    filter: Option<&Expr>,
) -> Result<()> {
    let program = &job.program;
    let Some(predicate) = &program.predicate else {
        let found = search::by_source(job, files, filter).await?;
        change_files(job, output, found.files).await?;
        return insert_unmatched(job, output, &found.matched, output.has_fed().await).await;
    };
    if program.changes().all(|clause| clause.projection.is_none())
        && decided_by_partitions(&program.config, predicate)
    {
        return remove_files(job, output, in_partitions(&program.config, files, predicate)?).await;
    }
    change_files(job, output, search::by_predicate(job, files, predicate).await?).await
}

fn decided_by_partitions(config: &TableConfig, predicate: &Expr) -> bool {
    let partitions = config.partition_fields();
    let is_partition = |name: &String| partitions.iter().any(|field| same_name(&field.name, name));
    predicate.columns().iter().all(|path| is_partition(&path.parts()[0]))
}

/// The files whose partition values make `predicate` true. Skipping alone keeps those that merely may.
fn in_partitions(config: &TableConfig, files: Vec<Add>, predicate: &Expr) -> Result<Vec<Add>> {
    if files.is_empty() {
        return Ok(files);
    }
    let mut columns = Vec::new();
    for field in config.partition_fields() {
        let value = |file: &Add| {
            Ok(TableConfig::partition_value(field, &file.partition_values)?
                .to_array(&field.data_type, 1))
        };
        let values = files.iter().map(value).collect::<Result<Vec<_>>>()?;
        columns.push((
            field.name.clone(),
            concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        ));
    }
    let holds =
        predicate.bind_predicate(config.schema())?.matches(&batch_of(columns, files.len())?)?;
    Ok(files
        .into_iter()
        .zip(holds.values())
        .filter_map(|(file, holds)| holds.then_some(file))
        .collect())
}
