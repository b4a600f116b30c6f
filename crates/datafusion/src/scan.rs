//! The tasks of a scan, spread over partitions.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics, exec_err};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning};
use deltaic::distributed::ScanTask;
use deltaic::{Scan, Table, Version};
use futures::{StreamExt, TryStreamExt, stream};

use crate::errors::into_engine;

/// A task reads ahead within itself, so it should be long beside the wait for its first file.
const TASK_BYTES: u64 = 64 << 20;

/// The share of rows that a filter is taken to keep, which is DataFusion's own guess.
const SELECTIVITY: f64 = 0.2;

/// A value of any length is taken to be as wide as a view of it.
const VIEW_BYTES: usize = 16;

#[derive(Debug)]
pub(crate) struct ScanSource {
    pub table: Table,
    pub schema: SchemaRef,
    pub partitions: Vec<Vec<ScanTask>>,
    /// The tasks apply these and the limit. Here they serve only estimates and EXPLAIN.
    pub filters: Vec<String>,
    pub limit: Option<usize>,
    /// The version that is read, if it was the newest.
    pub newest_version: Option<Version>,
}

/// Deals the tasks of `scan` out to at least one partition, and at most `most`, of like size.
pub(crate) async fn partition_tasks(
    scan: Scan,
    most: usize,
) -> deltaic::Result<Vec<Vec<ScanTask>>> {
    let tasks: Vec<_> = scan.tasks(TASK_BYTES).await?.try_collect().await?;
    let mut partitions = vec![Vec::new(); tasks.len().min(most).max(1)];
    let mut bytes = vec![0; partitions.len()];
    for task in tasks {
        let lightest = (0..bytes.len()).min_by_key(|partition| bytes[*partition]).unwrap_or(0);
        bytes[lightest] += task.size();
        partitions[lightest].push(task);
    }
    Ok(partitions)
}

impl ScanSource {
    /// The version at which `plan` reads the present of `table`, if it does.
    pub fn version_read_by(plan: &dyn ExecutionPlan, table: &Table) -> Option<Version> {
        if let Some(source) = plan.downcast_ref::<DataSourceExec>()
            && let Some(scan) = source.data_source().downcast_ref::<Self>()
            && scan.table.url() == table.url()
        {
            return scan.newest_version;
        }
        let children = plan.children().into_iter();
        children.filter_map(|child| Self::version_read_by(&**child, table)).min()
    }

    fn rows(&self, tasks: &[&ScanTask]) -> Precision<usize> {
        let Some(rows) = tasks.iter().map(|task| task.num_rows()).sum::<Option<u64>>() else {
            return Precision::Absent;
        };
        if self.filters.is_empty() && self.limit.is_none() {
            return Precision::Exact(rows as usize);
        }
        let kept = if self.filters.is_empty() { rows as f64 } else { rows as f64 * SELECTIVITY };
        Precision::Inexact((kept.ceil() as usize).min(self.limit.unwrap_or(usize::MAX)))
    }
}

/// Bounds in the log may be wider than the rows, so no answer may be taken from them.
fn column_statistics(tasks: &[&ScanTask], field: &Field) -> ColumnStatistics {
    let scalar = |array: ArrayRef| ScalarValue::try_from_array(&array, 0).ok();
    let bounds = tasks.iter().map(|task| {
        let (min, max) = task.bounds(field.name())?;
        scalar(min).zip(scalar(max))
    });
    let widest = |(min, max): (ScalarValue, ScalarValue), (low, high)| {
        (if low < min { low } else { min }, if high > max { high } else { max })
    };
    match bounds.collect::<Option<Vec<_>>>().and_then(|bounds| bounds.into_iter().reduce(widest)) {
        Some((min, max)) => ColumnStatistics::new_unknown()
            .with_min_value(Precision::Inexact(min))
            .with_max_value(Precision::Inexact(max)),
        None => ColumnStatistics::new_unknown(),
    }
}

/// The batch under the schema that the statement was planned with.
fn as_planned(batch: &RecordBatch, schema: &SchemaRef, table: &Table) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &options).or_else(
        |cause| exec_err!("the columns of {table} have changed ({cause}); register it again"),
    )
}

impl DataSource for ScanSource {
    fn open(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (table, schema) = (self.table.clone(), self.schema.clone());
        let tasks = stream::iter(self.partitions[partition].clone());
        let batches =
            tasks.map(move |task| table.read_task(&task)).try_flatten().map_err(into_engine);
        let table = self.table.clone();
        let batches = batches.map(move |batch| as_planned(&batch?, &schema, &table));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let files: usize = self.partitions.iter().flatten().map(ScanTask::num_files).sum();
        let columns: Vec<_> =
            self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "table={}, files={files}, columns=[{}]", self.table, columns.join(", "))?;
        if !self.filters.is_empty() {
            write!(f, ", filter={}", self.filters.join(" AND "))?;
        }
        self.limit.map_or(Ok(()), |rows| write!(f, ", limit={rows}"))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let tasks: Vec<_> = match partition {
            Some(index) => self.partitions.get(index).into_iter().flatten().collect(),
            None => self.partitions.iter().flatten().collect(),
        };
        let num_rows = self.rows(&tasks);
        let fields = self.schema.fields().iter();
        let row_bytes: usize =
            fields.map(|field| field.data_type().primitive_width().unwrap_or(VIEW_BYTES)).sum();
        let columns = self.schema.fields().iter().map(|field| column_statistics(&tasks, field));
        Ok(Arc::new(Statistics {
            total_byte_size: num_rows.multiply(&Precision::Inexact(row_bytes)),
            num_rows,
            column_statistics: columns.collect(),
        }))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
