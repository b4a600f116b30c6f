//! A table's operations.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::time::Duration;

use deltaic::{
    CloneTo, Columns, Context, ContextBuilder, Convert, Create, Credentials, Error, ErrorKind,
    Optimize, Result, StorageOptions, TableBuilder, Vacuum,
};
use futures::TryStreamExt;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::capsule::import_schema;
use crate::commit::{Commit, with_commit};
use crate::distributed::Steps;
use crate::errors::OrRaise;
use crate::ingest;
use crate::input::Input;
use crate::json::{Json, Set, to_json};
use crate::runtime::{Owned, report, threads, wait};
use crate::scan::Scan;
use crate::sink::{self, Sink};
use crate::snapshot::Snapshot;
use crate::write::{ChangeArguments, ChangelogArguments, MergeArguments, WriteArguments};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tuning {
    threads: Option<usize>,
    memory_budget: Option<usize>,
    conflict_timeout_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CreateArguments {
    partition_by: Vec<String>,
    cluster_by: Option<Vec<String>>,
    properties: BTreeMap<String, String>,
    name: Option<String>,
    comment: Option<String>,
    exist_ok: bool,
    commit: Commit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OptimizeArguments {
    filter: Option<String>,
    z_order_by: Option<Vec<String>>,
    target_size: Option<u64>,
    commit: Commit,
}

impl OptimizeArguments {
    pub fn optimize(self, table: &deltaic::Table) -> Optimize {
        with_commit!(table.optimize(), self.commit)
            .set(self.filter, Optimize::partitions)
            .set(self.z_order_by, Optimize::z_order_by)
            .set(self.target_size, Optimize::target_size)
    }
}

/// Asks a Python function, which returns a token or the parts of an AWS key, and when they expire.
fn ask(provider: &Py<PyAny>) -> Result<Credentials> {
    type Answer = (String, Vec<String>, Option<i64>);
    let answer = Python::attach(|py| provider.call0(py)?.extract::<Answer>(py));
    let denied = |cause| {
        Error::new(ErrorKind::PermissionDenied, format!("the credentials function failed: {cause}"))
    };
    let (kind, secrets, expires_ms) = answer.map_err(denied)?;
    let mut secrets = secrets.into_iter();
    let first = secrets.next().unwrap_or_default();
    let credentials = match kind.as_str() {
        "aws" => Credentials::aws(first, secrets.next().unwrap_or_default(), secrets.next()),
        "azure_sas" => Credentials::azure_sas(first),
        _ => Credentials::token(first),
    };
    Ok(credentials.set(expires_ms, Credentials::expiring_at_ms))
}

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
        options: BTreeMap<String, String>,
        credentials: Option<Py<PyAny>>,
        tuning: Json<Tuning>,
    ) -> PyResult<Self> {
        let Tuning { threads: thread_count, memory_budget, conflict_timeout_ms } = tuning.0;
        let context = match thread_count.or(memory_budget) {
            None => threads(py)?.context.clone(),
            Some(_) => (Context::builder().set(thread_count, ContextBuilder::threads))
                .set(memory_budget, ContextBuilder::memory_budget)
                .build(),
        };
        let options = options.into_iter().collect::<StorageOptions>().set(
            credentials,
            |options, provider| {
                let provider = std::sync::Arc::new(provider);
                options.with_credentials(move || {
                    let provider = provider.clone();
                    let asked = tokio::task::spawn_blocking(move || ask(&provider));
                    async {
                        asked
                            .await
                            .map_err(|cause| Error::new(ErrorKind::Internal, cause.to_string()))?
                    }
                })
            },
        );
        let builder = deltaic::Table::at(location).options(options).context(context);
        let builder = builder
            .set(conflict_timeout_ms.map(Duration::from_millis), TableBuilder::conflict_timeout);
        Owned::new(py, wait(py, builder.connect())?).map(Self)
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

    fn history(&self, py: Python<'_>, limit: Option<usize>) -> PyResult<String> {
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
        arguments: Json<CreateArguments>,
    ) -> PyResult<String> {
        let columns = match schema.extract::<String>() {
            Ok(ddl) => Columns::from(ddl),
            Err(_) => Columns::from(&import_schema(schema)?),
        };
        let arguments = arguments.0;
        let mut create = with_commit!(self.inner()?.create(columns), arguments.commit)
            .partition_by(arguments.partition_by)
            .if_not_exists(arguments.exist_ok)
            .set(arguments.cluster_by, Create::cluster_by)
            .set(arguments.name, Create::name)
            .set(arguments.comment, Create::comment);
        for (key, value) in arguments.properties {
            create = create.property(key, value);
        }
        report(py, create.into_future())
    }

    fn write(
        &self,
        py: Python<'_>,
        input: &Input,
        arguments: Json<WriteArguments>,
    ) -> PyResult<String> {
        let table = self.inner()?;
        input.run(py, |data| arguments.0.write(table, data).into_future())
    }

    fn ingest(
        &self,
        py: Python<'_>,
        source: ingest::Origin<'_>,
        arguments: Json<ingest::Arguments>,
        on_commit: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        let table = self.inner()?;
        let finish = |ingest| arguments.0.apply_to(ingest, on_commit).into_future();
        let ingest = match source {
            ingest::Origin::Rows(input) => return input.run(py, |data| finish(table.ingest(data))),
            ingest::Origin::Table(other) => {
                table.ingest_from(other.extract::<PyRef<'_, Self>>()?.inner()?.as_source())
            }
            ingest::Origin::Kafka(topics) => topics.0.ingest(table).or_raise()?,
        };
        to_json(&wait(py, finish(ingest))?).or_raise()
    }

    fn first_version_since(&self, py: Python<'_>, timestamp_ms: i64) -> PyResult<u64> {
        wait(py, self.inner()?.first_version_since(timestamp_ms))
    }

    fn sink(&self, py: Python<'_>, arguments: Json<sink::Arguments>) -> PyResult<Sink> {
        Sink::open(py, self.inner()?, arguments.0)
    }

    fn merge(
        &self,
        py: Python<'_>,
        input: &Input,
        merge: Json<MergeArguments>,
        change: Json<ChangeArguments>,
    ) -> PyResult<String> {
        let table = self.inner()?;
        input.run(py, |data| change.0.run(table.merge(data, merge.0.into())))
    }

    fn apply(
        &self,
        py: Python<'_>,
        input: &Input,
        changelog: Json<ChangelogArguments>,
        change: Json<ChangeArguments>,
    ) -> PyResult<String> {
        let table = self.inner()?;
        input.run(py, |data| change.0.run(table.apply(data, changelog.0.into())))
    }

    fn delete(
        &self,
        py: Python<'_>,
        predicate: String,
        change: Json<ChangeArguments>,
    ) -> PyResult<String> {
        report(py, change.0.run(self.inner()?.delete(predicate)))
    }

    fn update(
        &self,
        py: Python<'_>,
        assignments: Vec<String>,
        predicate: String,
        change: Json<ChangeArguments>,
    ) -> PyResult<String> {
        report(py, change.0.run(self.inner()?.update(assignments, predicate)))
    }

    fn optimize(
        &self,
        py: Python<'_>,
        arguments: Json<OptimizeArguments>,
        dry_run: bool,
    ) -> PyResult<String> {
        let optimize = arguments.0.optimize(self.inner()?);
        if !dry_run {
            return report(py, optimize.into_future());
        }
        let plan = wait(py, optimize.plan())?;
        Ok(json!({"version": plan.version(), "files": plan.num_files(), "bytes": plan.size()})
            .to_string())
    }

    fn vacuum(
        &self,
        py: Python<'_>,
        retain_ms: Option<u64>,
        force: bool,
        dry_run: bool,
    ) -> PyResult<String> {
        let vacuum =
            self.inner()?.vacuum().set(retain_ms.map(Duration::from_millis), Vacuum::retain);
        report(py, vacuum.force(force).dry_run(dry_run).into_future())
    }

    fn restore(
        &self,
        py: Python<'_>,
        version: u64,
        force: bool,
        commit: Json<Commit>,
    ) -> PyResult<String> {
        let restore = self.inner()?.restore(version).force(force);
        report(py, with_commit!(restore, commit.0).into_future())
    }

    fn convert(
        &self,
        py: Python<'_>,
        partition_schema: Option<String>,
        properties: BTreeMap<String, String>,
        commit: Json<Commit>,
    ) -> PyResult<String> {
        let mut convert = self.inner()?.convert().set(partition_schema, Convert::partition_schema);
        for (key, value) in properties {
            convert = convert.property(key, value);
        }
        report(py, with_commit!(convert, commit.0).into_future())
    }

    fn clone_to(
        &self,
        py: Python<'_>,
        target: &Self,
        version: Option<u64>,
        shallow: bool,
        force: bool,
        commit: Json<Commit>,
    ) -> PyResult<String> {
        let clone = self.inner()?.clone_to(target.inner()?).set(version, CloneTo::version);
        report(py, with_commit!(clone.shallow(shallow).force(force), commit.0).into_future())
    }

    fn purge(&self, py: Python<'_>, force: bool, commit: Json<Commit>) -> PyResult<String> {
        report(py, with_commit!(self.inner()?.purge().force(force), commit.0).into_future())
    }

    fn repair(&self, py: Python<'_>, force: bool, commit: Json<Commit>) -> PyResult<String> {
        report(py, with_commit!(self.inner()?.repair().force(force), commit.0).into_future())
    }

    fn alter(
        &self,
        py: Python<'_>,
        clauses: Vec<String>,
        commit: Json<Commit>,
    ) -> PyResult<String> {
        report(py, with_commit!(self.inner()?.alter(clauses), commit.0).into_future())
    }

    fn set_properties(
        &self,
        py: Python<'_>,
        properties: BTreeMap<String, String>,
        commit: Json<Commit>,
    ) -> PyResult<String> {
        report(py, with_commit!(self.inner()?.set_properties(properties), commit.0).into_future())
    }

    fn set_domain(
        &self,
        py: Python<'_>,
        name: &str,
        configuration: Option<&str>,
        commit: Json<Commit>,
    ) -> PyResult<String> {
        let alter = match configuration {
            Some(configuration) => self.inner()?.set_domain(name, configuration),
            None => self.inner()?.remove_domain(name),
        };
        report(py, with_commit!(alter, commit.0).into_future())
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<String> {
        report(py, self.inner()?.checkpoint().into_future())
    }

    fn verify(&self, py: Python<'_>, data: bool) -> PyResult<String> {
        report(py, self.inner()?.verify().data(data).into_future())
    }

    fn steps(&self, py: Python<'_>) -> PyResult<Steps> {
        Owned::new(py, self.inner()?.clone()).map(Steps)
    }
}
