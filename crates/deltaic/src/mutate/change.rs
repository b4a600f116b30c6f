//! The builder of a merge, changelog, delete or update.

use std::fmt;

use deltaic_expr::{Assignment, Expr};
use deltaic_land::{Epoch, Landing};
use deltaic_load::{Merged, Settings};
use deltaic_mutate::Statement;

use super::changelog::Changelog;
use super::plan::{MergePlan, MergeResult};
use super::report::ChangeReport;
use super::spec::Merge;
use crate::builders::{commit_setters, runs_when_awaited, table_setters};
use crate::{Data, Result, Table};

impl Table {
    /// Merges `source` into the table, as SQL's MERGE does. If there is no table, a merge that
    /// inserts makes one with the source's columns.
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
        self.change(ChangeKind::Merge(source.into(), merge))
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

    /// Applies inserts, updates and deletes, as if one by one in their order. If there is no table,
    /// it makes one with their columns.
    pub fn apply(&self, changes: impl Into<Data>, changelog: Changelog) -> Change {
        self.change(ChangeKind::Apply(changes.into(), changelog))
    }

    /// Deletes the rows for which the SQL `predicate` is true.
    pub fn delete(&self, predicate: impl Into<String>) -> Change {
        self.change(ChangeKind::Delete(predicate.into()))
    }

    /// Makes `assignments`, such as `price = price * 2`, in the rows for which `predicate` is true.
    pub fn update(
        &self,
        assignments: impl IntoIterator<Item: Into<String>>,
        predicate: impl Into<String>,
    ) -> Change {
        let assignments = assignments.into_iter().map(Into::into).collect();
        self.change(ChangeKind::Update { assignments, predicate: predicate.into() })
    }

    /// Commits a plan's results at once. Of several results of one task the first counts, and a plan
    /// that is already committed is skipped.
    ///
    /// This is not run again after a `Conflict`: plan again with the same parts.
    pub fn commit_merge(&self, plan: MergePlan, results: Vec<MergeResult>) -> Change {
        self.change(ChangeKind::Planned(Box::new(plan), results))
    }

    fn change(&self, kind: ChangeKind) -> Change {
        let mut landing = Landing::default();
        if let ChangeKind::Merge(data, _) | ChangeKind::Apply(data, _) = &kind {
            landing.scans = data.scans();
        }
        Change { table: self.clone(), kind, settings: Settings::default(), landing }
    }
}

/// A merge, changelog, delete or update that runs when it is awaited.
#[must_use = "nothing changes until this is awaited"]
pub struct Change {
    table: Table,
    kind: ChangeKind,
    settings: Settings,
    landing: Landing,
}

enum ChangeKind {
    Merge(Data, Merge),
    Apply(Data, Changelog),
    Delete(String),
    Update { assignments: Vec<String>, predicate: String },
    Planned(Box<MergePlan>, Vec<MergeResult>),
}

impl Change {
    /// Skips the change if this writer has reached `epoch`, and otherwise records the epoch in the
    /// same commit, even if no row changes. Call it once for each writer that the change advances.
    pub fn epoch(mut self, writer_id: impl Into<String>, epoch: i64) -> Self {
        self.landing.set_epoch(Epoch::new(writer_id, epoch));
        self
    }

    table_setters!();
    commit_setters!();

    async fn run(self) -> Result<ChangeReport> {
        let Self { table, kind, settings, landing } = self;
        let log = table.log();
        let merged = match kind {
            ChangeKind::Merge(data, merge) => {
                deltaic_load::merge(log, &settings, data.into_records(), merge.parse()?, landing)
                    .await?
            }
            ChangeKind::Apply(data, changelog) => {
                deltaic_load::apply(log, &settings, data.into_records(), changelog.inner, landing)
                    .await?
            }
            ChangeKind::Delete(predicate) => {
                deltaic_load::change(log, Statement::Delete(Expr::parse(&predicate)?), landing)
                    .await?
            }
            ChangeKind::Update { assignments, predicate } => {
                let mut parsed = Vec::new();
                for sql in &assignments {
                    parsed.extend(Assignment::parse_list(sql)?);
                }
                let update = Statement::Update(Expr::parse(&predicate)?, parsed);
                deltaic_load::change(log, update, landing).await?
            }
            ChangeKind::Planned(plan, results) => {
                let (outcome, metrics) = plan.commit(log, &results, landing).await?;
                let rejected = if outcome.is_skipped() { 0 } else { plan.rejected() };
                Merged { outcome, metrics, rejected, ignored: 0 }
            }
        };
        Ok(ChangeReport::new(&merged))
    }
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change").field("table", &self.table).finish_non_exhaustive()
    }
}

runs_when_awaited!(Change => ChangeReport);
