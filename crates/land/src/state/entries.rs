//! Entries of a state in memory.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, BinaryArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::kernels::cmp::gt_eq;
use arrow::compute::{concat_batches, filter_record_batch, max_binary, not, take_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use deltaic_protocol::Result;

use super::manifest::Binary;

/// The columns of a state file.
pub(super) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("key", DataType::Binary, false),
        Field::new("value", DataType::Binary, false),
        Field::new("time_ms", DataType::Int64, false),
    ]))
});

/// So many entries are encoded sooner than they are handed to another thread, or read back.
pub(super) const FEW_ENTRIES: usize = 64;

/// Rows of [`SCHEMA`], sorted by key, with each key once.
#[derive(Clone, Debug)]
pub(super) struct Entries(pub RecordBatch);

impl Entries {
    /// Of equal keys, the last counts.
    pub fn new(keys: BinaryArray, values: BinaryArray, time_ms: i64) -> Result<Self> {
        let times = Int64Array::from_value(time_ms, keys.len());
        let columns = vec![Arc::new(keys) as _, Arc::new(values) as _, Arc::new(times) as _];
        Self::of_rows(&RecordBatch::try_new(SCHEMA.clone(), columns)?)
    }

    /// The entries of all `parts`, which are given oldest first.
    pub fn merge(parts: &[Self]) -> Result<Self> {
        Self::of_rows(&concat_batches(&SCHEMA, parts.iter().map(|part| &part.0))?)
    }

    fn of_rows(rows: &RecordBatch) -> Result<Self> {
        let keys = rows.column(0).as_binary::<i32>();
        // The sort is stable, so the last of equal keys comes first, and is the one that stays.
        let mut order: Vec<u32> = (0..rows.num_rows() as u32).rev().collect();
        order.sort_by_key(|row| keys.value(*row as usize));
        order.dedup_by_key(|row| keys.value(*row as usize));
        Ok(Self(take_record_batch(rows, &UInt32Array::from(order))?))
    }

    pub fn len(&self) -> usize {
        self.0.num_rows()
    }

    pub fn keys(&self) -> &BinaryArray {
        self.0.column(0).as_binary()
    }

    pub fn values(&self) -> &BinaryArray {
        self.0.column(1).as_binary()
    }

    pub fn times(&self) -> &Int64Array {
        self.0.column(2).as_primitive::<Int64Type>()
    }

    pub fn last_key(&self) -> Option<&[u8]> {
        self.len().checked_sub(1).map(|last| self.keys().value(last))
    }

    pub fn greatest_value(&self) -> Option<Binary> {
        max_binary(self.values()).map(|value| Binary(value.to_vec()))
    }

    /// How many entries have `key` or a lesser one.
    pub fn count_up_to(&self, key: &[u8]) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.keys().value(middle) <= key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    pub fn value_of(&self, key: &[u8]) -> Option<&[u8]> {
        let row = self.count_up_to(key).checked_sub(1)?;
        (self.keys().value(row) == key).then(|| self.values().value(row))
    }

    /// Takes out the first `count` entries.
    pub fn take_first(&mut self, count: usize) -> Self {
        let first = self.0.slice(0, count);
        self.0 = self.0.slice(count, self.len() - count);
        Self(first)
    }

    pub fn with_values_from(&self, value: &[u8]) -> Result<Self> {
        let stays = gt_eq(self.values(), &BinaryArray::new_scalar(value))?;
        Ok(Self(filter_record_batch(&self.0, &stays)?))
    }

    /// Drops the entries from before `time_ms`, and returns the greatest of their values.
    pub fn forget_before(&mut self, time_ms: i64) -> Result<Option<Binary>> {
        let stays = gt_eq(self.times(), &Int64Array::new_scalar(time_ms))?;
        let forgotten = Self(filter_record_batch(&self.0, &not(&stays)?)?);
        self.0 = filter_record_batch(&self.0, &stays)?;
        Ok(forgotten.greatest_value())
    }
}
