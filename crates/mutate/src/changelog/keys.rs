//! The keys of changes, as the table would store them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, make_comparator};
use arrow::compute::{SortOptions, interleave_record_batch, nullif};
use arrow::datatypes::DataType;
use deltaic_expr::normalize;
use deltaic_protocol::Result;

use super::DELETES;
use crate::columns::{batch_of, column, named};

/// An empty partition value is stored as null, so that is the key under which its row is found.
pub(super) fn as_stored(changes: &RecordBatch, partition_keys: &[String]) -> Result<RecordBatch> {
    let mut columns: Vec<_> = named(changes).collect();
    for (_, values) in columns.iter_mut().filter(|(name, _)| partition_keys.contains(name)) {
        let empty = match values.data_type() {
            DataType::Utf8 => BooleanArray::from_unary(values.as_string::<i32>(), str::is_empty),
            DataType::Binary => {
                BooleanArray::from_unary(values.as_binary::<i32>(), <[u8]>::is_empty)
            }
            _ => continue,
        };
        *values = nullif(values, &empty)?;
    }
    batch_of(columns, changes.num_rows())
}

/// Puts a delete of the old key before each update that moves its row to another.
///
/// A null among `old_keys` means that the change does not say what the key was.
pub(super) fn with_moves(changes: &RecordBatch, old_keys: &RecordBatch) -> Result<RecordBatch> {
    let mut comparators = Vec::new();
    for (name, old) in named(old_keys) {
        let new = normalize(column(changes, &name)?);
        comparators.push(make_comparator(&normalize(&old), &new, SortOptions::default())?);
    }
    let moves = |row: usize| {
        old_keys.columns().iter().all(|old| old.is_valid(row))
            && comparators.iter().any(|compare| compare(row, row).is_ne())
    };
    let rows = changes.num_rows();
    let places =
        (0..rows).flat_map(|row| moves(row).then_some((1, row)).into_iter().chain([(0, row)]));
    let places: Vec<_> = places.collect();
    if places.len() == rows {
        return Ok(changes.clone());
    }
    let all: ArrayRef = Arc::new(BooleanArray::from(vec![true; rows]));
    let deletes = named(changes).map(|(name, values)| {
        let old = if name == DELETES { Some(&all) } else { old_keys.column_by_name(&name) };
        (name, old.cloned().unwrap_or(values))
    });
    Ok(interleave_record_batch(&[changes, &batch_of(deletes, rows)?], &places)?)
}
