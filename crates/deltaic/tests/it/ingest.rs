//! Ingest resumes where the table says it stopped.

use std::sync::Arc;
use std::time::Duration;

use deltaic::object_store::memory::InMemory;
use deltaic::{Context, ErrorKind, Table};
use deltaic_testkit::store::FaultyStore;

use crate::common::{new_table, table_in};
use crate::rows::{csv, rows};

const NINE: &str = "id 1 2 3 4 5 6 7 8 9";

#[tokio::test]
async fn a_grown_input_adds_only_its_new_records_whatever_the_batch_size() {
    let table = new_table().await;
    let first = table.ingest(csv("id 1 2 3 4 5")).writer_id("w").rows_per_commit(2).await.unwrap();
    assert_eq!((first.commits, first.position), (3, Some(5)));
    let second = table.ingest(csv(NINE)).writer_id("w").rows_per_commit(3).await.unwrap();
    assert_eq!((second.resumed_after, second.rows_written, second.commits), (Some(5), 4, 2));
    assert_eq!(table.ingest(csv(NINE)).writer_id("w").await.unwrap().commits, 0);
    assert_eq!(rows(&table).await, NINE[3..]);
}

#[tokio::test]
async fn a_different_or_shorter_input_is_an_error_and_never_skipped() {
    let table = new_table().await;
    table.ingest(csv("id 1 2 3")).writer_id("w").await.unwrap();
    for other in ["id 1 7 3", "id 1 7 3 4", "id 1 2"] {
        let error = table.ingest(csv(other)).writer_id("w").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{other}: {error}");
    }
    table.write(csv("id 4")).epoch("by-hand", 1).await.unwrap();
    let error = table.ingest(csv("id 5 6")).writer_id("by-hand").await.unwrap_err();
    assert!(error.to_string().contains("counted in another way"), "{error}");
}

#[tokio::test]
async fn with_a_position_column_the_input_may_begin_anywhere_before_it() {
    let table = new_table().await;
    for lines in ["id 10 20", "id 20 30 40", "id 50", "id 40"] {
        table.ingest(csv(lines)).writer_id("w").position_column("id").await.unwrap();
    }
    assert_eq!(
        (rows(&table).await, table.last_epoch("w").await.unwrap()),
        ("10 20 30 40 50".into(), Some(50))
    );
}

#[tokio::test]
async fn batches_before_a_bad_record_stay_and_the_mended_input_goes_on() {
    let table = new_table().await;
    let error =
        table.ingest(csv("id 1 2 3 x")).writer_id("w").rows_per_commit(2).await.unwrap_err();
    assert!(error.to_string().contains("line 5"), "{error}");
    assert!(error.to_string().contains("stay committed (2 from this run)"), "{error}");
    assert_eq!(rows(&table).await, "1 2");
    table.ingest(csv("id 1 2 3 4")).writer_id("w").await.unwrap();
    assert_eq!(rows(&table).await, "1 2 3 4");
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_request_and_a_rerun_leave_every_record_once() {
    for requests in 0.. {
        let store = FaultyStore::in_memory();
        let dying =
            Table::at("memory:///table").store(store.clone()).context(Context::simulated(1));
        store.crash_after(requests);
        let finished = dying
            .connect()
            .await
            .unwrap()
            .ingest(csv(NINE))
            .writer_id("w")
            .rows_per_commit(2)
            .await
            .is_ok();
        let table = table_in(store.inner()).await;
        table.ingest(csv(NINE)).writer_id("w").rows_per_commit(3).await.unwrap();
        assert_eq!(rows(&table).await, NINE[3..], "after {requests} requests");
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn two_processes_with_one_id_and_different_batches_double_nothing() {
    for seed in 0..15 {
        let store = FaultyStore::new(Arc::new(InMemory::new()));
        store.delay_randomly(seed, Duration::from_millis(50));
        let run = async |batch: usize| {
            let context = Context::simulated(seed * 10 + batch as u64);
            let table = Table::at("memory:///table")
                .store(store.clone())
                .context(context)
                .connect()
                .await?;
            table.ingest(csv(NINE)).writer_id("w").rows_per_commit(batch).await
        };
        let results = <[_; 2]>::from(futures::join!(run(2), run(3)));
        assert!(
            results
                .iter()
                .all(|r| r.as_ref().err().is_none_or(|e| e.kind() == ErrorKind::Conflict)),
            "{results:?}"
        );
        assert_eq!(rows(&table_in(store.inner()).await).await, NINE[3..], "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_position_outlasts_the_retention_of_epochs() {
    let (store, context) = (Arc::new(InMemory::new()), Context::simulated(1));
    let connect =
        || Table::at("memory:///table").store(store.clone()).context(context.clone()).connect();
    let table = connect().await.unwrap();
    let ingest = table.ingest(csv("id 1")).writer_id("w").property("delta.checkpointInterval", "1");
    ingest.property("delta.setTransactionRetentionDuration", "1 hour").await.unwrap();
    context.sleep(Duration::from_secs(7200)).await;
    table.write(csv("id 2")).await.unwrap();

    let table = connect().await.unwrap();
    assert_eq!(table.ingest(csv("id 1")).writer_id("w").await.unwrap().rows_skipped, 1);
    assert_eq!(rows(&table).await, "1 2");
}
