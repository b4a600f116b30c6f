//! Rows on their way into the library.

use std::path::PathBuf;
use std::sync::Mutex;

use deltaic::arrow::array::{RecordBatch, RecordBatchReader};
use deltaic::{Data, DataOptions, DateOrder, DecimalMark, Error, ErrorKind, Format, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::capsule::{Imported, arrow_exception, import_rows};
use crate::errors::OrRaise;
use crate::json::{Json, Set, to_json};
use crate::runtime::wait_feeding;
use crate::scan::{self, Scan};

/// Batches that are produced ahead of the work.
const BATCHES_AHEAD: usize = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    schema: Option<String>,
    rejects: Option<PathBuf>,
    timezone: Option<String>,
    #[serde(default)]
    truncate_nanos: bool,
    format: Option<FormatName>,
    #[serde(default)]
    null: Vec<String>,
    delimiter: Option<char>,
    encoding: Option<String>,
    header: Option<Vec<String>>,
    skip_lines: Option<usize>,
    day_first: Option<bool>,
    decimal_comma: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FormatName {
    #[serde(alias = "ndjson")]
    Json,
    Csv,
    Tsv,
    Parquet,
    Arrow,
}

impl From<Options> for DataOptions {
    fn from(options: Options) -> Self {
        let format = options.format.map(|name| match name {
            FormatName::Json => Format::Json,
            FormatName::Csv => Format::Csv,
            FormatName::Tsv => Format::Tsv,
            FormatName::Parquet => Format::Parquet,
            FormatName::Arrow => Format::Arrow,
        });
        let order = options
            .day_first
            .map(|day| if day { DateOrder::DayFirst } else { DateOrder::MonthFirst });
        let mark = options
            .decimal_comma
            .map(|comma| if comma { DecimalMark::Comma } else { DecimalMark::Point });
        (options.null.into_iter().fold(Self::new(), Self::null))
            .set(options.schema, Self::schema)
            .set(options.rejects, Self::rejects)
            .set(options.timezone, Self::timezone)
            .truncate_nanos(options.truncate_nanos)
            .set(format, Self::format)
            .set(options.delimiter, Self::delimiter)
            .set(options.encoding, Self::encoding)
            .set(options.header, Self::header)
            .set(options.skip_lines, Self::skip_lines)
            .set(order, Self::date_order)
            .set(mark, Self::decimal_mark)
    }
}

/// Rows for one call.
#[pyclass(frozen, module = "deltaic._native")]
pub struct Input(Mutex<Option<(Data, Option<Feed>)>>);

#[pymethods]
impl Input {
    #[staticmethod]
    fn files(paths: Vec<PathBuf>, options: Json<Options>) -> Self {
        Self::new(
            paths.into_iter().map(Data::file).reduce(Data::chain).unwrap_or_else(Data::empty),
            options,
            None,
        )
    }

    #[staticmethod]
    fn ndjson(text: &[u8], options: Json<Options>) -> Self {
        Self::new(Data::ndjson(text), options, None)
    }

    /// Arrow data that is in memory already, and can therefore be read again after a conflict.
    #[staticmethod]
    fn frame(py: Python<'_>, frame: &Bound<'_, PyAny>, options: Json<Options>) -> PyResult<Self> {
        let reader = import_rows(frame)?;
        let schema = reader.schema();
        let batches =
            py.detach(|| reader.collect::<Result<Vec<_>, _>>()).map_err(arrow_exception)?;
        Ok(Self::new(Data::batches(schema, batches), options, None))
    }

    /// The rows of scans, which bring along the versions that they read.
    #[staticmethod]
    fn scans(
        py: Python<'_>,
        scans: Vec<(PyRef<'_, Scan>, Json<scan::Options>)>,
        options: Json<Options>,
    ) -> PyResult<Self> {
        let mut parts = Vec::new();
        for (scan, scan_options) in scans {
            parts.push(Data::from(scan.start(py, scan_options.0)?));
        }
        let data = parts.into_iter().reduce(Data::chain).unwrap_or_else(Data::empty);
        Ok(Self::new(data, options, None))
    }

    /// The batches of `first`, then those of each item of `rest`.
    #[staticmethod]
    fn stream(
        first: &Bound<'_, PyAny>,
        rest: Py<PyIterator>,
        options: Json<Options>,
    ) -> PyResult<Self> {
        let reader = import_rows(first)?;
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let data = Data::stream(
            reader.schema(),
            futures::stream::poll_fn(move |cx| receiver.poll_recv(cx)),
        );
        Ok(Self::new(
            data,
            options,
            Some(Feed { reader: Mutex::new(reader), rest, sender, ended: false }),
        ))
    }
}

impl Input {
    fn new(data: Data, options: Json<Options>, feed: Option<Feed>) -> Self {
        Self(Mutex::new(Some((data.options(options.0.into()), feed))))
    }

    /// Runs `work` on the rows, and returns its report.
    pub fn run<T: Serialize + Send, F: Future<Output = Result<T>> + Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Data) -> F,
    ) -> PyResult<String> {
        let taken = self.0.lock().ok().and_then(|mut input| input.take());
        let (data, feed) =
            taken.ok_or_else(|| PyValueError::new_err("the input was used before"))?;
        to_json(&wait_feeding(py, feed, work(data))?).or_raise()
    }
}

/// The producing end of a stream, driven by the thread that made the call.
pub struct Feed {
    reader: Mutex<Imported>,
    rest: Py<PyIterator>,
    sender: mpsc::Sender<Result<RecordBatch>>,
    ended: bool,
}

impl Feed {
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
