//! Presents a task, its row groups and their pages to the one evaluator of statistics.

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, Int64Array, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use deltaic_expr::Expr;
use deltaic_format::reader::{Leaf, LeafBounds, ParquetFile};
use deltaic_protocol::calendar::Zone;
use deltaic_protocol::{Field, Result, StatsColumn, TableConfig, same_name};
use deltaic_stats::{Bounds, ColumnBounds, Pruner};

use crate::assemble::partition_value;
use crate::sources::ColumnSources;
use crate::task::FileTask;

/// Decides what of a file cannot hold a matching row.
pub(crate) struct Skipper {
    pruner: Pruner,
    /// The columns that the pruner asks about.
    sources: ColumnSources,
    partition_fields: Vec<Field>,
    partition_zone: Option<Zone>,
}

/// Stretches of one file's rows, with the bounds of the pruner's columns in each.
struct Stretches<'a> {
    skipper: &'a Skipper,
    task: &'a FileTask,
    count: usize,
    /// In the order of the pruner's columns.
    bounds: Vec<Option<LeafBounds>>,
}

impl Bounds for Stretches<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn column(&self, column: &StatsColumn) -> ColumnBounds {
        let place =
            self.skipper.pruner.columns().iter().position(|known| known.logical == column.logical);
        match place.and_then(|place| self.bounds.get(place)?.clone()) {
            Some(LeafBounds { min, max, null_counts, row_counts, may_hide_nan }) => ColumnBounds {
                min,
                max,
                null_counts: Some(null_counts),
                row_counts: Some(row_counts),
                may_hide_nan,
                nan_counts: None,
            },
            None => ColumnBounds::default(),
        }
    }

    fn partition_values(&self, column: &StatsColumn) -> Option<ArrayRef> {
        let [name] = column.logical.parts() else { return None };
        let field = self.skipper.partition_fields.iter().find(|it| same_name(&it.name, name))?;
        partition_value(self.task, field, self.skipper.partition_zone?, self.count).ok()
    }
}

impl Skipper {
    pub fn new(condition: &Expr, config: &TableConfig, sources: ColumnSources) -> Result<Self> {
        Ok(Self {
            pruner: Pruner::new(condition, config)?,
            sources,
            partition_fields: config.partition_fields().into_iter().cloned().collect(),
            partition_zone: config.partition_zone().ok(),
        })
    }

    fn keep(
        &self,
        task: &FileTask,
        count: usize,
        bounds: Vec<Option<LeafBounds>>,
    ) -> Result<BooleanBuffer> {
        let keep = self.pruner.keep(&Stretches { skipper: self, task, count, bounds })?;
        Ok(keep.iter().map(|keep| keep != Some(false)).collect())
    }

    /// Whether the task's partition values allow a match.
    pub fn keep_task(&self, task: &FileTask) -> Result<bool> {
        Ok(self.keep(task, 1, Vec::new())?.value(0))
    }

    /// The leaves of the pruner's columns, where the file has them.
    pub fn leaves(&self, file: &ParquetFile) -> Result<Vec<Option<Leaf>>> {
        let projection = self.sources.project(file)?;
        let leaf = |column: &StatsColumn| projection.leaf(column.logical.parts());
        Ok(self.pruner.columns().iter().map(leaf).collect())
    }

    /// One bit for each row group: whether it may hold a match.
    pub fn keep_row_groups(
        &self,
        task: &FileTask,
        file: &ParquetFile,
        leaves: &[Option<Leaf>],
    ) -> Result<BooleanBuffer> {
        let bounds = leaves.iter().map(|leaf| file.row_group_bounds(leaf.as_ref()?)).collect();
        self.keep(task, file.num_row_groups(), bounds)
    }

    /// One bit for each row of a row group: whether its pages may hold a match. `None` is all.
    pub async fn keep_pages(
        &self,
        task: &FileTask,
        file: &ParquetFile,
        row_group: usize,
        leaves: &[Option<Leaf>],
    ) -> Result<Option<BooleanBuffer>> {
        let present: Vec<Leaf> = leaves.iter().flatten().cloned().collect();
        let mut found = file.page_bounds(row_group, &present).await?.into_iter();
        let pages: Vec<_> =
            leaves.iter().map(|leaf| leaf.as_ref().and_then(|_| found.next()?)).collect();

        // Columns cut their pages at different rows, so judge each stretch between any two cuts.
        let mut ends: Vec<i64> = pages.iter().flatten().flat_map(page_ends).collect();
        ends.sort_unstable();
        ends.dedup();
        if ends.len() < 2 {
            return Ok(None);
        }
        let stretches =
            pages.iter().map(|pages| pages.as_ref().map(|it| by_stretch(it, &ends)).transpose());
        let keep = self.keep(task, ends.len(), stretches.collect::<Result<_>>()?)?;
        if keep.count_set_bits() == keep.len() {
            return Ok(None);
        }
        let mut rows = BooleanBufferBuilder::new(0);
        for (end, keep) in ends.iter().zip(&keep) {
            rows.append_n(*end as usize - rows.len(), keep);
        }
        Ok(Some(rows.finish()))
    }
}

fn page_ends(pages: &LeafBounds) -> impl Iterator<Item = i64> {
    pages.row_counts.values().iter().scan(0, |end, rows| {
        *end += rows;
        Some(*end)
    })
}

/// Gives each stretch the bounds and counts of the page that it lies in. "No nulls" and "only
/// nulls" stay true of a part of a page, and nothing else is concluded from the counts.
fn by_stretch(pages: &LeafBounds, ends: &[i64]) -> Result<LeafBounds> {
    let page_ends: Vec<_> = page_ends(pages).collect();
    let page_of = |end: &i64| page_ends.partition_point(|page_end| page_end < end) as u32;
    let places = UInt32Array::from_iter_values(ends.iter().map(page_of));
    let spread = |bound: &ArrayRef| take(bound, &places, None);
    let counts =
        |counts: &Int64Array| take(counts, &places, None).map(|it| it.as_primitive().clone());
    Ok(LeafBounds {
        min: pages.min.as_ref().map(spread).transpose()?,
        max: pages.max.as_ref().map(spread).transpose()?,
        null_counts: counts(&pages.null_counts)?,
        row_counts: counts(&pages.row_counts)?,
        may_hide_nan: pages.may_hide_nan,
    })
}
