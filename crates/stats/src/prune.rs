//! Chooses the files, row groups or pages that a predicate may match.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use deltaic_expr::{Expr, rows_equal_to};
use deltaic_protocol::{Add, ErrorKind, Result, StatsColumn, TableConfig};

use crate::checkpoint::texts;
use crate::files::FileBounds;
use crate::plan::{Skipping, Test};
use crate::verdict::Evaluator;
use crate::{Bounds, FileColumns};

/// A predicate, prepared for skipping. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Pruner(Arc<Skipping>);

impl Pruner {
    /// Binds the predicate to the table's schema.
    pub fn new(predicate: &Expr, config: &TableConfig) -> Result<Self> {
        let bound = predicate.bind_predicate(config.schema())?;
        Ok(Self(Arc::new(Skipping::new(bound.root(), config)?)))
    }

    /// The columns whose bounds or partition values it may ask for.
    pub fn columns(&self) -> &[StatsColumn] {
        &self.0.columns
    }

    /// Whether partition values decide the predicate, so that every row of a kept file matches.
    pub fn partition_only(&self) -> bool {
        matches!(self.0.test, Test::Exact(_))
    }

    /// Whether it reads the files' statistics.
    pub fn needs_stats(&self) -> bool {
        self.0.usages.iter().any(|usage| usage.needs.any())
    }

    /// Whether it reads the files' partition values.
    pub fn needs_partition_values(&self) -> bool {
        self.0.usages.iter().any(|usage| usage.is_partition)
    }

    /// The containers that may hold a matching row. The result has no nulls.
    pub fn keep(&self, bounds: &dyn Bounds) -> Result<BooleanArray> {
        let evaluator = Evaluator::new(&self.0, bounds);
        // Callers act on an exact answer without reading rows, so its errors must be raised here.
        if let Test::Exact(node) = &self.0.test {
            match evaluator.exact(node) {
                Ok(matches) => return Ok(rows_equal_to(matches.as_boolean(), true).into()),
                Err(unknown) if unknown.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(evaluator.verdict(&self.0.test).may_be_true.into())
    }

    /// Whether the file may hold a matching row. [`Pruner::keep_files`] is much faster for many.
    pub fn keep_file(&self, file: &Add) -> Result<bool> {
        Ok(self.keep_files(std::slice::from_ref(file))?.value(0))
    }

    /// The files that may hold a matching row.
    pub fn keep_files(&self, files: &[Add]) -> Result<BooleanArray> {
        let mut bounds = FileBounds::new(&self.0, files.len());
        bounds.read_partitions(&|name, row| {
            TableConfig::partition_text(name, &files[row].partition_values)
        })?;
        bounds.read_json(&mut files.iter().map(|file| file.stats.as_deref().map(str::as_bytes)))?;
        self.keep(&bounds)
    }

    /// [`Pruner::keep_files`] for files as a checkpoint has them.
    pub fn keep_columns(&self, files: &FileColumns) -> Result<BooleanArray> {
        let mut bounds = FileBounds::new(&self.0, files.len);
        if self.needs_partition_values() {
            bounds.read_partition_map(files.partition_values)?;
        }
        // Either form may be missing for some files, and each is right where it is there.
        let mut by_struct = None;
        if let Some(parsed) = files.stats_parsed
            && self.needs_stats()
        {
            let is_whole = bounds.read_struct(parsed);
            let kept = self.keep(&bounds)?;
            if is_whole || files.stats.is_none() {
                return Ok(kept);
            }
            by_struct = Some(kept);
        }
        if let Some(stats) = files.stats {
            bounds.read_json(&mut *texts(stats)?)?;
        }
        let kept = self.keep(&bounds)?;
        Ok(by_struct.map_or(kept.clone(), |other| (kept.values() & other.values()).into()))
    }
}
