//! Requests of the old table that land after a reset: never read, never built on, and removed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use deltaic::object_store::memory::InMemory;
use deltaic::object_store::{ObjectStore, ObjectStoreExt};
use deltaic::{Context, ErrorKind, Table, WriteMode};
use deltaic_testkit::store::{Fault, FaultyStore, Op};

use crate::common::{overtaken, table_in};
use crate::rows::{csv, keys_with, rows, rows_of};

/// Makes a table of three versions with a checkpoint, resets it, and returns its log's files.
async fn replaced_log(store: &Arc<InMemory>) -> Vec<(String, Bytes)> {
    let table = table_in(store.clone()).await;
    for _ in 0..3 {
        table.write(csv("name old")).property("delta.checkpointInterval", "2").await.unwrap();
    }
    table.compact_log(1..=2).await.unwrap();
    let mut files = Vec::new();
    for key in keys_with(&**store, "_delta_log").await {
        let bytes = store.get(&key.as_str().into()).await.unwrap().bytes().await.unwrap();
        files.push((key, bytes));
    }
    table.write(csv("name new")).mode(WriteMode::Reset).await.unwrap();
    files
}

async fn holds(store: &InMemory, key: &str, bytes: &Bytes) -> bool {
    match store.get(&key.into()).await {
        Ok(found) => found.bytes().await.unwrap() == bytes,
        Err(_) => false,
    }
}

#[tokio::test]
async fn whatever_comes_back_the_new_table_is_read_and_its_next_writer_removes_it() {
    let late_files: [&[&str]; 8] = [
        &["02.checkpoint.parquet", "_last_checkpoint"],
        &["02.checkpoint.parquet"],
        &["_last_checkpoint"],
        &["01.json"],
        &["02.json"],
        &["01.json", "01.crc"],
        &["02.crc"],
        &["01.json", "02.json", "02.crc", "02.checkpoint.parquet", "compacted.json"],
    ];
    for (late, new_versions) in late_files.into_iter().flat_map(|late| [(late, 1), (late, 3)]) {
        let store = Arc::new(InMemory::new());
        let mut strays = replaced_log(&store).await;
        for _ in 1..new_versions {
            table_in(store.clone()).await.write(csv("name new")).await.unwrap();
        }
        // A late commit or checksum loses to one that has its name. Any other file replaces it.
        let loses =
            |key: &str| new_versions > 1 && (key.ends_with(".json") || key.ends_with(".crc"));
        strays.retain(|(key, _)| late.iter().any(|name| key.ends_with(name)) && !loses(key));
        for (key, bytes) in &strays {
            store.put(&key.as_str().into(), bytes.clone().into()).await.unwrap();
        }
        let case = format!("{late:?} beside {new_versions} versions");

        let table = table_in(store.clone()).await;
        assert_eq!(rows(&table).await, vec!["new"; new_versions].join(" "), "{case}");
        assert_eq!(table.write(csv("name new")).await.unwrap().version, new_versions as u64);
        for (key, bytes) in &strays {
            assert!(!holds(&store, key, bytes).await, "{case}: {key} is still there");
        }
        let table = table_in(store.clone()).await;
        assert_eq!(rows(&table).await, vec!["new"; new_versions + 1].join(" "), "{case}");
        assert_eq!(rows_of(&table.snapshot_at(0).await.unwrap()).await, "new");
        let findings = table.verify().data(true).await.unwrap().findings;
        assert!(findings.is_empty(), "{case}: {findings:?}");
    }
}

#[tokio::test]
async fn a_stray_of_the_table_before_the_last_is_known_too_and_does_not_stop_a_reset() {
    let store = Arc::new(InMemory::new());
    let old_log = replaced_log(&store).await;
    let (key, bytes) = old_log.iter().find(|(key, _)| key.ends_with("01.json")).unwrap();
    for name in ["name second", "name third"] {
        store.put(&key.as_str().into(), bytes.clone().into()).await.unwrap();
        table_in(store.clone()).await.write(csv(name)).mode(WriteMode::Reset).await.unwrap();
    }
    store.put(&key.as_str().into(), bytes.clone().into()).await.unwrap();
    assert_eq!(rows(&table_in(store).await).await, "third");
}

async fn simulated(store: Arc<dyn ObjectStore>, seed: u64) -> Table {
    let table = Table::at("memory:///table").store(store).context(Context::simulated(seed));
    table.connect().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_held_during_a_reset_is_refused_and_leaves_nothing() {
    for old_versions in 1..=3 {
        let store = FaultyStore::in_memory();
        let (held, other) = (simulated(store.clone(), 1).await, simulated(store.inner(), 2).await);
        for _ in 0..old_versions {
            held.write(csv("name old")).await.unwrap();
        }
        let reset =
            async |_| drop(other.write(csv("name new")).mode(WriteMode::Reset).await.unwrap());
        let error = overtaken(&store, 1, held.write(csv("name late")), reset).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
        assert_eq!(keys_with(&*store, ".json").await.len(), 1);
        assert_eq!(keys_with(&*store, "data/").await.len(), 1);
        assert_eq!(rows(&other).await, "new");
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_held_during_a_reset_and_cannot_be_checked_is_unknown() {
    let store = FaultyStore::in_memory();
    let (held, other) = (simulated(store.clone(), 1).await, simulated(store.inner(), 2).await);
    held.write(csv("name old")).await.unwrap();
    let reset = async |_| {
        other.write(csv("name new")).mode(WriteMode::Reset).await.unwrap();
        store.inject(|request| (request.op != Op::PutIfAbsent).then_some(Fault::Fail));
        tokio::time::advance(Duration::from_secs(10)).await;
    };
    let error = overtaken(&store, 1, held.write(csv("name late")), reset).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CommitUnknown, "{error}");
    assert_eq!(rows(&other).await, "new");
}
