//! Scans, change feeds and plans, on tables that the library wrote.

use deltaic::arrow::array::{AsArray, RecordBatch};
use deltaic::arrow::compute::cast;
use deltaic::arrow::datatypes::DataType;
use deltaic::distributed::{ScanPlan, ScanTask};
use deltaic::{Batches, Data, ErrorKind, Scan, Table};
use deltaic_testkit::generate::{Generator, cases};
use deltaic_testkit::store::CountingStore;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::common::{new_table, table_in};

const FEED: &str = "delta.enableChangeDataFeed";

/// Each row as its values, with commas between them, in the scan's order.
pub async fn lines(batches: Batches) -> Vec<String> {
    let of_batch = |batch: RecordBatch| {
        let columns: Vec<_> =
            batch.columns().iter().map(|c| cast(c, &DataType::Utf8).unwrap()).collect();
        let mut cells: Vec<_> =
            columns.iter().map(|column| column.as_string::<i32>().iter()).collect();
        let mut row = || {
            Vec::from_iter(cells.iter_mut().map(|c| c.next().flatten().unwrap_or("null"))).join(",")
        };
        (0..batch.num_rows()).map(|_| row()).collect::<Vec<_>>()
    };
    batches.into_vec().await.unwrap().into_iter().flat_map(of_batch).collect()
}

pub async fn sorted(scan: Scan) -> Vec<String> {
    let mut lines = lines(scan.await.unwrap()).await;
    lines.sort();
    lines
}

/// Four files: two for each of two partitions.
async fn fill(table: &Table) {
    table.write(Data::csv("id,p\n1,a\n2,b\n")).partition_by(["p"]).await.unwrap();
    table.write(Data::csv("id,p\n3,a\n4,b\n")).await.unwrap();
}

#[tokio::test]
async fn a_scan_reports_the_files_that_the_log_ruled_out_and_never_asks_for_them() {
    let store = CountingStore::in_memory();
    let table = table_in(store.clone()).await;
    fill(&table).await;
    store.reset();
    let mut batches = table.scan().filter("p = 'a'").filter("id > 1").await.unwrap();
    while batches.next_batch().await.unwrap().is_some() {}
    let report = batches.report();
    assert_eq!(
        (report.version, report.rows, report.files_read, report.files_skipped),
        (1, 1, 1, 3)
    );
    assert_eq!(store.counts_for(".parquet").total(), 1);
}

#[tokio::test]
async fn a_snapshot_keeps_its_rows_and_a_bad_scan_fails_before_any() {
    let table = new_table().await;
    fill(&table).await;
    assert_eq!(sorted(table.snapshot_at(0).await.unwrap().scan()).await, ["1,a", "2,b"]);
    for scan in
        [table.scan().filter("id >"), table.scan().filter("id"), table.scan().columns(["x"])]
    {
        assert_eq!(scan.clone().await.unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(scan.plan().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn a_renamed_partition_column_filters_after_optimize_and_a_checkpoint() {
    let store = CountingStore::in_memory();
    let table = table_in(store.clone()).await;
    table
        .create("id BIGINT, p STRING")
        .partition_by(["p"])
        .property("delta.columnMapping.mode", "name")
        .await
        .unwrap();
    fill(&table).await;
    table
        .alter(["RENAME COLUMN p TO q", "RENAME COLUMN id TO old", "ADD COLUMN id BIGINT"])
        .await
        .unwrap();
    table.optimize().await.unwrap();
    table.checkpoint().await.unwrap();
    assert_eq!(
        sorted(table_in(store).await.scan().filter("q = 'b'")).await,
        ["2,b,null", "4,b,null"]
    );
}

#[tokio::test]
async fn tasks_that_travelled_as_json_give_the_rows_of_the_scan_without_the_log() {
    let store = CountingStore::in_memory();
    let table = table_in(store.clone()).await;
    fill(&table).await;
    let scan = table.scan().filter("id <> 2").columns(["p", "id"]);
    let expected = lines(scan.clone().await.unwrap()).await;
    let plan = serde_json::to_string(&scan.clone().plan().await.unwrap()).unwrap();
    let plan: ScanPlan = serde_json::from_str(&plan).unwrap();
    assert_eq!((plan.tasks(1).len(), plan.tasks(1 << 30).len()), (3, 1));
    assert_eq!(scan.limit(1).plan().await.unwrap().tasks(1).len(), 1);

    table.write(Data::csv("id,p\n5,a\n")).await.unwrap();
    store.reset();
    let (worker, mut found) = (table_in(store.clone()).await, Vec::new());
    for task in plan.tasks(1) {
        let mut sent = serde_json::to_value(&task).unwrap();
        let batches = worker.read_task(&serde_json::from_value(sent.clone()).unwrap()).unwrap();
        assert_eq!(batches.schema(), plan.schema().unwrap());
        found.extend(lines(batches).await);
        sent["format"] = 99.into();
        let refusal = serde_json::from_value::<ScanTask>(sent).unwrap_err();
        assert!(refusal.to_string().contains("upgrade deltaic"));
    }
    assert_eq!(found, expected);
    assert_eq!(store.counts_for("_delta_log").total(), 0);
}

#[tokio::test]
async fn changes_include_both_ends_and_never_a_version_with_the_feed_off() {
    let table = new_table().await;
    table.write(Data::csv("id\n0\n")).await.unwrap();
    table.set_properties([(FEED, "true")]).await.unwrap();
    table.write(Data::csv("id\n2\n")).await.unwrap();
    table.delete("id = 0").await.unwrap();
    let changes =
        |from, to| table.changes(from..=to).columns(["_commit_version", "_change_type", "id"]);
    assert_eq!(sorted(changes(2, 3)).await, ["2,insert,2", "3,delete,0"]);
    assert_eq!(sorted(changes(3, 99)).await, ["3,delete,0"]);
    assert!(sorted(changes(1, 1)).await.is_empty());
    assert_eq!(changes(4, 5).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(changes(3, 2).await.unwrap_err().kind(), ErrorKind::InvalidInput);

    table.set_properties([(FEED, "false")]).await.unwrap();
    table.set_properties([(FEED, "true")]).await.unwrap();
    for (from, off) in [(0, "off at version 0"), (2, "off at version 4")] {
        assert!(table.changes(from..).await.unwrap_err().to_string().contains(off));
    }
    assert_eq!(sorted(changes(2, 3)).await.len(), 2);
}

#[tokio::test]
async fn changes_from_before_a_column_was_added_have_it_as_null() {
    let table = new_table().await;
    table.write(Data::csv("id\n1\n")).property(FEED, "true").await.unwrap();
    table.write(Data::csv("id,note\n2,new\n")).evolve(true).await.unwrap();
    assert_eq!(sorted(table.changes(..).columns(["id", "note"])).await, ["1,null", "2,new"]);
    assert_eq!(table.changes(..=0).await.unwrap().schema().fields().len(), 4);
}

/// The scan crate's test of this kind covers row groups and pages; this one adds the log.
#[tokio::test]
async fn skipping_files_loses_no_row_of_a_random_table() {
    let (ddl, mut skipped) = ("p INT, n BIGINT, x DOUBLE, s STRING, t TIMESTAMP", 0);
    for seed in 0..cases(4) {
        let (mut random, table) = (Generator::new(seed), new_table().await);
        let mapping = *["none", "name", "id"].choose(random.rng()).unwrap();
        let create =
            table.create(ddl).partition_by(["p"]).property("delta.columnMapping.mode", mapping);
        create.property("delta.enableDeletionVectors", "true").await.unwrap();
        let schema = deltaic_expr::parse_schema(ddl).unwrap();
        for _ in 0..4 {
            table.write(random.batch(&schema, 6)).await.unwrap();
        }
        table.delete("n % 3 = 0").await.unwrap();
        if random.rng().random() {
            table.checkpoint().await.unwrap();
        }
        let all = table.scan().await.unwrap().into_vec().await.unwrap();
        let all = deltaic::arrow::compute::concat_batches(&schema.to_arrow(), &all).unwrap();
        for _ in 0..15 {
            let rng = random.rng();
            let mut comparison = || {
                let (place, row) = (rng.random_range(0..5), rng.random_range(0..all.num_rows()));
                let value = deltaic_protocol::Scalar::from_array(all.column(place), row).unwrap();
                let operator = ["=", "<>", "<", "<=", ">", ">=", "<=>"].choose(rng).unwrap();
                format!(
                    "{} {operator} {}",
                    schema.fields[place].name,
                    deltaic_expr::Expr::literal(value)
                )
            };
            let sql = format!("{} AND NOT ({}) OR {}", comparison(), comparison(), comparison());
            let predicate =
                deltaic_expr::Expr::parse(&sql).unwrap().bind_predicate(&schema).unwrap();
            let mut batches = table.scan().filter(&sql).await.unwrap();
            while let Some(batch) = batches.next_batch().await.unwrap() {
                assert_eq!(
                    predicate.matches(&batch).unwrap().true_count(),
                    batch.num_rows(),
                    "{sql}"
                );
            }
            let expected = predicate.matches(&all).unwrap().true_count() as u64;
            assert_eq!(batches.report().rows, expected, "seed {seed}: {sql}");
            skipped += batches.report().files_skipped;
        }
    }
    assert!(skipped > 0);
}
