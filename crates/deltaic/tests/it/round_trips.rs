//! How often each everyday job waits for a distant store, from a cold start.
//!
//! The clock is simulated, and moves only while requests are on their way. So a job's time is the
//! longest chain of its requests.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use deltaic::object_store::ObjectStore;
use deltaic::object_store::memory::InMemory;
use deltaic::object_store::throttle::{ThrottleConfig, ThrottledStore};
use deltaic::{Context, Data, Merge, Table};
use futures::TryStreamExt;
use serde_json::json;
use tokio::time::Instant;

const ROUND_TRIP: Duration = Duration::from_millis(100);
const COMMITS: u64 = 150;
const BATCH: u64 = 8;
const ROWS: u64 = COMMITS * BATCH;

fn records(ids: Range<u64>) -> impl Iterator<Item = serde_json::Value> {
    ids.map(|id| json!({"id": id, "shard": id % 4}))
}

async fn connect(store: Arc<dyn ObjectStore>, seed: u64) -> Table {
    let table = Table::at("s3://bucket/table").store(store).context(Context::simulated(seed));
    table.connect().await.unwrap()
}

/// 150 commits and 600 files.
async fn stored_table() -> InMemory {
    let store = Arc::new(InMemory::new());
    let table = connect(store.clone(), 0).await;
    let ingest = table.ingest(Data::values(records(0..ROWS))).rows_per_commit(BATCH as usize);
    ingest.partition_by(["shard"]).property("delta.enableChangeDataFeed", "true").await.unwrap();
    store.fork()
}

/// A cold handle on a copy of the table, where each request takes a round trip.
async fn distant(store: &InMemory) -> Table {
    let waits = ThrottleConfig {
        wait_get_per_call: ROUND_TRIP,
        wait_put_per_call: ROUND_TRIP,
        wait_list_per_call: ROUND_TRIP,
        wait_list_with_delimiter_per_call: ROUND_TRIP,
        wait_delete_per_call: ROUND_TRIP,
        ..ThrottleConfig::default()
    };
    connect(Arc::new(ThrottledStore::new(store.fork(), waits)), 1).await
}

async fn waits_of<T>(work: impl IntoFuture<Output = deltaic::Result<T>>) -> u128 {
    let start = Instant::now();
    work.await.unwrap();
    start.elapsed().as_millis() / ROUND_TRIP.as_millis()
}

#[tokio::test(start_paused = true)]
async fn each_job_keeps_to_its_round_trips() {
    let store = stored_table().await;
    let batch =
        |number: u64| Data::values(records(ROWS + number * BATCH..ROWS + (number + 1) * BATCH));
    let mut waits = Vec::new();

    let table = distant(&store).await;
    waits.push(("append", waits_of(table.write(batch(0))).await, 6));
    waits.push(("append on an open handle", waits_of(table.write(batch(1))).await, 3));
    let sink = table.sink("sink").open().await.unwrap();
    sink.push(&json!({"id": -1, "shard": 0})).await.unwrap();
    waits.push(("a sink's commit", waits_of(sink.commit(1)).await, 3));

    let folder = tempfile::tempdir().unwrap();
    let lines: String =
        records(ROWS..ROWS + 30 * BATCH).map(|record| format!("{record}\n")).collect();
    std::fs::write(folder.path().join("more.ndjson"), lines).unwrap();
    let table = distant(&store).await;
    let ingest = table.ingest(Data::file(folder.path().join("more.ndjson"))).writer_id("w");
    waits.push(("30 commits", waits_of(ingest.rows_per_commit(BATCH as usize)).await, 45));
    assert_eq!(table.version().await.unwrap(), COMMITS + 29);

    let read = async |scan: deltaic::Scan| scan.await?.into_vec().await;
    waits.push((
        "point read",
        waits_of(read(distant(&store).await.scan().filter("id = 620"))).await,
        5,
    ));
    waits.push(("scan", waits_of(read(distant(&store).await.scan())).await, 14));
    waits.push(("change feed", waits_of(read(distant(&store).await.changes(50..))).await, 14));
    waits.push((
        "history",
        waits_of(distant(&store).await.history().try_collect::<Vec<_>>()).await,
        5,
    ));

    let changed = Data::values(records(0..ROWS).step_by(10 * BATCH as usize + 1));
    let merge = distant(&store).await.merge(changed, Merge::on_keys(["id"]));
    waits.push(("merge", waits_of(merge).await, 11));
    waits.push(("optimize", waits_of(distant(&store).await.optimize()).await, 18));

    println!("{waits:?}");
    assert!(waits.iter().all(|(_, waits, most)| (1..=*most).contains(waits)), "{waits:?}");
}
