//! Batches that Python produces while the work that takes them runs.

use std::sync::Mutex;

use deltaic::arrow::array::{RecordBatch, RecordBatchReader};
use deltaic::{Data, Error, ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use tokio::sync::mpsc;

use crate::capsule::{Imported, arrow_exception, import_rows};

/// Batches that are produced ahead of the work.
const BATCHES_AHEAD: usize = 2;

/// The producing end of a stream, driven by the thread that made the call.
pub struct Feed {
    reader: Mutex<Imported>,
    rest: Py<PyIterator>,
    sender: mpsc::Sender<Result<RecordBatch>>,
    ended: bool,
}

impl Feed {
    /// The rows of `first` and then of each item of `rest`, and the feed that produces them.
    pub fn new(first: Imported, rest: Py<PyIterator>) -> (Data, Self) {
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let batches = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
        let data = Data::stream(first.schema(), batches);
        (data, Self { reader: Mutex::new(first), rest, sender, ended: false })
    }

    /// Waits until a batch can be sent. False if the work wants no more.
    pub async fn room(&self) -> bool {
        self.sender.reserve().await.is_ok()
    }

    /// Sends the next batch, or returns false at the end.
    pub fn produce(&mut self, py: Python<'_>) -> PyResult<bool> {
        loop {
            let reader = self.reader.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
            if let Some(batch) = py.detach(|| reader.next()) {
                let _ = self.sender.try_send(Ok(batch.map_err(arrow_exception)?));
                return Ok(true);
            }
            match self.rest.bind(py).clone().next() {
                Some(item) => *reader = import_rows(&item?)?,
                None => {
                    self.ended = true;
                    return Ok(false);
                }
            }
        }
    }
}

/// A stream that merely closed would pass for complete, and its first part be committed.
impl Drop for Feed {
    fn drop(&mut self) {
        if !self.ended {
            let _ =
                self.sender.try_send(Err(Error::new(ErrorKind::InvalidInput, "the input failed")));
        }
    }
}
