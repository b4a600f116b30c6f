//! Puts changed rows in the place of old ones, copying the stretches between them whole.

use std::ops::Range;

use arrow::array::{ArrayData, Capacities, MutableArrayData, RecordBatch, make_array};
use arrow::datatypes::DataType;
use deltaic_protocol::Result;

/// What becomes of one old row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edit {
    pub row: u32,
    /// The batch and row that replace it; none when it is deleted.
    pub replacement: Option<(usize, usize)>,
}

/// `old` with `edits`, which are in row order, applied. All batches have the same columns.
pub(crate) fn splice(
    old: &RecordBatch,
    new: &[RecordBatch],
    edits: &[Edit],
) -> Result<RecordBatch> {
    if edits.is_empty() {
        return Ok(old.clone());
    }
    let runs = runs(old.num_rows(), edits);
    let rows = runs.iter().map(|(_, run)| run.len()).sum();
    let mut columns = Vec::with_capacity(old.num_columns());
    for column in 0..old.num_columns() {
        let inputs: Vec<_> =
            std::iter::once(old).chain(new).map(|batch| batch.column(column).to_data()).collect();
        let capacity = capacity(&inputs, rows);
        let mut output =
            MutableArrayData::with_capacities(inputs.iter().collect(), false, capacity);
        for (input, run) in &runs {
            output.try_extend(*input, run.start, run.end)?;
        }
        columns.push(make_array(output.freeze()));
    }
    Ok(RecordBatch::try_new(old.schema(), columns)?)
}

/// Stretches of rows to copy, from input 0 (the old rows) or a later one (the new).
fn runs(old_rows: usize, edits: &[Edit]) -> Vec<(usize, Range<usize>)> {
    let mut runs: Vec<(usize, Range<usize>)> = Vec::with_capacity(edits.len() * 2 + 1);
    let mut push = |input: usize, run: Range<usize>| match runs.last_mut() {
        _ if run.is_empty() => {}
        Some((last_input, last)) if *last_input == input && last.end == run.start => {
            last.end = run.end
        }
        _ => runs.push((input, run)),
    };
    let mut next = 0;
    for edit in edits {
        push(0, next..edit.row as usize);
        if let Some((batch, row)) = edit.replacement {
            push(batch + 1, row..row + 1);
        }
        next = edit.row as usize + 1;
    }
    push(0, next..old_rows);
    runs
}

fn capacity(inputs: &[ArrayData], rows: usize) -> Capacities {
    match inputs[0].data_type() {
        DataType::Utf8 | DataType::Binary => {
            let bytes = |input: &ArrayData| {
                let offsets = input.buffer::<i32>(0);
                (offsets[input.len()] - offsets[0]) as usize
            };
            let bytes = inputs.iter().filter(|input| !input.is_empty()).map(bytes).sum();
            Capacities::Binary(rows, Some(bytes))
        }
        _ => Capacities::Array(rows),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};

    use super::*;

    fn batch(values: &[Option<&str>]) -> RecordBatch {
        let column: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
        RecordBatch::try_from_iter_with_nullable([("v", column, true)]).unwrap()
    }

    #[test]
    fn replaced_rows_keep_their_place() {
        let old = batch(&["x", "a", "b", "c", "d", "e"].map(Some)).slice(1, 5);
        let new = [batch(&[Some("A"), None]), batch(&[Some("E")])];
        let edits = [(0, Some((0, 0))), (1, Some((0, 1))), (2, None), (4, Some((1, 0)))]
            .map(|(row, replacement)| Edit { row, replacement });
        assert_eq!(
            splice(&old, &new, &edits).unwrap(),
            batch(&[Some("A"), None, Some("d"), Some("E")])
        );
    }
}
