//! The records that go into a table: where they are, and how to read them.

mod options;

use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use deltaic_format::variant::{json_column, json_field};
use deltaic_land::Scanned;
use deltaic_records::{self as records, Buffer};
pub use deltaic_records::{DateOrder, DecimalMark, Format, Messages};
use futures::{Stream, StreamExt};
use serde::Serialize;

pub use self::options::DataOptions;
use crate::{Batches, Context, Delivery, Result};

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
pub struct Data {
    records: records::Data,
    /// The scans that the records come from.
    scans: Vec<Scanned>,
}

impl Data {
    /// No records. Writing it still records an epoch.
    pub fn empty() -> Self {
        Self::new(records::Data::default())
    }

    /// Values that serialise as JSON objects: structs, maps or `serde_json::Value`s.
    pub fn values(values: impl IntoIterator<Item: Serialize>) -> Self {
        let mut buffer = Buffer::default();
        match values.into_iter().try_for_each(|value| buffer.push(&value)) {
            Ok(()) => Self::new(buffer.into()),
            Err(error) => Self::new(error.into()),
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
        Self::new(records::Data::bytes(content.into().into(), format))
    }

    /// A file, a folder, a glob such as `logs/**/*.json`, or the URL of one in any store. A file's
    /// format is known by its content and its extension, and gzip and zstd are undone. Hidden and
    /// temporary names in a folder are passed over.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(records::Data::file(path.into()))
    }

    /// Standard input, read as a file is. Text may be needed twice, so a copy of it is kept in a
    /// temporary file while it is written.
    pub fn stdin() -> Self {
        Self::pipe("standard input", std::io::stdin())
    }

    /// Like [`stdin`](Self::stdin), for any reader. Errors use `name`, and its extension may tell
    /// the format.
    pub fn pipe(name: &str, reader: impl std::io::Read + Send + 'static) -> Self {
        Self::new(records::Data::pipe(name, Box::new(reader)))
    }

    /// Arrow batches in memory. The schema gives the columns even when there is no batch.
    pub fn batches(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        let empty = RecordBatch::new_empty(schema);
        Self::new(records::Data::batches([empty].into_iter().chain(batches)))
    }

    /// A stream of Arrow batches, such as the scan of another table. It can be read only once.
    pub fn stream(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        let scan = (&batches as &dyn Any).downcast_ref::<Batches>();
        let scans = scan.and_then(|scan| scan.scanned.clone()).into_iter().collect();
        Self { records: records::Data::stream(schema, batches.boxed()), scans }
    }

    /// The batches of a reader, which may block: it gets a thread of its own. It can be read only
    /// once.
    pub fn reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::new(records::Data::reader(Box::new(reader)))
    }

    /// These records, then those of `next`, as one input with one schema and one set of options.
    pub fn chain(self, next: impl Into<Data>) -> Self {
        let next = next.into();
        Self { records: self.records.chain(next.records), scans: [self.scans, next.scans].concat() }
    }

    /// Says how to read the records.
    pub fn options(self, options: DataOptions) -> Self {
        Self { records: options.apply_to(self.records), ..self }
    }

    /// Calls `report`, from any thread, with the bytes read so far and their total if it is known.
    /// The count starts over if the input must be read again.
    pub fn on_progress(self, report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self { records: self.records.with_progress(Arc::new(report)), ..self }
    }

    /// Says that these records were computed from the rows of `scan`. If that is a scan of the newest
    /// version of the table that they go to, the change fails with `Conflict` rather than undo what
    /// others have committed since. The batches of a scan say so by themselves.
    pub fn derived_from(mut self, scan: &Batches) -> Self {
        self.scans.extend(scan.scanned.clone());
        self
    }

    /// These records as the next that a [`Source`](crate::Source) delivers.
    pub fn delivered(self) -> Delivery {
        deltaic_load::delivery(self.records)
    }

    /// The rows that writing it to a new table would give, with variants as JSON text. Files of text
    /// are read through once beforehand, for their types.
    pub async fn read(self, context: &Context) -> Result<Batches> {
        let mut source = records::Source::new(self.records, context)?.thorough();
        let input = source.open(&records::Target::new(None, false)).await?;
        let fields: Fields = input.schema.to_arrow().fields().iter().map(json_field).collect();
        let schema = Arc::new(Schema::new(fields));
        let with_json = schema.clone();
        let batches = input.batches.map(move |batch| {
            let batch = batch?;
            let columns = batch.columns().iter().zip(with_json.fields());
            let columns = columns.map(|(column, field)| json_column(column, field.data_type()));
            Ok(RecordBatch::try_new(with_json.clone(), columns.collect::<Result<_>>()?)?)
        });
        Ok(Batches::from_stream(context, schema, batches))
    }

    fn new(records: records::Data) -> Self {
        Self { records, scans: Vec::new() }
    }

    pub(crate) fn scans(&self) -> Vec<Scanned> {
        self.scans.clone()
    }

    pub(crate) fn into_records(self) -> records::Data {
        self.records
    }
}

impl From<Batches> for Data {
    fn from(scan: Batches) -> Self {
        Self::stream(scan.schema(), scan)
    }
}

impl From<Messages> for Data {
    fn from(messages: Messages) -> Self {
        Self::new(messages.into())
    }
}

impl From<RecordBatch> for Data {
    fn from(batch: RecordBatch) -> Self {
        Self::new(records::Data::batches([batch]))
    }
}

impl From<Vec<RecordBatch>> for Data {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self::new(records::Data::batches(batches))
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data").finish_non_exhaustive()
    }
}
