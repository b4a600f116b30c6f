//! What the values of an op column mean.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use deltaic_protocol::{Result, bail};

const UPSERTS: [&str; 9] =
    ["i", "u", "c", "r", "insert", "update", "upsert", "create", "update_postimage"];
/// A preimage counts as a delete, so that an update of the key leaves no row under the old one.
const DELETES: [&str; 3] = ["d", "delete", "update_preimage"];

/// Whether each change is a delete. `first_row` counts the changes before these.
pub(super) fn deletes(ops: &ArrayRef, column: &str, first_row: u64) -> Result<BooleanArray> {
    let ops = cast(ops, &DataType::Utf8)?;
    let ops = ops.as_string::<i32>();
    let mut deletes = Vec::with_capacity(ops.len());
    for (number, op) in (first_row + 1..).zip(ops) {
        let is_one_of = |known: &[&str]| {
            op.is_some_and(|op| known.iter().any(|known| known.eq_ignore_ascii_case(op)))
        };
        let delete = is_one_of(&DELETES);
        if !delete && !is_one_of(&UPSERTS) {
            let found = op.map_or("no value".to_owned(), |op| {
                format!("{:?}", op.chars().take(40).collect::<String>())
            });
            bail!(
                InvalidData,
                "change {number} has {found} in the op column `{column}`; \
                 use I, U or D; insert, update or delete; Debezium's c, r, u or d; or a change feed's types"
            );
        }
        deletes.push(delete);
    }
    Ok(deletes.into())
}
