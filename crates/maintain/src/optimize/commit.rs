//! Swaps the files that tasks wrote for those that they read.

use std::collections::{BTreeMap, HashSet};

use deltaic_commit::{TableLog, Transaction};
use deltaic_log::Snapshot;
use deltaic_protocol::{Action, Add, ErrorKind, Result, TableConfig, Version, bail};
use futures::TryStreamExt;
use serde::Serialize;

use super::curve::Curve;
use super::{Output, Plan};

/// What optimize did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OptimizeReport {
    /// The table's version afterwards.
    pub version: Version,
    /// Whether there was anything to commit.
    pub committed: bool,
    /// The files that were rewritten.
    pub files_removed: u64,
    /// The files that they became.
    pub files_added: u64,
    /// The size of the rewritten files.
    pub bytes_removed: u64,
    /// The size of the new files.
    pub bytes_added: u64,
    /// The rows in the new files.
    pub rows: u64,
    /// The deletion vectors that are no longer needed.
    pub deletion_vectors_removed: u64,
    /// The deleted rows that are now gone from the files too.
    pub deleted_rows_purged: u64,
    /// The tasks left out because another writer changed one of their files first.
    pub tasks_lost: u64,
}

impl OptimizeReport {
    /// Adds a later round, which did again what this one lost.
    pub(super) fn add(&mut self, later: Self) {
        (self.version, self.tasks_lost) = (later.version, later.tasks_lost);
        self.committed |= later.committed;
        self.files_removed += later.files_removed;
        self.files_added += later.files_added;
        self.bytes_removed += later.bytes_removed;
        self.bytes_added += later.bytes_added;
        self.rows += later.rows;
        self.deletion_vectors_removed += later.deletion_vectors_removed;
        self.deleted_rows_purged += later.deleted_rows_purged;
    }
}

impl Plan {
    /// Commits the outputs of any of the plan's tasks; of several for one task, the first counts.
    ///
    /// An output whose files another writer has changed is left out. If that leaves none, as when
    /// the outputs were committed before, the error is a `Conflict`. No file is ever deleted.
    pub async fn commit(&self, log: &TableLog, mut outputs: Vec<Output>) -> Result<OptimizeReport> {
        for output in &outputs {
            if output.plan != self.job.id || output.task >= self.bins.len() {
                bail!(InvalidInput, "an output is of another plan than the one being committed");
            }
        }
        let mut tasks = HashSet::new();
        outputs.retain(|output| tasks.insert(output.task));
        let base = log.at(self.version).await?;
        if base.config().metadata().id != self.job.config.metadata().id {
            bail!(InvalidInput, "the plan was made for another table than {}", log.store());
        }
        self.commit_on(log, base, &mut outputs, &mut Vec::new()).await
    }

    /// Commits `outputs`, after moving to `lost` those that other commits have made stale.
    pub(super) async fn commit_on(
        &self,
        log: &TableLog,
        mut base: Snapshot,
        outputs: &mut Vec<Output>,
        lost: &mut Vec<Output>,
    ) -> Result<OptimizeReport> {
        if outputs.is_empty() {
            return Ok(OptimizeReport { version: base.version(), ..OptimizeReport::default() });
        }
        outputs.sort_by_key(|output| output.task);
        let mut reruns = log.reruns();
        loop {
            let mut report = self.report(outputs);
            let transaction = self.transaction(outputs, &report, log.store().context().now_ms());
            let conflict = match log.commit(Some(&base), transaction).await {
                Ok(outcome) => {
                    (report.version, report.tasks_lost) = (outcome.version(), lost.len() as u64);
                    return Ok(report);
                }
                Err(error) if error.kind() == ErrorKind::Conflict && reruns.pause().await => error,
                Err(error) => return Err(error),
            };
            base = log.latest().await?;
            if !has_same_files(&self.job.config, base.config()) {
                return Err(conflict);
            }
            let mut gone: HashSet<_> = self.inputs(outputs).map(Add::key).collect();
            let mut live = base.files(None);
            while let Some(files) = live.try_next().await? {
                files.iter().for_each(|file| _ = gone.remove(&file.key()));
            }
            let is_stale = |output: &mut Output| {
                self.bins[output.task].iter().any(|file| gone.contains(&file.key()))
            };
            lost.extend(outputs.extract_if(.., is_stale));
            if outputs.is_empty() {
                return Err(conflict);
            }
        }
    }

    fn inputs<'a>(&'a self, outputs: &'a [Output]) -> impl Iterator<Item = &'a Add> {
        outputs.iter().flat_map(|output| &self.bins[output.task])
    }

    fn report(&self, outputs: &[Output]) -> OptimizeReport {
        let vectors = || self.inputs(outputs).filter_map(|file| file.deletion_vector.as_ref());
        let written = || outputs.iter().map(|output| &output.written);
        OptimizeReport {
            committed: true,
            files_removed: self.inputs(outputs).count() as u64,
            files_added: written().map(|written| written.adds.len() as u64).sum(),
            bytes_removed: self.inputs(outputs).map(|file| file.size).sum(),
            bytes_added: written().map(|written| written.bytes).sum(),
            rows: written().map(|written| written.rows).sum(),
            deletion_vectors_removed: vectors().count() as u64,
            deleted_rows_purged: vectors().map(|vector| vector.cardinality).sum(),
            ..OptimizeReport::default()
        }
    }

    fn transaction(&self, outputs: &[Output], report: &OptimizeReport, now_ms: i64) -> Transaction {
        let mut transaction = Transaction::new("OPTIMIZE");
        let removes =
            self.inputs(outputs).map(|file| Action::Remove(file.to_remove(now_ms, false)));
        let adds = outputs.iter().flat_map(|output| &output.written.adds).cloned().map(Action::Add);
        transaction.actions = removes.chain(adds).collect();

        let ordered_by = |curve| match &self.job.order {
            Some(order) if order.curve == curve => order.columns_json(),
            _ => "[]".into(),
        };
        transaction.parameters = BTreeMap::from([
            ("predicate".into(), serde_json::Value::from_iter(self.partitions.clone()).to_string()),
            ("zOrderBy".into(), ordered_by(Curve::ZOrder)),
            ("clusterBy".into(), ordered_by(Curve::Hilbert)),
            ("auto".into(), self.job.as_you_go.to_string()),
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

/// Whether files written for `planned` suit `now` too. Every append to a table with an identity
/// column changes its metadata, and that must not starve optimize.
fn has_same_files(planned: &TableConfig, now: &TableConfig) -> bool {
    planned.protocol() == now.protocol()
        && planned.metadata().id == now.metadata().id
        && planned.metadata().configuration == now.metadata().configuration
        && planned.partition_columns() == now.partition_columns()
        && planned.physical_schema() == now.physical_schema()
}
