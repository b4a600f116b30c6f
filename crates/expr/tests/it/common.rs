//! Batches to evaluate on, and results as text.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use deltaic_expr::Expr;
use deltaic_protocol::{DataType, Error, Result, Schema};

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

pub fn array(values: impl arrow::array::Array + 'static) -> ArrayRef {
    Arc::new(values)
}

pub fn texts(values: &ArrayRef) -> Result<String> {
    let texts = deltaic_expr::cast(values, &DataType::String)?;
    Ok(texts
        .as_string::<i32>()
        .iter()
        .map(|text| text.unwrap_or("NULL"))
        .collect::<Vec<_>>()
        .join(" "))
}

pub fn try_evaluate(sql: &str, batch: &RecordBatch) -> Result<String> {
    texts(&Expr::parse(sql)?.bind(&Schema::from_arrow(batch.schema_ref())?)?.evaluate(batch)?)
}

/// The value for each row, with spaces between.
#[track_caller]
pub fn evaluate(sql: &str, batch: &RecordBatch) -> String {
    try_evaluate(sql, batch).unwrap()
}

#[track_caller]
pub fn assert_mentions(error: Error, words: &str) {
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}
