//! The model's rows, and their form in Arrow.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;

/// A row of the table `id BIGINT, part STRING, n BIGINT, tag STRING`.
///
/// No operation names the last column, so a test is free to rename it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// The key, which is neither unique nor required.
    pub id: Option<i64>,
    /// The column to partition by.
    pub part: Option<String>,
    /// The column that updates compute with and that orders changelogs.
    pub n: Option<i64>,
    /// Tells apart rows that are otherwise equal.
    pub tag: Option<String>,
}

impl Row {
    /// The rows as a batch whose last column is called `tag_name`.
    pub fn to_batch(rows: &[Row], tag_name: &str) -> RecordBatch {
        let numbers = |get: fn(&Row) -> Option<i64>| {
            Arc::new(rows.iter().map(get).collect::<Int64Array>()) as ArrayRef
        };
        let texts = |get: fn(&Row) -> Option<&str>| {
            Arc::new(rows.iter().map(get).collect::<StringArray>()) as ArrayRef
        };
        RecordBatch::try_from_iter_with_nullable([
            ("id", numbers(|row| row.id), true),
            ("part", texts(|row| row.part.as_deref()), true),
            ("n", numbers(|row| row.n), true),
            (tag_name, texts(|row| row.tag.as_deref()), true),
        ])
        .expect("the columns have one length")
    }

    /// The rows in the first four columns of a batch.
    pub fn from_batch(batch: &RecordBatch) -> Vec<Row> {
        let numbers = |column: usize| batch.column(column).as_primitive::<Int64Type>().iter();
        let texts = |column: usize| {
            batch.column(column).as_string::<i32>().iter().map(|text| text.map(str::to_owned))
        };
        let cells = numbers(0).zip(texts(1)).zip(numbers(2).zip(texts(3)));
        cells.map(|((id, part), (n, tag))| Row { id, part, n, tag }).collect()
    }
}
