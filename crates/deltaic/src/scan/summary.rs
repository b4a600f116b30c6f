//! What the log says of the files of a task, for an engine's planner.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::{SortOptions, sort_limit};
use arrow::datatypes::Int64Type;
use deltaic_protocol::TableConfig;
use deltaic_scan::FileTask;

use crate::Result;

#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    pub rows: Option<u64>,
    /// By a column's name, its least and its greatest value.
    pub bounds: HashMap<String, (ArrayRef, ArrayRef)>,
}

impl Summary {
    /// Takes the statistics out of `files`.
    pub fn take(files: &mut [FileTask], config: &TableConfig) -> Result<Self> {
        let texts: StringArray = files.iter_mut().map(|file| file.stats.take()).collect();
        let stats = deltaic_stats::to_struct(&texts, config)?;
        if stats.null_count() > 0 {
            // Of one file nothing is known, and so nothing is of them all.
            return Ok(Self::default());
        }
        let stored = stats.column_by_name("numRecords").and_then(|counts| {
            let counts = counts.as_primitive::<Int64Type>().iter();
            counts.map(|count| u64::try_from(count?).ok()).sum::<Option<u64>>()
        });
        let vectors = files.iter().filter_map(|file| file.deletion_vector.as_ref());
        let deleted = vectors.map(|vector| vector.cardinality).sum();

        let extreme = |section: &str, name: &str, descending: bool| {
            let values = stats.column_by_name(section)?.as_struct().column_by_name(name)?;
            if values.null_count() > 0 {
                return None;
            }
            sort_limit(values, Some(SortOptions { descending, nulls_first: false }), Some(1)).ok()
        };
        let flat = config.schema().fields.iter().filter(|field| !field.data_type.is_nested());
        let bounds = flat.filter_map(|field| {
            let min = extreme("minValues", field.physical_name(), false)?;
            Some((field.name.clone(), (min, extreme("maxValues", field.physical_name(), true)?)))
        });
        Ok(Self {
            rows: stored.and_then(|rows| rows.checked_sub(deleted)),
            bounds: bounds.collect(),
        })
    }
}
