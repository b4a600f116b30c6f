//! Optimize: rewrites data files into fewer, better ordered ones without changing any row.
//!
//! [`Plan::new`] chooses the files and cuts the work into [`Task`]s, which can run anywhere;
//! [`Plan::commit`] swaps their [`Output`]s in. [`optimize`] does all three here, and
//! [`compact_if_due`] does a little of it after every so many commits.

mod commit;
mod curve;
mod plan;
mod select;
mod task;

use deltaic_commit::TableLog;
use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_protocol::{ColumnPath, ErrorKind, Result};
use deltaic_storage::TableStore;
use futures::{StreamExt, stream};

pub use commit::OptimizeReport;
pub use plan::Plan;
pub use task::{Output, Task};

/// The commits between looks for small files. A prime, so that writers that take turns all get one.
const COMPACTION_INTERVAL: u64 = 17;

/// Small tasks mostly wait for the store, so several run at once even on one core.
const MIN_CONCURRENT_TASKS: usize = 4;

/// What to optimize, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only the partitions of which this is true.
    pub partitions: Option<Expr>,
    /// Order the rows along a Z-order curve of these columns.
    pub z_order_by: Vec<ColumnPath>,
    /// The size that files should have. Default: `delta.targetFileSize`.
    pub target_size: Option<u64>,
}

/// Optimizes the newest version. Work that other writers' commits undo is done again.
pub async fn optimize(log: &TableLog, options: &Options) -> Result<OptimizeReport> {
    let mut reruns = log.reruns();
    let mut total = OptimizeReport::default();
    loop {
        let snapshot = log.latest().await?;
        let plan = Plan::new(&snapshot, options).await?;
        let lost = match run_here(log, &snapshot, &plan).await {
            Ok(report) => {
                total.add(report);
                total.tasks_lost > 0
            }
            Err(error) if error.kind() == ErrorKind::Conflict && reruns.pause().await => continue,
            // What an earlier round committed stands, so this is no failure.
            Err(error) if total.committed && error.kind() != ErrorKind::CommitUnknown => {
                tracing::warn!("part of the table was left as it is: {error}");
                false
            }
            Err(error) => return Err(error),
        };
        if !lost || !reruns.pause().await {
            return Ok(total);
        }
    }
}

/// Compacts small files if the version just `committed` is one after which that is due.
///
/// Otherwise it makes no request. Only files of like size are joined, so a row is rewritten a few
/// times in all. A failure is only logged: the caller's commit stands, and the next look mends it.
pub async fn compact_if_due(log: &TableLog, committed: &Snapshot) -> Option<OptimizeReport> {
    if !(committed.version() + 1).is_multiple_of(COMPACTION_INTERVAL)
        || committed.is_catalog_managed()
    {
        return None;
    }
    let compact = async { run_here(log, committed, &Plan::as_you_go(committed).await?).await };
    match compact.await {
        Ok(report) => report.committed.then_some(report),
        Err(error) if error.kind() == ErrorKind::Conflict => None,
        Err(error) => {
            tracing::warn!("small files of {} were not compacted: {error}", log.store());
            None
        }
    }
}

/// Runs and commits a plan, and deletes the files of whatever is certainly not committed.
async fn run_here(log: &TableLog, base: &Snapshot, plan: &Plan) -> Result<OptimizeReport> {
    let mut outputs = Vec::new();
    let mut unused = Vec::new();
    let outcome = match run_tasks(log.store(), plan.tasks(), &mut outputs).await {
        Ok(()) => plan.commit_on(log, base.clone(), &mut outputs, &mut unused).await,
        Err(error) => Err(error),
    };
    if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
        unused.append(&mut outputs);
    }
    for output in unused {
        output.written.discard(log.store()).await;
    }
    outcome
}

async fn run_tasks(store: &TableStore, tasks: Vec<Task>, outputs: &mut Vec<Output>) -> Result<()> {
    let context = store.context();
    let at_once = context.threads().clamp(MIN_CONCURRENT_TASKS, 16).min(tasks.len()).max(1);
    let memory = context.memory_budget() / at_once;
    let run = |task: Task| async move { task.run_within(store, memory).await };
    let (mut waiting, mut running) = (tasks.into_iter(), stream::FuturesUnordered::new());
    running.extend(waiting.by_ref().take(at_once).map(run));
    // After a failure, those that have begun run to their end, so that their files can be deleted.
    let mut failure = None;
    while let Some(output) = running.next().await {
        match output {
            Ok(output) => outputs.push(output),
            Err(error) => failure = failure.or(Some(error)),
        }
        running.extend(waiting.next().filter(|_| failure.is_none()).map(run));
    }
    failure.map_or(Ok(()), Err)
}
