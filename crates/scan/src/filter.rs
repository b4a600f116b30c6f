//! Evaluates a predicate on the rows of a row group, ahead of decoding the other columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Int32Type};
use deltaic_expr::Bound;
use deltaic_format::reader::Decoding;
use deltaic_protocol::Result;

use crate::assemble::Assembler;
use crate::sources::ColumnSources;

/// A predicate and the columns that it names.
pub(crate) struct Filter {
    pub predicate: Bound,
    pub sources: Arc<ColumnSources>,
}

impl Filter {
    /// One bit for each decoded row: whether the predicate is true of it.
    pub fn matches(&self, decoding: Decoding, mut assembler: Assembler) -> Result<BooleanBuffer> {
        let mut matches = BooleanBufferBuilder::new(0);
        for batch in decoding {
            matches.append_buffer(self.predicate.matches(&assembler.assemble(&batch?)?)?.values());
        }
        Ok(matches.finish())
    }

    /// [`Self::matches`] for one string column that is decoded as a dictionary: each distinct
    /// value is tested once.
    pub fn matches_dictionary(&self, decoding: Decoding) -> Result<BooleanBuffer> {
        let mut matches = BooleanBufferBuilder::new(0);
        let mut tested: Option<(ArrayRef, Option<Vec<bool>>)> = None;
        for batch in decoding {
            let batch = batch?;
            let column = batch.column(0).as_dictionary::<Int32Type>();
            tested.take_if(|(values, _)| !values.to_data().ptr_eq(&column.values().to_data()));
            let (_, verdicts) = tested
                .get_or_insert_with(|| (column.values().clone(), self.verdicts(column.values())));
            let Some(verdicts) = verdicts else {
                matches.append_buffer(&self.test(cast(column, &DataType::Utf8)?)?);
                continue;
            };
            let keys = column.keys().values();
            let of_key = |row: usize| verdicts.get(keys[row] as usize).copied().unwrap_or(false);
            let found = BooleanBuffer::collect_bool(keys.len(), of_key);
            matches.append_buffer(&match (column.nulls(), verdicts.last()) {
                (None, _) => found,
                (Some(valid), Some(true)) => &found | &!valid.inner(),
                (Some(valid), _) => &found & valid.inner(),
            });
        }
        Ok(matches.finish())
    }

    /// The answer for each value, and last for null. A failure is not reported here, since the
    /// value that causes it may be in no selected row.
    fn verdicts(&self, values: &ArrayRef) -> Option<Vec<bool>> {
        let with_null = concat(&[values, &new_null_array(&DataType::Utf8, 1)]).ok()?;
        Some(self.test(with_null).ok()?.iter().collect())
    }

    fn test(&self, column: ArrayRef) -> Result<BooleanBuffer> {
        let name = self.sources.schema.field(0).name();
        let batch = RecordBatch::try_from_iter_with_nullable([(name, column, true)])?;
        Ok(self.predicate.matches(&batch)?.values().clone())
    }
}

/// Narrows `selected` by `matches`, which has one bit for each selected row.
pub(crate) fn narrow(selected: Option<&BooleanBuffer>, matches: BooleanBuffer) -> BooleanBuffer {
    let Some(selected) = selected else { return matches };
    let mut narrowed = BooleanBufferBuilder::new(selected.len());
    let mut used = 0;
    for (start, end) in selected.set_slices() {
        narrowed.append_n(start - narrowed.len(), false);
        narrowed.append_buffer(&matches.slice(used, end - start));
        used += end - start;
    }
    narrowed.append_n(selected.len() - narrowed.len(), false);
    narrowed.finish()
}
