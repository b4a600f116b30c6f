//! Statements over tables in temporary folders.

mod changes;
mod pushdown;
mod queries;

use deltaic::arrow::array::RecordBatch;
use deltaic::arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic::{Data, Result, Table};
use deltaic_datafusion::Sql;

/// A folder whose table `t` the statements know by that name.
struct Fixture {
    folder: tempfile::TempDir,
    table: Table,
}

impl Fixture {
    /// The rows are CSV with spaces for line breaks.
    async fn new(ddl: &str, csv: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let table = Table::connect(folder.path().join("t").to_string_lossy()).await.unwrap();
        table.create(ddl).property("delta.enableChangeDataFeed", "true").await.unwrap();
        table.write(Data::csv(csv.replace(' ', "\n"))).await.unwrap();
        Self { folder, table }
    }

    /// `{}` in the statement stands for the folder.
    async fn try_run(&self, statement: &str) -> Result<String> {
        let sql = Sql::default().table("t", self.table.url());
        let statement = statement.replace("{}", &self.folder.path().to_string_lossy());
        Ok(text(&sql.run(&statement).await?.into_vec().await?))
    }

    async fn run(&self, statement: &str) -> String {
        self.try_run(statement).await.unwrap_or_else(|error| panic!("{statement}: {error}"))
    }

    async fn refusal(&self, statement: &str) -> String {
        self.try_run(statement).await.expect_err(statement).to_string()
    }
}

/// The rows as sorted CSV, with spaces for line breaks.
fn text(batches: &[RecordBatch]) -> String {
    let (mut rows, options) = (Vec::new(), FormatOptions::new());
    for batch in batches {
        let formatter = |column| ArrayFormatter::try_new(column, &options).unwrap();
        let columns: Vec<_> = batch.columns().iter().map(|column| formatter(&**column)).collect();
        let cells =
            |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>();
        rows.extend((0..batch.num_rows()).map(|row| cells(row).join(",")));
    }
    rows.sort();
    rows.join(" ")
}
