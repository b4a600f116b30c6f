//! An exactly-once sink inside a program: kill it or run it again, and each click is there once.
//!
//! `cargo run -p deltaic-examples --bin sink -- target/clicks`

use deltaic::{Result, Table};
use serde_json::{Value, json};

const LAST_EPOCH: i64 = 5;

/// Stands for a queue that can give a batch again.
fn clicks_of(epoch: i64) -> impl Iterator<Item = Value> {
    (0..100).map(move |n| json!({"id": epoch * 100 + n, "page": format!("/page/{}", n % 3)}))
}

#[tokio::main]
async fn main() -> Result<()> {
    let location = std::env::args().nth(1).unwrap_or("clicks".into());
    let table = Table::connect(location).await?;
    let sink = table.sink("click-consumer").open().await?;

    // The table remembers the last epoch, so the program needs no state of its own.
    let first_epoch = sink.last_epoch().map_or(1, |last| last + 1);
    for epoch in first_epoch..=LAST_EPOCH {
        for click in clicks_of(epoch) {
            sink.push(&click).await?;
        }
        sink.commit(epoch).await?;
        println!("committed epoch {epoch}");
    }
    Ok(())
}
