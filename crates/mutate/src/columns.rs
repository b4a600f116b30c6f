//! Small tools for columns, and for batches whose columns are found by name.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Field, Int64Type, Schema};
use deltaic_protocol::columns::ROW_INDEX;
use deltaic_protocol::{Result, err};
use roaring::RoaringTreemap;

/// Whether the table fills the column in.
pub fn is_computed(field: &deltaic_protocol::Field) -> bool {
    field.generation_expression().is_some() || field.identity().is_some()
}

/// A batch of nullable columns, of which there may be none.
pub fn batch_of(
    columns: impl IntoIterator<Item = (String, ArrayRef)>,
    rows: usize,
) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns
        .into_iter()
        .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
        .unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

/// The columns of a batch with their names.
pub fn named(batch: &RecordBatch) -> impl Iterator<Item = (String, ArrayRef)> + '_ {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().clone());
    names.zip(batch.columns().iter().cloned())
}

pub(crate) fn column<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    batch.column_by_name(name).ok_or_else(|| err!(Internal, "the column `{name}` was not read"))
}

/// The named columns, in that order.
pub(crate) fn select(batch: &RecordBatch, names: &[String]) -> Result<RecordBatch> {
    let find = |(place, name): (usize, &String)| {
        let is_in_place =
            batch.schema_ref().fields().get(place).is_some_and(|it| it.name() == name);
        let found = if is_in_place { batch.column(place) } else { column(batch, name)? };
        Ok((name.clone(), found.clone()))
    };
    let columns: Result<Vec<_>> = names.iter().enumerate().map(find).collect();
    batch_of(columns?, batch.num_rows())
}

/// The given rows, also of a batch that has no columns.
pub(crate) fn take_rows(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let columns: Result<Vec<_>, _> =
        batch.columns().iter().map(|column| take(column, rows, None)).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns?, &options)?)
}

/// Where in their file the rows of a batch lie, in ascending order.
pub(crate) fn positions(batch: &RecordBatch) -> Result<&[i64]> {
    Ok(column(batch, ROW_INDEX)?.as_primitive::<Int64Type>().values())
}

/// The indices of those ascending `positions` that are `chosen`.
pub(crate) fn rows_at(positions: &[i64], chosen: &RoaringTreemap) -> UInt32Array {
    let (Some(&first), Some(&last)) = (positions.first(), positions.last()) else {
        return UInt32Array::from_iter_values([]);
    };
    let mut chosen = chosen.iter();
    chosen.advance_to(first as u64);
    let mut at = 0;
    let row_of = |position: u64| {
        at += positions[at..].iter().take_while(|&&earlier| (earlier as u64) < position).count();
        (positions[at] as u64 == position).then_some(at as u32)
    };
    let chosen = chosen.take_while(|&position| position <= last as u64);
    UInt32Array::from_iter_values(chosen.filter_map(row_of))
}

/// The indices below `rows` that, counted from `first`, are not in `taken`.
pub(crate) fn rows_outside(first: u64, rows: usize, taken: &RoaringTreemap) -> UInt32Array {
    let mut left = RoaringTreemap::new();
    left.insert_range(first..first + rows as u64);
    left -= taken;
    UInt32Array::from_iter_values(left.iter().map(|row| (row - first) as u32))
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn chosen_positions_are_found_across_gaps(held in btree_set(0..50i64, 0..30), chosen in btree_set(0..50i64, 0..30)) {
            // Far enough apart to lie in different containers of the bitmap.
            let positions: Vec<_> = held.iter().map(|position| position << 29).collect();
            let bitmap = chosen.iter().map(|position| (position << 29) as u64).collect();
            let expected: Vec<u32> = (0..).zip(&held).filter(|(_, at)| chosen.contains(at)).map(|(row, _)| row).collect();
            prop_assert_eq!(rows_at(&positions, &bitmap).values().to_vec(), expected);
        }
    }
}
