//! One SQL statement over tables and files that it names by where they are.
//!
//! [`references`] finds what the statement names, each of which is opened as a provider. [`spelling`]
//! lets columns be named in any letter case, and [`result`] gives the rows the types of a table's.

mod files;
mod references;
mod result;
mod spelling;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::config::Dialect;
use datafusion::error::DataFusionError;
use datafusion::execution::context::{SQLOptions, SessionContext};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use deltaic::{Batches, Context, Result, StorageOptions, Table};

use self::references::{Reference, View};
use crate::DeltaTable;
use crate::errors::from_engine;

/// Runs statements in DataFusion's SQL.
///
/// A table is a name given to [`table`](Self::table), or a path or URL in quotes. That may be of a
/// Delta table, or of files in any format that deltaic writes from. `VERSION AS OF n` and
/// `TIMESTAMP AS OF 'time'` after a table read its past, and `table_changes('table', first [, last])`
/// its change feed.
#[derive(Clone, Debug, Default)]
pub struct Sql {
    context: Context,
    options: StorageOptions,
    /// By their names in lower case.
    locations: HashMap<String, String>,
    memory_limit: Option<usize>,
}

impl Sql {
    /// With the threads of `context`, and these options for every store.
    pub fn new(context: Context, options: StorageOptions) -> Self {
        Self { context, options, ..Self::default() }
    }

    /// Gives a table or files a name.
    pub fn table(mut self, name: &str, location: impl Into<String>) -> Self {
        self.locations.insert(name.to_lowercase(), location.into());
        self
    }

    /// Bounds the memory of sorts, aggregates and joins. Those that can spill to disk then do, and the
    /// others fail. There is no bound by default.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Starts a statement. One that changes a table runs as its one row, a `count`, is read.
    pub async fn run(&self, sql: &str) -> Result<Batches> {
        let session = self.session().map_err(from_engine)?;
        let mut statement = parse(&session, sql).map_err(from_engine)?;
        if let Some(tree) = tree_of(&mut statement) {
            let mut schemas = Vec::new();
            for (name, reference) in references::replace(tree)? {
                let provider = self.open(&reference).await?;
                schemas.push(provider.schema());
                session
                    .register_table(TableReference::bare(name), provider)
                    .map_err(from_engine)?;
            }
            spelling::match_columns(tree, &schemas);
        }
        let rows = async {
            let plan = session.state().statement_to_plan(statement).await?;
            // A table made here would live in memory, and be gone with the session.
            SQLOptions::new().with_allow_ddl(false).verify_plan(&plan)?;
            session.execute_logical_plan(plan).await?.execute_stream().await
        };
        Ok(result::batches(&self.context, rows.await.map_err(from_engine)?))
    }

    fn session(&self) -> Result<SessionContext, DataFusionError> {
        let config = SessionConfig::new()
            .with_target_partitions(self.context.threads())
            .set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = self.memory_limit {
            runtime = runtime.with_memory_limit(bytes, 1.0);
        }
        Ok(SessionContext::new_with_config_rt(config, runtime.build_arc()?))
    }

    async fn open(&self, Reference { name, view }: &Reference) -> Result<Arc<dyn TableProvider>> {
        let location = self.locations.get(&name.to_lowercase()).unwrap_or(name);
        let builder =
            Table::at(location).options(self.options.clone()).context(self.context.clone());
        let table = match builder.open().await {
            Ok(table) => table,
            Err(error) if *view == View::Present && files::may_be_files(location, &error) => {
                return files::open(location, &self.options, &self.context).await;
            }
            Err(error) => return Err(error),
        };
        let provider = match *view {
            View::Present => DeltaTable::new(table).await?,
            View::Version(version) => {
                DeltaTable::at(table.clone(), table.snapshot_at(version).await?)?
            }
            View::Time(time_ms) => {
                DeltaTable::at(table.clone(), table.snapshot_as_of(time_ms).await?)?
            }
            View::Changes(first, last) => DeltaTable::changes(table, first, last).await?,
        };
        Ok(provider.into())
    }
}

/// Only Databricks' dialect has `VERSION AS OF`.
fn parse(session: &SessionContext, sql: &str) -> Result<Statement, DataFusionError> {
    let state = session.state();
    let generic = state.sql_to_statement(sql, &Dialect::Generic);
    generic.or_else(|error| state.sql_to_statement(sql, &Dialect::Databricks).map_err(|_| error))
}

fn tree_of(statement: &mut Statement) -> Option<&mut ast::Statement> {
    match statement {
        Statement::Statement(tree) => Some(tree),
        Statement::Explain(explain) => tree_of(&mut explain.statement),
        _ => None,
    }
}
