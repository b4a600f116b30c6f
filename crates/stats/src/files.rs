//! The bounds of data files, from the log: partition values, and statistics as JSON or as structs.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, StructArray, UInt32Array, new_empty_array};
use arrow::compute::{concat, take};
use deltaic_expr::cast;
use deltaic_protocol::{ColumnPath, DataType, Result, ResultExt, Scalar, StatsColumn, same_name};
use foldhash::{HashMap, HashMapExt};

use crate::checkpoint::{struct_bounds, struct_counts};
use crate::json::{
    self, MAX_VALUES, MIN_VALUES, NAN_COUNT, NULL_COUNT, NUM_RECORDS, Scanner, Side,
};
use crate::loosen::loosen;
use crate::plan::Skipping;
use crate::{Bounds, ColumnBounds};

/// Some add actions, as the columns of a checkpoint.
#[derive(Clone, Copy, Default)]
pub struct FileColumns<'a> {
    /// The number of files.
    pub len: usize,
    /// `add.stats`, as strings or bytes.
    pub stats: Option<&'a dyn Array>,
    /// `add.stats_parsed`.
    pub stats_parsed: Option<&'a StructArray>,
    /// `add.partitionValues`.
    pub partition_values: Option<&'a MapArray>,
}

/// The bounds of the columns that a plan uses, in its order.
pub(crate) struct FileBounds<'a> {
    plan: &'a Skipping,
    count: usize,
    columns: Vec<ColumnBounds>,
    partitions: Vec<Option<ArrayRef>>,
}

impl Bounds for FileBounds<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn column(&self, column: &StatsColumn) -> ColumnBounds {
        let index = self.plan.index_of(&column.logical);
        index.map(|index| self.columns[index].clone()).unwrap_or_default()
    }

    fn partition_values(&self, column: &StatsColumn) -> Option<ArrayRef> {
        self.partitions[self.plan.index_of(&column.logical)?].clone()
    }
}

impl<'a> FileBounds<'a> {
    pub(crate) fn new(plan: &'a Skipping, count: usize) -> Self {
        let columns = vec![ColumnBounds::default(); plan.columns.len()];
        Self { plan, count, columns, partitions: vec![None; plan.columns.len()] }
    }

    /// `text` gives a file's value of the column with a physical name.
    /// Each distinct value is parsed once.
    pub(crate) fn read_partitions<'t>(
        &mut self,
        text: &dyn Fn(&str, usize) -> Option<&'t str>,
    ) -> Result<()> {
        for (index, column) in self.plan.columns.iter().enumerate() {
            if !self.plan.usages[index].is_partition {
                continue;
            }
            let mut seen = HashMap::new();
            // The empty array gives the type where there are no files.
            let mut values = vec![new_empty_array(&column.data_type.to_arrow())];
            let mut indices = Vec::with_capacity(self.count);
            for row in 0..self.count {
                let text = text(&column.physical.parts()[0], row);
                let next = seen.len() as u32;
                indices.push(*seen.entry(text).or_insert(next));
                if seen.len() > next as usize {
                    let value =
                        Scalar::from_partition_text_in(text, &column.data_type, self.plan.zone)
                            .context(|| format!("column {}", column.logical))?;
                    values.push(value.to_array(&column.data_type, 1));
                }
            }
            let values = concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
            self.partitions[index] = Some(take(&values, &UInt32Array::from(indices), None)?);
        }
        Ok(())
    }

    pub(crate) fn read_partition_map(&mut self, map: Option<&MapArray>) -> Result<()> {
        let Some(map) = map else { return self.read_partitions(&|_, _| None) };
        let keys = cast(map.keys(), &DataType::String)?;
        let values = cast(map.values(), &DataType::String)?;
        let (keys, values) = (keys.as_string::<i32>(), values.as_string::<i32>());
        let offsets = map.value_offsets();
        self.read_partitions(&|name, row| {
            let mut entries = offsets[row] as usize..offsets[row + 1] as usize;
            let exact = entries.clone().find(|at| keys.value(*at) == name);
            let at = exact.or_else(|| entries.find(|at| same_name(keys.value(*at), name)))?;
            (map.is_valid(row) && values.is_valid(at)).then(|| values.value(at))
        })
    }

    fn data_columns(&self) -> Vec<usize> {
        let usages = self.plan.usages.iter().enumerate();
        usages.filter(|(_, usage)| usage.needs.any()).map(|(index, _)| index).collect()
    }

    pub(crate) fn read_json(
        &mut self,
        stats: &mut dyn Iterator<Item = Option<&[u8]>>,
    ) -> Result<()> {
        let mut scanner = Scanner::default();
        let rows = scanner.want(NUM_RECORDS, &ColumnPath::default(), true);
        let mut slots = Vec::new();
        for index in self.data_columns() {
            let path = &self.plan.columns[index].physical;
            let needs = self.plan.usages[index].needs;
            let min = needs.min.then(|| scanner.want(MIN_VALUES, path, true));
            let max = needs.max.then(|| scanner.want(MAX_VALUES, path, true));
            let may_be_nan = needs.max && json::has_nan(&self.plan.columns[index].data_type);
            let nans = may_be_nan.then(|| scanner.want(NAN_COUNT, path, true));
            // A comparison does not require the count: a column with bounds is not all null.
            let nulls = scanner.want(NULL_COUNT, path, needs.nulls);
            slots.push((index, min, max, nans, nulls));
        }
        if slots.is_empty() {
            return Ok(());
        }
        let values = scanner.scan(stats, self.count);
        let row_counts = LazyCell::new(|| json::counts(&values[rows]));
        for (index, min, max, nans, nulls) in slots {
            let data_type = &self.plan.columns[index].data_type;
            let bound = |slot: Option<usize>, side| {
                let logged = json::bounds(&values[slot?], data_type, side)?;
                loosen(logged, data_type, side, self.plan.usages[index].was_float)
            };
            let has_counts = values[nulls].iter().any(|count| !count.is_empty());
            self.columns[index] = ColumnBounds {
                min: bound(min, Side::Min),
                max: bound(max, Side::Max),
                null_counts: has_counts.then(|| json::counts(&values[nulls])),
                row_counts: has_counts.then(|| row_counts.clone()),
                may_hide_nan: true,
                nan_counts: nans.map(|slot| json::counts(&values[slot])),
            };
        }
        Ok(())
    }

    /// Says whether the struct has all that is needed, for all files.
    pub(crate) fn read_struct(&mut self, parsed: &StructArray) -> bool {
        let parsed: ArrayRef = Arc::new(parsed.clone());
        let row_counts = struct_counts(&parsed, NUM_RECORDS, &ColumnPath::default());
        let mut is_whole = parsed.null_count() == 0;
        for index in self.data_columns() {
            let column = &self.plan.columns[index];
            let bound = |section, side| {
                let logged = struct_bounds(&parsed, section, column)?;
                loosen(logged, &column.data_type, side, self.plan.usages[index].was_float)
            };
            let bounds = ColumnBounds {
                min: bound(MIN_VALUES, Side::Min),
                max: bound(MAX_VALUES, Side::Max),
                null_counts: struct_counts(&parsed, NULL_COUNT, &column.physical),
                row_counts: row_counts.clone(),
                may_hide_nan: true,
                nan_counts: struct_counts(&parsed, NAN_COUNT, &column.physical),
            };
            is_whole &= !json::has_nan(&column.data_type) || bounds.nan_counts.is_some();
            is_whole &= bounds.min.is_some() && bounds.null_counts.is_some();
            self.columns[index] = bounds;
        }
        is_whole
    }
}
