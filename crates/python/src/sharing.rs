//! The Delta Sharing client.

use std::ops::Bound::{Included, Unbounded};
use std::path::PathBuf;

use deltaic::sharing::{self, Client, ClientBuilder, ManifestQuery};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::json::Report;
use crate::keywords::{Keywords, Set};
use crate::runtime::{Owned, report, threads, wait};
use crate::scan::Scan;

#[pyclass(frozen, module = "deltaic._native")]
pub struct SharingClient(Owned<Client>);

#[pymethods]
impl SharingClient {
    /// From the file `profile`, or else from its content.
    #[staticmethod]
    fn connect(
        py: Python<'_>,
        profile: Option<PathBuf>,
        content: &str,
        keywords: Keywords<'_>,
    ) -> PyResult<Self> {
        let builder = profile
            .map_or_else(|| Client::from_profile_json(content), Client::from_profile)
            .or_raise()?;
        let builder = builder
            .set(keywords.duration("timeout")?, ClientBuilder::timeout)
            .set(keywords.take("retries")?, ClientBuilder::retries)
            .set(keywords.duration("retry_timeout")?, ClientBuilder::retry_timeout)
            .context(threads(py)?.context.clone());
        keywords.finish()?;
        Owned::new(py, builder.build()).map(Self)
    }

    fn shares(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        wait(py, async { self.0.get()?.shares().await })
    }

    fn schemas(&self, py: Python<'_>, share: &str) -> PyResult<Vec<String>> {
        wait(py, async { self.0.get()?.schemas(share).await })
    }

    fn tables(
        &self,
        py: Python<'_>,
        share: &str,
        schema: Option<&str>,
    ) -> PyResult<Vec<(String, String, String)>> {
        let tables = wait(py, async {
            match schema {
                Some(schema) => self.0.get()?.tables(share, schema).await,
                None => self.0.get()?.all_tables(share).await,
            }
        })?;
        Ok(tables
            .iter()
            .map(|table| (table.share().into(), table.schema_name().into(), table.name().into()))
            .collect())
    }

    fn table(
        &self,
        py: Python<'_>,
        name: (String, String, String),
        version: Option<u64>,
        timestamp_ms: Option<i64>,
    ) -> PyResult<SharedTable> {
        let table = self.0.get().or_raise()?.table(&name.0, &name.1, &name.2);
        let table = table
            .set(version, |table, at| table.at_version(at))
            .set(timestamp_ms, |table, at| table.as_of(at));
        Owned::new(py, table).map(SharedTable)
    }
}

#[pyclass(frozen, module = "deltaic._native")]
pub struct SharedTable(Owned<sharing::SharedTable>);

#[pymethods]
impl SharedTable {
    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        wait(py, async { self.0.get()?.version().await })
    }

    fn metadata(&self, py: Python<'_>) -> PyResult<Report> {
        report(py, async { self.0.get()?.metadata().await })
    }

    fn manifest(
        &self,
        py: Python<'_>,
        filter: Option<String>,
        limit: Option<u64>,
    ) -> PyResult<Report> {
        report(py, async {
            self.0
                .get()?
                .manifest()
                .set(filter, ManifestQuery::filter)
                .set(limit, ManifestQuery::limit_hint)
                .await
        })
    }

    fn scan(&self, py: Python<'_>) -> PyResult<Scan> {
        let table = self.0.get().or_raise()?.clone();
        Scan::new(py, move || table.scan())
    }

    fn changes(&self, py: Python<'_>, first: u64, last: Option<u64>) -> PyResult<Scan> {
        let table = self.0.get().or_raise()?.clone();
        Scan::new(py, move || table.changes((Included(first), last.map_or(Unbounded, Included))))
    }
}
