//! The bounds of data files, from the log: partition values, and statistics as JSON or as structs.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, Int64Array, MapArray, StructArray, UInt32Array,
    new_empty_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use deltaic_expr::calendar::{DAY, MINUTE};
use deltaic_expr::{cast, struct_field};
use deltaic_protocol::{
    ColumnPath, DataType, Result, ResultExt, Scalar, StatsColumn, bail, same_name,
};
use foldhash::{HashMap, HashMapExt};

use crate::json::{
    self, MAX_VALUES, MIN_VALUES, NAN_COUNT, NULL_COUNT, NUM_RECORDS, Scanner, Side,
};
use crate::plan::{ABOVE_TEXT, Plan};
use crate::{Bounds, ColumnBounds};

/// The start of 1973, by when every zone's offset was a whole number of minutes. Spark used to log
/// a bound in its session's zone with the seconds of the offset left out.
const WHOLE_MINUTE_OFFSETS: i64 = 1096 * DAY;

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
    plan: &'a Plan,
    count: usize,
    columns: Vec<ColumnBounds>,
    partitions: Vec<Option<ArrayRef>>,
}

impl Bounds for FileBounds<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn column(&self, column: &StatsColumn) -> ColumnBounds {
        self.plan
            .index_of(&column.logical)
            .map(|index| self.columns[index].clone())
            .unwrap_or_default()
    }

    fn partition_values(&self, column: &StatsColumn) -> Option<ArrayRef> {
        self.partitions[self.plan.index_of(&column.logical)?].clone()
    }
}

impl<'a> FileBounds<'a> {
    pub(crate) fn new(plan: &'a Plan, count: usize) -> Self {
        let columns = plan.columns.len();
        Self {
            plan,
            count,
            columns: vec![ColumnBounds::default(); columns],
            partitions: vec![None; columns],
        }
    }

    /// `text` gives a file's value of the column with a physical name. Each distinct one is parsed once.
    pub(crate) fn read_partitions<'t>(
        &mut self,
        text: &dyn Fn(&str, usize) -> Option<&'t str>,
    ) -> Result<()> {
        for (index, column) in self
            .plan
            .columns
            .iter()
            .enumerate()
            .filter(|(index, _)| self.plan.usages[*index].is_partition)
        {
            let (mut seen, mut values) =
                (HashMap::new(), vec![new_empty_array(&column.data_type.to_arrow())]);
            let mut indices = Vec::with_capacity(self.count);
            for row in 0..self.count {
                let (text, next) = (text(&column.physical.parts()[0], row), seen.len() as u32);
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
        let (keys, values) =
            (cast(map.keys(), &DataType::String)?, cast(map.values(), &DataType::String)?);
        let (keys, values, offsets) =
            (keys.as_string::<i32>(), values.as_string::<i32>(), map.value_offsets());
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
            let (path, needs) = (&self.plan.columns[index].physical, self.plan.usages[index].needs);
            let min = needs.min.then(|| scanner.want(MIN_VALUES, path, true));
            let max = needs.max.then(|| scanner.want(MAX_VALUES, path, true));
            let may_be_nan = needs.max && json::has_nan(&self.plan.columns[index].data_type);
            let nans = may_be_nan.then(|| scanner.want(NAN_COUNT, path, true));
            // A column with bounds is not all null, so a comparison needs no count when they are there.
            slots.push((index, min, max, nans, scanner.want(NULL_COUNT, path, needs.nulls)));
        }
        if slots.is_empty() {
            return Ok(());
        }
        let values = scanner.scan(stats, self.count);
        let row_counts = LazyCell::new(|| json::counts(&values[rows]));
        for (index, min, max, nans, nulls) in slots {
            let data_type = &self.plan.columns[index].data_type;
            let bound = |slot: Option<usize>, side| {
                self.loosen(index, json::bounds(&values[slot?], data_type, side)?, side)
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
            let bound =
                |section, side| self.loosen(index, struct_bounds(&parsed, section, column)?, side);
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

    /// Moves a logged bound outwards by as much as writers are known to cut from it.
    fn loosen(&self, index: usize, bound: ArrayRef, side: Side) -> Option<ArrayRef> {
        let outwards = if side == Side::Max { 1 } else { -1 };
        Some(match (&self.plan.columns[index].data_type, side) {
            (data_type @ (DataType::Timestamp | DataType::TimestampNtz), _) => {
                let rest_of_milli = if side == Side::Max { 999 } else { 0 };
                let is_instant = *data_type == DataType::Timestamp;
                let micros = bound.as_primitive::<TimestampMicrosecondType>();
                let widened = micros.unary::<_, TimestampMicrosecondType>(|micros| {
                    let doubt =
                        if is_instant && micros < WHOLE_MINUTE_OFFSETS { MINUTE } else { 0 };
                    micros.saturating_add(rest_of_milli + outwards as i64 * doubt)
                });
                Arc::new(widened.with_data_type(bound.data_type().clone()))
            }
            // The maximum may be a bare prefix of the real one.
            (DataType::String, Side::Max) => {
                let prefixes = bound.as_string::<i32>();
                let mut above = BinaryBuilder::with_capacity(
                    bound.len(),
                    prefixes.values().len() + bound.len(),
                );
                for prefix in prefixes {
                    if let Some(prefix) = prefix {
                        std::io::Write::write_all(&mut above, prefix.as_bytes()).ok()?;
                    }
                    above.append_option(prefix.map(|_| [ABOVE_TEXT]));
                }
                Arc::new(above.finish())
            }
            (DataType::Double, _) if self.plan.usages[index].was_float => {
                Arc::new(bound.as_primitive::<Float64Type>().unary::<_, Float64Type>(|logged| {
                    match side {
                        Side::Min => logged.min((logged as f32).into()),
                        Side::Max => logged.max((logged as f32).into()),
                    }
                }))
            }
            // Some writers log decimals through a double, which leaves at most 17 significant digits.
            (DataType::Decimal { precision: 16.., .. }, _) => {
                let widened =
                    bound.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|logged| {
                        let digits =
                            logged.unsigned_abs().checked_ilog10().map_or(1, |log| log + 1);
                        let may_be_rounded =
                            digits > 15 && logged % 10_i128.pow(digits.saturating_sub(17)) == 0;
                        if may_be_rounded {
                            logged.saturating_add(outwards * ((logged.abs() >> 50) + 1))
                        } else {
                            logged
                        }
                    });
                Arc::new(widened.with_data_type(bound.data_type().clone()))
            }
            _ => bound,
        })
    }
}

/// The values of an array of strings or bytes.
pub(crate) fn texts(array: &dyn Array) -> Result<Box<dyn Iterator<Item = Option<&[u8]>> + '_>> {
    Ok(match array.data_type() {
        ArrowType::Utf8 => {
            Box::new(array.as_string::<i32>().iter().map(|text| text.map(str::as_bytes)))
        }
        ArrowType::LargeUtf8 => {
            Box::new(array.as_string::<i64>().iter().map(|text| text.map(str::as_bytes)))
        }
        ArrowType::Utf8View => {
            Box::new(array.as_string_view().iter().map(|text| text.map(str::as_bytes)))
        }
        ArrowType::Binary => Box::new(array.as_binary::<i32>().iter()),
        ArrowType::BinaryView => Box::new(array.as_binary_view().iter()),
        ArrowType::Null => Box::new(std::iter::repeat_n(None, array.len())),
        other => bail!(Corrupt, "the statistics of files are of type {other}, not text"),
    })
}

pub(crate) fn struct_leaf(parsed: &ArrayRef, section: &str, path: &ColumnPath) -> Option<ArrayRef> {
    let section = struct_field(parsed, section)?.ok()?;
    path.parts().iter().try_fold(section, |parent, name| struct_field(&parent, name)?.ok())
}

pub(crate) fn struct_bounds(
    parsed: &ArrayRef,
    section: &str,
    column: &StatsColumn,
) -> Option<ArrayRef> {
    let leaf = struct_leaf(parsed, section, &column.physical)
        .filter(|_| json::has_bounds(&column.data_type))?;
    cast(&leaf, &column.data_type).ok()
}

pub(crate) fn struct_counts(
    parsed: &ArrayRef,
    section: &str,
    path: &ColumnPath,
) -> Option<Int64Array> {
    Some(
        cast(&struct_leaf(parsed, section, path)?, &DataType::Long)
            .ok()?
            .as_primitive::<Int64Type>()
            .clone(),
    )
}
