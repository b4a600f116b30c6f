//! Picks the wanted file actions out of a checkpoint's rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null};
use arrow::datatypes::DataType;
use deltaic_protocol::{FileId, Result, TableConfig, bail};
use deltaic_stats::Pruner;
use foldhash::HashSet;

use crate::checksum::Totals;
use crate::index::columns::{self, Rows, STATS_PARSED};

/// Which actions a replay is to give.
#[derive(Clone)]
pub(crate) struct Request {
    pub adds: bool,
    pub removes: bool,
    /// Whether to count all live adds, also those that the pruner rules out.
    pub count: bool,
    pub pruner: Option<Arc<Pruner>>,
}

/// Some of a snapshot's state.
pub(crate) struct Live {
    pub rows: Rows,
    /// The keys of `rows`, if they come from a checkpoint.
    pub keys: Vec<FileId>,
    /// The counted adds: from a checkpoint, those of this piece; from a replay, all so far.
    pub totals: Totals,
    /// How many of those the pruner ruled out.
    pub skipped: u64,
}

impl Live {
    pub fn of_tail(rows: Rows) -> Self {
        Self { rows, keys: Vec::new(), totals: Totals::default(), skipped: 0 }
    }
}

/// Which of a checkpoint's file actions are wanted.
pub(crate) struct Selection {
    pub request: Request,
    /// The files that later commits name.
    pub replaced: HashSet<FileId>,
    pub config: Arc<TableConfig>,
}

impl Selection {
    /// Whether the first step must read the add's field of this name.
    pub(super) fn decides_by(&self, name: &str) -> bool {
        let Some(pruner) = &self.request.pruner else { return true };
        match name {
            "stats" | STATS_PARSED => pruner.needs_stats(),
            "partitionValues" => pruner.needs_partition_values(),
            "path" | "deletionVector" => self.request.count && !self.replaced.is_empty(),
            // Always there, so it shows which rows are adds.
            name => name == "size",
        }
    }

    /// Selects among rows that have all their columns.
    pub(super) fn select(&self, rows: Rows) -> Result<Live> {
        let mut wanted = Rows::none();
        let mut totals = Totals::default();
        if self.request.adds {
            wanted.adds = columns::filter(&rows.adds, &self.decide(&rows.adds, &mut totals)?)?;
        }
        if self.request.removes {
            wanted.removes = columns::filter(&rows.removes, &columns::present(&rows.removes))?;
        }
        self.finish(wanted, totals)
    }

    /// Which rows are adds that may match. Those that a commit replaced may still be among them.
    pub(super) fn decide(&self, adds: &StructArray, totals: &mut Totals) -> Result<BooleanBuffer> {
        let mut wanted = columns::present(adds);
        if self.request.count {
            if !self.replaced.is_empty() {
                wanted = &wanted & &self.still_current(&columns::keys(adds)?);
            }
            totals.merge(columns::totals(adds, &wanted)?);
        }
        match &self.request.pruner {
            Some(pruner) if !adds.is_empty() => Ok(&wanted & &columns::may_match(adds, pruner)?),
            _ => Ok(wanted),
        }
    }

    fn still_current(&self, keys: &[FileId]) -> BooleanBuffer {
        BooleanBuffer::collect_bool(keys.len(), |row| !self.replaced.contains(&keys[row]))
    }

    /// Leaves out the files that a commit replaced.
    pub(super) fn finish(&self, rows: Rows, totals: Totals) -> Result<Live> {
        let mut keys = Vec::with_capacity(rows.len());
        let mut current = |rows: &StructArray| {
            if rows.column_by_name("path").is_some_and(|paths| paths.null_count() > 0) {
                bail!(Corrupt, "a file action has no path");
            }
            let all = columns::keys(rows)?;
            let current = self.still_current(&all);
            keys.extend(current.set_indices().map(|row| all[row]));
            columns::filter(rows, &current)
        };
        let (adds, removes) = (current(&rows.adds)?, current(&rows.removes)?);
        let skipped = totals.files.saturating_sub(adds.len() as u64);
        Ok(Live {
            rows: Rows { adds: self.with_json_stats(adds)?, removes },
            keys,
            totals,
            skipped,
        })
    }

    /// Gives JSON statistics to the adds that have them only as a struct.
    fn with_json_stats(&self, adds: StructArray) -> Result<StructArray> {
        let Some((place, _)) = adds.fields().find("stats") else { return Ok(adds) };
        let parsed = adds.column_by_name(STATS_PARSED).and_then(|parsed| parsed.as_struct_opt());
        let Some(parsed) = parsed else { return Ok(adds) };
        let json = adds.column(place);
        if json.null_count() == 0 {
            return Ok(adds);
        }
        let derived = cast(&deltaic_stats::to_json(parsed, &self.config)?, &DataType::Utf8View)?;
        let merged = zip(&is_not_null(json)?, json, &derived)?;
        let (fields, mut columns, nulls) = adds.into_parts();
        columns[place] = merged;
        Ok(StructArray::try_new(fields, columns, nulls)?)
    }
}
