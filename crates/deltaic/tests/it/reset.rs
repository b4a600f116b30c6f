//! Reset: what it deletes, what it leaves, and what happens when it is interrupted.

use std::sync::Arc;

use deltaic::object_store::memory::InMemory;
use deltaic::object_store::{ObjectStore, ObjectStoreExt};
use deltaic::{Context, ErrorKind, Table, WriteMode};
use deltaic_testkit::store::{Fault, FaultyStore, Op};

use crate::common::table_in;
use crate::rows::{csv, keys_with, rows};

/// A table of the rows 2 and 3, with a checkpoint, a removed file, a deletion vector and a feed.
async fn old_table(store: Arc<dyn ObjectStore>) -> Table {
    let table = table_in(store).await;
    let mut write = table.write(csv("id 0")).property("delta.checkpointInterval", "2");
    for property in ["delta.enableDeletionVectors", "delta.enableChangeDataFeed"] {
        write = write.property(property, "true");
    }
    write.await.unwrap();
    table.write(csv("id 1 2 3")).mode(WriteMode::Overwrite).await.unwrap();
    table.delete("id = 1").await.unwrap();
    table
}

fn reset(table: &Table) -> deltaic::Write {
    table.write(csv("name new")).mode(WriteMode::Reset)
}

#[tokio::test]
async fn only_the_table_s_own_files_go_and_the_new_rows_are_version_0() {
    let store = Arc::new(InMemory::new());
    let table = old_table(store.clone()).await;
    let old_keys = keys_with(&*store, "").await;
    let bystanders = [
        "table/data/mine.parquet",
        "table/notes.txt",
        "table2/_delta_log/00000000000000000000.json",
    ];
    for key in bystanders {
        store.put(&key.into(), "x".into()).await.unwrap();
    }
    assert_eq!(reset(&table).await.unwrap().version, 0);
    assert_eq!((table.version().await.unwrap(), rows(&table).await), (0, "new".into()));

    let mut keys = keys_with(&*store, "").await;
    assert!(bystanders.iter().all(|key| keys.iter().any(|kept| kept == key)));
    keys.retain(|key| old_keys.contains(key) && !key.contains("/00000000000000000000."));
    assert_eq!(keys, [""; 0]);
}

#[tokio::test]
async fn a_folder_that_is_not_a_table_is_refused_and_an_empty_one_is_filled() {
    let store = Arc::new(InMemory::new());
    store.put(&"table/data/report.parquet".into(), "x".into()).await.unwrap();
    let error = reset(&table_in(store.clone()).await).await.unwrap_err();
    assert!(error.to_string().contains("not a Delta table"), "{error}");
    assert_eq!(keys_with(&*store, "").await.len(), 1);
    assert!(reset(&table_in(Arc::new(InMemory::new())).await).await.unwrap().committed);
}

#[tokio::test]
async fn bad_input_and_a_replayed_epoch_delete_nothing() {
    let table = old_table(Arc::new(InMemory::new())).await;
    table.write(csv("a,A 1,2")).mode(WriteMode::Reset).await.unwrap_err();
    table.write(csv("id 4")).epoch("w", 1).await.unwrap();
    assert!(reset(&table).epoch("w", 1).await.unwrap().skipped);
    assert_eq!(rows(&table).await, "2 3 4");
}

#[tokio::test]
async fn a_writer_that_holds_the_old_table_never_commits_into_the_new_one() {
    for (old_versions, new_versions) in [(1, 1), (1, 3), (3, 1), (2, 2)] {
        let store = Arc::new(InMemory::new());
        let (stale, fresh) = (table_in(store.clone()).await, table_in(store).await);
        for _ in 0..old_versions {
            stale.write(csv("name old")).await.unwrap();
        }
        let sink = stale.sink("w").open().await.unwrap();
        reset(&fresh).await.unwrap();
        for _ in 1..new_versions {
            fresh.write(csv("name new")).await.unwrap();
        }
        sink.push_json(br#"{"name":"late"}"#).await.unwrap();
        for error in
            [sink.commit(1).await.unwrap_err(), stale.write(csv("name late")).await.unwrap_err()]
        {
            assert_eq!(error.kind(), ErrorKind::Conflict);
            assert!(error.to_string().contains("was reset"), "{error}");
        }
        assert_eq!(rows(&fresh).await, vec!["new"; new_versions].join(" "));
    }
}

#[tokio::test(start_paused = true)]
async fn stopped_at_any_request_it_leaves_the_old_table_an_error_or_the_new_and_a_rerun_mends_it() {
    let mut seen = Vec::new();
    for requests in 0.. {
        let store = FaultyStore::in_memory();
        old_table(store.clone()).await;
        let old_data = keys_with(&*store, "data/").await;
        let context = Context::simulated(requests as u64);
        let dying = Table::at("memory:///table")
            .store(store.clone())
            .context(context)
            .connect()
            .await
            .unwrap();
        store.crash_after(requests);
        let finished = reset(&dying).await.is_ok();
        store.heal();

        let state = match Table::at("memory:///table").store(store.clone()).open().await {
            Ok(table) => rows(&table).await,
            Err(error) => {
                assert!(
                    error.to_string().contains("being reset"),
                    "after {requests} requests: {error}"
                );
                "error".into()
            }
        };
        if seen.last() != Some(&state) {
            seen.push(state);
        }
        let table = table_in(store.clone()).await;
        reset(&table).await.unwrap();
        assert_eq!((table.version().await.unwrap(), rows(&table).await), (0, "new".into()));
        assert!(keys_with(&*store, "data/").await.iter().all(|key| !old_data.contains(key)));
        if finished {
            break;
        }
    }
    assert_eq!(seen, ["2 3", "error", "new"]);
}

#[tokio::test(start_paused = true)]
async fn a_planned_reset_that_is_committed_again_after_a_crash_keeps_its_own_files() {
    for requests in 0.. {
        let store = FaultyStore::in_memory();
        let table = old_table(store.clone()).await;
        let plan = reset(&table).plan(1).await.unwrap();
        let results = [table.run_write_task(&plan, 0, csv("name new")).await.unwrap()];
        let dying =
            Table::at("memory:///table").store(store.clone()).context(Context::simulated(1));
        let dying = dying.connect().await.unwrap();
        store.crash_after(requests);
        let finished = dying.commit_write(&plan, &results).await.is_ok();
        store.heal();

        let table = table_in(store).await;
        table.commit_write(&plan, &results).await.unwrap();
        assert_eq!(rows(&table).await, "new", "after {requests} requests");
        if finished {
            break;
        }
    }
}

#[tokio::test]
async fn without_the_right_to_delete_it_is_refused_before_the_fence() {
    for denied in ["", "_delta_log", "data/"] {
        let store = FaultyStore::in_memory();
        let table = old_table(store.clone()).await;
        let before = keys_with(&*store, "").await;
        store.fail_next(Op::Delete, denied, usize::MAX, Fault::Deny);
        assert_eq!(reset(&table).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!((keys_with(&*store, "").await, rows(&table).await), (before, "2 3".into()));
    }
}

#[tokio::test]
async fn a_rerun_goes_on_behind_the_fence_that_is_there() {
    let store = FaultyStore::in_memory();
    let table = old_table(store.clone()).await;
    store.fail_next(Op::Delete, "01.json", 3, Fault::Fail);
    for _ in 0..3 {
        assert_eq!(reset(&table).await.unwrap_err().kind(), ErrorKind::CommitUnknown);
    }
    assert_eq!(keys_with(&*store, "04.json").await, [""; 0]);
    reset(&table).await.unwrap();
    assert_eq!(rows(&table).await, "new");
}

#[tokio::test]
async fn half_way_through_no_version_is_called_damaged() {
    let store = FaultyStore::in_memory();
    let table = old_table(store.clone()).await;
    let earlier = Table::at("memory:///table").store(store.clone()).open().await.unwrap();
    store.fail_next(Op::Delete, "01.json", 1, Fault::Fail);
    reset(&table).await.unwrap_err();
    for version in 0..2 {
        let error = earlier.restore(version).await.unwrap_err();
        assert!(error.to_string().contains("being reset"), "{error}");
    }
    reset(&table).await.unwrap();
}
