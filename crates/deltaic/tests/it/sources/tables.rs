//! Another table as a source.

use deltaic::{Changelog, Data, DataOptions, StartAt, Table, WriteMode};

use super::{Folder, ids, records, up_to};
use crate::common::new_table;

async fn origin(folder: &Folder, has_feed: bool) -> Table {
    let table = Table::connect(folder.path("origin").to_str().unwrap()).await.unwrap();
    let write = table.write(Data::ndjson(records(0..3)));
    write.property("delta.enableChangeDataFeed", has_feed.to_string()).await.unwrap();
    table
}

#[tokio::test]
async fn appends_are_followed_up_to_a_version_that_deletes() {
    let (folder, copy) = (Folder::new(), new_table().await);
    let origin = origin(&folder, false).await;
    let follow = || copy.ingest(Data::file(folder.path("origin"))).writer_id("w");
    for end in 4..7 {
        origin.write(Data::ndjson(records(end - 1..end))).await.unwrap();
        origin.optimize().await.unwrap();
        follow().await.unwrap();
        assert_eq!(ids(&copy).await, up_to(end));
    }
    origin.write(Data::ndjson(records(6..7))).await.unwrap();
    let deleted = origin.delete("id = 1").await.unwrap().version;
    let error = follow().await.unwrap_err().to_string();
    assert!(error.contains(&format!("version {deleted} changes or deletes rows")), "{error}");
    assert_eq!(ids(&copy).await, up_to(7));

    origin.write(Data::ndjson(records(0..9))).mode(WriteMode::Reset).await.unwrap();
    assert!(follow().await.unwrap_err().to_string().contains("may have been reset"));
}

#[tokio::test]
async fn a_change_feed_keeps_a_copy_in_step() {
    let (folder, copy) = (Folder::new(), new_table().await);
    let origin = origin(&folder, true).await;
    for step in 0..3 {
        origin.update(["id = id + 10"], format!("id = {step}")).await.unwrap();
        origin.delete(format!("id = {}", step + 9)).await.unwrap();
        origin.write(Data::ndjson(records(100 + step..101 + step))).await.unwrap();
        let follow = copy.ingest_from(origin.as_source()).writer_id("w");
        follow.changelog(Changelog::new(["id"])).await.unwrap();
        assert_eq!(ids(&copy).await, ids(&origin).await);
    }
    assert_eq!(copy.snapshot().await.unwrap().schema().fields().len(), 1);
}

#[tokio::test]
async fn the_latest_start_is_that_of_the_first_run() {
    let (folder, copy) = (Folder::new(), new_table().await);
    let origin = origin(&folder, false).await;
    for id in 3..6 {
        copy.ingest_from(origin.as_source()).writer_id("w").start(StartAt::Latest).await.unwrap();
        origin.write(Data::ndjson(records(id..id + 1))).await.unwrap();
    }
    assert_eq!(ids(&copy).await, [3, 4]);
}

#[tokio::test]
async fn a_column_that_the_source_renames_stops_the_copy_until_it_is_renamed_there_too() {
    let (folder, copy) = (Folder::new(), new_table().await);
    let origin = origin(&folder, false).await;
    let follow = || copy.ingest_from(origin.as_source()).writer_id("w").evolve(true);
    let refusal = follow().start(StartAt::Position(5)).await.unwrap_err().to_string();
    assert!(refusal.contains("no version 5"), "{refusal}");
    follow().await.unwrap();

    let rename =
        ["SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')", "RENAME COLUMN id TO n"];
    origin.alter(rename).await.unwrap();
    origin.write(Data::ndjson("{\"n\":3}")).await.unwrap();
    let refusal = follow().await.unwrap_err().to_string();
    assert!(refusal.contains("renames the column `id`"), "{refusal}");
    copy.alter(rename).await.unwrap();
    follow().await.unwrap();
    copy.alter(["RENAME COLUMN n TO id"]).await.unwrap();
    assert_eq!(ids(&copy).await, up_to(4));
}

#[tokio::test]
async fn so_does_a_nested_column_that_it_drops() {
    let (folder, copy) = (Folder::new(), new_table().await);
    let origin = Table::connect(folder.path("origin").to_str().unwrap()).await.unwrap();
    let record = Data::ndjson(r#"{"id":0,"items":[{"name":"tray","note":"secret"}]}"#);
    origin.write(record).property("delta.columnMapping.mode", "name").await.unwrap();
    let follow = || copy.ingest_from(origin.as_source()).writer_id("w");
    follow().await.unwrap();

    origin.alter(["DROP COLUMN items.element.note"]).await.unwrap();
    let refusal = follow().await.unwrap_err().to_string();
    assert!(refusal.contains("the column `items.element.note`"), "{refusal}");
}

#[tokio::test]
async fn a_start_in_the_future_is_refused() {
    let (folder, copy) = (Folder::new(), new_table().await);
    let origin = origin(&folder, false).await;
    let start = StartAt::Time(deltaic::text::parse_timestamp("2999-01-01").unwrap());
    let refusal = copy.ingest_from(origin.as_source()).writer_id("w").start(start).await;
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains("2999-01-01 00:00:00 UTC, which is in the future"), "{refusal}");
}

#[tokio::test]
async fn a_column_for_the_names_of_files_is_refused() {
    let (folder, copy) = (Folder::new(), new_table().await);
    origin(&folder, false).await;
    let data = Data::file(folder.path("origin")).options(DataOptions::new().file_column("file"));
    let error = copy.ingest(data).writer_id("w").await.unwrap_err().to_string();
    assert!(error.contains("is a table, not files"), "{error}");
    assert!(!copy.exists().await.unwrap());
}
