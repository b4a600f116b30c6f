//! How many bytes the rows of a batch take, counting only what a slice really covers.

use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::DataType;

/// The bytes of a batch's own rows, not of the buffers that it shares with other slices.
pub fn batch_weight(batch: &RecordBatch) -> usize {
    rows_weight(batch, 0..batch.num_rows())
}

/// Cuts a batch into slices of at most `max_rows` and, unless one row is heavier, `max_bytes`.
pub fn split_by_weight(batch: &RecordBatch, max_rows: usize, max_bytes: usize) -> Vec<RecordBatch> {
    let mut slices = Vec::new();
    let mut start = 0;
    while start < batch.num_rows() {
        let rows = rows_within(batch, start, max_rows, max_bytes).max(1);
        slices.push(batch.slice(start, rows));
        start += rows;
    }
    slices
}

/// The most rows from `start` on that keep within both limits.
pub(super) fn rows_within(
    batch: &RecordBatch,
    start: usize,
    max_rows: usize,
    max_bytes: usize,
) -> usize {
    let fits = |rows: usize| rows_weight(batch, start..start + rows) <= max_bytes;
    let (mut low, mut high) = (0, max_rows.min(batch.num_rows() - start));
    if fits(high) {
        return high;
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        if fits(middle) { low = middle } else { high = middle }
    }
    low
}

/// The bytes of some of a batch's rows.
pub fn rows_weight(batch: &RecordBatch, rows: Range<usize>) -> usize {
    batch.columns().iter().map(|column| weight(column, rows.clone())).sum()
}

pub(super) fn weight(array: &dyn Array, rows: Range<usize>) -> usize {
    let count = rows.len();
    if count == 0 {
        return 0;
    }
    match array.data_type() {
        DataType::Null => 0,
        DataType::Boolean => count,
        DataType::Utf8 => 4 * count + span(array.as_string::<i32>().offsets(), rows).len(),
        DataType::LargeUtf8 => 4 * count + span(array.as_string::<i64>().offsets(), rows).len(),
        DataType::Binary => 4 * count + span(array.as_binary::<i32>().offsets(), rows).len(),
        DataType::LargeBinary => 4 * count + span(array.as_binary::<i64>().offsets(), rows).len(),
        DataType::Utf8View => view_weight(&array.as_string_view().views()[rows]),
        DataType::BinaryView => view_weight(&array.as_binary_view().views()[rows]),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|child| weight(child, rows.clone())).sum()
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            4 * count + weight(list.values(), span(list.offsets(), rows))
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            4 * count + weight(list.values(), span(list.offsets(), rows))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            4 * count + weight(map.entries(), span(map.offsets(), rows))
        }
        DataType::Dictionary(..) => count * mean_weight(array.as_any_dictionary().values()),
        DataType::RunEndEncoded(..) => count * mean_weight(array.as_any_ree().values()),
        other => match other.primitive_width() {
            Some(width) => width * count,
            None => count * array.get_buffer_memory_size().div_ceil(array.len()),
        },
    }
}

fn mean_weight(values: &dyn Array) -> usize {
    weight(values, 0..values.len()).div_ceil(values.len().max(1))
}

fn view_weight(views: &[u128]) -> usize {
    views.iter().map(|view| 4 + *view as u32 as usize).sum()
}

fn span<O: OffsetSizeTrait>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}
