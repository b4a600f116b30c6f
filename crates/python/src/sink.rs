//! The exactly-once sink.

use deltaic::{Prepared, SinkBuilder};
use pyo3::prelude::*;

use crate::capsule::import_rows;
use crate::commit::with_commit;
use crate::errors::OrRaise;
use crate::json::{Message, Report};
use crate::keywords::{Keywords, Set};
use crate::options::data_options;
use crate::runtime::{Owned, report, wait};
use crate::write::with_stream;

#[pyclass(frozen, module = "deltaic._native")]
pub struct Sink(Owned<deltaic::Sink>);

impl Sink {
    pub fn open(py: Python<'_>, builder: SinkBuilder, keywords: Keywords<'_>) -> PyResult<Self> {
        let builder = with_stream!(builder, keywords)
            .set(keywords.take("flush_rows")?, SinkBuilder::flush_rows)
            .set(keywords.take("flush_bytes")?, SinkBuilder::flush_bytes)
            .set(keywords.duration("flush_interval")?, SinkBuilder::flush_interval)
            .options(data_options(&keywords)?);
        let builder = with_commit!(builder, keywords);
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

    fn commit(&self, py: Python<'_>, epoch: i64) -> PyResult<Report> {
        report(py, async { self.0.get()?.commit(epoch).await })
    }

    fn prepare(&self, py: Python<'_>, epoch: i64) -> PyResult<Message<Prepared>> {
        wait(py, async { self.0.get()?.prepare(epoch).await }).map(Message)
    }

    fn commit_prepared(&self, py: Python<'_>, prepared: Message<Prepared>) -> PyResult<Report> {
        report(py, async { self.0.get()?.commit_prepared(&prepared.0).await })
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, async { self.0.get()?.abort().await })
    }

    fn recover(&self, py: Python<'_>) -> PyResult<Option<i64>> {
        wait(py, async { self.0.get()?.recover().await })
    }
}
