//! One merge, spread over processes that share nothing but the table's store.

use deltaic_land::{Landing, Outcome, TableLog};
use deltaic_mutate::{Metrics, StagedPart};
use serde::{Deserialize, Serialize};

use super::spec::Merge;
use crate::{Data, Result, Table};

/// A part of a merge's source that [`Table::stage_merge`] has put in the table's store.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MergePart(StagedPart);

/// A merge cut into tasks. Like its parts, tasks and results it is serialisable, and holds file
/// names, ranges of keys and row numbers, but no rows and no secrets.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
/// # let directory = tempfile::tempdir().unwrap();
/// # let table = deltaic::Table::connect(directory.path().to_str().unwrap()).await?;
/// use deltaic::{Data, Merge};
/// # table.write(Data::csv("id,v\n1,a\n")).await?;
///
/// let merge = Merge::on_keys(["id"]);
/// // On the workers:
/// let first = table.stage_merge(Data::csv("id,v\n1,b\n"), &merge).await?;
/// let second = table.stage_merge(Data::csv("id,v\n2,c\n"), &merge).await?;
///
/// let plan = table.plan_merge(&[first, second], &merge, 8).await?;
/// let mut results = Vec::new();
/// while let tasks @ [_, ..] = &plan.next_tasks(&results)?[..] {
///     for task in tasks {
///         // On the workers, all at once:
///         results.push(table.run_merge_task(task).await?);
///     }
/// }
/// let report = table.commit_merge(plan, results).epoch("nightly", 7).await?;
/// assert_eq!((report.rows_updated, report.rows_inserted), (1, 1));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MergePlan(deltaic_mutate::MergePlan);

/// One share of a [`MergePlan`]'s work. Each run writes new files, so running it twice does no harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MergeTask(deltaic_mutate::MergeTask);

/// What one run of a [`MergeTask`] wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MergeResult(deltaic_mutate::MergeResult);

impl MergePlan {
    /// The tasks that can run now and are not among `results`. When there are none, commit.
    ///
    /// The tasks that change files come first, and those that insert follow when all have a result.
    pub fn next_tasks(&self, results: &[MergeResult]) -> Result<Vec<MergeTask>> {
        Ok(self.0.next_tasks(&unwrapped(results))?.into_iter().map(MergeTask).collect())
    }

    pub(super) fn rejected(&self) -> u64 {
        self.0.rejected()
    }

    pub(super) async fn commit(
        &self,
        log: &TableLog,
        results: &[MergeResult],
        landing: Landing,
    ) -> Result<(Outcome, Metrics)> {
        let (outcome, metrics) = self.0.commit(log, &unwrapped(results), landing).await?;
        if outcome.is_committed() {
            deltaic_maintain::optimize::auto_compact(log).await;
        }
        Ok((outcome, metrics))
    }
}

impl Table {
    /// Puts a part of a merge's source where every worker can read it. See [`MergePlan`].
    ///
    /// The commit deletes the staged files; those of an abandoned merge are left to vacuum.
    pub async fn stage_merge(&self, part: impl Into<Data>, merge: &Merge) -> Result<MergePart> {
        let data = part.into().into_records();
        deltaic_load::stage_merge_part(self.log(), data, &merge.parse()?).await.map(MergePart)
    }

    /// Plans the merge of all `parts` into the latest version, in about `tasks` tasks at a time.
    pub async fn plan_merge(
        &self,
        parts: &[MergePart],
        merge: &Merge,
        tasks: usize,
    ) -> Result<MergePlan> {
        let parts: Vec<_> = parts.iter().map(|part| &part.0).collect();
        let snapshot = self.log().latest().await?;
        deltaic_mutate::MergePlan::new(&snapshot, &merge.parse()?, &parts, tasks)
            .await
            .map(MergePlan)
    }

    /// Writes the files of one task of a plan for this table, and commits nothing.
    pub async fn run_merge_task(&self, task: &MergeTask) -> Result<MergeResult> {
        task.0.run(self.log().store()).await.map(MergeResult)
    }
}

fn unwrapped(results: &[MergeResult]) -> Vec<&deltaic_mutate::MergeResult> {
    results.iter().map(|result| &result.0).collect()
}
