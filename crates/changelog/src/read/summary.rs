//! What must be known of all the changes before any of them is resolved.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use deltaic_protocol::Result;
use hashbrown::HashSet;

use super::shape::{Producer, Shape};

/// A change that takes away all rows.
#[derive(Clone, Debug)]
pub(crate) struct Truncate {
    pub position: Vec<u8>,
    pub ordinal: u64,
    /// The values of its ordering columns.
    pub bound: Vec<ArrayRef>,
}

/// What is known of all the changes so far.
#[derive(Default)]
pub(crate) struct Summary {
    /// The records that were read.
    pub records: u64,
    /// By their numbers. Some may belong to records that were rejected.
    pub shapes: Vec<Arc<Shape>>,
    /// The numbers of those that changes have, as first seen.
    pub used_shapes: Vec<usize>,
    pub truncates: Vec<Truncate>,
    /// The least position, if the changes have any.
    pub least: Option<Vec<u8>>,
    /// The links of the changes that take cells from the row of another key.
    pub wanted_links: HashSet<i64>,
    /// The link of the last change, if that is a delete and may be half of a key change.
    pub last_delete: Option<i64>,
    /// Whether row history has only the count of changes for their positions.
    pub counts_arrivals: bool,
    /// With row history, the type of each ordering column.
    pub order_types: Vec<DataType>,
    is_used: HashSet<usize>,
}

impl Summary {
    pub(super) fn see(&mut self, shape: i32, position: &[u8]) {
        if self.is_used.insert(shape as usize) {
            self.used_shapes.push(shape as usize);
        }
        if !position.is_empty() && self.least.as_deref().is_none_or(|least| position < least) {
            self.least = Some(position.to_vec());
        }
    }

    pub(super) fn see_truncate(
        &mut self,
        position: &[u8],
        ordinal: u64,
        orders: &[ArrayRef],
        row: usize,
    ) -> Result<()> {
        // A slice would keep the whole batch in memory.
        let row = UInt32Array::from(vec![row as u32]);
        let bound = orders.iter().map(|own| take(own, &row, None)).collect::<Result<_, _>>()?;
        self.truncates.push(Truncate { position: position.to_vec(), ordinal, bound });
        self.last_delete = None;
        Ok(())
    }

    /// Text that only ever holds integers counts as those.
    pub(super) fn see_orders(&mut self, orders: &[ArrayRef]) {
        self.order_types.resize(orders.len(), DataType::Int64);
        for (known, values) in self.order_types.iter_mut().zip(orders) {
            let is_integer =
                |text: &str| text.parse::<i64>().is_ok_and(|own| own.to_string() == text);
            let texts = values.as_string_opt::<i32>();
            if !values.data_type().is_null()
                && !texts.is_some_and(|own| own.iter().flatten().all(is_integer))
            {
                *known = values.data_type().clone();
            }
        }
    }

    /// Whether this producer wrote any change.
    pub fn has(&self, producer: Producer) -> bool {
        self.shapes().any(|shape| shape.producer == producer)
    }

    /// The shapes that changes have, as first seen.
    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.used_shapes.iter().map(|&number| &*self.shapes[number])
    }
}
