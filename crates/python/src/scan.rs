//! Scans, read batch by batch or handed to another library as a stream.

use std::sync::{Arc, mpsc};
use std::thread::{self, ThreadId};

use deltaic::arrow::array::{RecordBatch, RecordBatchReader};
use deltaic::arrow::datatypes::SchemaRef;
use deltaic::arrow::error::ArrowError;
use deltaic::distributed::ScanTask;
use deltaic::{Batches, Error, ErrorKind, Result};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokio::sync::Mutex;

use crate::capsule::{Rows, export_stream};
use crate::errors::OrRaise;
use crate::json::Message;
use crate::keywords::{Keywords, Set};
use crate::runtime::{Owned, wait};

/// What can be scanned any number of times: a snapshot, a range of changes, a shared table.
#[pyclass(frozen, module = "deltaic._native")]
pub struct Scan(Owned<Box<dyn Fn() -> deltaic::Scan + Send + Sync>>);

impl Scan {
    pub fn new(
        py: Python<'_>,
        start: impl Fn() -> deltaic::Scan + Send + Sync + 'static,
    ) -> PyResult<Self> {
        Ok(Self(Owned::new(py, Box::new(start) as Box<_>)?))
    }

    pub fn start(&self, py: Python<'_>, keywords: Keywords<'_>) -> PyResult<Batches> {
        wait(py, self.with(keywords)?.into_future())
    }

    fn with(&self, keywords: Keywords<'_>) -> PyResult<deltaic::Scan> {
        let scan = self.0.get().or_raise()?()
            .set(keywords.names("columns")?, deltaic::Scan::columns)
            .set(keywords.text("filter")?, deltaic::Scan::filter)
            .set(keywords.take("limit")?, deltaic::Scan::limit)
            .string_views(keywords.flag("string_views")?)
            .variants_as_json(keywords.flag("variants_as_json")?);
        keywords.finish()?;
        Ok(scan)
    }
}

#[pymethods]
impl Scan {
    fn open(&self, py: Python<'_>, keywords: Keywords<'_>) -> PyResult<Reader> {
        Reader::new(py, self.start(py, keywords)?)
    }

    fn plan(
        &self,
        py: Python<'_>,
        keywords: Keywords<'_>,
        task_bytes: u64,
    ) -> PyResult<Vec<Message<ScanTask>>> {
        let scan = self.with(keywords)?;
        let plan = wait(py, async move { scan.plan().await })?;
        Ok(plan.tasks(task_bytes).into_iter().map(Message).collect())
    }
}

/// A scan that is running.
#[pyclass(frozen, module = "deltaic._native")]
pub struct Reader {
    schema: SchemaRef,
    batches: Arc<Owned<Mutex<Batches>>>,
}

impl Reader {
    pub fn new(py: Python<'_>, batches: Batches) -> PyResult<Self> {
        Ok(Self {
            schema: batches.schema(),
            batches: Arc::new(Owned::new(py, Mutex::new(batches))?),
        })
    }
}

async fn next_batch(batches: &Owned<Mutex<Batches>>) -> Result<Option<RecordBatch>> {
    batches.get()?.lock().await.next_batch().await
}

#[pymethods]
impl Reader {
    /// No rows, with the scan's columns.
    fn empty(&self) -> Rows {
        Rows::none(self.schema.clone())
    }

    fn next(&self, py: Python<'_>) -> PyResult<Option<Rows>> {
        let batch = wait(py, next_batch(&self.batches))?;
        Ok(batch.map(|batch| Rows { schema: self.schema.clone(), batches: vec![batch] }))
    }

    fn rest(&self, py: Python<'_>) -> PyResult<Rows> {
        let mut rows = self.empty();
        while let Some(batch) = wait(py, next_batch(&self.batches))? {
            rows.batches.push(batch);
            py.check_signals()?;
        }
        Ok(rows)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let (schema, batches) = (self.schema.clone(), self.batches.clone());
        export_stream(py, Box::new(Exported { schema, batches, asker: thread::current().id() }))
    }
}

struct Exported {
    schema: SchemaRef,
    batches: Arc<Owned<Mutex<Batches>>>,
    asker: ThreadId,
}

impl Iterator for Exported {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // A consumer's own thread must not wait for the GIL, whose holder may be waiting for it.
        if thread::current().id() != self.asker && self.batches.get().is_ok() {
            let (batches, (sender, receiver)) = (self.batches.clone(), mpsc::channel());
            self.batches.runtime().spawn(async move { sender.send(next_batch(&batches).await) });
            let stopped = |_| Err(Error::new(ErrorKind::Internal, "the scan stopped"));
            return receiver.recv().unwrap_or_else(stopped).map_err(ArrowError::from).transpose();
        }
        Python::attach(|py| {
            let batch = py.check_signals().and_then(|()| wait(py, next_batch(&self.batches)));
            batch.map_err(|failure| as_text(py, failure)).transpose()
        })
    }
}

/// Only text can cross the C interface, so an interrupt is raised again for the consumer's caller.
fn as_text(py: Python<'_>, failure: PyErr) -> ArrowError {
    let text = failure.to_string().replace('\0', "");
    if failure.is_instance_of::<PyKeyboardInterrupt>(py) {
        let _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
    }
    ArrowError::CDataInterface(text)
}

impl RecordBatchReader for Exported {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
