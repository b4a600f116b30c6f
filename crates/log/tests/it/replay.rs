//! Reconciliation, time travel by version, refreshing, compaction files and catalog tails.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use deltaic_expr::Expr;
use deltaic_log::{
    CatalogTail, Commit, LoadOptions, RatifiedCommit, Snapshot, write_checkpoint, write_compaction,
};
use deltaic_protocol::ErrorKind::{Conflict, NotFound, Unsupported};
use deltaic_protocol::{Action, Add, LogPath, Metadata, Protocol, Txn};
use futures::TryStreamExt;

use crate::common::*;

#[tokio::test]
async fn only_files_directly_in_the_log_are_commits() {
    let log = Log::new();
    log.put(0, &create(&[])).await;
    let commit = encode(&[add(1).into()]);
    for name in [
        ".tmp/00000000000000000001.json",
        "_staged_commits/00000000000000000001.a.json",
        "1.json.tmp",
    ] {
        log.write(name, &commit).await;
    }
    assert_eq!(log.load().await.unwrap().version(), 0);
}

#[tokio::test]
async fn unknown_actions_are_ignored_and_unknown_fields_kept() {
    let log = Log::new();
    log.put(0, &create(&[])).await;
    log.write("1.json", "{\"novel\":{}}\r\n\n{\"add\": {\"path\":\"f\",\"size\":1,\"novel\":[1]}}")
        .await;
    let files = files(&log.load().await.unwrap(), None).await.unwrap();
    assert_eq!(files[0].extra["novel"], serde_json::json!([1]));
}

#[tokio::test]
async fn an_unknown_reader_feature_is_refused_by_name_and_a_writer_feature_stops_upkeep() {
    let log = Log::new();
    let listing = |readers: &[&str]| Protocol {
        min_reader_version: 3,
        min_writer_version: 7,
        reader_features: Some(readers.iter().map(|&name| name.into()).collect()),
        writer_features: Some(vec!["teleportation".into()]),
    };
    log.put(0, &[listing(&[]).into(), metadata(&[]).into()]).await;
    let snapshot = log.load().await.unwrap();
    assert_error(write_checkpoint(&snapshot).await, Unsupported, "teleportation");
    assert_error(deltaic_log::clean_up(&snapshot).await, Unsupported, "teleportation");
    log.put(1, &[listing(&["teleportation"]).into()]).await;
    assert_error(log.load().await, Unsupported, "teleportation");
}

#[tokio::test]
async fn a_file_is_its_path_and_deletion_vector_however_the_path_is_spelled() {
    let log = Log::new();
    let at = |uri| Add { path: LogPath::from_uri(uri), ..add(2) };
    log.put(0, &[create(&[]), vec![add(1).into(), at("/a/b%20c").into()]].concat()).await;
    log.put(1, &[with_vector(add(1), 1).into(), add(1).to_remove(0, true).into()]).await;
    log.put(2, &[at("file:///a/b c").to_remove(0, true).into()]).await;
    let snapshot = log.load().await.unwrap();
    assert_eq!(files(&snapshot, None).await.unwrap(), [with_vector(add(1), 1)]);
    assert_eq!(snapshot.tombstones().try_concat().await.unwrap().len(), 2);
    assert_eq!(snapshot.count().await.unwrap().files, 1);
}

#[tokio::test]
async fn the_newest_transaction_wins_rather_than_the_largest_and_outlives_checkpoints() {
    let mut log = Log::new();
    log.commit(create(&[("delta.checkpointInterval", "2")])).await;
    log.commit(vec![txn("x", 5)]).await;
    assert_eq!(log.commit(vec![txn("x", 3)]).await.txn("x").unwrap().version, 3);
    assert_eq!(log.load().await.unwrap().txn("x").unwrap().version, 3);
    log.delete(|name| !name.contains("checkpoint")).await;
    assert_eq!(log.load().await.unwrap().txn("x").unwrap().version, 3);
}

#[tokio::test]
async fn transactions_expire_only_where_the_table_says_so() {
    for (retention, kept) in [(None, 3), (Some("2 days"), 2)] {
        let mut log = Log::new();
        let dated = |id: &str, days: i64| -> Action {
            Txn { app_id: id.into(), version: 1, last_updated: Some(log.now_ms() - days * DAY_MS) }
                .into()
        };
        let txns = vec![dated("old", 3), dated("new", 1), txn("undated", 1)];
        let property =
            retention.map(|retention| ("delta.setTransactionRetentionDuration", retention));
        let snapshot = log.commit([create(property.as_slice()), txns].concat()).await;
        write_checkpoint(&snapshot).await.unwrap();
        let loaded = log.load().await.unwrap();
        assert_eq!((loaded.txns().count(), loaded.txn("old").is_some()), (kept, kept == 3));
    }
}

#[tokio::test]
async fn a_version_that_cannot_be_read_says_which_can() {
    let mut log = Log::new();
    assert_error(log.load().await, NotFound, "no Delta table");
    log.grow(&[("delta.checkpointInterval", "4")], 9).await;
    log.delete(|name| version_of(name).is_some_and(|version| version < 4)).await;
    assert_eq!(numbers(&log.load_at(6).await.unwrap(), None).await.unwrap(), [1, 2, 3, 4, 5, 6]);
    assert_error(log.load_at(10).await, NotFound, "the newest is 9");
    assert_error(log.load_at(3).await, NotFound, "the oldest that can be read is 4");
    assert_eq!(log.load().await.unwrap().versions().await.unwrap(), 4..=9);
}

#[tokio::test]
async fn skipped_files_are_counted_across_checkpoint_and_tail() {
    let mut log = Log::new();
    log.grow(&[("delta.checkpointInterval", "6")], 9).await;
    let snapshot = log.commit(vec![add(1).to_remove(0, true).into()]).await;
    let (predicate, skipped) = (Expr::parse("p = 2").unwrap(), Arc::new(AtomicU64::new(0)));
    let kept = snapshot.files_counting(Some(&predicate), skipped.clone()).try_concat().await;
    assert_eq!((kept.unwrap().len(), skipped.load(Ordering::Relaxed)), (3, 5));
}

#[tokio::test]
async fn a_refresh_notices_a_table_that_was_reset_to_the_same_length() {
    let mut log = Log::new();
    let advanced = log.grow(&[], 2).await;
    let listed = log.load().await.unwrap();
    assert!(advanced.is_anchored().await.unwrap() && listed.is_anchored().await.unwrap());

    log.delete(|_| true).await;
    assert_error(listed.refresh().await, NotFound, "no Delta table");
    log.known = None;
    log.commit(vec![
        Protocol::default().into(),
        Metadata { id: "other".into(), ..metadata(&[]) }.into(),
    ])
    .await;
    log.commit(vec![add(7).into()]).await;
    log.commit(vec![add(8).into()]).await;
    for old in [advanced, listed] {
        assert!(!old.is_anchored().await.unwrap());
        assert_eq!(numbers(&old.refresh().await.unwrap(), None).await.unwrap(), [7, 8]);
    }
}

#[tokio::test]
async fn a_late_commit_in_the_log_of_a_reset_table_is_not_called_damage() {
    let mut log = Log::new();
    log.grow(&[], 2).await;
    let old = log.load().await.unwrap();
    log.delete(|name| version_of(name) == Some(2)).await;
    log.put(2, &[add(7).into(), add(8).into()]).await;
    assert_error(numbers(&old, None).await, Conflict, "open the table again");
}

#[tokio::test]
async fn a_reset_table_never_gets_a_checkpoint_of_the_old_one() {
    let mut log = Log::new();
    let old = log.grow(&[], 2).await;
    log.delete(|_| true).await;
    assert_error(write_checkpoint(&old).await, Conflict, "reset");
    assert!(log.names().await.is_empty());
}

#[tokio::test]
async fn old_snapshots_survive_a_clean_up_or_say_that_they_did_not() {
    let mut log = Log::new();
    log.grow(&[("delta.checkpointInterval", "4")], 5).await;
    let early = log.load().await.unwrap();
    for n in 6..=9 {
        log.commit(vec![add(n).into()]).await;
    }
    let checkpoint = log.read("8.checkpoint.parquet").await;
    log.delete(|name| name.starts_with("8.checkpoint") || name.starts_with('_')).await;
    let late = log.load().await.unwrap();
    log.write("8.checkpoint.parquet", checkpoint).await;
    log.delete(|name| version_of(name).is_some_and(|version| version < 8)).await;

    let all: Vec<_> = (1..=9).collect();
    assert_eq!(numbers(&late, None).await.unwrap(), all);
    assert_error(numbers(&early, None).await, Conflict, "open the table again");
    assert_eq!(numbers(&early.refresh().await.unwrap(), None).await.unwrap(), all);
}

#[tokio::test]
async fn a_very_long_tail_is_dropped_without_overflowing_the_stack() {
    let mut snapshot = Log::new().commit(create(&[])).await;
    for version in 1..=50_000 {
        snapshot = snapshot.advance(&Commit::new(version, 0, Default::default()).unwrap()).unwrap();
    }
    assert_eq!(snapshot.version(), 50_000);
}

#[tokio::test]
async fn a_compaction_file_stands_in_for_its_commits() {
    let (mut log, requests) = Log::counted();
    log.grow(&[("delta.feature.domainMetadata", "")], 2).await;
    log.commit(vec![domain("d", "1", false), txn("x", 1)]).await;
    log.commit(vec![add(1).to_remove(0, true).into(), txn("x", 2)]).await;
    log.commit(vec![add(5).into(), domain("d", "1", true)]).await;
    let snapshot = log.commit(vec![add(6).into()]).await;
    write_compaction(&snapshot, 4..=6).await.unwrap();
    log.delete(|name| name.ends_with(".crc")).await;

    requests.reset();
    let loaded = log.load().await.unwrap();
    assert_eq!(numbers(&loaded, None).await.unwrap(), [2, 5, 6]);
    assert_eq!((loaded.txn("x").unwrap().version, loaded.domains().count()), (2, 0));
    assert_eq!(requests.counts_for(".json").gets, 5);
    assert_eq!(numbers(&log.load_at(5).await.unwrap(), None).await.unwrap(), [2, 5]);
    assert_error(write_compaction(&snapshot, 5..=7).await, NotFound, "the newest is 6");
}

#[tokio::test]
async fn a_compaction_file_that_is_broken_or_not_reconciled_is_passed_over() {
    let remove = || add(1).to_remove(0, true).into();
    let newest_first = encode(&[remove(), add(1).into(), add(2).into()]);
    for content in [&b""[..], b"{\"add\":", &newest_first, &encode(&[txn("x", 2), txn("x", 1)])] {
        let log = Log::new();
        log.put(0, &create(&[])).await;
        log.put(1, &[add(1).into(), add(2).into(), txn("x", 1)]).await;
        log.put(2, &[remove(), txn("x", 2)]).await;
        log.write("1.00000000000000000002.compacted.json", content).await;
        assert_eq!(log.numbers().await.unwrap(), [2]);
    }
}

#[tokio::test]
async fn the_catalog_decides_which_commits_a_managed_table_has() {
    let log = Log::new();
    log.put(0, &create(&[("delta.feature.catalogManaged", "")])).await;
    assert_error(log.load().await, Unsupported, "catalog");

    log.put(1, &[add(91).into()]).await;
    log.put(3, &[add(93).into()]).await;
    let mut commits = Vec::new();
    for version in 1..=2 {
        let (name, bytes) =
            (format!("_staged_commits/{version:020}.u.json"), encode(&[add(version).into()]));
        log.write(&name, &bytes).await;
        commits.push(RatifiedCommit {
            version,
            key: key(&name),
            size: bytes.len() as u64,
            timestamp_ms: 1,
        });
    }
    let tail = |latest| Some(CatalogTail { latest, commits: commits.clone() });
    let options = LoadOptions { version: None, catalog_tail: tail(1) };
    let first = Snapshot::load(log.store.clone(), options).await.unwrap();
    assert_eq!(numbers(&first, None).await.unwrap(), [1]);
    let second = first.refresh_with(tail(2)).await.unwrap();
    assert_eq!(numbers(&second, None).await.unwrap(), [1, 2]);
    assert_eq!(second.history(usize::MAX).try_collect::<Vec<_>>().await.unwrap().len(), 3);
    assert_error(second.refresh().await, Unsupported, "catalog");
    assert_error(write_checkpoint(&second).await, Conflict, "not published");
    assert_error(deltaic_log::clean_up(&second).await, Unsupported, "catalog");
}
