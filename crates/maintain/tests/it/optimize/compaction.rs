use std::sync::Arc;

use arrow::util::display::array_value_to_string;
use deltaic_expr::Expr;
use deltaic_format::reader::ParquetFile;
use deltaic_land::Landing;
use deltaic_maintain::optimize::{Options, compact_if_due, optimize};
use deltaic_protocol::{Action, Add, DataType, ErrorKind, Field, columns};
use deltaic_scan::{ScanOptions, Scanner};
use deltaic_storage::{Context, TableStore};
use deltaic_testkit::generate::{Generator, cases};
use deltaic_testkit::store::{CountingStore, Fault, FaultyStore, Op};
use futures::TryStreamExt;

use crate::fixture::*;

#[tokio::test]
async fn compaction_changes_no_data_and_is_allowed_on_an_append_only_table() {
    let table = Table::new("id BIGINT", &[], &[("delta.appendOnly", "true")]).await;
    table.append(rows(0..100, &[]), 10).await;
    let before = table.rows(["id"]).await;
    let report = table.optimize().await;
    assert_eq!(
        (report.version, report.files_removed, report.files_added, report.rows),
        (2, 10, 1, 100)
    );
    assert_eq!(table.rows(["id"]).await, before);
    assert_eq!(bounds(&table.files().await[0], "id"), Some((0, 99)));
    for action in table.last_commit().await.actions {
        match action {
            Action::Add(add) => assert!(!add.data_change),
            Action::Remove(remove) => assert!(!remove.data_change),
            other => assert!(matches!(other, Action::CommitInfo(_))),
        }
    }
}

#[tokio::test]
async fn rewritten_rows_are_zstd_unless_the_table_names_a_codec() {
    let named = [("delta.parquet.compression.codec", "snappy")];
    for (properties, codec) in [(&named[..], "snappy"), (&[], "zstd")] {
        let table = Table::new("id BIGINT", &[], properties).await;
        table.append(rows(0..100, &[]), 10).await;
        table.optimize().await;
        let (store, add) = (table.store(), table.files().await.remove(0));
        assert!(add.path.as_uri().ends_with(&format!(".{codec}.parquet")), "{}", add.path);
        let file = ParquetFile::open(store.file(&add.path, None).unwrap(), store.context()).await;
        let used = file.unwrap().metadata().row_group(0).column(0).compression_codec();
        assert_eq!(format!("{used:?}"), codec.to_uppercase());
    }
}

#[tokio::test]
async fn a_lone_small_file_and_large_files_are_left_alone() {
    let table = Table::new("id BIGINT", &[], &[("delta.targetFileSize", "10000")]).await;
    assert!(!table.optimize().await.committed);
    table.append(rows(0..10, &[]), 10).await;
    table.append(rows(10..8000, &[]), 4000).await;
    let large = table.files().await.into_iter().filter(|file| file.size >= 5000).count();
    assert!(large >= 2 && table.files().await.len() <= large + 3);
    assert!(table.optimize().await.files_removed <= 3);

    let table = Table::new("id BIGINT", &[], &[]).await;
    table.append(rows(0..10, &[]), 10).await;
    assert_eq!((table.optimize().await.committed, table.snapshot().await.version()), (false, 1));
}

#[tokio::test]
async fn a_second_run_commits_nothing_though_the_new_files_came_out_small() {
    let table = Table::new("id BIGINT", &[], &[]).await;
    let options = Options { target_size: Some(2_000), ..Default::default() };
    for files in [7, 1, 41] {
        table.append(rows(0..files, &[]), 1).await;
        assert!(table.optimize_with(&options).await.committed);
        assert!(!table.optimize_with(&options).await.committed);
    }
    assert!(table.files().await.len() > 1);
    assert_eq!(table.optimize().await.files_added, 1, "a larger target is new work");
}

#[tokio::test]
async fn deleted_rows_go_and_new_columns_are_null() {
    let table = Table::new("id BIGINT", &[], &[("delta.enableDeletionVectors", "true")]).await;
    table.append(rows(0..4, &[]), 10).await;
    table.delete(&table.files().await[0], &[0, 2]).await;
    table
        .alter(|editor| editor.schema_mut().fields.push(Field::new("later", DataType::Long, true)))
        .await;
    let report = table.optimize().await;
    assert_eq!((report.deletion_vectors_removed, report.deleted_rows_purged), (1, 2));
    assert_eq!(table.rows(["id", "later"]).await, [[Some(1), None], [Some(3), None]]);

    table.delete(&table.files().await[0], &[0, 1]).await;
    assert_eq!((table.optimize().await.files_added, table.files().await.len()), (0, 0));
}

#[tokio::test]
async fn a_filter_chooses_partitions_under_their_new_names() {
    let table =
        Table::new("id BIGINT, p BIGINT", &["p"], &[("delta.columnMapping.mode", "name")]).await;
    table.append(rows(0..12, &[("p", |id| id % 3)]), 1).await;
    table
        .alter(|editor| {
            editor.schema_mut().fields[1].name = "q".into();
            editor.set_partition_columns(vec!["q".into()]);
        })
        .await;
    let only = |sql| Options { partitions: Some(Expr::parse(sql).unwrap()), ..Default::default() };
    let report = table.optimize_with(&only("Q % 2 = 0")).await;
    assert_eq!((report.files_removed, report.files_added), (8, 2));
    let chosen = Expr::parse("q = 2").unwrap();
    let files: Vec<Add> = table.snapshot().await.files(Some(&chosen)).try_concat().await.unwrap();
    assert_eq!(files.iter().map(Add::num_records).collect::<Vec<_>>(), [Some(4)]);

    let error =
        optimize(&table.log, &only("q = 1 AND id > 3"), Landing::default()).await.unwrap_err();
    assert!(error.to_string().contains("id is not a partition column"), "{error}");
}

#[tokio::test]
async fn row_ids_and_their_versions_survive_every_rewrite() {
    let properties = [("delta.enableRowTracking", "true"), ("delta.enableDeletionVectors", "true")];
    let table = Table::new("id BIGINT, x BIGINT", &[], &properties).await;
    let tracked = ["id", columns::ROW_ID, columns::ROW_COMMIT_VERSION];
    for (start, z_order_by) in [(0, vec![]), (10, vec!["x".into()]), (20, vec![])] {
        table.append(rows(start..start + 10, &[("x", |id| -id)]), 4).await;
        table.delete(table.files().await.last().unwrap(), &[0]).await;
        let before = table.rows(tracked).await;
        assert!(table.optimize_with(&Options { z_order_by, ..Default::default() }).await.committed);
        assert_eq!(table.rows(tracked).await, before);
    }
}

#[tokio::test]
async fn random_tables_keep_their_rows() {
    async fn text(table: &Table) -> Vec<Vec<String>> {
        let mut lines = Vec::new();
        for batch in table.batches(None).await {
            let line = |row| {
                batch
                    .columns()
                    .iter()
                    .map(|column| array_value_to_string(column, row).unwrap())
                    .collect()
            };
            lines.extend((0..batch.num_rows()).map(line));
        }
        lines.sort();
        lines
    }
    for seed in 0..cases(16) {
        let mut generator = Generator::new(seed);
        let mut schema = generator.schema(3, 2);
        schema.fields.extend(["p", "k"].map(|name| Field::new(name, generator.data_type(0), true)));
        schema.fields.push(Field::new("v", DataType::Variant, true));
        let store = TableStore::in_memory(&Context::simulated(seed));
        let mapping = ("delta.columnMapping.mode", ["none", "id"][seed as usize % 2]);
        let table = Table::create(store, schema, &["p"], &[mapping]).await;
        table.append(generator.table_batch(table.snapshot().await.config(), 60), 7).await;
        let before = text(&table).await;
        let z_order_by = if seed % 4 < 2 { vec![] } else { vec!["k".into()] };
        assert!(table.optimize_with(&Options { z_order_by, ..Default::default() }).await.committed);
        assert_eq!(text(&table).await, before, "seed {seed}");
    }
}

#[tokio::test]
async fn a_file_with_other_rows_than_the_log_says_stops_the_rewrite() {
    let table = Table::new("id BIGINT", &[], &[]).await;
    table.append(rows(0..4, &[]), 2).await;
    let file = table.files().await.remove(0);
    table.commit(vec![file.to_remove(0, true).into()]).await;
    table.commit(vec![Add { stats: Some(r#"{"numRecords":3}"#.into()), ..file }.into()]).await;
    assert_eq!(
        optimize(&table.log, &Options::default(), Landing::default()).await.unwrap_err().kind(),
        ErrorKind::Corrupt
    );
    assert_eq!(table.stored_files().await, 2);
}

#[tokio::test]
async fn a_failed_task_leaves_no_file_of_any_task() {
    let faulty = FaultyStore::in_memory();
    let store = TableStore::in_store(faulty.clone(), &Context::default());
    let table = Table::create(
        store,
        deltaic_expr::parse_schema("id BIGINT, p BIGINT").unwrap(),
        &["p"],
        &[],
    )
    .await;
    table.append(rows(0..16, &[("p", |id| id % 8)]), 1).await;
    faulty.fail_next(Op::Put, "p=5", 1, Fault::Fail);
    optimize(&table.log, &Options::default(), Landing::default()).await.unwrap_err();
    assert_eq!((table.stored_files().await, table.snapshot().await.version()), (16, 1));
}

#[tokio::test]
async fn compacting_as_you_go_keeps_files_few_and_mostly_asks_nothing() {
    let counting = CountingStore::in_memory();
    let store = TableStore::in_store(counting.clone(), &Context::default());
    let table =
        Table::create(store, deltaic_expr::parse_schema("id BIGINT").unwrap(), &[], &[]).await;
    let mut compactions = 0;
    for id in 0..60 {
        table.append(rows(id..id + 1, &[]), 1).await;
        let committed = table.snapshot().await;
        counting.reset();
        match compact_if_due(&table.log, &committed).await {
            Some(_) => compactions += 1,
            None => assert_eq!(counting.counts().total(), 0),
        }
    }
    assert_eq!(
        (compactions, table.files().await.len(), table.rows(["id"]).await.len()),
        (3, 13, 60)
    );
}

#[tokio::test]
async fn large_row_groups_are_copied_with_their_statistics_and_page_index() {
    let table = Table::new(
        "id BIGINT, x BIGINT, y BIGINT, p BIGINT",
        &["p"],
        &[("delta.parquet.compression.codec", "none"), ("delta.parquet.format.version", "1.0.0")],
    )
    .await;
    for ids in [0..10, 10..100_010, 100_010..100_020] {
        table
            .append(rows(ids, &[("x", |id| -id), ("y", |id| id * 3), ("p", |_| 7)]), u64::MAX)
            .await;
    }
    assert_eq!(table.optimize().await.files_added, 1);
    let add = table.files().await.remove(0);
    assert_eq!((bounds(&add, "x"), add.num_records()), (Some((-100_019, 0)), Some(100_020)));
    let file =
        ParquetFile::open(table.store().file(&add.path, None).unwrap(), table.store().context())
            .await
            .unwrap();
    let groups = file.metadata().row_groups();
    assert_eq!(groups.iter().map(|group| group.num_rows()).collect::<Vec<_>>(), [10, 100_000, 10]);
    assert!(
        groups
            .iter()
            .flat_map(|group| group.columns())
            .all(|chunk| chunk.offset_index_range().is_some())
    );

    let options =
        ScanOptions { predicate: Some(Expr::parse("id = 90000").unwrap()), ..Default::default() };
    let (store, config) = (table.store().clone(), table.snapshot().await.config().clone());
    let scanner =
        Scanner::new(Arc::new(store.clone()), store.context().clone(), config, options).unwrap();
    let found: Vec<_> = scanner.read_file(add.into()).try_collect().await.unwrap();
    assert_eq!(
        found[0].columns(),
        rows(90_000..90_001, &[("x", |id| -id), ("y", |id| id * 3), ("p", |_| 7)]).columns()
    );
}
