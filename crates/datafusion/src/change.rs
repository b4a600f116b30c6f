//! INSERT, UPDATE, DELETE and MERGE, as plans that run one of the table's own operations.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::{InsertOp, MergeIntoClause};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use deltaic::{Data, DataOptions, Merge, Table, Version, WriteMode, async_trait};
use futures::StreamExt;

use crate::errors::{from_engine, into_engine};
use crate::scan::ScanSource;
use crate::spark_sql::{SparkSql, source_column};

/// Marks the null that DataFusion gives a column which an INSERT leaves out.
const OMITTED: &str = "deltaic.omitted";

/// A marked null for each column. The table then fills in defaults, identities and generated values.
pub(crate) fn omitted_columns(schema: &Schema) -> HashMap<String, Expr> {
    let marked_null = |field: &Arc<Field>| {
        let mark = FieldMetadata::from(HashMap::from([(OMITTED.to_owned(), String::new())]));
        let null = ScalarValue::try_from(field.data_type()).ok()?;
        Some((field.name().clone(), Expr::Literal(null, Some(mark))))
    };
    schema.fields().iter().filter_map(marked_null).collect()
}

pub(crate) fn insert(
    table: &Table,
    input: Arc<dyn ExecutionPlan>,
    operation: InsertOp,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mode = match operation {
        InsertOp::Append => WriteMode::Append,
        InsertOp::Overwrite => WriteMode::Overwrite,
        InsertOp::Replace => {
            return not_impl_err!("a Delta table has no keys to replace by; use MERGE");
        }
    };
    Ok(plan(table, input, Statement::Insert(mode)))
}

pub(crate) fn delete(
    table: &Table,
    schema: &SchemaRef,
    filters: &[Expr],
) -> Result<Arc<dyn ExecutionPlan>> {
    let columns = DFSchema::try_from(schema.clone())?;
    let condition = SparkSql::of_table(&columns).condition(filters)?;
    Ok(plan(table, no_input(), Statement::Delete { condition }))
}

pub(crate) fn update(
    table: &Table,
    schema: &SchemaRef,
    assignments: &[(String, Expr)],
    filters: &[Expr],
) -> Result<Arc<dyn ExecutionPlan>> {
    let columns = DFSchema::try_from(schema.clone())?;
    let sql = SparkSql::of_table(&columns);
    let work = Statement::Update {
        assignments: sql.assignments(assignments)?,
        condition: sql.condition(filters)?,
    };
    Ok(plan(table, no_input(), work))
}

pub(crate) fn merge(
    table: &Table,
    schema: &SchemaRef,
    source: Arc<dyn ExecutionPlan>,
    columns: &DFSchema,
    on: &Expr,
    clauses: &[MergeIntoClause],
) -> Result<Arc<dyn ExecutionPlan>> {
    let sql = SparkSql::of_merge(columns, schema.fields().len());
    let mut merge = Merge::on(sql.expression(on)?);
    for clause in clauses {
        merge = merge.when(sql.clause(clause)?);
    }
    Ok(plan(table, source, Statement::Merge(merge)))
}

fn no_input() -> Arc<dyn ExecutionPlan> {
    Arc::new(EmptyExec::new(Arc::new(Schema::empty())))
}

fn plan(table: &Table, input: Arc<dyn ExecutionPlan>, work: Statement) -> Arc<dyn ExecutionPlan> {
    let read_version = ScanSource::version_read_by(&*input, table);
    let change = Change { table: table.clone(), input: input.schema(), read_version, work };
    Arc::new(DataSinkExec::new(input, Arc::new(change), None))
}

#[derive(Debug)]
enum Statement {
    Insert(WriteMode),
    Delete { condition: String },
    Update { assignments: String, condition: String },
    Merge(Merge),
}

#[derive(Debug)]
struct Change {
    table: Table,
    input: SchemaRef,
    /// The version of the same table that the input is made from, which must still be the newest.
    read_version: Option<Version>,
    work: Statement,
}

impl Change {
    /// Returns the number of rows that it changed.
    async fn run(&self, input: SendableRecordBatchStream) -> deltaic::Result<u64> {
        let mut change = match &self.work {
            Statement::Insert(mode) => return self.insert(input, mode.clone()).await,
            Statement::Delete { condition } => self.table.delete(condition),
            Statement::Update { assignments, .. } if assignments.is_empty() => return Ok(0),
            Statement::Update { assignments, condition } => {
                self.table.update([assignments], condition)
            }
            Statement::Merge(merge) => {
                let columns =
                    (0..self.input.fields().len()).map(|index| (index, source_column(index)));
                self.table.merge(self.data(input, columns.collect()), merge.clone())
            }
        };
        if let Some(version) = self.read_version {
            change = change.if_version(version);
        }
        let report = change.await?;
        Ok(report.rows_inserted + report.rows_updated + report.rows_deleted)
    }

    async fn insert(
        &self,
        input: SendableRecordBatchStream,
        mode: WriteMode,
    ) -> deltaic::Result<u64> {
        let fields = self.input.fields().iter().enumerate();
        let given = fields.filter(|(_, field)| !field.metadata().contains_key(OMITTED));
        let columns = given.map(|(index, field)| (index, field.name().clone())).collect();
        let mut write = self.table.write(self.data(input, columns)).mode(mode);
        if let Some(version) = self.read_version {
            write = write.if_version(version);
        }
        Ok(write.await?.rows_written)
    }

    /// Some columns of the input, each under a name.
    fn data(&self, input: SendableRecordBatchStream, columns: Vec<(usize, String)>) -> Data {
        let field = |(index, name): &(usize, String)| {
            Field::new(name, self.input.field(*index).data_type().clone(), true)
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        let renamed = schema.clone();
        let batches = input.map(move |batch| {
            let batch = batch.map_err(from_engine)?;
            let arrays = columns.iter().map(|(index, _)| batch.column(*index).clone()).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(renamed.clone(), arrays, &options)?)
        });
        // A query that finds no row has said so, and DataFusion's own times are in nanoseconds.
        Data::stream(schema, batches)
            .options(DataOptions::new().allow_empty(true).truncate_nanos(true))
    }
}

impl DisplayAs for Change {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} in {}", self.work, self.table)
    }
}

#[async_trait]
impl DataSink for Change {
    fn schema(&self) -> &SchemaRef {
        &self.input
    }

    async fn write_all(
        &self,
        input: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> Result<u64> {
        self.run(input).await.map_err(into_engine)
    }
}
