//! The modes of a write, its epochs, and what it does when the table changes under it.

use std::sync::Arc;
use std::time::Duration;

use deltaic::arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int64Array, RecordBatch, TimestampMicrosecondArray,
    UInt8Array, UInt64Array,
};
use deltaic::arrow::datatypes::Int32Type;
use deltaic::distributed::{WritePlan, WriteResult};
use deltaic::object_store::ObjectStoreExt;
use deltaic::object_store::memory::InMemory;
use deltaic::object_store::throttle::{ThrottleConfig, ThrottledStore};
use deltaic::{Data, DataOptions, ErrorKind, Table, WriteMode};
use deltaic_testkit::store::{CountingStore, Fault, FaultyStore, Op};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::common::{new_table, table_in};
use crate::rows::{csv, keys_with, print, rows, rows_of};

async fn partitioned() -> Table {
    let table = new_table().await;
    table.write(csv("id,p 1,a 2,b 3,")).partition_by(["p"]).await.unwrap();
    table
}

/// A batch whose columns are NOT NULL unless they hold a null.
fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn long(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

fn with_schema(data: Data, ddl: &str) -> Data {
    data.options(DataOptions::new().schema(ddl))
}

/// A stream of the row `id = 9`, which cannot be read twice and ends only after `meanwhile`.
fn stream_during(meanwhile: impl Future<Output = ()> + Send + 'static) -> Data {
    let batch =
        RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![9])) as ArrayRef)])
            .unwrap();
    let schema = batch.schema();
    let batches = futures::stream::once(async move {
        meanwhile.await;
        Ok(batch)
    });
    Data::stream(schema, batches.boxed())
}

#[tokio::test]
async fn a_new_table_has_the_plainest_protocol_and_create_refuses_an_existing_one() {
    let table = new_table().await;
    assert!(!table.exists().await.unwrap());
    let report = table.write(csv("id 1 2")).mode(WriteMode::Create).await.unwrap();
    assert_eq!((report.version, report.rows_written, report.files_added), (0, 2, 1));
    let protocol = table.snapshot().await.unwrap().protocol();
    assert_eq!((protocol.min_reader_version, protocol.min_writer_version), (1, 2));
    let error = table.write(csv("id 3")).mode(WriteMode::Create).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
}

#[tokio::test]
async fn a_replayed_epoch_is_skipped_and_an_empty_one_is_recorded() {
    let table = new_table().await;
    table.write(csv("id 1")).epoch("w", 5).await.unwrap();
    for epoch in [5, 4] {
        let report = table.write(csv("id 1")).epoch("w", epoch).await.unwrap();
        assert!(report.skipped && !report.committed && report.version == 0);
    }
    assert!(table.write(Data::empty()).epoch("w", 6).await.unwrap().committed);
    assert!(!table.write(Data::empty()).await.unwrap().committed);
    assert_eq!((table.last_epoch("w").await.unwrap(), rows(&table).await), (Some(6), "1".into()));
}

#[tokio::test]
async fn an_empty_first_epoch_is_recorded_and_the_first_rows_give_the_columns() {
    let table = new_table().await;
    assert_eq!(table.write(Data::empty()).await.unwrap_err().kind(), ErrorKind::InvalidData);
    table.write(Data::empty()).partition_by(["p"]).epoch("w", 1).await.unwrap();
    assert_eq!(table.last_epoch("w").await.unwrap(), Some(1));
    table.write(csv("id,p 1,a")).partition_by(["p"]).epoch("w", 2).await.unwrap();
    assert_eq!(table.snapshot().await.unwrap().partition_columns(), ["p"]);
    assert_eq!(rows(&table).await, "1,a");
}

#[tokio::test]
async fn overwrite_keeps_history_the_table_id_and_not_null() {
    let table = new_table().await;
    table.write(with_schema(csv("id,v 1,a"), "id BIGINT NOT NULL")).await.unwrap();
    let report = table.write(csv("id,v 2,b")).mode(WriteMode::Overwrite).await.unwrap();
    assert_eq!((report.rows_deleted, report.files_removed), (1, 1));
    let (old, new) = (table.snapshot_at(0).await.unwrap(), table.snapshot().await.unwrap());
    assert_eq!((rows_of(&old).await, rows_of(&new).await), ("1,a".into(), "2,b".into()));
    assert_eq!(old.table_id(), new.table_id());
    assert!(!new.schema().field(0).is_nullable());
}

#[tokio::test]
async fn overwriting_the_schema_changes_types_and_partitioning() {
    let table = partitioned().await;
    table
        .write(csv("id,q x,1"))
        .mode(WriteMode::OverwriteSchema)
        .partition_by(["q"])
        .await
        .unwrap();
    assert_eq!(table.snapshot().await.unwrap().partition_columns(), ["q"]);
    assert_eq!(rows(&table).await, "x,1");
    assert_eq!(rows_of(&table.snapshot_at(0).await.unwrap()).await, "1,a 2,b 3,");
}

#[tokio::test]
async fn replace_where_replaces_matching_rows_and_refuses_any_other() {
    let table = partitioned().await;
    let replace =
        |sql: &str, lines| table.write(csv(lines)).mode(WriteMode::ReplaceWhere(sql.into()));
    for stray in ["id,p 4,a 5,b", "id,p 4,a 5,"] {
        assert_eq!(replace("p = 'a'", stray).await.unwrap_err().kind(), ErrorKind::InvalidData);
    }
    assert_eq!(table.version().await.unwrap(), 0);
    replace("p = 'a'", "id,p 4,a").await.unwrap();
    replace("id >= 3", "id,p 7,b").await.unwrap();
    assert_eq!(rows(&table).await, "2,b 7,b");
}

#[tokio::test]
async fn replace_where_puts_its_inserts_in_the_feed_too() {
    for predicate in ["id >= 2", "p = 'b'"] {
        let table = new_table().await;
        let write = table.write(csv("id,p 1,a 2,b")).partition_by(["p"]);
        write.property("delta.enableChangeDataFeed", "true").await.unwrap();
        table.write(csv("id,p 3,b")).mode(WriteMode::ReplaceWhere(predicate.into())).await.unwrap();
        let feed = table.changes(1..=1).columns(["id", "_change_type"]).await.unwrap();
        assert_eq!(print(feed).await, "2,delete 3,insert", "{predicate}");
    }
}

#[tokio::test]
async fn overwriting_partitions_replaces_only_those_present_the_null_one_included() {
    let table = partitioned().await;
    let overwrite = |data| table.write(data).mode(WriteMode::OverwritePartitions);
    overwrite(csv("id,p 4,")).await.unwrap();
    assert_eq!(rows(&table).await, "1,a 2,b 4,");
    overwrite(csv("id,p 5,a 6,c")).await.unwrap();
    assert!(!overwrite(Data::empty()).await.unwrap().committed);
    assert_eq!(rows(&table).await, "2,b 4, 5,a 6,c");
}

#[tokio::test]
async fn settings_that_contradict_the_table_are_refused_and_equal_ones_accepted() {
    let table = new_table().await;
    let write = || table.write(csv("id,p 1,a"));
    for _ in 0..2 {
        write().partition_by(["P"]).property("delta.appendOnly", "true").await.unwrap();
    }
    for (refused, cause) in [
        (write().partition_by(["id"]), "partitioned by [p]"),
        (write().property("delta.appendOnly", "false"), "change it with alter"),
        (write().property("delta.feature.rowTracking", "supported"), "change it with alter"),
        (write().mode(WriteMode::Overwrite), "append-only"),
        (write().mode(WriteMode::Reset), "append-only"),
    ] {
        let message = refused.await.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn a_failed_write_leaves_no_file() {
    let store = Arc::new(InMemory::new());
    let table = table_in(store.clone()).await;
    table.write(csv("id 1")).await.unwrap();
    table.write(csv("id 2").chain(csv("id x"))).max_rows_per_file(1).await.unwrap_err();
    assert_eq!(keys_with(&*store, ".parquet").await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_race_to_create_and_evolve_a_table_all_land() {
    for mapping in ["none", "name"] {
        let store = Arc::new(InMemory::new());
        let writers = (0..6).map(|writer| {
            let store = store.clone();
            tokio::spawn(async move {
                let table = table_in(store).await;
                let write = table.write(csv(&format!("id,c{writer} {writer},1"))).evolve(true);
                write.property("delta.columnMapping.mode", mapping).await.unwrap().version
            })
        });
        let mut versions = futures::future::try_join_all(writers).await.unwrap();
        versions.sort();
        assert_eq!(versions, [0, 1, 2, 3, 4, 5]);
        let table = table_in(store).await;
        for writer in 0..6 {
            let scan = table.scan().columns(["id"]).filter(format!("c{writer} = 1"));
            assert_eq!(print(scan.await.unwrap()).await, writer.to_string());
        }
    }
}

#[tokio::test]
async fn a_stream_survives_a_change_that_its_files_fit_and_fails_on_one_that_they_do_not() {
    let store = Arc::new(InMemory::new());
    let (table, rival) = (table_in(store.clone()).await, table_in(store).await);
    table.write(csv("id 1")).await.unwrap();

    let evolve = rival.write(csv("id,v 2,a")).evolve(true);
    table.write(stream_during(async { drop(evolve.await.unwrap()) })).await.unwrap();
    assert_eq!(rows(&table).await, "1, 2,a 9,");

    let retype = rival.write(csv("id x")).mode(WriteMode::OverwriteSchema);
    let error =
        table.write(stream_during(async { drop(retype.await.unwrap()) })).await.unwrap_err();
    assert_eq!((error.kind(), rows(&table).await), (ErrorKind::Conflict, "x".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_never_share_an_identity_value() {
    let store = Arc::new(InMemory::new());
    let first = with_schema(csv("v a"), "id BIGINT GENERATED ALWAYS AS IDENTITY, v STRING");
    table_in(store.clone()).await.write(first).await.unwrap();
    let writers = (0..4).map(|_| {
        let store = store.clone();
        tokio::spawn(async move { table_in(store).await.write(csv("v b c")).await.unwrap() })
    });
    futures::future::try_join_all(writers).await.unwrap();
    let ids = table_in(store).await.scan().columns(["id"]).await.unwrap();
    assert_eq!(print(ids).await, "1 2 3 4 5 6 7 8 9");
}

#[tokio::test]
async fn a_planned_write_counts_each_part_once_even_if_it_is_run_or_committed_twice() {
    fn sent<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
        serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
    }
    let store = Arc::new(InMemory::new());
    let (table, worker) = (table_in(store.clone()).await, table_in(store).await);
    let plan: WritePlan = sent(&table.write(csv("id 0")).plan(2).await.unwrap());
    let mut results: Vec<WriteResult> = Vec::new();
    for (part, lines) in [(0, "id 1 2"), (0, "id 1 2"), (1, "id 3")] {
        let missing = table.commit_write(&plan, &results).await.unwrap_err();
        assert!(missing.to_string().contains("has no result"), "{missing}");
        results.push(sent(&worker.run_write_task(&plan, part, csv(lines)).await.unwrap()));
    }
    assert_eq!(table.commit_write(&plan, &results).await.unwrap().rows_written, 3);
    results.reverse();
    assert!(table.commit_write(&plan, &results).await.unwrap().skipped);
    assert_eq!(rows(&table).await, "1 2 3");
}

#[tokio::test(start_paused = true)]
async fn of_two_racing_commits_of_one_plan_only_one_lands() {
    for (seed, mode) in (0..8).zip([WriteMode::Append, WriteMode::Overwrite].into_iter().cycle()) {
        let store = deltaic_testkit::store::FaultyStore::in_memory();
        let (one, other) = (table_in(store.clone()).await, table_in(store.clone()).await);
        one.write(csv("id 1")).await.unwrap();
        let expected = if mode == WriteMode::Append { "1 2" } else { "2" };
        let plan = one.write(csv("id 0")).mode(mode).plan(1).await.unwrap();
        let results = [one.run_write_task(&plan, 0, csv("id 2")).await.unwrap()];
        store.delay_randomly(seed, Duration::from_millis(20));
        let (a, b) =
            futures::join!(one.commit_write(&plan, &results), other.commit_write(&plan, &results));
        let (a, b) = (a.unwrap(), b.unwrap());
        assert!(a.committed != b.committed && a.skipped != b.skipped, "{a:?} {b:?}");
        assert_eq!((one.version().await.unwrap(), rows(&one).await), (1, expected.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn writes_that_share_a_handle_race_to_create_its_table() {
    // A listing with an entry is slow to end, so another write makes the table meanwhile.
    let wait_list_per_entry = Duration::from_millis(100);
    let throttle = ThrottleConfig { wait_list_per_entry, ..ThrottleConfig::default() };
    let store = Arc::new(ThrottledStore::new(InMemory::new(), throttle));
    store.put(&"table/_delta_log/note".into(), "".into()).await.unwrap();
    let table = table_in(store).await;
    let write = async |id: u64| {
        tokio::time::sleep(Duration::from_millis(70 * id)).await;
        table.write(csv(&format!("id {id}"))).await
    };
    futures::future::try_join_all((0..6).map(write)).await.unwrap();
    assert_eq!(rows(&table).await, "0 1 2 3 4 5");
}

#[tokio::test]
async fn a_replacement_that_is_refused_leaves_no_rewritten_file() {
    let store = FaultyStore::in_memory();
    let table = table_in(store.clone()).await;
    table.write(csv("id 1 2")).await.unwrap();
    let before = keys_with(store.as_ref(), ".parquet").await;
    store.fail_next(Op::PutIfAbsent, "1.json", 1, Fault::Deny);
    table.write(csv("id 2")).mode(WriteMode::ReplaceWhere("id = 2".into())).await.unwrap_err();
    assert_eq!(keys_with(store.as_ref(), ".parquet").await, before);
}

#[tokio::test]
async fn no_commit_is_made_that_is_too_long_to_read() {
    let table = new_table().await;
    let error = table.write(csv("id 1")).note("n".repeat(64 << 20)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert!(!table.exists().await.unwrap());
}

#[tokio::test]
async fn a_sink_of_changes_takes_the_settings_of_any_sink() {
    let table = partitioned().await;
    let sink = || table.sink("w").changelog(deltaic::Changelog::new(["id"]));
    let evolving = sink().evolve(true).note("why").open().await.unwrap();
    evolving.push_json(br#"{"id":1,"p":"a","new":5}"#).await.unwrap();
    evolving.commit(1).await.unwrap();
    assert!(table.snapshot().await.unwrap().schema().field_with_name("new").is_ok());
    let newest = table.history().next().await.unwrap().unwrap();
    assert_eq!(serde_json::to_value(newest).unwrap()["userMetadata"], "why");
}

#[tokio::test]
async fn an_append_by_a_new_process_reads_no_list_of_files() {
    let store = CountingStore::in_memory();
    let table = table_in(store.clone()).await;
    table.write(csv("id 1")).await.unwrap();
    table.checkpoint().await.unwrap();
    table.write(csv("id 2")).await.unwrap();
    store.reset();
    table_in(store.clone()).await.write(csv("id 3")).await.unwrap();
    assert_eq!(store.counts_for(".parquet").gets, 0, "{:?}", store.requests());
}

#[tokio::test]
async fn evolution_does_not_make_a_fraction_fit_a_column_of_integers() {
    let table = new_table().await;
    table.write(csv("id 1")).await.unwrap();
    let fraction: ArrayRef = Arc::new(Float64Array::from(vec![2.7]));
    for data in [Data::from(batch([("id", fraction), ("new", long(1))])), csv("id,new 2.7,1")] {
        let error = table.write(data).evolve(true).await.unwrap_err();
        assert!(error.to_string().contains("2.7"), "{error}");
    }
    assert_eq!((table.version().await.unwrap(), rows(&table).await), (0, "1".into()));
}

#[tokio::test]
async fn evolution_adds_nullable_columns_and_like_overwrite_keeps_the_rest_of_the_definition() {
    let table = new_table().await;
    table.create("id BIGINT NOT NULL COMMENT 'key'").await.unwrap();
    table.write(csv("id 1")).await.unwrap();
    let id = table.snapshot().await.unwrap().table_id().to_owned();
    for (mode, expected) in [(WriteMode::Append, "1, 2,3"), (WriteMode::Overwrite, "2,3")] {
        let write = table.write(batch([("id", long(2)), ("new", long(3))]));
        write.evolve(mode == WriteMode::Append).mode(mode).await.unwrap();
        let after = table.snapshot().await.unwrap().describe().await.unwrap();
        let columns: Vec<_> = after
            .columns
            .iter()
            .map(|column| (column.nullable, column.comment.as_deref()))
            .collect();
        assert_eq!(columns, [(false, Some("key")), (true, None)]);
        assert_eq!(after.id, id);
        assert_eq!(rows(&table).await, expected);
    }
}

#[tokio::test]
async fn evolution_logs_the_feature_of_a_zoneless_timestamp_in_the_commit_that_adds_it() {
    let store = Arc::new(InMemory::new());
    let table = table_in(store.clone()).await;
    table.write(csv("id 1")).await.unwrap();
    let zoneless: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![0]));
    table.write(batch([("id", long(2)), ("at", zoneless)])).evolve(true).await.unwrap();
    let commit = store.get(&"table/_delta_log/00000000000000000001.json".into()).await.unwrap();
    let commit = commit.bytes().await.unwrap();
    let protocol = serde_json::Deserializer::from_slice(&commit)
        .into_iter::<Value>()
        .find_map(|action| action.unwrap().get("protocol").cloned());
    let expected = json!({
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": ["timestampNtz"],
        "writerFeatures": ["appendOnly", "invariants", "timestampNtz"],
    });
    assert_eq!((protocol, table.version().await.unwrap()), (Some(expected), 1));
}

#[tokio::test]
async fn unsigned_and_dictionary_columns_append_to_the_table_that_they_created() {
    let table = new_table().await;
    let data = batch([
        ("small", Arc::new(UInt8Array::from(vec![200])) as ArrayRef),
        ("large", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("word", Arc::new(DictionaryArray::<Int32Type>::from_iter(["a"]))),
    ]);
    for _ in 0..3 {
        table.write(data.clone()).await.unwrap();
    }
    let columns = table.snapshot().await.unwrap().describe().await.unwrap().columns;
    let types: Vec<_> = columns.iter().map(|column| column.data_type.as_str()).collect();
    assert_eq!(types, ["short", "decimal(20,0)", "string"]);
    assert_eq!(rows(&table).await, ["200,18446744073709551615,a"; 3].join(" "));
}

#[tokio::test]
async fn a_name_with_separators_and_line_breaks_is_kept_with_or_without_column_mapping() {
    let name = "a ,;{}()=\t\nb";
    for mapping in ["none", "name"] {
        let table = new_table().await;
        for value in [1, 2] {
            let write = table.write(batch([(name, long(value))]));
            write.property("delta.columnMapping.mode", mapping).await.unwrap();
        }
        let found = table.scan().filter(format!("`{name}` = 2")).await.unwrap();
        assert_eq!(found.schema().field(0).name(), name);
        assert_eq!(print(found).await, "2", "{mapping}");
    }
}
