//! A source of your own. The ingest commits its position with its rows, so a rerun adds nothing.
//!
//! `cargo run -p deltaic-examples --bin source -- target/readings`

use deltaic::{Data, Delivery, Messages, Result, Run, Source, Table, async_trait};
use serde_json::json;

const LAST_OFFSET: i64 = 999;

/// Stands for any service whose messages have increasing offsets.
#[derive(Default)]
struct Sensor {
    /// The last offset of this run, whose commit may still be under way.
    delivered: Option<i64>,
}

#[async_trait]
impl Source for Sensor {
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        let position_name = run.writer_id()?;
        let from = self.delivered.or_else(|| run.position(position_name));
        let first = from.map_or(0, |last| last + 1);
        if first > LAST_OFFSET {
            return Ok(None);
        }

        let last = LAST_OFFSET.min(first + run.max_records() as i64 - 1);
        let mut messages = Messages::new("sensor");
        for offset in first..=last {
            let reading = json!({"offset": offset, "celsius": 20 + offset % 5});
            messages.push_json(offset, reading.to_string().as_bytes());
        }
        self.delivered = Some(last);
        Ok(Some(Data::from(messages).delivered().advancing(position_name, from, last)))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let location = std::env::args().nth(1).unwrap_or("readings".into());
    let table = Table::connect(location).await?;
    let ingest = table.ingest_from(Sensor::default()).writer_id("sensor").rows_per_commit(300);
    println!("landed {} readings", ingest.await?.rows_written);
    Ok(())
}
