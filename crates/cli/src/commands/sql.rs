//! `sql`: one statement over tables and files.

use clap::Args;
use deltaic::{Batches, Result};

use crate::output::OutputArgs;
use crate::parse;
use crate::session::Session;

#[derive(Args)]
#[command(
    after_help = "A table is a name given with --table, or a path or URL in quotes: of a Delta table, or of files.
After one, VERSION AS OF 3 or TIMESTAMP AS OF '2025-06-30' reads its past, and
table_changes('sales', 3) is its change feed. INSERT, UPDATE, DELETE and MERGE are one commit each.

Example:
  deltaic sql \"SELECT c.name, sum(s.total) FROM 's3://lake/sales' s JOIN 'customers.csv' c USING (id) GROUP BY 1\""
)]
pub struct Sql {
    /// The statement, in DataFusion's SQL
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// A name for a table or for files; may be repeated
    #[arg(long = "table", value_name = "NAME=TABLE", value_parser = parse::KeyValue)]
    tables: Vec<(String, String)>,
    #[command(flatten)]
    output: OutputArgs,
}

impl Sql {
    pub async fn run(self, session: &Session) -> Result<()> {
        self.output.format(session)?;
        let work = async { self.output.write(&mut self.start(session).await?, session).await };
        session.working("Querying", work).await
    }

    #[cfg(feature = "sql")]
    async fn start(&self, session: &Session) -> Result<Batches> {
        let mut sql =
            deltaic_datafusion::Sql::new(session.context().clone(), session.options().clone());
        for (name, location) in &self.tables {
            sql = sql.table(name, location);
        }
        if let Some(bytes) = session.memory_limit() {
            sql = sql.memory_limit(bytes);
        }
        sql.run(&self.query).await
    }

    #[cfg(not(feature = "sql"))]
    async fn start(&self, _: &Session) -> Result<Batches> {
        let message = "this build has no SQL engine; to get one, run `cargo install --locked --path \
                       crates/cli --features sql` in deltaic's source";
        Err(deltaic::Error::new(deltaic::ErrorKind::Unsupported, message))
    }
}
