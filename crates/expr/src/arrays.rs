//! Small steps on Arrow arrays. Throughout the crate, an array of length 1 stands for every row.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{nullif, take};
use deltaic_protocol::Result;

/// An array as an operand of Arrow's kernels, where one of length 1 stands for every row.
pub(crate) struct Broadcast<'a>(pub &'a ArrayRef);

impl Datum for Broadcast<'_> {
    fn get(&self) -> (&dyn Array, bool) {
        (self.0, self.0.len() == 1)
    }
}

/// Repeats an array of length 1 to `rows`.
pub(crate) fn expand(array: ArrayRef, rows: usize) -> Result<ArrayRef> {
    if array.len() == rows {
        Ok(array)
    } else {
        Ok(take(&array, &UInt32Array::from(vec![0; rows]), None)?)
    }
}

/// The number of rows that arguments of that length, or of length 1, stand for.
pub(crate) fn row_count(args: &[ArrayRef]) -> usize {
    args.iter().map(|arg| arg.len()).find(|length| *length != 1).unwrap_or(1)
}

/// The rows that are not null and hold `value`.
pub fn rows_equal_to(array: &BooleanArray, value: bool) -> BooleanBuffer {
    let equal = if value { array.values().clone() } else { !array.values() };
    array.nulls().map_or(equal.clone(), |nulls| nulls.inner() & &equal)
}

/// A field of a struct array, null wherever the struct is. `None` if there is no such field.
pub fn struct_field(parent: &ArrayRef, name: &str) -> Option<Result<ArrayRef>> {
    let child = parent.as_struct_opt()?.column_by_name(name)?;
    Some(with_nulls_of(parent, child))
}

/// The `child` of a struct array, null wherever the struct is.
pub(crate) fn with_nulls_of(parent: &ArrayRef, child: &ArrayRef) -> Result<ArrayRef> {
    match parent.nulls() {
        Some(nulls) if nulls.null_count() > 0 && !child.data_type().is_null() => {
            Ok(nullif(child, &BooleanArray::new(!nulls.inner(), None))?)
        }
        _ => Ok(child.clone()),
    }
}
