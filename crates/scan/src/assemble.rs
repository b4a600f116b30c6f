//! Adds to decoded batches the columns that the file does not hold.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, StringArray,
    TimestampMicrosecondArray, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use deltaic_protocol::calendar::Zone;
use deltaic_protocol::{Field, Result, ResultExt, TableConfig, bail, err};

use crate::sources::{ColumnOrigin, ColumnSources};
use crate::task::FileTask;

/// The positions in a file of the rows that a decoder yields.
pub(crate) struct Positions {
    /// The position of the row group's first row.
    first: u64,
    selected: Option<BooleanBuffer>,
    /// How many rows of the row group are behind us.
    passed: usize,
}

impl Positions {
    pub fn new(first: u64, selected: Option<BooleanBuffer>) -> Self {
        Self { first, selected, passed: 0 }
    }

    fn next(&mut self, count: usize) -> Int64Array {
        let start = self.first as i64 + self.passed as i64;
        let mut positions = Vec::with_capacity(count);
        match &self.selected {
            None => positions.extend(start..start + count as i64),
            Some(selected) => {
                let rest = selected.slice(self.passed, selected.len() - self.passed);
                positions.extend(rest.set_indices().take(count).map(|row| start + row as i64));
            }
        }
        self.passed += positions.last().map_or(0, |last| (last - start + 1) as usize);
        positions.into()
    }
}

/// Turns the batches of one row group into batches of the columns in `sources`.
pub(crate) struct Assembler {
    sources: Arc<ColumnSources>,
    task: Arc<FileTask>,
    positions: Positions,
    /// For each column that is constant in the file, its value repeated for the longest batch yet.
    constants: Vec<Option<ArrayRef>>,
}

impl Assembler {
    pub fn new(
        sources: Arc<ColumnSources>,
        task: Arc<FileTask>,
        positions: Positions,
    ) -> Result<Self> {
        let constants = sources.origins.iter().map(|origin| constant(origin, &task));
        Ok(Self { constants: constants.collect::<Result<_>>()?, sources, task, positions })
    }

    pub fn assemble(&mut self, stored: &RecordBatch) -> Result<RecordBatch> {
        let rows = stored.num_rows();
        let mut positions = None;
        let mut positions = || positions.get_or_insert_with(|| self.positions.next(rows)).clone();
        let mut columns = Vec::with_capacity(self.constants.len());
        for (origin, constant) in self.sources.origins.iter().zip(&mut self.constants) {
            let constant = constant.as_mut().map(|value| repeat(value, rows)).transpose()?;
            columns.push(match (origin, constant) {
                (ColumnOrigin::RowCommitVersion(place), Some(default)) => {
                    prefer(stored, *place, default)
                }
                (_, Some(constant)) => constant,
                (ColumnOrigin::Stored(place) | ColumnOrigin::ChangeType(place), _) => {
                    stored.column(*place).clone()
                }
                (ColumnOrigin::RowId(place), _) => {
                    let default = match self.task.base_row_id {
                        Some(base) => Arc::new(
                            positions().unary::<_, Int64Type>(|row| base.wrapping_add(row)),
                        ),
                        None => new_null_array(&ArrowType::Int64, rows),
                    };
                    prefer(stored, *place, default)
                }
                _ => Arc::new(positions()),
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.sources.schema.clone(), columns, &options)
            .map_err(|cause| err!(Corrupt, "{}: {cause}", self.task.path))
    }
}

/// The one value of a column in all of a task's rows, if it has one.
fn constant(origin: &ColumnOrigin, task: &FileTask) -> Result<Option<ArrayRef>> {
    Ok(Some(match (origin, &task.change) {
        (ColumnOrigin::Stored(_) | ColumnOrigin::RowIndex | ColumnOrigin::RowId(_), _) => {
            return Ok(None);
        }
        (ColumnOrigin::Partition(field, zone), _) => partition_value(task, field, *zone, 1)?,
        (ColumnOrigin::RowCommitVersion(_), _) => {
            Arc::new(Int64Array::from(vec![task.default_row_commit_version]))
        }
        (_, None) => bail!(InvalidInput, "only the change feed has the columns of a change"),
        (ColumnOrigin::ChangeType(_), Some(change)) => match change.change_type {
            Some(change_type) => Arc::new(StringArray::from(vec![change_type.as_str()])),
            None => return Ok(None),
        },
        (ColumnOrigin::CommitVersion, Some(change)) => {
            Arc::new(Int64Array::from(vec![change.version as i64]))
        }
        (ColumnOrigin::CommitTimestamp, Some(change)) => Arc::new(
            TimestampMicrosecondArray::from(vec![change.timestamp_ms.saturating_mul(1000)])
                .with_timezone("UTC"),
        ),
    }))
}

/// A task's value of a partition column, repeated.
pub(crate) fn partition_value(
    task: &FileTask,
    field: &Field,
    zone: Zone,
    rows: usize,
) -> Result<ArrayRef> {
    let value = TableConfig::partition_value_in(field, &task.partition_values, zone)
        .context(|| &task.path)?;
    Ok(value.to_array(&field.data_type, rows))
}

fn repeat(value: &mut ArrayRef, rows: usize) -> Result<ArrayRef> {
    if value.len() < rows {
        *value = take(value, &UInt32Array::from(vec![0; rows]), None)?;
    }
    Ok(value.slice(0, rows))
}

/// The materialised value of each row where the file has one, else the default.
fn prefer(stored: &RecordBatch, place: Option<usize>, default: ArrayRef) -> ArrayRef {
    match place.map(|place| stored.column(place)) {
        Some(kept) if kept.null_count() == 0 => kept.clone(),
        Some(kept) if kept.null_count() < kept.len() => {
            let pairs =
                kept.as_primitive::<Int64Type>().iter().zip(default.as_primitive::<Int64Type>());
            Arc::new(pairs.map(|(kept, default)| kept.or(default)).collect::<Int64Array>())
        }
        _ => default,
    }
}
