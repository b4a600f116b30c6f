//! The named index of a pandas frame. If its values are evenly spaced, pandas stores no column for
//! it in a Parquet file, only a note in the footer.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use deltaic_format::reader::ParquetFile;
use deltaic_storage::BatchStream;
use futures::StreamExt;
use serde::Deserialize;

#[derive(Deserialize)]
struct PandasMetadata {
    index_columns: (RangeIndex,),
}

#[derive(Deserialize)]
struct RangeIndex {
    name: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    fn of(file: &ParquetFile) -> Option<Self> {
        let note: PandasMetadata = serde_json::from_str(file.footer_value("pandas")?).ok()?;
        let index = note.index_columns.0;
        let span = index.stop.checked_sub(index.start)?;
        // Other tools keep the note when they filter the rows.
        let fits = index.step != 0
            && span.unsigned_abs().div_ceil(index.step.unsigned_abs()) == file.num_rows();
        let is_stored = file.schema().fields().find(&index.name).is_some();
        (fits && !is_stored).then_some(index)
    }
}

/// The file's schema and batches, with such an index as their first column.
pub(super) fn with_range_index(
    file: &ParquetFile,
    schema: SchemaRef,
    batches: BatchStream,
) -> (SchemaRef, BatchStream) {
    let Some(index) = RangeIndex::of(file) else { return (schema, batches) };
    let mut fields = schema.fields().to_vec();
    fields.insert(0, Field::new(&index.name, DataType::Int64, true).into());
    let schema = Arc::new(Schema::new(fields));

    let batch_schema = schema.clone();
    let mut labels = std::iter::successors(Some(index.start), move |at| at.checked_add(index.step));
    let batches = batches.map(move |batch| {
        let batch = batch?;
        let labels: Vec<i64> = labels.by_ref().take(batch.num_rows()).collect();
        let mut columns = batch.columns().to_vec();
        columns.insert(0, Arc::new(Int64Array::from(labels)));
        Ok(RecordBatch::try_new(batch_schema.clone(), columns)?)
    });
    (schema, batches.boxed())
}
