//! The columns that exist only while changes are worked on, and small tools for batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field as ArrowField, Schema};
use deltaic_protocol::{Field, Result, ResultExt, err, same_name};
use deltaic_write::cast_lossless;

const PREFIX: &str = "__deltaic_";

/// The number of a change's `Shape`.
pub(crate) const SHAPE: &str = "__deltaic_shape";
/// What the two halves of a key change have in common.
pub(crate) const LINK: &str = "__deltaic_link";
/// The value of an op column that lies inside a struct.
pub(crate) const OP: &str = "__deltaic_op";
pub(crate) const KEY: &str = "__deltaic_key";
pub(crate) const POSITION: &str = "__deltaic_position";
/// How many records came before.
pub(crate) const ORDINAL: &str = "__deltaic_ordinal";
/// What the merge is to do with a row.
pub(crate) const ACTION: &str = "__deltaic_action";

/// The position from which a version of a row holds.
pub(crate) const START_AT: &str = "__START_AT";
/// The position of the change that ended it, if one has.
pub(crate) const END_AT: &str = "__END_AT";

/// The value of an ordering column.
pub(crate) fn order(number: usize) -> String {
    format!("{PREFIX}order_{number}")
}

/// The value that a key column had before an update.
pub(crate) fn old_key(number: usize) -> String {
    format!("{PREFIX}old_{number}")
}

/// Why a source row has no value for a column.
pub(crate) fn hold(number: usize) -> String {
    format!("{PREFIX}hold_{number}")
}

/// In any letter case, since [`find`] would take such a column for one of ours.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

/// Whether the table fills the column in.
pub(crate) fn is_computed(field: &Field) -> bool {
    field.generation_expression().is_some() || field.identity().is_some()
}

/// A batch of nullable columns.
pub(crate) fn batch_of(columns: Vec<(String, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let field = |(name, array): (String, ArrayRef)| {
        (ArrowField::new(name, array.data_type().clone(), true), array)
    };
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().map(field).unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

pub(crate) fn named(batch: &RecordBatch) -> impl Iterator<Item = (String, ArrayRef)> + '_ {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().clone());
    names.zip(batch.columns().iter().cloned())
}

/// The column of this name, in any letter case.
pub(crate) fn find<'a>(batch: &'a RecordBatch, name: &str) -> Option<&'a ArrayRef> {
    let fields = batch.schema_ref().fields();
    Some(batch.column(fields.iter().position(|field| same_name(field.name(), name))?))
}

pub(crate) fn require<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    find(batch, name).ok_or_else(|| err!(Internal, "the changes lost their column `{name}`"))
}

/// The values for a column of the table, which are null if the batch lacks it.
pub(crate) fn values_for(batch: &RecordBatch, field: &Field) -> Result<ArrayRef> {
    match find(batch, &field.name) {
        Some(values) => {
            cast_lossless(values, &field.data_type).context(|| format!("column `{}`", field.name))
        }
        None => Ok(new_null_array(&field.data_type.to_arrow(), batch.num_rows())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_would_be_taken_for_a_hidden_one_is_hidden() {
        assert!(is_hidden(KEY) && is_hidden("__DELTAIC_KEY"));
        assert!(!is_hidden(START_AT) && !is_hidden("id") && !is_hidden("__deltaicé"));
    }
}
