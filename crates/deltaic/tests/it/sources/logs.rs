//! Logs that grow and are rotated, between runs and under a run that follows them.

use std::fs;
use std::io::Write;
use std::time::Duration;

use deltaic::{Data, Table};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Folder, ids, up_to};
use crate::common::new_table;

#[derive(Clone, Copy, Debug)]
enum Rotation {
    Rename,
    CopyAndTruncate,
    /// The last one is compressed as the next takes its name.
    RenameAndCompress,
    /// To a name that has nothing of the log's.
    RenameFreely,
    /// As Java's loggers do it.
    CompressWithDate,
}

const ROTATIONS: [Rotation; 5] = [
    Rotation::Rename,
    Rotation::CopyAndTruncate,
    Rotation::RenameAndCompress,
    Rotation::RenameFreely,
    Rotation::CompressWithDate,
];

fn compress(folder: &Folder, text: &[u8], name: &str) {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(text).unwrap();
    fs::write(folder.path(name), packed.finish().unwrap()).unwrap();
}

fn rotate(folder: &Folder, rotation: Rotation, round: i64) {
    let last = folder.path("app.log.1");
    match rotation {
        Rotation::Rename => folder.rename("app.log", &format!("app.log.{round}")),
        Rotation::RenameFreely => folder.rename("app.log", &format!("old-{round}.log")),
        Rotation::CopyAndTruncate => {
            fs::copy(folder.path("app.log"), folder.path(&format!("app.log-2025010{round}")))
                .unwrap();
            fs::write(folder.path("app.log"), "").unwrap();
        }
        Rotation::CompressWithDate => {
            let text = fs::read(folder.path("app.log")).unwrap();
            compress(folder, &text, &format!("app-2025-01-0{round}.log.gz"));
            folder.remove("app.log");
        }
        Rotation::RenameAndCompress => {
            if let Ok(text) = fs::read(&last) {
                compress(folder, &text, &format!("app.log.{round}.gz"));
            }
            folder.rename("app.log", "app.log.1");
        }
    }
}

#[tokio::test]
async fn a_log_that_is_rotated_between_runs_loses_and_repeats_nothing() {
    for (rotation, input) in ROTATIONS.into_iter().flat_map(|own| [(own, "app.log"), (own, "")]) {
        let (folder, table) = (Folder::new(), new_table().await);
        for round in 1..5 {
            let first = (round - 1) * 4;
            folder.add("app.log", first..first + 2);
            table.ingest(Data::file(folder.path(input))).writer_id("w").await.unwrap();
            assert_eq!(ids(&table).await, up_to(first + 2), "{rotation:?} of {input:?}");
            folder.add("app.log", first + 2..first + 4);
            rotate(&folder, rotation, round);
        }
    }
}

async fn wait_for(table: &Table, end: i64) {
    while ids(table).await.len() < end as usize {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Runs `script` beside an ingest that follows `input`.
async fn following(table: &Table, folder: &Folder, input: &str, script: impl Future<Output = ()>) {
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let ingest = table.ingest(Data::file(folder.path(input))).writer_id("w").follow(true);
    let ingest = ingest.interval(Duration::from_millis(10)).until(async { drop(stopped.await) });
    let script = async {
        tokio::time::timeout(Duration::from_secs(120), script).await.expect("records are missing");
        drop(stop);
        Ok(())
    };
    tokio::try_join!(ingest.into_future(), script).unwrap();
}

#[tokio::test]
async fn a_followed_log_goes_on_through_each_rotation() {
    let cases = ROTATIONS.into_iter().flat_map(|own| [(own, "app.log"), (own, "")]);
    let follow = |(rotation, input)| async move {
        let (folder, table) = (Folder::new(), new_table().await);
        folder.append("app.log", "");
        let script = async {
            for round in 1..4 {
                let first = (round - 1) * 4;
                for id in first..first + 3 {
                    folder.add("app.log", id..id + 1);
                    wait_for(&table, id + 1).await;
                }
                folder.add("app.log", first + 3..first + 4);
                rotate(&folder, rotation, round);
            }
            folder.add("app.log", 12..13);
            wait_for(&table, 13).await;
        };
        following(&table, &folder, input, script).await;
        table.ingest(Data::file(folder.path(input))).writer_id("w").await.unwrap();
        assert_eq!(ids(&table).await, up_to(13), "{rotation:?} of {input:?}");
    };
    futures::future::join_all(cases.map(follow)).await;
}

#[tokio::test]
async fn a_rotation_that_is_ahead_of_the_reader_of_its_log_repeats_nothing() {
    let (folder, table) = (Folder::new(), new_table().await);
    let landed = async |id| {
        while !ids(&table).await.contains(&id) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let script = async {
        for id in 0..3 {
            folder.add("app.log", id..id + 1);
            landed(id).await;
        }
        compress(&folder, super::records(0..4).as_bytes(), "app-2025-01-01.log.gz");
        // Once this has landed, the rotation has had its turn.
        folder.add("later.json", 4..5);
        landed(4).await;
        folder.add("app.log", 3..4);
        folder.add("app.log", 5..6);
        landed(5).await;
    };
    following(&table, &folder, "", script).await;
    assert_eq!(ids(&table).await, up_to(6));
}

#[tokio::test]
async fn a_followed_log_may_be_truncated_and_its_half_lines_wait() {
    let (folder, table) = (Folder::new(), new_table().await);
    folder.append("app.log", "{\"id\":0}\n{\"id\":");
    let script = async {
        wait_for(&table, 1).await;
        folder.append("app.log", "1}\n");
        wait_for(&table, 2).await;
        fs::write(folder.path("app.log"), super::records(2..9)).unwrap();
        wait_for(&table, 9).await;
    };
    following(&table, &folder, "app.log", script).await;
    assert_eq!(ids(&table).await, up_to(9));
}

#[tokio::test]
async fn what_a_slow_writer_adds_to_a_rotated_log_lands_too() {
    for input in ["app.log", "*.log", ""] {
        let (folder, table) = (Folder::new(), new_table().await);
        let ingest = || table.ingest(Data::file(folder.path(input))).writer_id("w");
        folder.add("app.log", 0..2);
        ingest().await.unwrap();
        folder.rename("app.log", "app.log.1");
        folder.add("app.log", 2..3);
        ingest().await.unwrap();
        folder.add("app.log.1", 3..4);
        ingest().await.unwrap();
        assert_eq!(ids(&table).await, up_to(4), "{input:?}");

        let script = async {
            folder.add("app.log", 4..5);
            wait_for(&table, 5).await;
            folder.add("app.log.1", 5..6);
            wait_for(&table, 6).await;
        };
        following(&table, &folder, input, script).await;
        ingest().await.unwrap();
        assert_eq!(ids(&table).await, up_to(6), "{input:?}");
    }
}

#[tokio::test]
async fn a_log_that_was_empty_at_first_is_found_after_its_rotation() {
    let (folder, table) = (Folder::new(), new_table().await);
    table.write(Data::ndjson(super::records(0..1))).await.unwrap();
    let ingest = || table.ingest(Data::file(folder.path("app.log"))).writer_id("w");
    let log = fs::File::create(folder.path("app.log")).unwrap();
    log.set_modified(std::time::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
    ingest().await.unwrap();
    folder.add("app.log", 1..3);
    folder.rename("app.log", "app.log.1");
    folder.add("app.log", 3..4);
    ingest().await.unwrap();
    assert_eq!(ids(&table).await, up_to(4));
}

#[tokio::test]
async fn a_file_that_was_saved_again_and_then_renamed_lands_once() {
    let (folder, table) = (Folder::new(), new_table().await);
    let ingest = || table.ingest(Data::file(folder.path(""))).writer_id("w");
    folder.add("a.json", 0..2);
    ingest().await.unwrap();
    folder.add("a.json.tmp", 0..2);
    folder.rename("a.json.tmp", "a.json");
    ingest().await.unwrap();
    folder.rename("a.json", "b.json");
    let version = ingest().await.unwrap().version;
    assert_eq!(ingest().await.unwrap().version, version);
    assert_eq!(ids(&table).await, up_to(2));
}

#[tokio::test]
async fn rejects_may_not_go_among_the_input() {
    let (folder, table) = (Folder::new(), new_table().await);
    folder.add("a.json", 0..2);
    let ingest = |rejects: &str| {
        let url = format!("file://{}", folder.path(rejects).display());
        let options = deltaic::DataOptions::new().rejects(url);
        table.ingest(Data::file(folder.path("")).options(options)).writer_id("w")
    };
    let refusal = ingest("rejects").await.unwrap_err().to_string();
    assert!(refusal.contains("be read as records"), "{refusal}");
    ingest("_rejects").await.unwrap();
}
