//! Broken shortcuts are passed over; broken commits are errors, never a shorter table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use deltaic_format::reader::ParquetFile;
use deltaic_format::writer::{EncodeOptions, encode_file};
use deltaic_log::{Checksum, write_checkpoint};
use deltaic_protocol::ErrorKind::{Corrupt, LimitExceeded, Storage};
use deltaic_storage::{Context, TableStore};
use deltaic_testkit::store::{Fault, FaultyStore, Op};
use futures::TryStreamExt;

use crate::common::*;

const EVERY_FOURTH: &[(&str, &str)] = &[("delta.checkpointInterval", "4")];

/// Nine files, with checkpoints at 4 and 8.
async fn table(checksums: bool) -> Log {
    let mut log = Log::new();
    log.grow(EVERY_FOURTH, 9).await;
    log.delete(|name| !checksums && name.ends_with(".crc")).await;
    log
}

async fn assert_whole(log: &Log) {
    assert_eq!(log.numbers().await.unwrap(), (1..=9).collect::<Vec<_>>());
}

/// The rows of the newest checkpoint.
async fn checkpoint_rows(log: &Log) -> RecordBatch {
    let file = log.store.file_at(&key("8.checkpoint.parquet"), None).unwrap();
    let file = ParquetFile::open(file, log.store.context()).await.unwrap();
    let batches: Vec<_> = file.read(&file.project_all()).try_collect().await.unwrap();
    arrow::compute::concat_batches(&batches[0].schema(), &batches).unwrap()
}

fn parquet(rows: &RecordBatch) -> Vec<u8> {
    encode_file(rows.schema(), std::slice::from_ref(rows), &EncodeOptions::default())
        .unwrap()
        .into()
}

#[tokio::test]
async fn a_broken_or_stale_hint_is_passed_over() {
    for hint in ["", "{", r#"{"version":4}"#, r#"{"version":6}"#, r#"{"version":99,"size":1}"#] {
        let log = table(false).await;
        log.write("_last_checkpoint", hint).await;
        assert_whole(&log).await;
    }
}

#[tokio::test]
async fn a_broken_checkpoint_falls_back_to_older_files() {
    for checksums in [false, true] {
        let log = table(checksums).await;
        let (sound, rows) = (log.read("8.checkpoint.parquet").await, checkpoint_rows(&log).await);
        for content in [&[][..], b"PAR1", &sound[..sound.len() / 2], &parquet(&rows.slice(0, 0))] {
            log.write("8.checkpoint.parquet", content).await;
            assert_whole(&log).await;
        }
        log.write("4.checkpoint.parquet", "").await;
        assert_whole(&log).await;
        log.delete(|name| name == "0.json").await;
        assert_error(log.numbers().await, Corrupt, "00000000000000000008.checkpoint.parquet");
    }
}

#[tokio::test]
async fn a_checkpoint_that_is_short_of_its_checksum_is_made_up_from_the_commits() {
    let log = table(true).await;
    let rows = checkpoint_rows(&log).await;
    log.write("8.checkpoint.parquet", parquet(&rows.slice(0, rows.num_rows() - 2))).await;
    assert_whole(&log).await;
}

#[tokio::test]
async fn a_well_formed_checkpoint_without_a_protocol_is_refused() {
    let log = table(false).await;
    let rows = checkpoint_rows(&log).await;
    log.write("8.checkpoint.parquet", parquet(&rows.slice(1, rows.num_rows() - 1))).await;
    assert_error(log.load().await, Corrupt, "8.checkpoint.parquet has no protocol");
}

#[tokio::test]
async fn checkpoint_columns_are_read_by_name_and_missing_ones_as_null() {
    let log = table(false).await;
    let rows = checkpoint_rows(&log).await;
    let places = ["protocol", "metaData", "add"].map(|name| rows.schema().index_of(name).unwrap());
    let rows = rows.project(&places).unwrap();
    log.write("8.checkpoint.parquet", parquet(&rows)).await;
    log.delete(|name| version_of(name).is_some_and(|version| version < 8)).await;
    assert_whole(&log).await;
}

#[tokio::test]
async fn the_fields_of_an_add_are_read_by_name_and_missing_ones_as_null() {
    let log = table(false).await;
    let rows = checkpoint_rows(&log).await;
    let adds = rows["add"].as_struct();
    let places = ["size", "dataChange", "modificationTime", "partitionValues", "path"]
        .map(|name| adds.fields().find(name).unwrap().0);
    let bare = StructArray::new(
        places.iter().map(|&place| adds.fields()[place].clone()).collect(),
        places.iter().map(|&place| adds.column(place).clone()).collect(),
        adds.nulls().cloned(),
    );
    let rows = RecordBatch::try_from_iter([
        ("protocol", rows["protocol"].clone()),
        ("metaData", rows["metaData"].clone()),
        ("add", Arc::new(bare) as ArrayRef),
    ]);
    log.write("8.checkpoint.parquet", parquet(&rows.unwrap())).await;
    log.delete(|name| version_of(name).is_some_and(|version| version < 8)).await;
    // Only the ninth file still has statistics to be skipped by.
    let kept = numbers(&log.load().await.unwrap(), Some("id < 0")).await.unwrap();
    assert_eq!(kept, (1..=8).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_multi_part_checkpoint_counts_only_when_whole_and_its_files_come_once() {
    let log = table(false).await;
    let rows = checkpoint_rows(&log).await;
    let part = |n: u8| format!("8.checkpoint.000000000{n}.0000000002.parquet");
    log.delete(|name| name.starts_with("8.checkpoint")).await;
    log.write(&part(1), parquet(&rows.slice(0, 5))).await;
    assert_eq!(log.load().await.unwrap().checkpoint_version(), Some(4));
    assert_whole(&log).await;

    let mut second = parquet(&rows.slice(5, 5));
    log.write(&part(2), &second).await;
    assert_eq!(log.load().await.unwrap().checkpoint_version(), Some(8));
    assert_whole(&log).await;

    // The footer is sound, so the damage shows only after the first part's files were given.
    second[4..40].fill(0xff);
    log.write(&part(2), second).await;
    assert_eq!(log.load().await.unwrap().checkpoint_version(), Some(8));
    assert_whole(&log).await;
}

#[tokio::test]
async fn a_missing_sidecar_falls_back_to_the_commits() {
    let mut log = Log::new();
    let v2 =
        [("delta.feature.v2Checkpoint", ""), ("delta.checkpointPolicy", "v2"), EVERY_FOURTH[0]];
    log.grow(&v2, 9).await;
    log.delete(|name| name.starts_with("_sidecars")).await;
    assert_whole(&log).await;
}

#[tokio::test]
async fn a_missing_empty_or_cut_commit_is_an_error_that_names_it() {
    for checksums in [false, true] {
        let mut log = Log::new();
        log.grow(&[], 3).await;
        log.delete(|name| !checksums && name.ends_with(".crc")).await;
        let sound = log.read("2.json").await;
        for content in [&b""[..], b" \n", &sound[..sound.len() - 20], b"\0\0\0\0"] {
            log.write("2.json", content).await;
            assert_error(log.numbers().await, Corrupt, "00000000000000000002.json");
        }
        log.delete(|name| name == "2.json").await;
        assert_error(log.load().await, Corrupt, "00000000000000000002.json is missing");
        assert_eq!(numbers(&log.load_at(1).await.unwrap(), None).await.unwrap(), [1]);
    }
}

#[tokio::test]
async fn a_commit_that_contradicts_its_checksum_is_an_error_whatever_is_asked() {
    let mut log = table(true).await;
    log.commit(vec![add(10).into()]).await;
    log.put(9, &[txn("x", 1)]).await;
    let snapshot = log.load().await.unwrap();
    for predicate in [None, Some("id = 15")] {
        assert_error(
            numbers(&snapshot, predicate).await,
            Corrupt,
            "00000000000000000009.json contradicts",
        );
    }
    assert_error(write_checkpoint(&snapshot).await, Corrupt, "contradicts");

    log.put(9, &[add(9).into(), metadata(&[("changed", "yes")]).into()]).await;
    assert_error(log.numbers().await, Corrupt, "another protocol or metadata");
}

#[tokio::test]
async fn a_checksum_with_too_many_values_is_passed_over() {
    let log = table(true).await;
    let sound = String::from_utf8(log.read("9.crc").await).unwrap();
    let padding = format!(r#"{{"more":[{}0],"#, "0,".repeat(500_000));
    log.write("9.crc", sound.replacen('{', &padding, 1)).await;
    let read = Checksum::read(&log.store, 9).await;
    assert_error(read, LimitExceeded, "9.crc");
    assert_whole(&log).await;
}

#[tokio::test]
async fn a_lost_last_commit_is_told_by_its_checksum() {
    let log = table(true).await;
    log.delete(|name| name == "9.json").await;
    assert_error(log.load().await, Corrupt, "00000000000000000009.json is missing");
    log.delete(|name| name == "9.crc").await;
    assert_eq!(log.load().await.unwrap().version(), 8);
}

#[tokio::test]
async fn an_unreadable_checksum_is_passed_over() {
    for content in ["", "{}", "[1"] {
        let log = table(true).await;
        log.write("9.crc", content).await;
        assert_whole(&log).await;
    }
}

#[tokio::test]
async fn a_failing_store_is_not_taken_for_damage_and_fails_no_commit() {
    let faulty = FaultyStore::in_memory();
    let mut log = Log::in_store(TableStore::in_store(faulty.clone(), &Context::default()));
    log.grow(EVERY_FOURTH, 7).await;
    log.known = log.load().await.ok();

    faulty.fail_next(Op::Get, "00000000000000000006.json", 1, Fault::Fail);
    assert_eq!(log.commit(vec![add(8).into()]).await.version(), 8);
    assert!(!log.names().await.iter().any(|name| name.starts_with("8.checkpoint")));

    // The first request only reads ahead.
    faulty.fail_next(Op::Get, "checkpoint.parquet", 2, Fault::Fail);
    assert_eq!(log.numbers().await.unwrap_err().kind(), Storage);
    assert_eq!(log.numbers().await.unwrap().len(), 8);
}
