//! Delta tables in DataFusion.
//!
//! A [`DeltaTable`] is a table provider for a session of your own. [`Sql`] runs one statement whose
//! tables are named by their paths or URLs, as `deltaic sql` does.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let table = deltaic::Table::connect(folder.path().to_string_lossy()).await?;
//! # table.write(deltaic::Data::csv("city,total\nOslo,3\nOslo,4\n")).await?;
//! use deltaic_datafusion::DeltaTable;
//! use deltaic_datafusion::datafusion::prelude::SessionContext;
//!
//! let session = SessionContext::new();
//! session.register_table("sales", DeltaTable::new(table).await?.into())?;
//! session.sql("SELECT city, sum(total) FROM sales GROUP BY city").await?.show().await?;
//! # Ok(()) }
//! ```

mod change;
mod errors;
mod provider;
mod pushdown;
mod scan;
mod spark_sql;
mod statement;

pub use datafusion;
pub use provider::DeltaTable;
pub use statement::Sql;
