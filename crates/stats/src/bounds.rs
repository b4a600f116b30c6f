//! What a pruner needs to know of the containers that it chooses among.

use arrow::array::{ArrayRef, Int64Array};
use deltaic_protocol::StatsColumn;

/// Statistics of some containers of rows: files, row groups or pages.
pub trait Bounds {
    /// The number of containers, which is the length of every array given.
    fn count(&self) -> usize;

    /// What is known of a data column.
    fn column(&self, column: &StatsColumn) -> ColumnBounds;

    /// The value that a partition column has in all rows of each container, if that is known.
    fn partition_values(&self, _column: &StatsColumn) -> Option<ArrayRef> {
        None
    }
}

/// One column's statistics, an entry for each container. `None` and null both mean unknown.
#[derive(Debug, Clone, Default)]
pub struct ColumnBounds {
    /// No value is below this. It has the column's type or a narrower one; for strings it may be binary.
    pub min: Option<ArrayRef>,
    /// No value is above this.
    pub max: Option<ArrayRef>,
    /// Trusted only where it is 0 or the number of rows, so deletion vectors do not spoil it.
    pub null_counts: Option<Int64Array>,
    /// The number of rows, deleted ones included.
    pub row_counts: Option<Int64Array>,
    /// Whether there may be NaNs that `max` leaves out, as in Parquet's own statistics.
    pub may_hide_nan: bool,
    /// Where this is 0 there is none, even so.
    pub nan_counts: Option<Int64Array>,
}
