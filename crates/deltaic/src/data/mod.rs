//! The records that go into a table: where they are, and how to read them.

mod options;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use deltaic_records as records;
pub(crate) use deltaic_records::{Buffer, Input, Position, Source, Tail, TailOptions, Target};
pub use deltaic_records::{DateOrder, DecimalMark, Format};
use futures::{Stream, StreamExt};
use serde::Serialize;

pub use self::options::DataOptions;
use crate::{Context, Result};

/// Records to write or merge: values, text, files or Arrow batches.
///
/// Making one reads nothing and cannot fail; the operation that takes it reports any error. Text is
/// parsed on all cores. The types of new columns are inferred from all of their values, and values
/// are coerced to an established column's type only when nothing is lost.
///
/// ```
/// use deltaic::{Data, DataOptions};
///
/// #[derive(serde::Serialize)]
/// struct Visit {
///     id: i64,
///     page: &'static str,
/// }
///
/// let values = Data::values([Visit { id: 1, page: "/" }, Visit { id: 2, page: "/docs" }]);
/// let json = Data::ndjson(r#"{"id": 3, "page": "/"}"#);
/// let files = Data::file("monday.csv")
///     .chain(Data::file("tuesday.csv.gz"))
///     .options(DataOptions::new().null("NA").schema("zip STRING"));
/// ```
pub struct Data(records::Data);

impl Data {
    /// No records. Writing it still records an epoch.
    pub fn empty() -> Self {
        Self(records::Data::default())
    }

    /// Values that serialise as JSON objects: structs, maps or `serde_json::Value`s.
    pub fn values(values: impl IntoIterator<Item: Serialize>) -> Self {
        let mut buffer = Buffer::default();
        match values.into_iter().try_for_each(|value| buffer.push(&value)) {
            Ok(()) => Self::from_buffer(buffer),
            Err(error) => Self(error.into()),
        }
    }

    /// JSON objects: one a line, one after another, or in an array.
    pub fn ndjson(text: impl Into<Vec<u8>>) -> Self {
        Self::bytes(text, Format::Json)
    }

    /// Delimited text with a header.
    pub fn csv(text: impl Into<Vec<u8>>) -> Self {
        Self::bytes(text, Format::Csv)
    }

    /// The content of a file of any format, perhaps compressed.
    pub fn bytes(content: impl Into<Vec<u8>>, format: Format) -> Self {
        Self(records::Data::bytes(content.into().into(), format))
    }

    /// A local file. Its format is known by its content and its extension, and gzip and zstd are
    /// undone.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(records::Data::file(path.into()))
    }

    /// Standard input, read as a file is. Text may be needed twice, so a copy of it is kept in a
    /// temporary file while it is written.
    pub fn stdin() -> Self {
        Self(records::Data::pipe("standard input", Box::new(std::io::stdin())))
    }

    /// Arrow batches in memory. The schema gives the columns even when there is no batch.
    pub fn batches(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self(records::Data::batches([RecordBatch::new_empty(schema)].into_iter().chain(batches)))
    }

    /// A stream of Arrow batches, such as the scan of another table. It can be read only once.
    pub fn stream(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self(records::Data::stream(schema, batches.boxed()))
    }

    /// The batches of a reader, which may block: it gets a thread of its own. It can be read only
    /// once.
    pub fn reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self(records::Data::reader(Box::new(reader)))
    }

    /// These records, then those of `next`, as one input with one schema and one set of options.
    pub fn chain(self, next: impl Into<Data>) -> Self {
        Self(self.0.chain(next.into().0))
    }

    /// Says how to read the records.
    pub fn options(self, options: DataOptions) -> Self {
        Self(match options.into_inner() {
            Ok(options) => self.0.with_options(options),
            Err(error) => error.into(),
        })
    }

    /// Calls `report`, from any thread, with the bytes read so far and their total if it is known.
    /// The count starts over if the input must be read again.
    pub fn on_progress(self, report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self(self.0.with_progress(Arc::new(report)))
    }

    pub(crate) fn from_buffer(buffer: Buffer) -> Self {
        Self(buffer.into())
    }

    pub(crate) fn from_records(data: records::Data) -> Self {
        Self(data)
    }

    pub(crate) fn into_source(self, context: &Context) -> Result<Source> {
        Source::new(self.0, context)
    }

    pub(crate) fn into_tail(self, context: &Context, options: TailOptions) -> Result<Tail> {
        Tail::new(self.0, context, options)
    }
}

impl From<RecordBatch> for Data {
    fn from(batch: RecordBatch) -> Self {
        Self(records::Data::batches([batch]))
    }
}

impl From<Vec<RecordBatch>> for Data {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self(records::Data::batches(batches))
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data").finish_non_exhaustive()
    }
}
