//! The exactly-once sink.

use std::time::Duration;

use deltaic::{Prepared, SinkBuilder, Table};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::capsule::import_rows;
use crate::commit::{Commit, with_commit};
use crate::errors::OrRaise;
use crate::json::{Json, Set};
use crate::options::Options;
use crate::runtime::{Owned, report, wait};
use crate::write::{ChangelogArguments, Layout, with_layout};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    writer_id: String,
    layout: Layout,
    flush_rows: usize,
    flush_bytes: usize,
    flush_interval_ms: Option<u64>,
    changelog: Option<ChangelogArguments>,
    options: Options,
    compact: bool,
    commit: Commit,
}

#[pyclass(frozen, module = "deltaic._native")]
pub struct Sink(Owned<deltaic::Sink>);

impl Sink {
    pub fn open(py: Python<'_>, table: &Table, arguments: Arguments) -> PyResult<Self> {
        let builder = with_commit!(table.sink(arguments.writer_id), arguments.commit);
        let builder = with_layout!(builder, arguments.layout)
            .flush_rows(arguments.flush_rows)
            .flush_bytes(arguments.flush_bytes)
            .set(
                arguments.flush_interval_ms.map(Duration::from_millis),
                SinkBuilder::flush_interval,
            )
            .set(arguments.changelog.map(Into::into), SinkBuilder::changelog)
            .options(arguments.options.into())
            .compact(arguments.compact);
        Owned::new(py, wait(py, builder.open())?).map(Self)
    }
}

#[pymethods]
impl Sink {
    fn last_epoch(&self) -> PyResult<Option<i64>> {
        Ok(self.0.get().or_raise()?.last_epoch())
    }

    fn push_json(&self, py: Python<'_>, lines: &[u8]) -> PyResult<()> {
        wait(py, async { self.0.get()?.push_json(lines).await })
    }

    fn push_arrow(&self, py: Python<'_>, source: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut reader = import_rows(source)?;
        while let Some(batch) = py.detach(|| reader.next()) {
            wait(py, async { self.0.get()?.push_batch(batch?).await })?;
        }
        Ok(())
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, async { self.0.get()?.flush().await })
    }

    fn commit(&self, py: Python<'_>, epoch: i64) -> PyResult<String> {
        report(py, async { self.0.get()?.commit(epoch).await })
    }

    fn prepare(&self, py: Python<'_>, epoch: i64) -> PyResult<String> {
        report(py, async { self.0.get()?.prepare(epoch).await })
    }

    fn commit_prepared(&self, py: Python<'_>, prepared: Json<Prepared>) -> PyResult<String> {
        report(py, async { self.0.get()?.commit_prepared(&prepared.0).await })
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, async { self.0.get()?.abort().await })
    }

    fn recover(&self, py: Python<'_>) -> PyResult<Option<i64>> {
        wait(py, async { self.0.get()?.recover().await })
    }
}
