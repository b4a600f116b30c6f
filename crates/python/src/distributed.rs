//! The plan, task and commit steps, for `deltaic.dask`.

use deltaic::distributed::*;
use deltaic::{Data, Table};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::input::Input;
use crate::json::{Message, Report};
use crate::keywords::{Keywords, Set};
use crate::runtime::{Owned, report, wait};
use crate::scan::Reader;
use crate::write;

#[pyclass(frozen, module = "deltaic._native")]
pub struct Steps(pub Owned<Table>);

impl Steps {
    fn table(&self) -> PyResult<&Table> {
        self.0.get().or_raise()
    }
}

fn contents<T>(messages: Vec<Message<T>>) -> Vec<T> {
    messages.into_iter().map(|message| message.0).collect()
}

fn messages<T>(tasks: Vec<T>) -> Vec<Message<T>> {
    tasks.into_iter().map(Message).collect()
}

#[pymethods]
impl Steps {
    fn read_task(
        &self,
        py: Python<'_>,
        task: Message<ScanTask>,
        columns: Option<Vec<String>>,
    ) -> PyResult<Reader> {
        let table = self.table()?;
        let task = task.0.set(columns, ScanTask::columns);
        Reader::new(py, wait(py, async { table.read_task(&task) })?)
    }

    fn plan_write(
        &self,
        py: Python<'_>,
        columns: &Input,
        keywords: Keywords<'_>,
        parts: u32,
    ) -> PyResult<Message<WritePlan>> {
        let table = self.table()?;
        columns.run(py, |data| Ok(write::write(table, data, keywords)?.plan(parts))).map(Message)
    }

    #[staticmethod]
    fn is_replay(plan: Message<WritePlan>) -> bool {
        plan.0.is_replay()
    }

    fn run_write(
        &self,
        py: Python<'_>,
        plan: Message<WritePlan>,
        part: u32,
        input: &Input,
    ) -> PyResult<Message<WriteResult>> {
        let table = self.table()?;
        input.run(py, |data| Ok(table.run_write_task(&plan.0, part, data))).map(Message)
    }

    fn commit_write(
        &self,
        py: Python<'_>,
        plan: Message<WritePlan>,
        results: Vec<Message<WriteResult>>,
    ) -> PyResult<Report> {
        report(py, self.table()?.commit_write(&plan.0, &contents(results)))
    }

    fn plan_optimize(
        &self,
        py: Python<'_>,
        keywords: Keywords<'_>,
    ) -> PyResult<(Message<OptimizePlan>, Vec<Message<OptimizeTask>>)> {
        let plan = wait(py, write::optimize(self.table()?, keywords)?.plan())?;
        let tasks = messages(plan.tasks());
        Ok((Message(plan), tasks))
    }

    fn run_optimize(
        &self,
        py: Python<'_>,
        task: Message<OptimizeTask>,
    ) -> PyResult<Message<OptimizeResult>> {
        wait(py, self.table()?.run_optimize_task(&task.0)).map(Message)
    }

    fn commit_optimize(
        &self,
        py: Python<'_>,
        plan: Message<OptimizePlan>,
        results: Vec<Message<OptimizeResult>>,
    ) -> PyResult<Report> {
        report(py, self.table()?.commit_optimize(&plan.0, &contents(results)))
    }

    /// Refuses wrong keywords before the cluster has done the work.
    fn check_merge(&self, merge: Keywords<'_>, keywords: Keywords<'_>) -> PyResult<()> {
        let never_run = self.table()?.merge(Data::empty(), write::merge(&merge)?);
        write::change(never_run, keywords).map(drop)
    }

    fn stage_merge(
        &self,
        py: Python<'_>,
        input: &Input,
        merge: Keywords<'_>,
    ) -> PyResult<Message<MergePart>> {
        let table = self.table()?;
        let merge = write::merge(&merge)?;
        input.run(py, |data| Ok(table.stage_merge(data, &merge))).map(Message)
    }

    fn plan_merge(
        &self,
        py: Python<'_>,
        parts: Vec<Message<MergePart>>,
        merge: Keywords<'_>,
        tasks: usize,
    ) -> PyResult<Message<MergePlan>> {
        let merge = write::merge(&merge)?;
        wait(py, self.table()?.plan_merge(&contents(parts), &merge, tasks)).map(Message)
    }

    #[staticmethod]
    fn next_merge_tasks(
        plan: Message<MergePlan>,
        results: Vec<Message<MergeResult>>,
    ) -> PyResult<Vec<Message<MergeTask>>> {
        plan.0.next_tasks(&contents(results)).map(messages).or_raise()
    }

    fn run_merge(
        &self,
        py: Python<'_>,
        task: Message<MergeTask>,
    ) -> PyResult<Message<MergeResult>> {
        wait(py, self.table()?.run_merge_task(&task.0)).map(Message)
    }

    fn commit_merge(
        &self,
        py: Python<'_>,
        plan: Message<MergePlan>,
        results: Vec<Message<MergeResult>>,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        let commit = self.table()?.commit_merge(plan.0, contents(results));
        report(py, write::change(commit, keywords)?.into_future())
    }
}
