//! A table at one version.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use pyo3::prelude::*;
use serde_json::json;

use crate::capsule::Rows;
use crate::errors::OrRaise;
use crate::json::Report;
use crate::runtime::{Owned, report};
use crate::scan::Scan;

#[pyclass(frozen, module = "deltaic._native")]
pub struct Snapshot(pub Owned<deltaic::Snapshot>);

#[pymethods]
impl Snapshot {
    fn version(&self) -> PyResult<u64> {
        Ok(self.0.get().or_raise()?.version())
    }

    fn empty(&self) -> PyResult<Rows> {
        Ok(Rows::none(self.0.get().or_raise()?.schema()))
    }

    fn columns(&self) -> PyResult<Report> {
        Report::of(&self.0.get().or_raise()?.columns())
    }

    fn metadata(&self) -> PyResult<Report> {
        let snapshot = self.0.get().or_raise()?;
        let metadata = json!({
            "id": snapshot.table_id(),
            "name": snapshot.name(),
            "comment": snapshot.comment(),
            "version": snapshot.version(),
            "timestamp_ms": snapshot.timestamp_ms(),
            "protocol": snapshot.protocol(),
            "partition_columns": snapshot.partition_columns(),
            "properties": snapshot.properties(),
            "domains": snapshot.domains().collect::<BTreeMap<_, _>>(),
        });
        Report::of(&metadata)
    }

    fn describe(&self, py: Python<'_>) -> PyResult<Report> {
        report(py, async { self.0.get()?.describe().await })
    }

    fn files(&self, py: Python<'_>, filter: Option<&str>) -> PyResult<Report> {
        report(py, async {
            match filter {
                Some(filter) => self.0.get()?.files_where(filter)?.try_collect::<Vec<_>>().await,
                None => self.0.get()?.files().try_collect().await,
            }
        })
    }

    fn scan(&self, py: Python<'_>) -> PyResult<Scan> {
        let snapshot = self.0.get().or_raise()?.clone();
        Scan::new(py, move || snapshot.scan())
    }
}
