//! Statistics between their two forms in a checkpoint: `stats` (JSON) and `stats_parsed` (a struct).

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType as ArrowType, Field, Fields, Int64Type};
use deltaic_expr::{cast, struct_field};
use deltaic_protocol::{
    ColumnPath, DataType, Feature, Result, Scalar, StatsColumn, TableConfig, bail, err,
};

use crate::Extreme;
use crate::json::{
    self, Document, MAX_VALUES, MIN_VALUES, NAN_COUNT, NULL_COUNT, NUM_RECORDS, Scanner, Side,
    TIGHT_BOUNDS,
};

const SECTIONS: [&str; 4] = [MIN_VALUES, MAX_VALUES, NULL_COUNT, NAN_COUNT];

/// The fields of `stats_parsed` for this table.
pub fn struct_fields(config: &TableConfig) -> Result<Fields> {
    Ok(to_struct(&StringArray::new_null(0), config)?.fields().clone())
}

/// Parses JSON statistics into `stats_parsed`. A file without them gets a null.
pub fn to_struct(stats: &dyn Array, config: &TableConfig) -> Result<StructArray> {
    let columns = config.stats_columns()?;
    let mut wanted = vec![(NUM_RECORDS, None)];
    for section in SECTIONS {
        let covered = columns.iter().filter(|column| match section {
            NULL_COUNT => true,
            NAN_COUNT => json::has_nan(&column.data_type),
            _ => json::has_bounds(&column.data_type),
        });
        wanted.extend(covered.map(|column| (section, Some(column))));
    }
    if config.supports(Feature::DeletionVectors) {
        wanted.push((TIGHT_BOUNDS, None));
    }
    let root = ColumnPath::default();
    let mut scanner = Scanner::default();
    for (section, column) in &wanted {
        scanner.want(section, column.map_or(&root, |column| &column.physical), true);
    }
    let values = scanner.scan(&mut *texts(stats)?, stats.len());
    let mut leaves = Vec::new();
    for ((section, column), values) in wanted.into_iter().zip(values) {
        let array: ArrayRef = match (section, column) {
            (MIN_VALUES | MAX_VALUES, Some(column)) => {
                let side = if section == MIN_VALUES { Side::Min } else { Side::Max };
                json::bounds(&values, &column.data_type, side)
                    .ok_or_else(|| err!(Internal, "{} has no bounds", column.logical))?
            }
            (TIGHT_BOUNDS, _) => Arc::new(json::booleans(&values)),
            _ => Arc::new(json::counts(&values)),
        };
        let path = column.map_or(&root, |column| &column.physical);
        leaves.push((json::key_path(section, path.parts()), array));
    }
    nest(&leaves, 0, stats.logical_nulls())
}

/// Groups adjacent leaves into structs by their names from `depth` on.
fn nest(
    leaves: &[(Vec<&str>, ArrayRef)],
    depth: usize,
    nulls: Option<NullBuffer>,
) -> Result<StructArray> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for group in leaves.chunk_by(|(a, _), (b, _)| a[depth] == b[depth]) {
        let (names, leaf) = &group[0];
        let array = if names.len() == depth + 1 {
            leaf.clone()
        } else {
            Arc::new(nest(group, depth + 1, None)?)
        };
        fields.push(Field::new(names[depth], array.data_type().clone(), true));
        arrays.push(array);
    }
    Ok(StructArray::try_new(fields.into(), arrays, nulls)?)
}

/// Writes `stats_parsed` as JSON statistics.
pub fn to_json(parsed: &StructArray, config: &TableConfig) -> Result<StringArray> {
    let columns = config.leaf_columns();
    let root = ColumnPath::default();
    let parsed: ArrayRef = Arc::new(parsed.clone());
    let rows = struct_counts(&parsed, NUM_RECORDS, &root);
    let tight = struct_leaf(&parsed, TIGHT_BOUNDS, &root)
        .filter(|tight| *tight.data_type() == ArrowType::Boolean);
    let mut leaves: Vec<(&str, &ColumnPath, &DataType, ArrayRef)> = Vec::new();
    for section in SECTIONS {
        for column in &columns {
            let path = &column.physical;
            if matches!(section, NULL_COUNT | NAN_COUNT) {
                if let Some(counts) = struct_counts(&parsed, section, path) {
                    leaves.push((section, path, &DataType::Long, Arc::new(counts)));
                }
            } else if let Some(bounds) = struct_bounds(&parsed, section, column) {
                leaves.push((section, path, &column.data_type, bounds));
            }
        }
    }
    let document = |row: usize| -> Result<String> {
        let mut document = Document::new();
        if let Some(rows) = rows.as_ref().filter(|rows| rows.is_valid(row)) {
            document.set(NUM_RECORDS, &rows.value(row).to_string());
        }
        for (section, path, data_type, values) in &leaves {
            let value = Extreme::from_scalar(Scalar::from_array(values, row)?);
            if let Some(text) = value.and_then(|value| json::render(&value, data_type)) {
                document.set_in(section, path, &text);
            }
        }
        if let Some(tight) = tight.as_ref().filter(|tight| tight.is_valid(row)) {
            document.set(TIGHT_BOUNDS, &tight.as_boolean().value(row).to_string());
        }
        Ok(document.finish())
    };
    (0..parsed.len()).map(|row| parsed.is_valid(row).then(|| document(row)).transpose()).collect()
}

/// The values of an array of strings or bytes.
pub(crate) fn texts(array: &dyn Array) -> Result<Box<dyn Iterator<Item = Option<&[u8]>> + '_>> {
    fn bytes(text: Option<&str>) -> Option<&[u8]> {
        text.map(str::as_bytes)
    }
    Ok(match array.data_type() {
        ArrowType::Utf8 => Box::new(array.as_string::<i32>().iter().map(bytes)),
        ArrowType::LargeUtf8 => Box::new(array.as_string::<i64>().iter().map(bytes)),
        ArrowType::Utf8View => Box::new(array.as_string_view().iter().map(bytes)),
        ArrowType::Binary => Box::new(array.as_binary::<i32>().iter()),
        ArrowType::BinaryView => Box::new(array.as_binary_view().iter()),
        ArrowType::Null => Box::new(std::iter::repeat_n(None, array.len())),
        other => bail!(Corrupt, "the statistics of files are of type {other}, not text"),
    })
}

fn struct_leaf(parsed: &ArrayRef, section: &str, path: &ColumnPath) -> Option<ArrayRef> {
    let section = struct_field(parsed, section)?.ok()?;
    path.parts().iter().try_fold(section, |parent, name| struct_field(&parent, name)?.ok())
}

/// A column's minima or maxima in `stats_parsed`, in the column's type.
pub(crate) fn struct_bounds(
    parsed: &ArrayRef,
    section: &str,
    column: &StatsColumn,
) -> Option<ArrayRef> {
    if !json::has_bounds(&column.data_type) {
        return None;
    }
    cast(&struct_leaf(parsed, section, &column.physical)?, &column.data_type).ok()
}

pub(crate) fn struct_counts(
    parsed: &ArrayRef,
    section: &str,
    path: &ColumnPath,
) -> Option<Int64Array> {
    let counts = cast(&struct_leaf(parsed, section, path)?, &DataType::Long).ok()?;
    Some(counts.as_primitive::<Int64Type>().clone())
}
