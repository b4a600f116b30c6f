//! What every step of one attempt works with.

use std::sync::Arc;

use deltaic_format::reader::ParquetFile;
use deltaic_log::Snapshot;
use deltaic_protocol::columns::ROW_INDEX;
use deltaic_protocol::{Add, ColumnPath, Result, Schema, TableConfig};
use deltaic_scan::{ScanOptions, Scanner};
use deltaic_storage::{Resources, Share, TableStore};
use serde::{Deserialize, Serialize};

use crate::bind::{Program, evolve};
use crate::budget::Budget;
use crate::source::Source;
use crate::statement::Statement;

/// A statement and the table that it is to change: all that a task knows of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Basis {
    pub statement: Statement,
    /// The table as the statement leaves it.
    pub config: Arc<TableConfig>,
    clustering_columns: Vec<ColumnPath>,
    /// The time that the statement's expressions see.
    pub started_ms: i64,
}

impl Basis {
    /// For a statement that finds the table with `config`. Without a `base` it has no files.
    pub fn new(
        store: &TableStore,
        base: Option<&Snapshot>,
        config: &Arc<TableConfig>,
        statement: Statement,
        source: &Schema,
    ) -> Result<Self> {
        config.check_writable()?;
        let config = match &statement {
            Statement::Merge(merge) => evolve(config, merge, source, store.context())?,
            _ => config.clone(),
        };
        let clustering_columns = base.map(Snapshot::clustering_columns).transpose()?;
        Ok(Self {
            statement,
            config,
            clustering_columns: clustering_columns.unwrap_or_default(),
            started_ms: store.context().now_ms(),
        })
    }
}

/// A statement that is bound to its table and its source.
pub(crate) struct Job {
    pub clustering_columns: Vec<ColumnPath>,
    pub store: TableStore,
    pub program: Arc<Program>,
    pub source: Source,
    pub budget: Budget,
}

impl Job {
    pub fn new(store: &TableStore, basis: &Basis, source: Source) -> Result<Self> {
        let Basis { statement, config, clustering_columns, started_ms } = basis;
        let program = Program::bind(config.clone(), statement, source.schema(), *started_ms)?;
        Ok(Self {
            clustering_columns: clustering_columns.clone(),
            store: store.clone(),
            program: Arc::new(program),
            source,
            budget: Budget::of(store.context()),
        })
    }

    /// Runs fallible work on the context's threads.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.store.context().cpu(work).await?
    }

    /// A reader for each of `at_once` files.
    pub fn scanner(&self, options: ScanOptions, at_once: usize) -> Result<Scanner> {
        let memory = self.budget.share(Share::Reading).split(at_once);
        let context = self.store.context().with_memory(memory);
        Scanner::new(Arc::new(self.store.clone()), context, self.program.config.clone(), options)
    }

    pub async fn open(&self, file: &Add) -> Result<ParquetFile> {
        ParquetFile::open(self.store.file(&file.path, Some(file.size))?, self.store.context()).await
    }

    /// The rows in a data file, those that its deletion vector hides included.
    pub async fn count_rows(&self, file: &Add) -> Result<u64> {
        match file.num_records() {
            Some(rows) => Ok(rows),
            None => Ok(self.open(file).await?.num_rows()),
        }
    }
}

/// The options that read `columns` and each row's position.
pub(crate) fn with_positions(columns: Vec<String>) -> ScanOptions {
    let columns = columns.into_iter().chain([ROW_INDEX.to_owned()]).collect();
    ScanOptions { columns: Some(columns), ..ScanOptions::default() }
}
