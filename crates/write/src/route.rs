//! Sorts a batch by partition, keeping the order of rows within each.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, concat_batches, take_record_batch};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use deltaic_format::writer::rows_weight;
use deltaic_protocol::{Result, ResultExt, Scalar};
use hashbrown::HashMap;

use crate::layout::FileLayout;
use crate::spelling::Spelling;

/// The values of a partition's columns, as the log spells them.
pub(crate) type PartitionKey = Vec<Option<String>>;

/// The rows of one partition within a [`Routed`] batch.
pub(crate) struct Group {
    pub key: PartitionKey,
    pub start: u32,
    pub rows: u32,
    pub bytes: usize,
}

/// A batch of a file's columns. `groups` is empty when the table has no partitions.
pub(crate) struct Routed {
    pub batch: RecordBatch,
    pub groups: Vec<Group>,
}

/// Joins conformed batches into one of a file's columns, with each partition's rows together.
pub(crate) fn route(
    layout: &FileLayout,
    spelling: &Spelling,
    batches: &[RecordBatch],
) -> Result<Routed> {
    let stored = batches.iter().map(|batch| layout.project(batch)).collect::<Result<Vec<_>>>()?;
    let stored = concat_batches(&layout.schema, &stored)?;
    if !layout.is_partitioned() {
        return Ok(Routed { batch: stored, groups: Vec::new() });
    }
    let keys = layout.partition_columns.iter().map(|column| {
        concat(&batches.iter().map(|batch| batch.column(column.index).as_ref()).collect::<Vec<_>>())
    });
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    let Numbered { group_of_row, first_rows } = number_groups(&keys)?;

    // A counting sort: `next` is where each group's next row goes.
    let mut next = vec![0u32; first_rows.len()];
    group_of_row.iter().for_each(|&group| next[group as usize] += 1);
    let mut groups = Vec::with_capacity(next.len());
    let mut start = 0;
    for (slot, &row) in next.iter_mut().zip(&first_rows) {
        let values = layout.partition_columns.iter().zip(&keys).map(|(column, array)| {
            let text = Scalar::from_array(array, row).and_then(|value| value.to_partition_text());
            text.context(|| format!("partition column `{}`", column.name))
        });
        let rows = std::mem::replace(slot, start);
        let mut key: PartitionKey = values.collect::<Result<_>>()?;
        spelling.restore(&mut key);
        groups.push(Group { key, start, rows, bytes: 0 });
        start += rows;
    }
    let batch = if group_of_row.is_sorted() {
        stored
    } else {
        let mut order = vec![0u32; group_of_row.len()];
        for (row, &group) in group_of_row.iter().enumerate() {
            order[next[group as usize] as usize] = row as u32;
            next[group as usize] += 1;
        }
        take_record_batch(&stored, &UInt32Array::from(order))?
    };
    for group in &mut groups {
        group.bytes =
            rows_weight(&batch, group.start as usize..(group.start + group.rows) as usize);
    }
    Ok(Routed { batch, groups })
}

/// Groups are numbered in the order in which they first appear.
struct Numbered {
    group_of_row: Vec<u32>,
    first_rows: Vec<usize>,
}

fn number_groups(keys: &[ArrayRef]) -> Result<Numbered> {
    if let [key] = keys
        && key.data_type() == &DataType::Utf8
    {
        // No partition value is empty, so that can stand for null.
        return Ok(number(key.as_string::<i32>().iter().map(|text| text.unwrap_or("").as_bytes())));
    }
    let fields = keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
    let rows = RowConverter::new(fields)?.convert_columns(keys)?;
    Ok(number(rows.iter().map(|row| row.data())))
}

fn number<K: Hash + Eq>(keys: impl ExactSizeIterator<Item = K>) -> Numbered {
    let mut numbered =
        Numbered { group_of_row: Vec::with_capacity(keys.len()), first_rows: Vec::new() };
    let mut groups = HashMap::new();
    for (row, key) in keys.enumerate() {
        numbered.group_of_row.push(*groups.entry(key).or_insert_with(|| {
            numbered.first_rows.push(row);
            numbered.first_rows.len() as u32 - 1
        }));
    }
    numbered
}
