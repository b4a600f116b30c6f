//! Statistics between their two forms in a checkpoint: `stats` (JSON) and `stats_parsed` (a struct).

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType as ArrowType, Field, Fields};
use deltaic_protocol::{
    ColumnPath, DataType, Feature, Result, Scalar, StatsColumn, TableConfig, err,
};

use crate::Extreme;
use crate::files::{struct_bounds, struct_counts, struct_leaf, texts};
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
    let (columns, root) = (config.stats_columns()?, ColumnPath::default());
    let mut scanner = Scanner::default();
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
            (TIGHT_BOUNDS, _) => Arc::new(
                values
                    .iter()
                    .map(|value| serde_json::from_slice::<bool>(value).ok())
                    .collect::<BooleanArray>(),
            ),
            _ => Arc::new(json::counts(&values)),
        };
        let names =
            column.into_iter().flat_map(|column| column.physical.parts()).map(String::as_str);
        leaves.push(([section].into_iter().chain(names).collect(), array));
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
    let (columns, root) = (config.leaf_columns(), ColumnPath::default());
    let parsed: ArrayRef = Arc::new(parsed.clone());
    let rows = struct_counts(&parsed, NUM_RECORDS, &root);
    let tight = struct_leaf(&parsed, TIGHT_BOUNDS, &root)
        .filter(|tight| *tight.data_type() == ArrowType::Boolean);
    let mut leaves: Vec<(&str, &StatsColumn, ArrayRef)> = Vec::new();
    for section in SECTIONS {
        leaves.extend(columns.iter().filter_map(|column| match section {
            NULL_COUNT | NAN_COUNT => Some((
                section,
                column,
                Arc::new(struct_counts(&parsed, section, &column.physical)?) as _,
            )),
            _ => Some((section, column, struct_bounds(&parsed, section, column)?)),
        }));
    }
    let document = |row: usize| -> Result<String> {
        let mut document = Document::new();
        if let Some(rows) = rows.as_ref().filter(|rows| rows.is_valid(row)) {
            document.set(NUM_RECORDS, &rows.value(row).to_string());
        }
        for (section, column, values) in &leaves {
            let data_type = if [NULL_COUNT, NAN_COUNT].contains(section) {
                &DataType::Long
            } else {
                &column.data_type
            };
            if let Some(value) = Extreme::from_scalar(Scalar::from_array(values, row)?)
                .and_then(|value| json::render(&value, data_type))
            {
                document.set_in(section, &column.physical, &value);
            }
        }
        if let Some(tight) = tight.as_ref().filter(|tight| tight.is_valid(row)) {
            document.set(TIGHT_BOUNDS, &tight.as_boolean().value(row).to_string());
        }
        Ok(document.finish())
    };
    (0..parsed.len()).map(|row| parsed.is_valid(row).then(|| document(row)).transpose()).collect()
}
