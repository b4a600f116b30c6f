//! Times of commits, time travel by them, and following a table.

use std::time::Duration;

use deltaic_log::{Snapshot, follow, write_checkpoint};
use deltaic_protocol::ErrorKind::{Conflict, NotFound};
use deltaic_protocol::{Action, CommitInfo, Metadata};
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde_json::json;

use crate::common::*;

async fn times(snapshot: &Snapshot) -> Vec<(u64, i64)> {
    let history = snapshot.history(usize::MAX).map_ok(|entry| (entry.version, entry.timestamp_ms));
    history.try_collect().await.unwrap()
}

async fn assert_versions_at(snapshot: &Snapshot, cases: &[(i64, u64)]) {
    for &(time, version) in cases {
        assert_eq!(snapshot.version_at(time).await.unwrap(), version, "at {time}");
    }
}

#[tokio::test]
async fn file_times_are_forced_to_increase_and_versions_come_from_names() {
    let log = Log::on_disk();
    log.put(0, &create(&[])).await;
    for (version, time) in [(1, 3000), (2, 2000), (3, 5000)] {
        log.put(version, &[CommitInfo(json!({ "version": 77, "timestamp": 1 })).into()]).await;
        log.set_time(&format!("{version}.json"), time);
    }
    log.set_time("0.json", 1000);
    let snapshot = log.load().await.unwrap();
    assert_eq!(times(&snapshot).await, [(3, 5000), (2, 3001), (1, 3000), (0, 1000)]);
    assert_versions_at(&snapshot, &[(1000, 0), (2999, 0), (3000, 1), (3001, 2), (9999, 3)]).await;
    assert_error(snapshot.version_at(999).await, NotFound, "1970-01-01 00:00:01 UTC");
    assert_eq!(snapshot.commits(2..=2).try_next().await.unwrap().unwrap().timestamp_ms, 3001);
}

#[tokio::test]
async fn in_commit_timestamps_count_from_the_version_that_enabled_them() {
    let log = Log::on_disk();
    let stamp = |ms: i64| Action::from(CommitInfo(json!({ "inCommitTimestamp": ms })));
    let enable = create(&[
        ("delta.feature.inCommitTimestamp", ""),
        ("delta.enableInCommitTimestamps", "true"),
        ("delta.inCommitTimestampEnablementVersion", "1"),
        ("delta.inCommitTimestampEnablementTimestamp", "2000"),
    ]);
    log.put(0, &create(&[])).await;
    log.set_time("0.json", 1000);
    log.put(1, &[vec![stamp(2000)], enable].concat()).await;
    log.put(2, &[stamp(2001)]).await;
    log.put(3, &[stamp(4000)]).await;
    write_checkpoint(&log.load().await.unwrap()).await.unwrap();
    log.delete(|name| name.ends_with(".crc")).await;

    let snapshot = log.load().await.unwrap();
    assert_eq!(snapshot.timestamp(), 4000);
    assert_eq!(times(&snapshot).await, [(3, 4000), (2, 2001), (1, 2000), (0, 1000)]);
    assert_versions_at(&snapshot, &[(1999, 0), (2000, 1), (2001, 2), (3999, 2), (4000, 3)]).await;
}

#[tokio::test]
async fn a_time_whose_version_cannot_be_rebuilt_is_before_the_first() {
    let mut log = Log::on_disk();
    log.grow(&[("delta.checkpointInterval", "3")], 3).await;
    (0..=3).for_each(|version| log.set_time(&format!("{version}.json"), 1000 * (version + 1)));
    log.delete(|name| name == "0.json").await;
    let snapshot = log.load().await.unwrap();
    assert_error(snapshot.version_at(3500).await, NotFound, "the oldest, 3");
    assert_error(snapshot.commits(0..=3).try_next().await, NotFound, "version 0");
}

#[tokio::test]
async fn following_gives_each_commit_once_and_stops_at_a_reset() {
    let mut log = Log::new();
    let start = log.grow(&[("delta.checkpointInterval", "2")], 2).await;
    let refresh = |known: Snapshot| async move { known.refresh().await }.boxed();
    let mut commits = follow(start, 1, Duration::from_millis(1), refresh);
    let reader =
        async { (&mut commits).take(5).map(|commit| commit.unwrap().version).collect().await };
    let writer = async {
        for n in 3..=5 {
            tokio::time::sleep(Duration::from_millis(2)).await;
            log.commit(vec![add(n).into()]).await;
        }
    };
    let (versions, ()): (Vec<_>, _) = tokio::join!(reader, writer);
    assert_eq!(versions, [1, 2, 3, 4, 5]);

    log.delete(|_| true).await;
    log.put(0, &[protocol(&[]).into(), Metadata { id: "other".into(), ..metadata(&[]) }.into()])
        .await;
    assert_error(commits.try_next().await, Conflict, "replaced after version 5");
    assert!(commits.next().await.is_none());
}
