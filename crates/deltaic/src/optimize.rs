//! Rewriting a table's files into fewer, better ordered ones, here or on many machines.

use deltaic_expr::Expr;
use deltaic_maintain::optimize as engine;
use deltaic_protocol::ColumnPath;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::{Result, Table, Version};

impl Table {
    /// Joins small files and purges deleted rows; on a clustered table, clusters the new files.
    ///
    /// No row changes, appends may go on meanwhile, and a second run finds nothing to do.
    ///
    /// ```no_run
    /// # async fn example(table: deltaic::Table) -> deltaic::Result<()> {
    /// let report = table.optimize().partitions("day >= '2026-01-01'").z_order_by(["user_id"]).await?;
    /// println!("{} files became {}", report.files_removed, report.files_added);
    /// # Ok(()) }
    /// ```
    pub fn optimize(&self) -> OptimizeBuilder {
        OptimizeBuilder {
            table: self.clone(),
            partitions: None,
            z_order_by: Vec::new(),
            target_size: None,
        }
    }
}

/// An optimize that runs when it is awaited: see [`Table::optimize`].
#[derive(Clone, Debug)]
#[must_use = "await it, or call `plan`"]
pub struct OptimizeBuilder {
    table: Table,
    partitions: Option<String>,
    z_order_by: Vec<String>,
    target_size: Option<u64>,
}

impl OptimizeBuilder {
    /// Only the partitions for which this SQL, over partition columns, is true.
    pub fn partitions(self, sql: impl Into<String>) -> Self {
        Self { partitions: Some(sql.into()), ..self }
    }

    /// Orders rows so that a filter on any of these columns skips most files.
    ///
    /// A nested field is `a.b`; a name that has a dot goes in backticks.
    pub fn z_order_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { z_order_by: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// The size that files should have. The default is `delta.targetFileSize`, or else 256 MiB.
    pub fn target_size(self, bytes: u64) -> Self {
        Self { target_size: Some(bytes), ..self }
    }

    /// Only chooses the files, so that the rewriting can be done elsewhere.
    ///
    /// ```no_run
    /// # async fn example(table: deltaic::Table) -> deltaic::Result<()> {
    /// let plan = table.optimize().plan().await?;
    /// let mut outputs = Vec::new();
    /// for task in plan.tasks() {
    ///     // Tasks and outputs are serialisable: this line can run on any machine.
    ///     outputs.push(task.run(&table).await?);
    /// }
    /// plan.commit(&table, outputs).await?;
    /// # Ok(()) }
    /// ```
    pub async fn plan(self) -> Result<OptimizePlan> {
        let (options, snapshot) = (self.options()?, self.table.log().latest().await?);
        engine::Plan::new(&snapshot, &options).await.map(OptimizePlan)
    }

    fn options(&self) -> Result<engine::Options> {
        Ok(engine::Options {
            partitions: self.partitions.as_deref().map(Expr::parse).transpose()?,
            z_order_by: self
                .z_order_by
                .iter()
                .map(|name| ColumnPath::parse(name))
                .collect::<Result<_>>()?,
            target_size: self.target_size,
        })
    }
}

impl IntoFuture for OptimizeBuilder {
    type Output = Result<OptimizeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            engine::optimize(self.table.log(), &self.options()?).await.map(OptimizeReport::new)
        })
    }
}

/// What an optimize did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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
    pub(crate) fn new(report: engine::Report) -> Self {
        Self {
            version: report.version,
            committed: report.committed,
            files_removed: report.files_removed,
            files_added: report.files_added,
            bytes_removed: report.bytes_removed,
            bytes_added: report.bytes_added,
            rows: report.rows,
            deletion_vectors_removed: report.deletion_vectors_removed,
            deleted_rows_purged: report.deleted_rows_purged,
            tasks_lost: report.tasks_lost,
        }
    }
}

/// The files that an optimize would rewrite: see [`OptimizeBuilder::plan`]. It holds no secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OptimizePlan(engine::Plan);

impl OptimizePlan {
    /// The version that was planned on.
    pub fn version(&self) -> Version {
        self.0.version()
    }

    /// How many files would be rewritten.
    pub fn files(&self) -> u64 {
        self.0.files()
    }

    /// Their size.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    /// The tasks, which can run in any order and any number of times.
    pub fn tasks(&self) -> Vec<OptimizeTask> {
        self.0.tasks().into_iter().map(OptimizeTask).collect()
    }

    /// Commits the outputs of all or some of the tasks. Of several for one task, the first counts.
    ///
    /// An output whose files another writer has changed is left out, for vacuum to delete.
    ///
    /// # Errors
    /// `Conflict` if that leaves none, as when they were committed before, or if the table's schema
    /// or properties have changed.
    pub async fn commit(
        &self,
        table: &Table,
        outputs: impl IntoIterator<Item = OptimizeOutput>,
    ) -> Result<OptimizeReport> {
        let outputs = outputs.into_iter().map(|output| output.0).collect();
        self.0.commit(table.log(), outputs).await.map(OptimizeReport::new)
    }
}

/// A part of an [`OptimizePlan`] that depends on no other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OptimizeTask(engine::Task);

impl OptimizeTask {
    /// The size of the files that it reads.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    /// Writes new files beside the old. It reads no log, so [`Table::connect`] gives handle enough.
    pub async fn run(&self, table: &Table) -> Result<OptimizeOutput> {
        self.0.run(table.log().store()).await.map(OptimizeOutput)
    }
}

/// The files that one run of an [`OptimizeTask`] wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OptimizeOutput(engine::Output);
