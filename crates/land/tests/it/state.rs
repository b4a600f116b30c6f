//! Writer state, against a map.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::array::BinaryArray;
use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, State, TableLog, Transaction, Update, live_state_files,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{Result, keys};
use deltaic_storage::TableStore;
use deltaic_testkit::store::CountingStore;
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::common::{Fixture, transaction};

/// Sets some keys, and counts its commits in the header.
#[derive(Default)]
struct Set {
    entries: Vec<(u32, u32)>,
    forget_before_ms: Option<i64>,
    cached: Option<State>,
}

#[async_trait]
impl Operation for Set {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let state = State::open(base.unwrap(), "w", self.cached.as_ref()).await?;
        let update = Update {
            keys: bytes(self.entries.iter().map(|(key, _)| *key)),
            values: bytes(self.entries.iter().map(|(_, value)| *value)),
            header: json!(state.header().as_u64().unwrap_or(0) + 1),
            forget_before_ms: self.forget_before_ms,
        };
        let (txn, next) = state.update(update, files).await?;
        self.cached = Some(next);
        Ok(transaction([txn.into()]))
    }
}

fn bytes(numbers: impl IntoIterator<Item = u32>) -> BinaryArray {
    BinaryArray::from_iter_values(numbers.into_iter().map(u32::to_be_bytes))
}

fn numbers(values: &BinaryArray) -> Vec<Option<u32>> {
    values.iter().map(|value| Some(u32::from_be_bytes(value?.try_into().unwrap()))).collect()
}

async fn set(log: &TableLog, entries: &[(u32, u32)], forget_before_ms: Option<i64>) {
    let mut set = Set { entries: entries.to_vec(), forget_before_ms, cached: None };
    Landing::default().run(log, &mut set).await.unwrap();
}

async fn reopened(table: &Fixture) -> State {
    State::open(&table.latest().await, "w", None).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn through_merges_and_checkpoints_each_key_has_its_newest_value() {
    for seed in 0..3 {
        let mut chance = StdRng::seed_from_u64(seed);
        let table = Fixture::new(&[(keys::CHECKPOINT_INTERVAL, "7")]).await;
        let (log, mut model) = (table.log(), BTreeMap::new());
        let mut set = Set::default();
        for commit in 1..=60 {
            let count = [0, 3, 3, 40, 300, 5000][chance.random_range(0..6)];
            let keys = 0..count * 4;
            set.entries =
                (0..count).map(|_| (chance.random_range(keys.clone()), chance.random())).collect();
            if chance.random_bool(0.2) {
                set.cached = None;
            }
            Landing::default().run(&log, &mut set).await.unwrap();
            model.extend(set.entries.clone());

            let state = reopened(&table).await;
            let mut wanted: Vec<_> = (0..200).map(|_| chance.random_range(0..21_000)).collect();
            wanted.extend(0..160);
            let found = state.get(&bytes(wanted.clone()), None).await.unwrap();
            let expected: Vec<_> = wanted.iter().map(|key| model.get(key).copied()).collect();
            assert_eq!((numbers(&found), state.header()), (expected, &json!(commit)), "{seed}");
        }
        assert!(live_state_files(&table.latest().await).await.unwrap().len() < 16);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_adds_one_file_and_values_in_order_read_none() {
    let table = Fixture::new(&[]).await;
    let counter = CountingStore::new(table.faults.inner());
    let log = TableLog::new(TableStore::in_store(counter.clone(), &table.context));
    let mut set = Set::default();
    for value in 0..30 {
        set.entries = vec![(1, value), (10 + value, value)];
        Landing::default().run(&log, &mut set).await.unwrap();
        let later = (value + 1).to_be_bytes();
        let found = set.cached.as_ref().unwrap().get(&bytes([1]), Some(&later)).await.unwrap();
        assert_eq!(numbers(&found), [None]);
    }
    let counts = counter.counts_for("_deltaic/");
    assert_eq!((counts.puts, counts.total()), (30, 30));

    let state = set.cached.unwrap();
    assert_eq!(state.greatest_value(), Some(&29u32.to_be_bytes()[..]));
    let recent: Vec<_> = state.entries(&29u32.to_be_bytes()).try_collect().await.unwrap();
    assert_eq!(numbers(&recent[0].0), [Some(1), Some(39)]);
    assert_eq!((recent.len(), counter.counts_for("_deltaic/").gets), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn what_has_expired_is_forgotten_and_the_state_says_how_far() {
    for commits_between in [0, 6] {
        let table = Fixture::new(&[]).await;
        let log = table.log();
        set(&log, &[(1, 10), (2, 20)], None).await;
        table.context.sleep(Duration::from_secs(60)).await;
        let cutoff_ms = table.context.now_ms();
        // With enough of them, the old entries are merged with young ones before they expire.
        for _ in 0..=commits_between {
            set(&log, &[(2, 21)], None).await;
        }
        for _ in 0..8 {
            set(&log, &[(3, 30)], Some(cutoff_ms)).await;
        }
        let state = reopened(&table).await;
        let found = state.get(&bytes([1, 2, 3]), None).await.unwrap();
        assert_eq!(numbers(&found), [None, Some(21), Some(30)]);
        assert!(state.greatest_forgotten() >= Some(&10u32.to_be_bytes()));
    }
}

#[tokio::test(start_paused = true)]
async fn racing_updates_all_count_and_the_losers_files_are_deleted() {
    let table = &Fixture::new(&[]).await;
    table.faults.delay_randomly(1, Duration::from_millis(20));
    let writer = |key| async move { set(&table.log(), &[(key, key)], None).await };
    futures::future::join_all((0..5).map(writer)).await;
    let state = reopened(table).await;
    let found = state.get(&bytes(0..5), None).await.unwrap();
    assert_eq!((numbers(&found), state.header()), ((0..5).map(Some).collect(), &json!(5)));
    let stored: Vec<_> = table.log().store().list_all("_deltaic").try_collect().await.unwrap();
    assert_eq!(stored.len(), 5);
}
