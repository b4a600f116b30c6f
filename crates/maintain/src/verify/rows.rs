//! Reads a file's rows, and holds its statistics and deletion vector to them.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_comparator};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{Float32Type, Float64Type};
use deltaic_expr::{Comparison, Expr};
use deltaic_format::deletion_vector;
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, ColumnPath, DataType, Result, Scalar, StatsColumn, TableConfig, err};
use deltaic_scan::{FileTask, Scanner};
use deltaic_stats::Pruner;
use deltaic_storage::TableStore;
use futures::StreamExt;
use serde_json::Value;

use super::report::{Place, Rule, Verification};
use crate::scanning::scanner;

pub(super) struct RowChecker {
    store: TableStore,
    config: Arc<TableConfig>,
    scanner: Scanner,
    leaves: Arc<[StatsColumn]>,
}

/// What the live rows of one column hold.
#[derive(Clone, Default)]
struct ColumnFacts {
    nulls: u64,
    has_nan: bool,
    /// The least and the greatest value that is not NaN, each as an array of one.
    extremes: [Option<ArrayRef>; 2],
}

impl RowChecker {
    pub fn new(snapshot: &Snapshot) -> Result<Self> {
        let (store, config) = (snapshot.store().clone(), snapshot.config().clone());
        let scanner = scanner(&store, store.context(), &config, None)?;
        Ok(Self { store, leaves: config.leaf_columns().into(), config, scanner })
    }

    pub async fn check(&self, at: Place<'_>, add: &Add, report: &mut Verification) -> Result<()> {
        let task = FileTask::from(add);
        let stored = self.scanner.physical_rows(&task).await;
        let Some(stored) = report.read(at, Rule::Unreadable, stored)? else { return Ok(()) };
        if let Some(stated) = add.num_records().filter(|&stated| stated != stored) {
            let message = format!("it has {stored} rows, but numRecords is {stated}");
            report.add(at, Rule::Statistics, message);
        }
        if let Some(vector) = &add.deletion_vector {
            let deleted = deletion_vector::read(&self.store, vector).await;
            let Some(deleted) = report.read(at, Rule::DeletionVector, deleted)? else {
                return Ok(());
            };
            if let Some(last) = deleted.max().filter(|&last| last >= stored) {
                report.add(at, Rule::DeletionVector, format!("it deletes row {last} of {stored}"));
                return Ok(());
            }
        }

        let mut seen = vec![ColumnFacts::default(); self.leaves.len()];
        let mut rows = 0;
        let mut batches = self.scanner.read_file(task);
        while let Some(batch) = batches.next().await {
            let Some(batch) = report.read(at, Rule::Unreadable, batch)? else { return Ok(()) };
            rows += batch.num_rows() as u64;
            let leaves = self.leaves.clone();
            seen = self.store.context().cpu(move || note_values(&batch, &leaves, seen)).await??;
        }
        report.rows += rows;
        let Some(Ok(stats)) = add.stats.as_deref().map(serde_json::from_str::<Value>) else {
            return Ok(());
        };
        let file = FileStatistics { add, stats, config: &self.config, rows, stored };
        for (leaf, seen) in self.leaves.iter().zip(&seen) {
            for fault in file.faults(leaf, seen)? {
                report.add(at, Rule::Statistics, format!("column {}: {fault}", leaf.logical));
            }
        }
        Ok(())
    }
}

/// A file's statistics, beside its true numbers of live and stored rows.
struct FileStatistics<'a> {
    add: &'a Add,
    stats: Value,
    config: &'a TableConfig,
    rows: u64,
    stored: u64,
}

impl FileStatistics<'_> {
    fn get(&self, kind: &str, leaf: &StatsColumn) -> Option<&Value> {
        let value =
            leaf.physical.parts().iter().try_fold(self.stats.get(kind)?, |at, name| at.get(name));
        value.filter(|value| !value.is_null())
    }

    fn faults(&self, leaf: &StatsColumn, seen: &ColumnFacts) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        let is_exact = self.stats["tightBounds"] != false && self.rows == self.stored;
        if let Some(stated) = self.get("nullCount", leaf).and_then(Value::as_u64) {
            let is_true = match stated {
                _ if is_exact => stated == seen.nulls,
                0 => seen.nulls == 0,
                _ => stated < self.stored || seen.nulls == self.rows,
            };
            if !is_true {
                faults.push(format!("{} rows are null, but nullCount is {stated}", seen.nulls));
            }
        }
        if self.config.resolve(&leaf.logical)?.field.collation().is_some() {
            return Ok(faults);
        }
        if seen.has_nan && self.get("nanCount", leaf).is_some_and(|stated| stated == 0) {
            faults.push("a row is NaN, but nanCount is 0".to_owned());
        }
        // A float `>=` anything might be a NaN, so no maximum rules that search out.
        let is_float = matches!(leaf.data_type, DataType::Float | DataType::Double);
        let upwards = if is_float { Comparison::Eq } else { Comparison::GtEq };
        let ends = [("minValues", Comparison::LtEq), ("maxValues", upwards)];
        for ((kind, comparison), extreme) in ends.into_iter().zip(&seen.extremes) {
            let (Some(stated), Some(extreme)) = (self.get(kind, leaf), extreme) else { continue };
            let value = Scalar::from_array(extreme, 0)?;
            let is_loose =
                is_exact && integer(&value).zip(stated.as_i64()).is_some_and(|(a, b)| a != b);
            // A bound is wrong if it would hide this row from a reader, who allows for cut values.
            let value = Expr::literal(value);
            let search = Expr::column(leaf.logical.clone()).compare(comparison, value.clone());
            if is_loose || !Pruner::new(&search, self.config)?.keep_file(self.add)? {
                faults.push(format!("the rows reach {value}, but {kind} has {stated}"));
            }
        }
        Ok(faults)
    }
}

fn integer(value: &Scalar) -> Option<i64> {
    match *value {
        Scalar::Byte(value) => Some(value.into()),
        Scalar::Short(value) => Some(value.into()),
        Scalar::Integer(value) => Some(value.into()),
        Scalar::Long(value) => Some(value),
        _ => None,
    }
}

fn note_values(
    batch: &RecordBatch,
    leaves: &[StatsColumn],
    mut all: Vec<ColumnFacts>,
) -> Result<Vec<ColumnFacts>> {
    for (leaf, seen) in leaves.iter().zip(&mut all) {
        let (values, nulls) = column(batch, &leaf.logical)?;
        seen.nulls += nulls.as_ref().map_or(0, NullBuffer::null_count) as u64;
        if leaf.data_type.is_nested()
            || matches!(leaf.data_type, DataType::Variant | DataType::Void)
        {
            continue;
        }
        let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        seen.has_nan |= (0..values.len()).any(|row| is_nan(values, row) && is_valid(row));
        let counts = |row: &usize| is_valid(*row) && !is_nan(values, *row);
        let order = make_comparator(values, values, SortOptions::default())?;
        for (extreme, beyond) in seen.extremes.iter_mut().zip([Ordering::Less, Ordering::Greater]) {
            let further = |best, row| if order(row, best) == beyond { row } else { best };
            let Some(row) = (0..values.len()).filter(counts).reduce(further) else { continue };
            let found = take(values, &arrow::array::UInt64Array::from(vec![row as u64]), None)?;
            let is_further = match extreme {
                Some(known) => {
                    make_comparator(&found, known, SortOptions::default())?(0, 0) == beyond
                }
                None => true,
            };
            if is_further {
                *extreme = Some(found);
            }
        }
    }
    Ok(all)
}

/// A leaf's values, and the rows in which it or a struct around it is null.
fn column<'a>(
    batch: &'a RecordBatch,
    path: &ColumnPath,
) -> Result<(&'a ArrayRef, Option<NullBuffer>)> {
    let (mut found, mut nulls): (Option<&ArrayRef>, _) = (None, None);
    for name in path.parts() {
        found = match found {
            None => batch.column_by_name(name),
            Some(parent) => parent.as_struct_opt().and_then(|parent| parent.column_by_name(name)),
        };
        let Some(column) = found else { break };
        nulls = NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref());
    }
    Ok((found.ok_or_else(|| err!(Internal, "the scan has no column {path}"))?, nulls))
}

fn is_nan(values: &ArrayRef, row: usize) -> bool {
    values.as_primitive_opt::<Float64Type>().is_some_and(|values| values.value(row).is_nan())
        || values.as_primitive_opt::<Float32Type>().is_some_and(|values| values.value(row).is_nan())
}
