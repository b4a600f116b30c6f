//! What the release of format 1 stored opens, and its writers go on: see `tests/format-1`.

use std::fs;
use std::path::{Path, PathBuf};

use deltaic::{Data, ErrorKind, Prepared, Table, WriteMode};
use tempfile::TempDir;

use crate::rows::{csv, print, rows};

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name)
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name())).unwrap();
        if path.is_dir() {
            copy_folder(&path, &to.join(name));
        } else {
            fs::copy(&path, to.join(name)).unwrap();
        }
    }
}

async fn copy_of(name: &str) -> (Table, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&frozen(name), folder.path());
    (Table::connect(folder.path().to_str().unwrap()).await.unwrap(), folder)
}

fn prepared(name: &str) -> Prepared {
    serde_json::from_slice(&fs::read(frozen(name)).unwrap()).unwrap()
}

async fn assert_sound(table: &Table) {
    let findings = table.verify().data(true).await.unwrap().findings;
    assert!(findings.is_empty(), "{findings:?}");
}

#[tokio::test]
async fn a_table_keeps_its_rows_rules_feed_and_epochs() {
    let (table, _folder) = copy_of("table").await;
    assert_eq!(rows(&table).await, "1,a,x 2,B,x 4,d,y");
    let feed = table.changes(3..).columns(["id", "_change_type"]).await.unwrap();
    assert_eq!(print(feed).await, "3,delete");
    assert!(table.write(csv("id 9")).epoch("loader", 2).await.unwrap().skipped);
    assert_eq!(table.write(csv("id 0")).await.unwrap_err().kind(), ErrorKind::InvalidData);
    table.upsert(csv("id,v,p 1,A,x 5,e,y"), ["id"]).epoch("loader", 3).await.unwrap();
    table.optimize().await.unwrap();
    assert_eq!(rows(&table).await, "1,A,x 2,B,x 4,d,y 5,e,y");
    assert_sound(&table).await;
}

#[tokio::test]
async fn an_ingest_goes_on_after_its_count_of_records_and_knows_another_input() {
    let json = |last: &str| {
        let records = [(1, "a"), (2, "b"), (3, last), (4, "d")];
        Data::ndjson(records.map(|(id, v)| format!("{{\"id\":{id},\"v\":\"{v}\"}}\n")).concat())
    };
    for (name, other, grown) in [
        ("ingest-by-count", csv("id,v 1,a 2,b 3,X 4,d"), csv("id,v 1,a 2,b 3,c 4,d")),
        ("ingest-json-by-count", json("X"), json("c")),
    ] {
        let (table, _folder) = copy_of(name).await;
        let error = table.ingest(other).writer_id("export").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        let report = table.ingest(grown).writer_id("export").await.unwrap();
        assert_eq!((report.resumed_after, rows(&table).await), (Some(3), "1,a 2,b 3,c 4,d".into()));
    }
}

#[tokio::test]
async fn an_ingest_goes_on_after_the_last_value_of_its_column() {
    let (table, _folder) = copy_of("ingest-by-column").await;
    table.ingest(csv("at,v 20,b 30,c")).writer_id("export").position_column("at").await.unwrap();
    assert_eq!(rows(&table).await, "10,a 20,b 30,c");
}

#[tokio::test]
async fn an_interrupted_reset_is_an_error_until_it_is_run_again() {
    for name in ["reset-fenced", "reset-emptied", "reset-almost-done"] {
        let (table, _folder) = copy_of(name).await;
        let error = table.version().await.unwrap_err();
        assert!(error.to_string().contains("being reset"), "{name}: {error}");
        table.write(csv("name again")).mode(WriteMode::Reset).await.unwrap();
        let reopened = Table::open(table.url()).await.unwrap();
        assert_eq!((reopened.version().await.unwrap(), rows(&reopened).await), (0, "again".into()));
        assert_sound(&reopened).await;
    }
}

#[tokio::test]
async fn prepared_appends_commit_once_and_in_order_also_after_other_commits() {
    let (table, _folder) = copy_of("prepared-append").await;
    table.alter(["ADD COLUMN later INT"]).await.unwrap();
    let sink = table.sink("loader").open().await.unwrap();
    let [replay, second, third] =
        ["replay", "append-2", "append-3"].map(|name| prepared(&format!("prepared-{name}.json")));
    assert_eq!([&replay, &second, &third].map(Prepared::epoch), [1, 2, 3]);
    assert_eq!(sink.commit_prepared(&third).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    for (epoch, rows_written) in [(&replay, 0), (&second, 1), (&second, 0), (&third, 1)] {
        assert_eq!(sink.commit_prepared(epoch).await.unwrap().rows_written, rows_written);
    }
    assert_eq!(rows(&table).await, "1,a,x,, 2,b,x,, 3,c,y,, 4,d,z,, 5,e,z,,true");
    assert!(table.commit_info(2).await.unwrap().json().unwrap().contains("nightly"));
    assert_sound(&table).await;
}

#[tokio::test]
async fn a_prepared_first_epoch_creates_its_table() {
    let (table, _folder) = copy_of("prepared-first").await;
    let sink = table.sink("loader").open().await.unwrap();
    sink.commit_prepared(&prepared("prepared-first.json")).await.unwrap();
    assert_eq!(rows(&table).await, "1,x");
    assert_eq!(table.snapshot().await.unwrap().partition_columns(), ["p"]);
}

#[tokio::test]
async fn a_prepared_changelog_commits_once_unless_its_rows_have_changed() {
    let epoch = prepared("prepared-changelog.json");
    // What a program loads and stores again is in this release's format.
    let stored_again: Prepared =
        serde_json::from_str(&serde_json::to_string(&epoch).unwrap()).unwrap();
    for epoch in [&epoch, &stored_again] {
        let (table, _folder) = copy_of("prepared-changelog").await;
        table.write(csv("id,v,p 9,i,z")).await.unwrap();
        let sink = table.sink("loader").open().await.unwrap();
        let report = sink.commit_prepared(epoch).await.unwrap();
        assert_eq!((report.version, report.rows_written, report.rows_deleted), (2, 2, 1));
        assert!(sink.commit_prepared(epoch).await.unwrap().skipped);
        assert_eq!(rows(&table).await, "1,A,x 2,b,x 4,d,y 9,i,z");
        assert_sound(&table).await;

        let (table, _folder) = copy_of("prepared-changelog").await;
        table.write(csv("id,v,p 4,other,z")).await.unwrap();
        let sink = table.sink("loader").open().await.unwrap();
        assert_eq!(sink.commit_prepared(epoch).await.unwrap_err().kind(), ErrorKind::Conflict);
    }
}
