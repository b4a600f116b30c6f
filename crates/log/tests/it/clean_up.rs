//! Log clean-up.

use std::ops::RangeInclusive;

use deltaic_log::{clean_up, write_checkpoint, write_compaction};
use deltaic_protocol::ErrorKind::{Conflict, InvalidInput};

use crate::common::*;

/// Commits 0 to 9, of which 0 to 4 have expired.
async fn table(properties: &[(&str, &str)], checkpoints: &[u64]) -> Log {
    let mut log = Log::on_disk();
    log.grow(properties, 9).await;
    for &version in checkpoints {
        write_checkpoint(&log.load_at(version).await.unwrap()).await.unwrap();
    }
    age(&log, 0..=4);
    log
}

fn age(log: &Log, versions: RangeInclusive<u64>) {
    versions
        .for_each(|version| log.set_time(&format!("{version}.json"), log.now_ms() - 40 * DAY_MS));
}

/// The oldest version that has any file after a clean-up.
async fn oldest_after_clean_up(log: &Log) -> u64 {
    clean_up(&log.load().await.unwrap()).await.unwrap();
    assert_eq!(log.numbers().await.unwrap().len(), 9);
    log.names().await.iter().find_map(|name| version_of(name)).unwrap()
}

#[tokio::test]
async fn only_what_an_expired_checkpoint_covers_is_deleted() {
    assert_eq!(oldest_after_clean_up(&table(&[], &[9]).await).await, 0);
    let log = table(&[], &[1, 3, 9]).await;
    write_compaction(&log.load().await.unwrap(), 3..=5).await.unwrap();
    assert_eq!(oldest_after_clean_up(&log).await, 3);
    assert_eq!(log.names().await[..4], ["3.checkpoint.parquet", "3.crc", "3.json", "4.crc"]);
}

#[tokio::test]
async fn a_broken_checkpoint_covers_nothing() {
    let log = table(&[], &[1, 3]).await;
    log.write("3.checkpoint.parquet", "broken").await;
    assert_eq!(oldest_after_clean_up(&log).await, 1);
}

#[tokio::test]
async fn retention_is_the_tables_and_one_that_does_not_parse_deletes_nothing() {
    for (retention, oldest) in [("50 days", 0), ("INTERVAL 30 DAYS", 3), ("interval 0 hours", 7)] {
        let log = table(&[("delta.logRetentionDuration", retention)], &[3, 7]).await;
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        assert_eq!(oldest_after_clean_up(&log).await, oldest, "{retention}");
    }
    let log = table(&[("delta.logRetentionDuration", "a while")], &[3]).await;
    assert_error(clean_up(&log.load().await.unwrap()).await, InvalidInput, "a while");
}

#[tokio::test]
async fn protected_history_goes_all_at_once_or_not_at_all() {
    let properties = [
        ("delta.feature.checkpointProtection", ""),
        ("delta.requireCheckpointProtectionBeforeVersion", "6"),
    ];
    let log = table(&properties, &[3, 6]).await;
    assert_eq!(oldest_after_clean_up(&log).await, 0);
    age(&log, 5..=6);
    assert_eq!(oldest_after_clean_up(&log).await, 6);
}

#[tokio::test]
async fn sidecars_go_when_they_are_old_and_no_checkpoint_names_them() {
    let log =
        table(&[("delta.feature.v2Checkpoint", ""), ("delta.checkpointPolicy", "v2")], &[1, 3])
            .await;
    let sidecars =
        async || log.names().await.into_iter().filter(|name| name.starts_with("_sidecars"));
    sidecars().await.for_each(|name| log.set_time(&name, log.now_ms() - 40 * DAY_MS));
    log.write("_sidecars/being-written.parquet", "").await;
    assert_eq!(oldest_after_clean_up(&log).await, 3);
    assert_eq!(sidecars().await.count(), 2);
}

#[tokio::test]
async fn a_commit_that_checkpoints_cleans_up_unless_the_table_says_not_to() {
    for (enabled, oldest) in [("true", 3), ("false", 0)] {
        let properties =
            [("delta.checkpointInterval", "10"), ("delta.enableExpiredLogCleanup", enabled)];
        let mut log = table(&properties, &[3]).await;
        log.known = log.load().await.ok();
        log.commit(vec![add(10).into()]).await;
        assert_eq!(version_of(&log.names().await[0]), Some(oldest));
    }
}

/// The writer of the newer checkpoint crashed before its hint, or the older one's stalled.
#[tokio::test]
async fn no_hint_is_left_naming_a_checkpoint_that_is_gone() {
    let log = table(&[], &[1]).await;
    let stale = log.read("_last_checkpoint").await;
    write_checkpoint(&log.load_at(3).await.unwrap()).await.unwrap();
    let current = log.read("_last_checkpoint").await;
    for (hint, stays) in [(&stale, false), (&stale, false), (&current, true)] {
        log.write("_last_checkpoint", hint).await;
        assert_eq!(oldest_after_clean_up(&log).await, 3);
        assert_eq!(log.names().await.contains(&"_last_checkpoint".into()), stays);
    }
}

#[tokio::test]
async fn a_reader_that_a_clean_up_overtakes_does_not_call_the_table_damaged() {
    let log = table(&[], &[1, 4]).await;
    let reader = log.load_at(3).await.unwrap();
    log.delete(|name| name == "2.json").await;
    assert_error(numbers(&reader, None).await, Conflict, "open the table again");
}
