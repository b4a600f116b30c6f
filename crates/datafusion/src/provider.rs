//! A table, one of its versions or its change feed, as DataFusion sees it.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchemaRef, plan_err};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::logical_expr::dml::{InsertOp, MergeIntoClause};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use deltaic::{Scan, Snapshot, Table, Version, async_trait};

use crate::change;
use crate::errors::into_engine;
use crate::pushdown::Pushdown;
use crate::scan::{ScanSource, partition_tasks};

/// A Delta table as a table provider.
///
/// Columns, filters and limits are pushed down. Variants are JSON text. INSERT, UPDATE, DELETE and
/// MERGE are each one commit, with all of the table's rules.
#[derive(Debug)]
pub struct DeltaTable {
    table: Table,
    rows: RowSource,
    schema: SchemaRef,
    pushdown: Pushdown,
    omitted: HashMap<String, Expr>,
}

#[derive(Debug)]
enum RowSource {
    /// Remembers when the last statement began, in nanoseconds, and the snapshot that it read.
    Newest(Mutex<Option<(i64, Snapshot)>>),
    Version(Snapshot),
    Changes(RangeInclusive<Version>),
}

impl DeltaTable {
    /// The table as it is when each statement runs. Its columns are those that it has now.
    pub async fn new(table: Table) -> deltaic::Result<Self> {
        let snapshot = table.snapshot().await?;
        Self::of(table, RowSource::Newest(Mutex::default()), &snapshot)
    }

    /// The table at one of its versions, which cannot be changed.
    pub fn at(table: Table, snapshot: Snapshot) -> deltaic::Result<Self> {
        Self::of(table, RowSource::Version(snapshot.clone()), &snapshot)
    }

    /// The table's change feed, from a version to another or to the present one.
    pub async fn changes(
        table: Table,
        first: Version,
        last: Option<Version>,
    ) -> deltaic::Result<Self> {
        let newest = table.version().await?;
        let last = last.map_or(newest, |last| last.min(newest));
        let snapshot = table.snapshot_at(last).await?;
        let schema = shaped(table.changes(first..=last)).schema_at(&snapshot)?;
        let rows = RowSource::Changes(first..=last);
        Ok(Self { table, rows, schema, pushdown: Pushdown::of(&snapshot), omitted: HashMap::new() })
    }

    fn of(table: Table, rows: RowSource, snapshot: &Snapshot) -> deltaic::Result<Self> {
        let schema = shaped(snapshot.scan()).schema_at(snapshot)?;
        let omitted = change::omitted_columns(&schema);
        Ok(Self { table, rows, schema, pushdown: Pushdown::of(snapshot), omitted })
    }

    /// The scan for one statement, and the version that it reads if that is the newest.
    async fn rows_for(&self, state: &dyn Session) -> deltaic::Result<(Scan, Option<Version>)> {
        let last_statement = match &self.rows {
            RowSource::Version(snapshot) => return Ok((snapshot.scan(), None)),
            RowSource::Changes(versions) => {
                return Ok((self.table.changes(versions.clone()), None));
            }
            RowSource::Newest(last_statement) => last_statement,
        };
        // All scans of one statement must see one version.
        let began = state.execution_props().query_execution_start_time;
        let began = began.and_then(|time| time.timestamp_nanos_opt());
        let known = last_statement.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let snapshot = match known {
            Some((time, snapshot)) if Some(time) == began => snapshot,
            _ => self.table.snapshot().await?,
        };
        *last_statement.lock().unwrap_or_else(PoisonError::into_inner) =
            began.map(|time| (time, snapshot.clone()));
        Ok((snapshot.scan(), Some(snapshot.version())))
    }

    fn writable(&self) -> Result<&Table> {
        match self.rows {
            RowSource::Newest(_) => Ok(&self.table),
            _ => plan_err!("only the present of {} can be changed", self.table),
        }
    }
}

/// Some writers leave files that break their table's NOT NULL, and the planner would rely on it.
fn shaped(scan: Scan) -> Scan {
    scan.variants_as_json(true).string_views(true).all_nullable(true)
}

impl From<DeltaTable> for Arc<dyn TableProvider> {
    fn from(table: DeltaTable) -> Self {
        Arc::new(table)
    }
}

#[async_trait]
impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.omitted.get(column)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.pushdown.predicate(filter, &self.schema) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = match projection {
            Some(columns) => Arc::new(self.schema.project(columns)?),
            None => self.schema.clone(),
        };
        let (scan, newest_version) = self.rows_for(state).await.map_err(into_engine)?;
        let mut scan = shaped(scan).columns(schema.fields().iter().map(|field| field.name()));
        for filter in filters {
            let Some(predicate) = self.pushdown.predicate(filter, &self.schema) else {
                return plan_err!("{filter} cannot be pushed into a scan of {}", self.table);
            };
            scan = scan.matching(predicate);
        }
        if let Some(rows) = limit {
            scan = scan.limit(rows as u64);
        }
        let partitions = partition_tasks(scan, state.config().target_partitions()).await;
        Ok(DataSourceExec::from_data_source(ScanSource {
            table: self.table.clone(),
            schema,
            partitions: partitions.map_err(into_engine)?,
            filters: filters.iter().map(Expr::to_string).collect(),
            limit,
            newest_version,
        }))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        change::insert(self.writable()?, input, operation)
    }

    async fn delete_from(
        &self,
        _: &dyn Session,
        filters: Vec<Expr>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        change::delete(self.writable()?, &self.schema, &filters)
    }

    async fn truncate(&self, _: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        change::delete(self.writable()?, &self.schema, &[])
    }

    async fn update(
        &self,
        _: &dyn Session,
        assignments: Vec<(String, Expr)>,
        filters: Vec<Expr>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        change::update(self.writable()?, &self.schema, &assignments, &filters)
    }

    async fn merge_into(
        &self,
        _: &dyn Session,
        source: Arc<dyn ExecutionPlan>,
        columns: DFSchemaRef,
        on: Expr,
        clauses: Vec<MergeIntoClause>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        change::merge(self.writable()?, &self.schema, source, &columns, &on, &clauses)
    }
}
