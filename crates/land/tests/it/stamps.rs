//! What each attempt stamps on a commit: time and row ids.

use deltaic_land::TableLog;
use deltaic_protocol::{Action, domains, keys};
use deltaic_storage::{Context, TableStore};

use crate::common::{Commits, Fixture, append, transaction};

#[tokio::test(start_paused = true)]
async fn in_commit_timestamps_rise_after_a_lost_race_and_on_a_slow_clock() {
    let table = Fixture::new(&[(keys::ENABLE_IN_COMMIT_TIMESTAMPS, "true")]).await;
    let slow = Context::builder().clock(|| 5).inline_cpu(true).build();
    let log = TableLog::new(TableStore::in_store(table.faults.clone(), &slow));
    let base = log.latest().await.unwrap();
    table.commit(append("c")).await.unwrap();
    log.commit(Some(&base), append("d")).await.unwrap();

    let mut times = Vec::new();
    for version in 0..=2 {
        let Action::CommitInfo(info) = &table.read(version).await.actions.header[0] else {
            panic!("commitInfo is not first")
        };
        times.push(info.in_commit_timestamp().unwrap());
    }
    assert!(times[0] < times[1] && times[2] == times[1] + 1, "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn turning_in_commit_timestamps_on_records_the_version_that_won() {
    let table = Fixture::new(&[]).await;
    let enable = table.set_property(keys::ENABLE_IN_COMMIT_TIMESTAMPS, "true").await;
    let outcome = table.race(append("c"), enable).await.unwrap();
    let before = table.log().store().head(&deltaic_log::commit_key(1)).await.unwrap().unwrap();
    let (snapshot, properties) = (outcome.snapshot(), outcome.snapshot().config().properties());
    assert_eq!(properties.number(keys::IN_COMMIT_TIMESTAMP_SINCE_VERSION).unwrap(), Some(2));
    assert_eq!(
        properties.number(keys::IN_COMMIT_TIMESTAMP_SINCE_TIME).unwrap(),
        snapshot.in_commit_timestamp()
    );
    assert!(snapshot.timestamp() > before.modified_ms);

    let disabled = table
        .commit(table.set_property(keys::ENABLE_IN_COMMIT_TIMESTAMPS, "false").await)
        .await
        .unwrap();
    assert_eq!(
        disabled.snapshot().config().properties().get(keys::IN_COMMIT_TIMESTAMP_SINCE_VERSION),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn row_ids_are_numbered_again_after_a_lost_race_and_kept_when_a_file_is_added_again() {
    let table = Fixture::new(&[(keys::ENABLE_ROW_TRACKING, "true")]).await;
    table.race(append("c"), append("d")).await.unwrap();
    let b = table.files().await.remove(1);
    table.commit(transaction([b.to_remove(0, true).into()])).await.unwrap();
    table.commit(transaction([b.into()])).await.unwrap();

    let files = table.files().await;
    let ids: Vec<_> = files
        .iter()
        .map(|add| add.base_row_id.zip(add.default_row_commit_version).unwrap())
        .collect();
    assert_eq!(ids, [(0, 0), (10, 0), (20, 1), (30, 2)]);
    let snapshot = table.latest().await;
    assert_eq!(
        snapshot.domain(domains::ROW_TRACKING).unwrap().configuration,
        r#"{"rowIdHighWaterMark":39}"#
    );
}
