//! A table's operations.

use std::ops::Bound::{Included, Unbounded};

use deltaic::{CloneTo, Columns, Convert, Create, Vacuum};
use futures::TryStreamExt;
use pyo3::prelude::*;
use serde_json::json;

use crate::capsule::import_schema;
use crate::commit::with_commit;
use crate::connect::connect;
use crate::distributed::Steps;
use crate::errors::OrRaise;
use crate::input::Input;
use crate::json::Report;
use crate::keywords::{Keywords, Properties, Set};
use crate::runtime::{Owned, report, wait};
use crate::scan::Scan;
use crate::sink::Sink;
use crate::snapshot::Snapshot;
use crate::{ingest, write};

#[pyclass(frozen, module = "deltaic._native")]
pub struct Table(Owned<deltaic::Table>);

impl Table {
    fn inner(&self) -> PyResult<&deltaic::Table> {
        self.0.get().or_raise()
    }
}

#[pymethods]
impl Table {
    #[staticmethod]
    fn connect(
        py: Python<'_>,
        location: String,
        credentials: Option<Py<PyAny>>,
        keywords: Keywords<'_>,
    ) -> PyResult<Self> {
        Owned::new(py, connect(py, location, credentials, keywords)?).map(Self)
    }

    fn url(&self) -> PyResult<String> {
        Ok(self.inner()?.url().to_owned())
    }

    fn exists(&self, py: Python<'_>) -> PyResult<bool> {
        wait(py, self.inner()?.exists())
    }

    fn snapshot(
        &self,
        py: Python<'_>,
        version: Option<u64>,
        timestamp_ms: Option<i64>,
    ) -> PyResult<Snapshot> {
        let table = self.inner()?;
        let snapshot = wait(py, async {
            match (version, timestamp_ms) {
                (Some(version), _) => table.snapshot_at(version).await,
                (_, Some(timestamp_ms)) => table.snapshot_as_of(timestamp_ms).await,
                _ => table.snapshot().await,
            }
        })?;
        Owned::new(py, snapshot).map(Snapshot)
    }

    fn last_epoch(&self, py: Python<'_>, writer_id: &str) -> PyResult<Option<i64>> {
        wait(py, self.inner()?.last_epoch(writer_id))
    }

    fn history(&self, py: Python<'_>, limit: Option<usize>) -> PyResult<Report> {
        report(
            py,
            self.inner()?.recent_history(limit.unwrap_or(usize::MAX)).try_collect::<Vec<_>>(),
        )
    }

    fn changes(&self, py: Python<'_>, first: u64, last: Option<u64>) -> PyResult<Scan> {
        let table = self.inner()?.clone();
        Scan::new(py, move || table.changes((Included(first), last.map_or(Unbounded, Included))))
    }

    fn create(
        &self,
        py: Python<'_>,
        schema: &Bound<'_, PyAny>,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        let columns = match schema.extract::<String>() {
            Ok(ddl) => Columns::from(ddl),
            Err(_) => Columns::from(&import_schema(schema)?),
        };
        let create = write::with_new_table!(self.inner()?.create(columns), keywords)
            .if_not_exists(keywords.flag("exist_ok")?)
            .set(keywords.names("cluster_by")?, Create::cluster_by)
            .set(keywords.text("name")?, Create::name)
            .set(keywords.text("description")?, Create::comment);
        report(py, with_commit!(create, keywords).into_future())
    }

    fn write(&self, py: Python<'_>, input: &Input, keywords: Keywords<'_>) -> PyResult<Report> {
        let table = self.inner()?;
        Report::of(&input.run(py, |data| Ok(write::write(table, data, keywords)?.into_future()))?)
    }

    fn ingest(&self, py: Python<'_>, input: &Input, keywords: Keywords<'_>) -> PyResult<Report> {
        let table = self.inner()?;
        let start = |data| Ok(ingest::configure(table.ingest(data), keywords)?.into_future());
        Report::of(&input.run(py, start)?)
    }

    fn ingest_table(
        &self,
        py: Python<'_>,
        source: &Self,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        let ingest = self.inner()?.ingest_from(source.inner()?.as_source());
        report(py, ingest::configure(ingest, keywords)?.into_future())
    }

    fn ingest_kafka(
        &self,
        py: Python<'_>,
        topics: Keywords<'_>,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        let ingest = ingest::from_kafka(self.inner()?, topics)?;
        report(py, ingest::configure(ingest, keywords)?.into_future())
    }

    fn first_version_since(&self, py: Python<'_>, timestamp_ms: i64) -> PyResult<u64> {
        wait(py, self.inner()?.first_version_since(timestamp_ms))
    }

    fn sink(&self, py: Python<'_>, writer_id: String, keywords: Keywords<'_>) -> PyResult<Sink> {
        Sink::open(py, self.inner()?.sink(writer_id), keywords)
    }

    fn merge(
        &self,
        py: Python<'_>,
        input: &Input,
        merge: Keywords<'_>,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        let table = self.inner()?;
        let merge = write::merge(&merge)?;
        let start =
            |data| Ok(write::creating_change(table.merge(data, merge), keywords)?.into_future());
        Report::of(&input.run(py, start)?)
    }

    fn apply(
        &self,
        py: Python<'_>,
        input: &Input,
        changelog: &Bound<'_, PyAny>,
        schema_mode: Option<String>,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        let table = self.inner()?;
        let changelog = write::changelog(changelog, write::evolves(schema_mode)?)?;
        let start = |data| {
            Ok(write::creating_change(table.apply(data, changelog), keywords)?.into_future())
        };
        Report::of(&input.run(py, start)?)
    }

    fn delete(
        &self,
        py: Python<'_>,
        predicate: String,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        report(py, write::change(self.inner()?.delete(predicate), keywords)?.into_future())
    }

    fn update(
        &self,
        py: Python<'_>,
        assignments: Vec<String>,
        predicate: String,
        keywords: Keywords<'_>,
    ) -> PyResult<Report> {
        let update = self.inner()?.update(assignments, predicate);
        report(py, write::change(update, keywords)?.into_future())
    }

    fn optimize(&self, py: Python<'_>, keywords: Keywords<'_>) -> PyResult<Report> {
        report(py, write::optimize(self.inner()?, keywords)?.into_future())
    }

    fn plan_optimize(&self, py: Python<'_>, keywords: Keywords<'_>) -> PyResult<Report> {
        let plan = wait(py, write::optimize(self.inner()?, keywords)?.plan())?;
        Report::of(
            &json!({"version": plan.version(), "files": plan.num_files(), "bytes": plan.size()}),
        )
    }

    fn vacuum(&self, py: Python<'_>, keywords: Keywords<'_>) -> PyResult<Report> {
        let vacuum = self
            .inner()?
            .vacuum()
            .set(keywords.duration("retain")?, Vacuum::retain)
            .force(keywords.flag("force")?)
            .dry_run(keywords.flag("dry_run")?);
        keywords.finish()?;
        report(py, vacuum.into_future())
    }

    fn restore(
        &self,
        py: Python<'_>,
        version: u64,
        force: bool,
        commit: Keywords<'_>,
    ) -> PyResult<Report> {
        let restore = self.inner()?.restore(version).force(force);
        report(py, with_commit!(restore, commit).into_future())
    }

    fn convert(
        &self,
        py: Python<'_>,
        partition_schema: Option<String>,
        properties: Properties,
        commit: Keywords<'_>,
    ) -> PyResult<Report> {
        let convert = self
            .inner()?
            .convert()
            .set(partition_schema, Convert::partition_schema)
            .set_pairs(properties.0, Convert::property);
        report(py, with_commit!(convert, commit).into_future())
    }

    fn clone_to(
        &self,
        py: Python<'_>,
        target: &Self,
        version: Option<u64>,
        shallow: bool,
        force: bool,
        commit: Keywords<'_>,
    ) -> PyResult<Report> {
        let clone = self.inner()?.clone_to(target.inner()?).set(version, CloneTo::version);
        report(py, with_commit!(clone.shallow(shallow).force(force), commit).into_future())
    }

    fn purge(&self, py: Python<'_>, force: bool, commit: Keywords<'_>) -> PyResult<Report> {
        report(py, with_commit!(self.inner()?.purge().force(force), commit).into_future())
    }

    fn repair(&self, py: Python<'_>, force: bool, commit: Keywords<'_>) -> PyResult<Report> {
        report(py, with_commit!(self.inner()?.repair().force(force), commit).into_future())
    }

    fn alter(
        &self,
        py: Python<'_>,
        clauses: Vec<String>,
        commit: Keywords<'_>,
    ) -> PyResult<Report> {
        report(py, with_commit!(self.inner()?.alter(clauses), commit).into_future())
    }

    fn set_properties(
        &self,
        py: Python<'_>,
        properties: Properties,
        commit: Keywords<'_>,
    ) -> PyResult<Report> {
        report(py, with_commit!(self.inner()?.set_properties(properties.0), commit).into_future())
    }

    fn set_domain(
        &self,
        py: Python<'_>,
        name: &str,
        configuration: Option<&str>,
        commit: Keywords<'_>,
    ) -> PyResult<Report> {
        let alter = match configuration {
            Some(configuration) => self.inner()?.set_domain(name, configuration),
            None => self.inner()?.remove_domain(name),
        };
        report(py, with_commit!(alter, commit).into_future())
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<Report> {
        report(py, self.inner()?.checkpoint().into_future())
    }

    fn verify(&self, py: Python<'_>, data: bool) -> PyResult<Report> {
        report(py, self.inner()?.verify().data(data).into_future())
    }

    fn steps(&self, py: Python<'_>) -> PyResult<Steps> {
        Owned::new(py, self.inner()?.clone()).map(Steps)
    }
}
