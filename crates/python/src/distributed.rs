//! The plan, task and commit steps, for `deltaic.dask`. Plans, tasks and results are JSON text.

use deltaic::distributed::*;
use deltaic::{Merge, Table};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::input::Input;
use crate::json::{Json, Set, to_json};
use crate::runtime::{Owned, report, wait};
use crate::scan::Reader;
use crate::table::OptimizeArguments;
use crate::write::{ChangeArguments, MergeArguments, WriteArguments};

#[pyclass(frozen, module = "deltaic._native")]
pub struct Steps(pub Owned<Table>);

fn parsed<T>(texts: Vec<Json<T>>) -> Vec<T> {
    texts.into_iter().map(|text| text.0).collect()
}

fn texts<T: serde::Serialize>(tasks: &[T]) -> PyResult<Vec<String>> {
    tasks.iter().map(|task| to_json(task).or_raise()).collect()
}

#[pymethods]
impl Steps {
    fn read_task(
        &self,
        py: Python<'_>,
        task: Json<ScanTask>,
        columns: Option<Vec<String>>,
    ) -> PyResult<Reader> {
        Reader::new(
            py,
            wait(py, async { self.0.get()?.read_task(&task.0.set(columns, ScanTask::columns)) })?,
        )
    }

    fn plan_write(
        &self,
        py: Python<'_>,
        columns: &Input,
        arguments: Json<WriteArguments>,
        parts: u32,
    ) -> PyResult<String> {
        columns
            .run(py, |data| async move { arguments.0.write(self.0.get()?, data).plan(parts).await })
    }

    #[staticmethod]
    fn is_replay(plan: Json<WritePlan>) -> bool {
        plan.0.is_replay()
    }

    fn run_write(
        &self,
        py: Python<'_>,
        plan: Json<WritePlan>,
        part: u32,
        input: &Input,
    ) -> PyResult<String> {
        input.run(py, |data| async move { self.0.get()?.run_write_task(&plan.0, part, data).await })
    }

    fn commit_write(
        &self,
        py: Python<'_>,
        plan: Json<WritePlan>,
        results: Vec<Json<WriteResult>>,
    ) -> PyResult<String> {
        report(py, async { self.0.get()?.commit_write(&plan.0, &parsed(results)).await })
    }

    fn plan_optimize(
        &self,
        py: Python<'_>,
        arguments: Json<OptimizeArguments>,
    ) -> PyResult<(String, Vec<String>)> {
        let plan = wait(py, async { arguments.0.optimize(self.0.get()?).plan().await })?;
        Ok((to_json(&plan).or_raise()?, texts(&plan.tasks())?))
    }

    fn run_optimize(&self, py: Python<'_>, task: Json<OptimizeTask>) -> PyResult<String> {
        report(py, async { self.0.get()?.run_optimize_task(&task.0).await })
    }

    fn commit_optimize(
        &self,
        py: Python<'_>,
        plan: Json<OptimizePlan>,
        results: Vec<Json<OptimizeResult>>,
    ) -> PyResult<String> {
        report(py, async { self.0.get()?.commit_optimize(&plan.0, &parsed(results)).await })
    }

    fn stage_merge(
        &self,
        py: Python<'_>,
        input: &Input,
        merge: Json<MergeArguments>,
    ) -> PyResult<String> {
        input.run(
            py,
            |data| async move { self.0.get()?.stage_merge(data, &Merge::from(merge.0)).await },
        )
    }

    fn plan_merge(
        &self,
        py: Python<'_>,
        parts: Vec<Json<MergePart>>,
        merge: Json<MergeArguments>,
        tasks: usize,
    ) -> PyResult<String> {
        report(py, async { self.0.get()?.plan_merge(&parsed(parts), &merge.0.into(), tasks).await })
    }

    #[staticmethod]
    fn next_merge_tasks(
        plan: Json<MergePlan>,
        results: Vec<Json<MergeResult>>,
    ) -> PyResult<Vec<String>> {
        texts(&plan.0.next_tasks(&parsed(results)).or_raise()?)
    }

    fn run_merge(&self, py: Python<'_>, task: Json<MergeTask>) -> PyResult<String> {
        report(py, async { self.0.get()?.run_merge_task(&task.0).await })
    }

    fn commit_merge(
        &self,
        py: Python<'_>,
        plan: Json<MergePlan>,
        results: Vec<Json<MergeResult>>,
        change: Json<ChangeArguments>,
    ) -> PyResult<String> {
        report(py, async {
            change.0.run(self.0.get()?.commit_merge(plan.0, parsed(results))).await
        })
    }
}
