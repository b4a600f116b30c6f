//! The sink: epochs, flushes, failures, and the two-phase commit.

use std::sync::Arc;
use std::time::Duration;

use deltaic::object_store::memory::InMemory;
use deltaic::object_store::{ObjectStore, ObjectStoreExt};
use deltaic::{Changelog, Context, ErrorKind, Prepared, Sink, Table, WriteMode};
use deltaic_testkit::store::{CountingStore, Fault, FaultyStore, Op};
use serde_json::json;

use crate::common::{new_table, table_in};
use crate::rows::{csv, keys_with, rows};

async fn push(sink: &Sink, ids: impl IntoIterator<Item = i64>) {
    for id in ids {
        sink.push(&json!({"id": id})).await.unwrap();
    }
}

async fn simulated(store: Arc<dyn ObjectStore>, seed: u64) -> Table {
    Table::at("memory:///table")
        .store(store)
        .context(Context::simulated(seed))
        .connect()
        .await
        .unwrap()
}

#[tokio::test]
async fn flushed_records_stay_hidden_until_their_epoch_commits_and_a_replay_is_dropped() {
    let store = Arc::new(InMemory::new());
    let table = table_in(store.clone()).await;
    let sink = table.sink("w").flush_rows(2).open().await.unwrap();
    push(&sink, 1..=5).await;
    assert!(!table.exists().await.unwrap());
    let report = sink.commit(1).await.unwrap();
    assert_eq!((report.rows_written, report.files_added), (5, 3));

    let restarted = table_in(store.clone()).await.sink("w").flush_rows(2).open().await.unwrap();
    assert_eq!(restarted.last_epoch(), Some(1));
    push(&restarted, 1..=5).await;
    assert!(restarted.commit(1).await.unwrap().skipped);
    push(&restarted, 6..=8).await;
    restarted.abort().await.unwrap();
    assert!(restarted.commit(2).await.unwrap().committed);
    assert_eq!((rows(&table).await, restarted.last_epoch()), ("1 2 3 4 5".into(), Some(2)));
    assert_eq!(keys_with(&*store, "data/").await.len(), 3);
}

#[tokio::test]
async fn a_later_flush_of_an_epoch_may_bring_new_columns() {
    let table = new_table().await;
    let sink =
        table.sink("w").evolve(true).flush_rows(1).property("delta.columnMapping.mode", "id");
    let sink = sink.open().await.unwrap();
    sink.push_json(b"{\"id\":1}").await.unwrap();
    sink.push_json(b"{\"id\":2,\"v\":\"a\"}").await.unwrap();
    assert_eq!(sink.commit(1).await.unwrap().version, 0);
    assert_eq!(rows(&table).await, "1, 2,a");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_record_is_flushed_by_time_alone() {
    let store = Arc::new(InMemory::new());
    let table = simulated(store.clone(), 1).await;
    let sink = table.sink("w").flush_interval(Duration::from_secs(10)).open().await.unwrap();
    push(&sink, [1]).await;
    for (seconds, files) in [(9, 0), (2, 1), (60, 1)] {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        assert_eq!(keys_with(&*store, "data/").await.len(), files);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_holds_the_pusher_back() {
    let store = FaultyStore::in_memory();
    let sink = simulated(store.clone(), 1).await.sink("w").flush_rows(10).open().await.unwrap();
    store.delay_randomly(1, Duration::from_secs(5));
    push(&sink, 0..100).await;
    assert!(
        keys_with(&*store.inner(), "data/").await.len() >= 9,
        "all but the last flush were waited for"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn threads_share_a_sink() {
    let table = new_table().await;
    let sink = table.sink("w").flush_rows(64).open().await.unwrap();
    let pushers = (0..4).map(|thread| {
        let sink = sink.clone();
        tokio::spawn(async move { push(&sink, 1000 + thread * 250..1250 + thread * 250).await })
    });
    futures::future::try_join_all(pushers).await.unwrap();
    sink.commit(1).await.unwrap();
    let expected: Vec<_> = (1000..2000).map(|id| id.to_string()).collect();
    assert_eq!(rows(&table).await, expected.join(" "));
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_flush_no_part_of_the_epoch_commits_until_the_sink_recovers() {
    let store = FaultyStore::in_memory();
    let table = simulated(store.clone(), 1).await;
    let sink = table.sink("w").open().await.unwrap();
    push(&sink, [1]).await;
    store.fail_next(Op::Put, "data/", 1, Fault::Deny);
    sink.flush().await.unwrap_err();
    for error in
        [sink.commit(1).await.unwrap_err(), sink.push(&json!({"id": 2})).await.unwrap_err()]
    {
        assert!(error.to_string().contains("until it recovers"), "{error}");
    }
    assert_eq!(sink.recover().await.unwrap(), None);
    push(&sink, [1, 2]).await;
    sink.commit(1).await.unwrap();
    assert_eq!(rows(&table).await, "1 2");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_commit_is_not_followed_by_an_empty_one() {
    let store = FaultyStore::in_memory();
    let sink = simulated(store.clone(), 1).await.sink("w").open().await.unwrap();
    push(&sink, [1]).await;
    store.delay_randomly(1, Duration::from_secs(3600));
    tokio::time::timeout(Duration::from_millis(1), sink.commit(1)).await.unwrap_err();
    assert!(sink.commit(1).await.unwrap_err().to_string().contains("cancelled"));
}

#[tokio::test(start_paused = true)]
async fn on_a_store_that_fails_at_random_every_record_lands_once() {
    for seed in 0..20 {
        let store = FaultyStore::in_memory();
        let sink =
            simulated(store.clone(), seed).await.sink("w").flush_rows(2).open().await.unwrap();
        store.fail_randomly(seed, 0.15);
        let run = async || {
            for epoch in sink.recover().await?.unwrap_or(0) + 1..=3 {
                for id in epoch * 3 - 2..=epoch * 3 {
                    sink.push(&json!({"id": id})).await?;
                }
                sink.commit(epoch).await?;
            }
            deltaic::Result::<()>::Ok(())
        };
        while run().await.is_err() {}
        assert_eq!(rows(&table_in(store.inner()).await).await, "1 2 3 4 5 6 7 8 9", "seed {seed}");
    }
}

#[tokio::test]
async fn prepared_epochs_are_stored_and_committed_in_order_after_a_restart() {
    let store = Arc::new(InMemory::new());
    let sink = table_in(store.clone()).await.sink("w").evolve(true).open().await.unwrap();
    let mut stored = Vec::new();
    for (epoch, record) in [(1, json!({"id": 1})), (2, json!({"id": 2, "v": "a"}))] {
        sink.push(&record).await.unwrap();
        stored.push(serde_json::to_string(&sink.prepare(epoch).await.unwrap()).unwrap());
    }
    assert_eq!(sink.commit(3).await.unwrap_err().kind(), ErrorKind::InvalidInput);

    let table = table_in(store).await;
    let sink = table.sink("w").open().await.unwrap();
    let prepared: Vec<Prepared> =
        stored.iter().map(|json| serde_json::from_str(json).unwrap()).collect();
    let early = sink.commit_prepared(&prepared[1]).await.unwrap_err();
    assert!(early.to_string().contains("commit it first"), "{early}");
    for (index, skipped) in [(0, false), (0, true), (1, false), (1, true)] {
        assert_eq!(sink.commit_prepared(&prepared[index]).await.unwrap().skipped, skipped);
    }
    assert_eq!((rows(&table).await, sink.last_epoch()), ("1, 2,a".into(), Some(2)));
}

#[tokio::test]
async fn a_prepared_epoch_whose_files_were_vacuumed_is_refused() {
    let store = Arc::new(InMemory::new());
    let sink = table_in(store.clone()).await.sink("w").open().await.unwrap();
    push(&sink, [1]).await;
    let prepared = sink.prepare(1).await.unwrap();
    store.delete(&keys_with(&*store, "data/").await[0].as_str().into()).await.unwrap();
    assert_eq!(sink.commit_prepared(&prepared).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_prepared_epoch_conflicts_with_a_table_that_lost_its_partitions() {
    for mode in [WriteMode::Reset, WriteMode::OverwriteSchema] {
        let table = new_table().await;
        table.write(csv("id,p\n1,a\n")).partition_by(["p"]).await.unwrap();
        let sink = table.sink("w").open().await.unwrap();
        sink.push(&json!({"id": 2, "p": "a"})).await.unwrap();
        let prepared = sink.prepare(1).await.unwrap();

        table.write(csv("id,p\n3,a\n")).mode(mode).partition_by([""; 0]).await.unwrap();
        let sink = table.sink("w").open().await.unwrap();
        assert_eq!(sink.commit_prepared(&prepared).await.unwrap_err().kind(), ErrorKind::Conflict);
    }
}

#[tokio::test]
async fn a_prepared_epoch_in_a_later_format_is_refused() {
    let sink = new_table().await.sink("w").open().await.unwrap();
    let mut stored = serde_json::to_value(sink.prepare(1).await.unwrap()).unwrap();
    stored["format"] = json!(99);
    assert!(
        serde_json::from_value::<Prepared>(stored)
            .unwrap_err()
            .to_string()
            .contains("upgrade deltaic")
    );
}

#[tokio::test]
async fn a_changelog_collapses_across_flushes_and_can_be_prepared() {
    let table = new_table().await;
    table.write(csv("id,v 1,a 2,b")).await.unwrap();
    let changelog = Changelog::new(["id"]).op_column("op");
    let sink = table.sink("w").changelog(changelog).flush_rows(1).open().await.unwrap();
    for (op, id, v) in [("U", 1, "c"), ("I", 3, "d"), ("U", 1, "e"), ("D", 2, "b")] {
        sink.push(&json!({"op": op, "id": id, "v": v})).await.unwrap();
    }
    let report = sink.commit(1).await.unwrap();
    assert_eq!((report.version, report.rows_written, report.rows_deleted), (1, 2, 1));

    sink.push(&json!({"op": "D", "id": 3})).await.unwrap();
    let stored = serde_json::to_vec(&sink.prepare(2).await.unwrap()).unwrap();
    assert_eq!(rows(&table).await, "1,e 3,d");
    sink.commit_prepared(&serde_json::from_slice(&stored).unwrap()).await.unwrap();
    assert!(sink.commit(3).await.unwrap().committed);
    assert_eq!(rows(&table).await, "1,e");
}

#[tokio::test]
async fn in_the_steady_state_an_epoch_costs_six_requests_and_no_listing() {
    let store = CountingStore::in_memory();
    let sink = table_in(store.clone()).await.sink("w").open().await.unwrap();
    for epoch in 0..4 {
        store.reset();
        push(&sink, [epoch]).await;
        sink.commit(epoch).await.unwrap();
    }
    let counts = store.counts();
    assert_eq!((counts.lists, counts.puts, counts.total()), (0, 3, 6));
}

#[tokio::test]
async fn a_compacting_sink_keeps_the_files_few() {
    let table = new_table().await;
    let sink = table.sink("w").compact(true).open().await.unwrap();
    for epoch in 0..80 {
        push(&sink, [epoch]).await;
        sink.commit(epoch).await.unwrap();
    }
    let batches = table.scan().await.unwrap().into_vec().await.unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 80);
    assert!(table.version().await.unwrap() >= 80 && batches.len() < 60, "{} files", batches.len());
}
