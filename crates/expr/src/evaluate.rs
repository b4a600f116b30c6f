//! Runs a typed tree over record batches.
//!
//! Operands of `CASE`, `coalesce`, `AND` and `OR` that could fail see only the rows that reach
//! them, so `b <> 0 AND a / b > 1` never divides by zero.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_empty_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and_kleene, interleave, is_null, not, or_kleene, take};
use deltaic_protocol::{ColumnPath, DataType, Result, ResultExt, err};

use crate::arrays::{expand, rows_equal_to, struct_field};
use crate::compare::compare;
use crate::node::{Node, Op};

/// Where columns come from: a batch, or the partition values of some files.
type ColumnSource<'a> = &'a dyn Fn(&ColumnPath) -> Result<ArrayRef>;

/// The rows being computed: all of the source's, or those selected.
#[derive(Clone)]
struct ActiveRows<'a> {
    source: ColumnSource<'a>,
    selection: Option<UInt32Array>,
    count: usize,
}

impl ActiveRows<'_> {
    /// Those at `positions`, which ascend.
    fn subset(&self, positions: &[u32]) -> Self {
        if positions.len() == self.count {
            return self.clone();
        }
        let selection = match &self.selection {
            Some(outer) => positions.iter().map(|at| outer.value(*at as usize)).collect(),
            None => positions.to_vec(),
        };
        Self { source: self.source, selection: Some(selection.into()), count: positions.len() }
    }
}

impl Node {
    /// Computes a value for each row, finding columns by name.
    pub(crate) fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.evaluate_with(&|column| read_column(batch, column), batch.num_rows())
    }

    /// Computes the one value of a tree that reads no column.
    pub(crate) fn evaluate_constant(&self) -> Result<ArrayRef> {
        self.evaluate_with(&|column| Err(err!(InvalidInput, "{column} is not a constant")), 1)
    }

    /// Computes `rows` values, asking `source` for the columns.
    pub fn evaluate_with(
        &self,
        source: &dyn Fn(&ColumnPath) -> Result<ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef> {
        match rows {
            0 => Ok(new_empty_array(&self.data_type.to_arrow())),
            count => self.each(&ActiveRows { source, selection: None, count }),
        }
    }

    /// One value for each row.
    fn each(&self, rows: &ActiveRows) -> Result<ArrayRef> {
        expand(self.values(rows)?, rows.count)
    }

    /// One value for each row, or a single one for all.
    fn values(&self, rows: &ActiveRows) -> Result<ArrayRef> {
        match &self.op {
            Op::Column(column) => select(column, &self.data_type, rows),
            Op::Constant(value) => Ok(value.clone()),
            Op::And => self.connect(rows, false),
            Op::Or => self.connect(rows, true),
            Op::Case | Op::Coalesce => self.choose(rows),
            _ => {
                let mut args = Vec::with_capacity(self.args.len());
                for arg in &self.args {
                    args.push(arg.values(rows)?);
                }
                self.apply(&args)
            }
        }
    }

    fn apply(&self, args: &[ArrayRef]) -> Result<ArrayRef> {
        Ok(Arc::new(match &self.op {
            Op::Not => not(args[0].as_boolean())?,
            Op::IsNull => is_null(&args[0])?,
            Op::Compare(op) => compare(*op, &args[0], &args[1])?,
            Op::In(set) => set.contains(&args[0])?,
            Op::Call(function) => return function.apply(args),
            other => return Err(err!(Internal, "{other:?} is not a function of its arguments")),
        }))
    }

    /// `OR` when the `decisive` value is true, `AND` when it is false.
    fn connect(&self, rows: &ActiveRows, decisive: bool) -> Result<ArrayRef> {
        let mut result = BooleanArray::from(vec![!decisive; rows.count]);
        for arg in &self.args {
            let decided = rows_equal_to(&result, decisive);
            let open = rows.count - decided.count_set_bits();
            if open == 0 {
                break;
            }
            let operand = if arg.fallible && open < rows.count {
                let positions: Vec<u32> = (!&decided).set_indices_u32().collect();
                scatter(&arg.each(&rows.subset(&positions))?, &positions, rows.count)?
            } else {
                arg.each(rows)?
            };
            let combine = if decisive { or_kleene } else { and_kleene };
            result = combine(&result, operand.as_boolean())?;
        }
        Ok(Arc::new(result))
    }

    /// `CASE` and `coalesce`: each branch takes some of the rows that the earlier ones left.
    fn choose(&self, rows: &ActiveRows) -> Result<ArrayRef> {
        let mut open: Vec<u32> = (0..rows.count as u32).collect();
        let mut pieces = Vec::new();
        let mut origins = vec![(0, 0); rows.count];
        let mut record = |positions: &[u32], piece: ArrayRef| {
            for (index, position) in positions.iter().enumerate() {
                origins[*position as usize] =
                    (pieces.len(), if piece.len() == 1 { 0 } else { index });
            }
            pieces.push(piece);
        };
        for branch in self.args.chunks(if matches!(self.op, Op::Case) { 2 } else { 1 }) {
            let first = branch[0].each(&rows.subset(&open))?;
            let taken = if let [_, result] = branch {
                let taken = rows_equal_to(first.as_boolean(), true);
                let positions = pick(&open, &taken);
                if !positions.is_empty() {
                    record(&positions, result.values(&rows.subset(&positions))?);
                }
                taken
            } else {
                record(&open, first.clone());
                first
                    .logical_nulls()
                    .map_or(BooleanBuffer::new_set(open.len()), |nulls| nulls.into_inner())
            };
            open = pick(&open, &!&taken);
            if open.is_empty() {
                break;
            }
        }
        Ok(interleave(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &origins)?)
    }
}

fn pick(positions: &[u32], chosen: &BooleanBuffer) -> Vec<u32> {
    chosen.set_indices().map(|index| positions[index]).collect()
}

/// Puts `values` at `positions` among `count` nulls.
fn scatter(values: &ArrayRef, positions: &[u32], count: usize) -> Result<ArrayRef> {
    let mut indices = vec![None; count];
    for (index, position) in (0..).zip(positions) {
        indices[*position as usize] = Some(index);
    }
    Ok(take(values, &UInt32Array::from(indices), None)?)
}

fn select(column: &ColumnPath, data_type: &DataType, rows: &ActiveRows) -> Result<ArrayRef> {
    let mut array = (rows.source)(column)?;
    if let Some(selection) = &rows.selection {
        array = take(&array, selection, None)?;
    }
    crate::cast(&array, data_type).context(|| format!("column {column}"))
}

fn read_column(batch: &RecordBatch, column: &ColumnPath) -> Result<ArrayRef> {
    let missing = || err!(Internal, "the rows given to an expression lack its column {column}");
    let (first, rest) = column.parts().split_first().ok_or_else(missing)?;
    let mut array = batch.column_by_name(first).ok_or_else(missing)?.clone();
    for name in rest {
        array = struct_field(&array, name).ok_or_else(missing)??;
    }
    Ok(array)
}
