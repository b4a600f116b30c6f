//! Rewriting a table's files into fewer, better ordered ones, here or on many machines.

use deltaic_expr::Expr;
use deltaic_land::{CommitOptions, Landing};
use deltaic_maintain::optimize as engine;
use deltaic_protocol::ColumnPath;
use serde::{Deserialize, Serialize};

use crate::builders::{commit_setters, runs_when_awaited};
use crate::{Result, Table, Version};

pub use engine::OptimizeReport;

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
    pub fn optimize(&self) -> Optimize {
        Optimize {
            table: self.clone(),
            partitions: None,
            z_order_by: Vec::new(),
            target_size: None,
            landing: Landing::default(),
        }
    }

    /// Writes a task's new files. It reads no log, so [`Table::connect`] gives handle enough.
    pub async fn run_optimize_task(&self, task: &OptimizeTask) -> Result<OptimizeResult> {
        task.0.run(self.log().store()).await.map(OptimizeResult)
    }

    /// Commits the results of all or some of a plan's tasks. Of several for one, the first counts,
    /// and results that are committed already are skipped.
    ///
    /// A result whose files another writer has changed is left out, for vacuum to delete.
    ///
    /// # Errors
    /// `Conflict` if that leaves none, or if the table's schema or properties have changed.
    pub async fn commit_optimize(
        &self,
        plan: &OptimizePlan,
        results: &[OptimizeResult],
    ) -> Result<OptimizeReport> {
        let outputs = results.iter().map(|result| result.0.clone()).collect();
        plan.plan.commit(self.log(), outputs, Landing::new(plan.options.clone())).await
    }
}

/// An optimize that runs when it is awaited: see [`Table::optimize`].
#[derive(Clone, Debug)]
#[must_use = "await it, or call `plan`"]
pub struct Optimize {
    table: Table,
    partitions: Option<String>,
    z_order_by: Vec<String>,
    target_size: Option<u64>,
    landing: Landing,
}

impl Optimize {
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

    commit_setters!();

    /// Only chooses the files, so that the rewriting can be done elsewhere.
    ///
    /// ```no_run
    /// # async fn example(table: deltaic::Table) -> deltaic::Result<()> {
    /// let plan = table.optimize().plan().await?;
    /// let mut results = Vec::new();
    /// for task in plan.tasks() {
    ///     // Tasks and results are serialisable: this line can run on any machine.
    ///     results.push(table.run_optimize_task(&task).await?);
    /// }
    /// table.commit_optimize(&plan, &results).await?;
    /// # Ok(()) }
    /// ```
    pub async fn plan(self) -> Result<OptimizePlan> {
        let options = self.options()?;
        let snapshot = self.table.log().latest().await?;
        self.landing.options.check()?;
        let plan = engine::Plan::new(&snapshot, &options).await?;
        Ok(OptimizePlan { plan, options: self.landing.options })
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

    async fn run(self) -> Result<OptimizeReport> {
        engine::optimize(self.table.log(), &self.options()?, self.landing).await
    }
}

runs_when_awaited!(Optimize => OptimizeReport);

/// The files that an optimize would rewrite: see [`Optimize::plan`]. It holds no secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OptimizePlan {
    plan: engine::Plan,
    options: CommitOptions,
}

impl OptimizePlan {
    /// The version that was planned on.
    pub fn version(&self) -> Version {
        self.plan.version()
    }

    /// How many files would be rewritten.
    pub fn num_files(&self) -> u64 {
        self.plan.files()
    }

    /// Their size.
    pub fn size(&self) -> u64 {
        self.plan.bytes()
    }

    /// The tasks, which can run in any order and any number of times.
    pub fn tasks(&self) -> Vec<OptimizeTask> {
        self.plan.tasks().map(OptimizeTask).collect()
    }
}

/// A part of an [`OptimizePlan`] that depends on no other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OptimizeTask(engine::Task);

impl OptimizeTask {
    /// The size of the files that it reads.
    pub fn size(&self) -> u64 {
        self.0.bytes()
    }
}

/// The files that one run of an [`OptimizeTask`] wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OptimizeResult(engine::Output);
