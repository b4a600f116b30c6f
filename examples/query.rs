//! A Delta table in a DataFusion session of your own.
//!
//! `cargo run -p deltaic-examples --features sql --bin query -- target/clicks`, after `sink`.

use std::error::Error;

use deltaic::Table;
use deltaic_datafusion::DeltaTable;
use deltaic_datafusion::datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let location = std::env::args().nth(1).unwrap_or("clicks".into());
    let clicks = DeltaTable::new(Table::connect(location).await?).await?;

    let session = SessionContext::new();
    session.register_table("clicks", clicks.into())?;
    // Only the two columns are read, and only from the files that may have such ids.
    let query =
        "SELECT page, count(*) AS n FROM clicks WHERE id >= 400 GROUP BY page ORDER BY page";
    session.sql(query).await?.show().await?;
    Ok(())
}
