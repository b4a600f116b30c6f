//! Swaps the files that tasks wrote for those that they read.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, Overtaken, PlanMark, Rebase, Start, TableLog,
    Transaction, existing,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{FileId, Result, TableConfig, bail};
use deltaic_storage::{Resources, TableStore};
use deltaic_write::Written;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use super::curve::Curve;
use super::input::InputFile;
use super::report::OptimizeReport;
use super::{Options, Output, Plan, Task};

/// Small tasks mostly wait for the store, so several run at once even on one core.
const MIN_CONCURRENT_TASKS: usize = 4;
const MAX_CONCURRENT_TASKS: usize = 16;

/// Where the work of an [`Optimization`] comes from.
pub(super) enum WorkSource<'a> {
    /// It is planned and run here.
    Asked(&'a Options),
    /// The same, for small files alone, and what another writer spoils is left for the next time.
    AsYouGo,
    /// It was done by a plan's tasks.
    Done,
}

/// An optimize, as an operation.
pub(super) struct Optimization<'a> {
    log: &'a TableLog,
    work: WorkSource<'a>,
    plan: Option<Plan>,
    rewrites: Vec<Rewrite>,
    tasks_lost: u64,
    /// Lost tasks are done again once. After that a busy table gets what is left.
    has_redone_tasks: bool,
}

/// Files, and those that are to take their place.
struct Rewrite {
    inputs: Vec<InputFile>,
    written: Written,
}

impl Plan {
    /// Commits the outputs of any of the plan's tasks; of several for one task, the first counts.
    /// The same outputs again are skipped.
    ///
    /// An output whose files another writer has changed is left out. If that leaves none, the error
    /// is a `Conflict`. No file is ever deleted.
    pub fn commit<'a>(
        &'a self,
        log: &'a TableLog,
        outputs: Vec<Output>,
        landing: Landing,
    ) -> BoxFuture<'a, Result<OptimizeReport>> {
        Box::pin(async move {
            let mut by_task = BTreeMap::new();
            for output in outputs {
                if output.plan != self.job.id || output.task >= self.bins.len() {
                    bail!(
                        InvalidInput,
                        "an output is of another plan than the one being committed"
                    );
                }
                by_task.entry(output.task).or_insert(output.written);
            }
            // The plan's other tasks may be committed at another time.
            let mut tasks = DefaultHasher::new();
            by_task.keys().for_each(|task| task.hash(&mut tasks));
            let id = format!("{}-{:x}", self.job.id, tasks.finish());

            let mut files = NewFiles::default();
            let mut optimization = Optimization::new(log, WorkSource::Done);
            optimization.plan = Some(self.clone());
            for (task, written) in by_task {
                files.add_data(&written.adds);
                optimization.rewrites.push(Rewrite { inputs: self.bins[task].clone(), written });
            }
            let table_id = self.job.config.metadata().id.clone();
            let landing = Landing {
                plan: Some(PlanMark { id, read_version: Some(self.version) }),
                start: Start::At { table_id, version: self.version },
                files: files.shared(),
                ..landing
            };
            optimization.land(landing).await
        })
    }
}

impl<'a> Optimization<'a> {
    pub fn new(log: &'a TableLog, work: WorkSource<'a>) -> Self {
        Self { log, work, plan: None, rewrites: Vec::new(), tasks_lost: 0, has_redone_tasks: false }
    }

    pub async fn land(mut self, landing: Landing) -> Result<OptimizeReport> {
        let outcome = landing.run(self.log, &mut self).await?;
        let version = outcome.version();
        Ok(match outcome {
            Outcome::Committed(_) => OptimizeReport { version, ..self.report() },
            Outcome::Skipped(_) => OptimizeReport { version, skipped: true, ..Default::default() },
            Outcome::Unchanged(_) => OptimizeReport { version, ..Default::default() },
        })
    }

    /// Drops the rewrites that no longer suit `snapshot`.
    async fn drop_stale(&mut self, snapshot: &Snapshot) -> Result<()> {
        let planned = self.plan.as_ref().map(|plan| &plan.job.config);
        let before = self.rewrites.len();
        if planned.is_some_and(|planned| takes_same_files(planned, snapshot.config())) {
            let mut gone: HashSet<_> = self.inputs().map(InputFile::id).collect();
            let mut live = snapshot.files(None);
            while let Some(files) = live.try_next().await? {
                files.iter().for_each(|file| _ = gone.remove(&file.id()));
            }
            self.rewrites.retain(|rewrite| !has_any(&rewrite.inputs, &gone));
        } else {
            self.rewrites.clear();
        }
        self.tasks_lost += (before - self.rewrites.len()) as u64;
        Ok(())
    }

    /// Runs the tasks of `plan`, but for those with a file that has been rewritten already.
    async fn run(&mut self, mut plan: Plan, files: &mut NewFiles) -> Result<()> {
        let rewritten: HashSet<_> = self.inputs().map(InputFile::id).collect();
        plan.bins.retain(|bin| !has_any(bin, &rewritten));
        let mut outputs = Vec::new();
        let ran = run_tasks(self.log.store(), &plan, &mut outputs).await;
        outputs.sort_by_key(|output| output.task);
        for Output { task, written, .. } in outputs {
            files.add_data(&written.adds);
            self.rewrites.push(Rewrite { inputs: std::mem::take(&mut plan.bins[task]), written });
        }
        self.plan = Some(plan);
        self.tasks_lost = 0;
        ran
    }

    fn inputs(&self) -> impl Iterator<Item = &InputFile> {
        self.rewrites.iter().flat_map(|rewrite| &rewrite.inputs)
    }

    fn report(&self) -> OptimizeReport {
        let vectors = || self.inputs().filter_map(|file| file.deletion_vector());
        let written = || self.rewrites.iter().map(|rewrite| &rewrite.written);
        OptimizeReport {
            committed: true,
            files_removed: self.inputs().count() as u64,
            files_added: written().map(|written| written.adds.len() as u64).sum(),
            bytes_removed: self.inputs().map(|file| file.size).sum(),
            bytes_added: written().map(|written| written.bytes).sum(),
            rows: written().map(|written| written.rows).sum(),
            deletion_vectors_removed: vectors().count() as u64,
            deleted_rows_purged: vectors().map(|vector| vector.cardinality).sum(),
            tasks_lost: self.tasks_lost,
            ..OptimizeReport::default()
        }
    }

    fn transaction(&self) -> Transaction {
        let mut transaction = Transaction::new("OPTIMIZE");
        let Some(plan) = &self.plan else { return transaction };
        let now_ms = self.log.store().context().now_ms();
        let removes = self.inputs().map(|file| file.to_add().to_remove(now_ms, false));
        transaction.actions.extend(removes);
        for rewrite in &self.rewrites {
            transaction.actions.extend(rewrite.written.adds.iter().cloned());
        }

        let report = self.report();
        let ordered_by = |curve| match &plan.job.order {
            Some(order) if order.curve == curve => order.columns_json(),
            _ => "[]".into(),
        };
        transaction.parameters = BTreeMap::from([
            ("predicate".into(), serde_json::Value::from_iter(plan.partitions.clone()).to_string()),
            ("zOrderBy".into(), ordered_by(Curve::ZOrder)),
            ("clusterBy".into(), ordered_by(Curve::Hilbert)),
            ("auto".into(), plan.job.as_you_go.to_string()),
        ]);
        transaction.metrics = BTreeMap::from([
            ("numRemovedFiles".into(), report.files_removed),
            ("numAddedFiles".into(), report.files_added),
            ("numRemovedBytes".into(), report.bytes_removed),
            ("numAddedBytes".into(), report.bytes_added),
            ("numDeletionVectorsRemoved".into(), report.deletion_vectors_removed),
        ]);
        transaction
    }
}

#[async_trait]
impl Operation for Optimization<'_> {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let plan = match self.work {
            WorkSource::Asked(options) => Plan::new(snapshot, options).await?,
            WorkSource::AsYouGo => Plan::as_you_go(snapshot).await?,
            WorkSource::Done => return Ok(self.transaction()),
        };
        if !self.rewrites.is_empty() {
            self.drop_stale(snapshot).await?;
        }
        self.run(plan, files).await?;
        Ok(self.transaction())
    }

    async fn rebase(&mut self, overtaken: &Overtaken<'_>, _: &mut NewFiles) -> Result<Rebase> {
        self.drop_stale(overtaken.snapshot).await?;
        let can_redo = matches!(self.work, WorkSource::Asked(_));
        if self.rewrites.is_empty() {
            return Ok(if can_redo { Rebase::Redo } else { Rebase::Stop });
        }
        if can_redo && self.tasks_lost > 0 && !self.has_redone_tasks {
            self.has_redone_tasks = true;
            return Ok(Rebase::Redo);
        }
        Ok(Rebase::Keep(self.transaction()))
    }
}

fn has_any(files: &[InputFile], keys: &HashSet<FileId>) -> bool {
    files.iter().any(|file| keys.contains(&file.id()))
}

async fn run_tasks(store: &TableStore, plan: &Plan, outputs: &mut Vec<Output>) -> Result<()> {
    let context = store.context();
    let mut waiting = plan.tasks();
    let at_once = context.threads().clamp(MIN_CONCURRENT_TASKS, MAX_CONCURRENT_TASKS);
    let at_once = at_once.min(waiting.len()).max(1);
    let memory = &context.memory().split(at_once);
    let run = |task: Task| async move { task.run_within(store, memory).await };
    let mut running = stream::FuturesUnordered::new();
    running.extend(waiting.by_ref().take(at_once).map(run));
    // After a failure, those that have begun run to their end, so that their files can be deleted.
    let mut failure = None;
    while let Some(output) = running.next().await {
        match output {
            Ok(output) => outputs.push(output),
            Err(error) => failure = failure.or(Some(error)),
        }
        if failure.is_none() {
            running.extend(waiting.next().map(run));
        }
    }
    failure.map_or(Ok(()), Err)
}

/// Whether files written for `planned` suit `now` too. Every append to a table with an identity
/// column changes its metadata, and that must not starve optimize.
fn takes_same_files(planned: &TableConfig, now: &TableConfig) -> bool {
    planned.protocol() == now.protocol()
        && planned.metadata().id == now.metadata().id
        && planned.metadata().configuration == now.metadata().configuration
        && planned.partition_columns() == now.partition_columns()
        && planned.physical_schema() == now.physical_schema()
}
