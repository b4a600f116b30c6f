//! Files, history, following, describing and the upkeep of the log.

use std::time::Duration;

use deltaic::{Data, DataFile, ErrorKind, Table};
use futures::{StreamExt, TryStreamExt};

use crate::common::new_table;

async fn append(table: &Table, id: u32, day: &str) {
    let rows =
        format!("{{\"id\":{id},\"day\":\"{day}\"}}\n{{\"id\":{},\"day\":\"{day}\"}}", id + 1);
    table.write(Data::ndjson(rows)).await.unwrap();
}

async fn table_with(properties: &[(&str, &str)]) -> Table {
    let table = new_table().await;
    let create = table.create("id BIGINT NOT NULL COMMENT 'key', day STRING").partition_by(["day"]);
    properties
        .iter()
        .fold(create, |create, &(key, value)| create.property(key, value))
        .await
        .unwrap();
    table
}

#[tokio::test]
async fn files_are_listed_with_logical_partition_values_and_pruned() {
    let table = table_with(&[("delta.columnMapping.mode", "name")]).await;
    append(&table, 10, "a b").await;
    append(&table, 20, "c").await;
    let snapshot = table.snapshot().await.unwrap();
    let files: Vec<DataFile> = snapshot.files().try_collect().await.unwrap();
    let days: Vec<_> = files.iter().map(|file| file.partition_values()["day"]).collect();
    assert_eq!((days, files[0].num_rows()), (vec![Some("a b"), Some("c")], Some(2)));

    let mut matching = snapshot.files_where("ID > 15").unwrap();
    assert_eq!(matching.try_next().await.unwrap().unwrap().path(), files[1].path());
    assert!(matching.next().await.is_none());
    assert_eq!(snapshot.files_where("nope = 1").err().unwrap().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn history_is_newest_first_and_following_oldest_first() {
    let table = table_with(&[]).await;
    append(&table, 10, "a").await;
    let mut commits = table.follow(1, Duration::from_millis(1));
    assert_eq!(commits.try_next().await.unwrap().unwrap().added.len(), 1);
    table.delete("day = 'a'").await.unwrap();
    let commit = commits.try_next().await.unwrap().unwrap();
    assert_eq!((commit.info.version(), commit.removed.len(), commit.changes_data), (2, 1, true));

    let history: Vec<_> = table.history().try_collect().await.unwrap();
    let operations: Vec<_> = history.iter().filter_map(|commit| commit.operation()).collect();
    assert_eq!(operations, ["DELETE", "WRITE", "CREATE TABLE"]);
    assert!(history.is_sorted_by(|a, b| a.timestamp_ms() > b.timestamp_ms()));
    let write = table.commit_info(1).await.unwrap();
    assert!(write.parameters().contains(&("mode", "Append".into())));
    assert_eq!(table.commit_info(3).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_description_advises_maintenance_until_it_is_done() {
    let table = table_with(&[("delta.deletedFileRetentionDuration", "0 days")]).await;
    for id in 0..10 {
        append(&table, id * 2, "a").await;
    }
    let describe = async || {
        tokio::time::sleep(Duration::from_millis(3)).await;
        table.snapshot().await.unwrap().describe().await.unwrap()
    };
    let before = describe().await;
    let counts = (before.num_files, before.num_small_files, before.num_partitions, before.num_rows);
    assert_eq!(counts, (10, 10, 1, Some(20)));
    assert_eq!(
        (before.columns[0].nullable, before.columns[0].comment.as_deref()),
        (false, Some("key"))
    );
    assert!(matches!(&before.advice[..], [only] if only.starts_with("optimize")));

    table.optimize().await.unwrap();
    let optimized = describe().await;
    assert_eq!((optimized.num_files, optimized.num_removed_files), (1, 10));
    assert!(matches!(&optimized.advice[..], [only] if only.starts_with("vacuum")));

    table.vacuum().await.unwrap();
    assert!(describe().await.advice.is_empty());
}

#[tokio::test]
async fn a_checkpoint_lets_expired_versions_go_unless_the_log_is_kept() {
    let table = table_with(&[("delta.logRetentionDuration", "0 days")]).await;
    append(&table, 10, "a").await;
    append(&table, 20, "a").await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    let report = table.checkpoint().keep_log(true).await.unwrap();
    assert_eq!((report.version, report.written, report.num_files), (2, true, 2));
    assert_eq!(table.versions().await.unwrap(), 0..=2);

    let report = table.checkpoint().await.unwrap();
    assert_eq!((report.written, report.cleanup.num_files), (false, 4));
    append(&table, 30, "a").await;
    assert_eq!(table.versions().await.unwrap(), 2..=3);
    assert_eq!(table.snapshot().await.unwrap().files().count().await, 3);
}
