//! What can be asked of any commit: the version that was read, a note, metadata and a time-out.

use std::sync::Arc;
use std::time::Duration;

use deltaic::object_store::memory::InMemory;
use deltaic::{Context, Data, ErrorKind, Merge, Result, Table, WriteMode};
use deltaic_testkit::store::FaultyStore;
use serde_json::Value;

use crate::common::{new_table, overtaken, table_in};
use crate::rows::{csv, keys_with, rows};

const OPERATIONS: usize = 13;

/// Runs one of the operations that commit, on a table of two files.
async fn commit(table: &Table, operation: usize, read_version: u64) -> Result<()> {
    macro_rules! asked {
        ($builder:expr) => {
            $builder.if_version(read_version).note("why").meta("job_id", "7")
        };
    }
    match operation {
        0 => asked!(table.write(csv("id 3"))).await.map(drop),
        1 => asked!(table.write(csv("id 3")).mode(WriteMode::Overwrite)).await.map(drop),
        2 => asked!(table.write(csv("id 3")).mode(WriteMode::Reset)).await.map(drop),
        3 => asked!(table.ingest(csv("id 3 4")).rows_per_commit(1)).await.map(drop),
        4 => asked!(table.upsert(csv("id 3"), ["id"])).await.map(drop),
        5 => asked!(table.delete("id = 1")).await.map(drop),
        6 => asked!(table.optimize()).await.map(drop),
        7 => asked!(table.restore(0)).await.map(drop),
        8 => asked!(table.alter(["ADD COLUMN v INT"])).await.map(drop),
        9 => asked!(table.set_domain("app", "x")).await.map(drop),
        10 => {
            let sink = asked!(table.sink("w")).open().await?;
            sink.commit_prepared(&sink.prepare(1).await?).await?;
            sink.commit(2).await.map(drop)
        }
        11 => {
            let plan = asked!(table.write(csv("id 0"))).plan(1).await?;
            let result = table.run_write_task(&plan, 0, csv("id 3")).await?;
            table.commit_write(&plan, &[result]).await.map(drop)
        }
        _ => {
            let plan = asked!(table.optimize()).plan().await?;
            let result = table.run_optimize_task(&plan.tasks()[0]).await?;
            table.commit_optimize(&plan, &[result]).await.map(drop)
        }
    }
}

async fn last_info(table: &Table) -> Value {
    let info = table.commit_info(table.version().await.unwrap()).await.unwrap();
    serde_json::to_value(info).unwrap()
}

#[tokio::test]
async fn every_operation_takes_the_version_that_was_read_a_note_and_metadata() {
    for operation in 0..OPERATIONS {
        let table = new_table().await;
        for file in ["id 1", "id 2"] {
            table.write(csv(file)).await.unwrap();
        }
        for other_version in [0, 2] {
            let error = commit(&table, operation, other_version).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Conflict, "{operation}: {error}");
        }
        assert_eq!((table.version().await.unwrap(), rows(&table).await), (1, "1 2".into()));
        commit(&table, operation, 1).await.unwrap();
        let info = last_info(&table).await;
        assert_eq!((&info["userMetadata"], &info["job_id"]), (&"why".into(), &"7".into()));
    }
}

#[tokio::test]
async fn metadata_cannot_stand_in_for_a_field_of_the_commit() {
    let error = new_table().await.write(csv("id 1")).meta("txnId", "x").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_replay_is_skipped_though_the_version_that_it_read_has_passed() {
    let table = new_table().await;
    table.write(csv("id 1")).await.unwrap();
    for skipped in [false, true] {
        let report = table.write(csv("id 2")).epoch("w", 1).if_version(0).await.unwrap();
        assert_eq!(report.skipped, skipped);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rival_fails_a_named_version_at_once_and_a_time_out_of_zero_at_the_first_conflict() {
    let store = FaultyStore::in_memory();
    let connect = |store, seed| {
        Table::at("memory:///table").store(store).context(Context::simulated(seed)).connect()
    };
    let table = connect(store.clone(), 1).await.unwrap();
    let other = connect(store.inner(), 2).await.unwrap();
    table.write(csv("id 1")).await.unwrap();
    let rival = async |_| drop(other.write(csv("id 1")).await.unwrap());

    let named = overtaken(&store, 1, table.write(csv("id 2")).if_version(0), rival).await;
    assert!(named.unwrap_err().to_string().contains("at version 1, not 0"));
    let hasty = table.update(["id = 5"], "id = 1").conflict_timeout(Duration::ZERO);
    assert_eq!(overtaken(&store, 1, hasty, rival).await.unwrap_err().kind(), ErrorKind::Conflict);
    let append = table.write(csv("id 2")).conflict_timeout(Duration::ZERO);
    overtaken(&store, 3, append, rival).await.unwrap();
    assert_eq!(rows(&table).await, "1 1 1 1 1 1 2");
    assert_eq!(keys_with(&*store, "data/").await.len(), 7);
}

#[tokio::test]
async fn rows_that_were_scanned_from_the_table_do_not_undo_a_later_commit() {
    let store = Arc::new(InMemory::new());
    let (table, other) = (table_in(store.clone()).await, table_in(store).await);
    let overwrite = |data: Data| table.write(data).mode(WriteMode::Overwrite);
    table.write(csv("id 1")).await.unwrap();

    let [first, second, third] = [
        table.scan().await.unwrap(),
        table.snapshot().await.unwrap().scan().await.unwrap(),
        table.scan().await.unwrap(),
    ];
    other.write(csv("id 2")).await.unwrap();
    let errors = [
        overwrite(first.into()).await.unwrap_err(),
        overwrite(Data::stream(second.schema(), second)).await.unwrap_err(),
        table.upsert(csv("id 1").derived_from(&third), ["id"]).await.unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Conflict; 3]);
    assert_eq!(rows(&table).await, "1 2");

    // Rows that only moved, or that the scan's filter rules out, change nothing that it read.
    let scan = table.scan().filter("id < 5").await.unwrap();
    other.optimize().await.unwrap();
    other.write(csv("id 9")).await.unwrap();
    table.write(scan).mode(WriteMode::ReplaceWhere("id < 5".into())).await.unwrap();
    assert_eq!(rows(&table).await, "1 2 9");

    // An old version that is asked for by its number is meant to be old.
    overwrite(table.snapshot_at(0).await.unwrap().scan().await.unwrap().into()).await.unwrap();
    assert_eq!(rows(&table).await, "1");
}

#[tokio::test]
async fn a_merge_that_inserts_makes_a_missing_table_in_one_commit() {
    let table = new_table().await;
    let error = table.delete_keys(csv("id 1"), ["id"]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    for (version, source) in [(0, "id,p 1,x"), (1, "id,p 1,y 2,y")] {
        let upsert = table.upsert(csv(source), ["id"]).partition_by(["p"]).property("owner", "me");
        assert_eq!(upsert.await.unwrap().version, version);
    }
    assert_eq!(table.snapshot().await.unwrap().partition_columns(), ["p"]);
    assert_eq!(rows(&table).await, "1,y 2,y");

    let begun_empty = new_table().await;
    begun_empty.merge(Data::empty(), Merge::on_keys(["id"])).epoch("w", 0).await.unwrap();
    begun_empty.upsert(csv("id 1"), ["id"]).epoch("w", 1).await.unwrap();
    assert_eq!(rows(&begun_empty).await, "1");
}

#[tokio::test(start_paused = true)]
async fn of_merges_that_race_to_make_a_table_all_count() {
    let store = FaultyStore::in_memory();
    store.delay_randomly(1, Duration::from_millis(20));
    let add = Merge::on_keys(["id"]).when("MATCHED THEN UPDATE SET n = t.n + s.n");
    let add = add.when("NOT MATCHED THEN INSERT *");
    let writer = async |seed| {
        let table = Table::at("memory:///table").store(store.clone());
        let table = table.context(Context::simulated(seed)).connect().await?;
        table.merge(csv("id,n 1,1"), add.clone()).await
    };
    futures::future::try_join_all((0..4).map(writer)).await.unwrap();
    assert_eq!(rows(&table_in(store.inner()).await).await, "1,4");
}

#[tokio::test]
async fn an_empty_partition_key_finds_the_row_that_it_was_stored_in() {
    let record = |p: Value, v: i64| Data::values([serde_json::json!({"id": 1, "p": p, "v": v})]);
    let table = new_table().await;
    table.write(record("".into(), 1)).partition_by(["p"]).await.unwrap();
    table.upsert(record("".into(), 2), ["id", "p"]).await.unwrap();
    table.merge(record("".into(), 3), Merge::on("s.p <=> t.p")).await.unwrap();
    assert_eq!(rows(&table).await, "1,,3");
    // A null still equals nothing.
    table.upsert(record(Value::Null, 4), ["id", "p"]).await.unwrap();
    assert_eq!(rows(&table).await, "1,,3 1,,4");
}
