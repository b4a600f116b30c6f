//! Changing the rows of a table: merge, changelogs, delete and update.
//!
//! Each is one commit. It is run again if another writer's commit conflicts with it, and takes a
//! writer id and an epoch to make a replay harmless. A table with `delta.enableDeletionVectors`
//! has its old rows marked; any other has the files that hold them rewritten.
//!
//! [`MergePlan`] spreads one merge over several processes.

mod plan;
mod report;
mod spec;
mod staged;

use std::fmt;

use deltaic_commit::{Epoch, Outcome};
use deltaic_expr::{Assignment, Expr};
use deltaic_mutate::Statement;
use futures::future::BoxFuture;

pub use self::plan::{MergePart, MergePlan, MergeResult, MergeTask};
pub use self::report::ChangeReport;
pub use self::spec::{Changelog, Merge};
pub(crate) use self::staged::Staged;
use crate::{Data, Result, Table};

impl Table {
    /// Merges `source` into the table, as SQL's MERGE does.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let location = directory.path().to_str().unwrap();
    /// use deltaic::{Data, Merge, Table};
    ///
    /// let table = Table::connect(location).await?;
    /// table.write(Data::csv("id,stock\n1,10\n2,5\n")).await?;
    ///
    /// let sales = Merge::on_keys(["id"])
    ///     .when("MATCHED AND s.sold >= t.stock THEN DELETE")
    ///     .when("MATCHED THEN UPDATE SET stock = t.stock - s.sold");
    /// let report = table.merge(Data::csv("id,sold\n1,3\n2,5\n"), sales).epoch("till", 1).await?;
    /// assert_eq!((report.rows_updated, report.rows_deleted), (1, 1));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidData` if several source rows match a row that a clause may change, or a new row breaks
    /// a rule of the table; `Conflict` if other writers keep winning. Nothing is committed then.
    pub fn merge(&self, source: impl Into<Data>, merge: Merge) -> Change {
        self.change(Work::Merge(source.into(), merge))
    }

    /// Updates the rows whose `keys` occur in `rows`, and inserts the other `rows`.
    pub fn upsert(
        &self,
        rows: impl Into<Data>,
        keys: impl IntoIterator<Item: Into<String>>,
    ) -> Change {
        self.merge(rows, Merge::on_keys(keys))
    }

    /// Deletes the rows whose `keys` occur in `rows`.
    pub fn delete_keys(
        &self,
        rows: impl Into<Data>,
        keys: impl IntoIterator<Item: Into<String>>,
    ) -> Change {
        self.merge(rows, Merge::on_keys(keys).when("MATCHED THEN DELETE"))
    }

    /// Applies inserts, updates and deletes, of which the last for each key counts.
    pub fn apply(&self, changes: impl Into<Data>, changelog: Changelog) -> Change {
        self.change(Work::Apply(changes.into(), changelog))
    }

    /// Deletes the rows for which the SQL `predicate` is true.
    pub fn delete(&self, predicate: impl Into<String>) -> Change {
        self.change(Work::Delete(predicate.into()))
    }

    /// Makes `assignments`, such as `price = price * 2`, in the rows for which `predicate` is true.
    pub fn update(
        &self,
        assignments: impl IntoIterator<Item: Into<String>>,
        predicate: impl Into<String>,
    ) -> Change {
        self.change(Work::Update(
            assignments.into_iter().map(Into::into).collect(),
            predicate.into(),
        ))
    }

    fn change(&self, work: Work) -> Change {
        Change { table: self.clone(), work, epoch: None }
    }
}

/// A merge, changelog, delete or update that runs when it is awaited.
#[must_use = "nothing changes until this is awaited"]
pub struct Change {
    table: Table,
    work: Work,
    epoch: Option<Epoch>,
}

enum Work {
    Merge(Data, Merge),
    Apply(Data, Changelog),
    Delete(String),
    Update(Vec<String>, String),
    Planned(Box<MergePlan>, Vec<MergeResult>),
}

impl Change {
    /// Skips the change if this writer has reached `epoch`, and otherwise records the epoch in the
    /// same commit, even if no row changes.
    pub fn epoch(mut self, writer_id: impl Into<String>, epoch: i64) -> Self {
        self.epoch = Some(Epoch::new(writer_id, epoch));
        self
    }

    async fn run(self) -> Result<ChangeReport> {
        let Self { table, work, epoch } = self;
        let log = table.log();
        let staged = match work {
            Work::Merge(data, merge) => {
                let (merge, snapshot) = (merge.parse()?, log.latest().await?);
                if let Some(skipped) = Outcome::if_replayed(epoch.as_ref(), Some(&snapshot)) {
                    return Ok(ChangeReport::skipped(skipped.version()));
                }
                Staged::merge(&snapshot, data, merge).await?
            }
            Work::Apply(data, changelog) => {
                let snapshot = log.latest().await?;
                if let Some(skipped) = Outcome::if_replayed(epoch.as_ref(), Some(&snapshot)) {
                    return Ok(ChangeReport::skipped(skipped.version()));
                }
                changelog.stage(&snapshot, data).await?
            }
            Work::Delete(predicate) => {
                Staged::without_source(Statement::Delete(Expr::parse(&predicate)?))
            }
            Work::Update(assignments, predicate) => {
                let assignments = assignments
                    .iter()
                    .map(|sql| Assignment::parse_list(sql))
                    .collect::<Result<Vec<_>>>()?;
                Staged::without_source(Statement::Update(
                    Expr::parse(&predicate)?,
                    assignments.concat(),
                ))
            }
            Work::Planned(plan, results) => return plan.commit(log, &results, epoch).await,
        };
        staged.commit(log, epoch).await
    }
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change").field("table", &self.table).finish_non_exhaustive()
    }
}

impl IntoFuture for Change {
    type Output = Result<ChangeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
