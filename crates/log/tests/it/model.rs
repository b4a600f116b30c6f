//! Random histories against a plain map: however a version is reached, its state is the same.

use std::collections::BTreeMap;

use deltaic_log::{Snapshot, write_checkpoint, write_compaction};
use deltaic_protocol::{Action, Add, FileKey};
use futures::TryStreamExt;
use proptest::prelude::*;

use crate::common::*;

#[derive(Clone, Debug)]
enum Change {
    /// Adds the file, or removes it if it is live.
    Toggle(u64),
    Vector(u64, u8),
    Txn(u8, i64),
    Domain(u8, bool),
}

#[derive(Clone, Copy, Debug)]
enum Then {
    Nothing,
    Checkpoint,
    Compact,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    files: BTreeMap<FileKey, Add>,
    tombstones: Vec<FileKey>,
    txns: BTreeMap<String, i64>,
    domains: Vec<String>,
}

impl State {
    async fn of(snapshot: &Snapshot) -> Self {
        let files = files(snapshot, None).await.unwrap();
        assert_eq!(snapshot.count().await.unwrap().files, files.len() as u64);
        let filtered: Vec<_> =
            files.iter().filter(|f| f.size % 3 == 1 && f.size >= 1003).cloned().collect();
        assert_eq!(
            crate::common::files(snapshot, Some("p = 0 AND id >= 30")).await.unwrap(),
            filtered
        );
        let tombstones = snapshot.tombstones().try_concat().await.unwrap();
        let mut tombstones: Vec<_> = tombstones.iter().map(|remove| remove.key()).collect();
        tombstones.sort();
        let count = files.len();
        let files: BTreeMap<_, _> = files.into_iter().map(|file| (file.key(), file)).collect();
        assert_eq!(files.len(), count);
        Self {
            files,
            tombstones,
            txns: snapshot.txns().map(|txn| (txn.app_id.clone(), txn.version)).collect(),
            domains: snapshot.domains().map(|domain| domain.domain.clone()).collect(),
        }
    }

    fn change(&mut self, change: &Change, now_ms: i64) -> Vec<Action> {
        let live = |n| self.files.values().find(|file| file.path == add(n).path).cloned();
        let (old, new) = match *change {
            Change::Toggle(n) => (live(n), live(n).is_none().then(|| detailed(n))),
            Change::Vector(n, rows) => (live(n), Some(with_vector(detailed(n), rows))),
            Change::Txn(id, version) => {
                self.txns.insert(id.to_string(), version);
                return vec![txn(&id.to_string(), version)];
            }
            Change::Domain(id, removed) => {
                self.domains.retain(|name| *name != id.to_string());
                self.domains.extend((!removed).then(|| id.to_string()));
                self.domains.sort();
                return vec![domain(&id.to_string(), "{}", removed)];
            }
        };
        let mut actions = Vec::new();
        if let Some(old) = old {
            self.files.remove(&old.key());
            self.tombstones.push(old.key());
            actions.push(old.to_remove(now_ms, true).into());
        }
        if let Some(new) = new {
            self.tombstones.retain(|key| *key != new.key());
            self.files.insert(new.key(), new.clone());
            actions.push(new.into());
        }
        self.tombstones.sort();
        actions
    }
}

/// A file that uses the optional fields.
fn detailed(n: u64) -> Add {
    let sometimes = n.is_multiple_of(2);
    Add {
        tags: match sometimes {
            true => [("a".into(), None), ("b".into(), Some("é".into()))].into(),
            false => Default::default(),
        },
        base_row_id: sometimes.then_some(n as i64),
        default_row_commit_version: sometimes.then_some(1),
        clustering_provider: sometimes.then(|| "liquid".into()),
        ..add(n)
    }
}

fn step() -> impl Strategy<Value = (Vec<Change>, bool, Then)> {
    let change = prop_oneof![
        4 => (0..8u64).prop_map(Change::Toggle),
        2 => (0..8u64, 1..4u8).prop_map(|(n, rows)| Change::Vector(n, rows)),
        1 => (0..3u8, 0..9i64).prop_map(|(id, version)| Change::Txn(id, version)),
        1 => (0..3u8, any::<bool>()).prop_map(|(id, removed)| Change::Domain(id, removed)),
    ];
    let then = prop_oneof![3 => Just(Then::Nothing), 1 => Just(Then::Checkpoint), 1 => Just(Then::Compact)];
    (prop::collection::vec(change, 1..4), prop::bool::weighted(0.8), then)
}

async fn run(v2: bool, structs: bool, steps: Vec<(Vec<Change>, bool, Then)>) {
    let mut log = Log::new();
    let mut follower = log
        .commit(create(&[
            ("delta.feature.v2Checkpoint", ""),
            ("delta.checkpointPolicy", if v2 { "v2" } else { "classic" }),
            ("delta.checkpoint.writeStatsAsStruct", if structs { "true" } else { "false" }),
        ]))
        .await;
    let mut states = vec![State::default()];
    for (version, (changes, is_ours, then)) in (1..).zip(steps) {
        let mut state = states[states.len() - 1].clone();
        let actions: Vec<_> =
            changes.iter().flat_map(|change| state.change(change, log.now_ms())).collect();
        let mut snapshot = if is_ours {
            log.commit(actions).await
        } else {
            log.put(version, &actions).await;
            log.known.as_ref().unwrap().refresh().await.unwrap()
        };
        match then {
            Then::Checkpoint => snapshot = write_checkpoint(&snapshot).await.unwrap().snapshot,
            Then::Compact => drop(
                write_compaction(&snapshot, version.saturating_sub(3)..=version).await.unwrap(),
            ),
            Then::Nothing => {}
        }
        assert_eq!(State::of(&snapshot).await, state, "advanced to {version}");
        log.known = Some(snapshot);
        if version % 3 == 0 {
            follower = follower.refresh().await.unwrap();
            assert_eq!(State::of(&follower).await, state, "refreshed to {version}");
        }
        states.push(state);
    }
    for (version, state) in (0..).zip(&states) {
        assert_eq!(
            &State::of(&log.load_at(version).await.unwrap()).await,
            state,
            "loaded {version}"
        );
    }
    let last = write_checkpoint(&log.load().await.unwrap()).await.unwrap().snapshot.version();
    log.delete(|name| version_of(name).is_some_and(|v| v < last || !name.contains("checkpoint")))
        .await;
    assert_eq!(Some(State::of(&log.load().await.unwrap()).await), states.pop());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(deltaic_testkit::generate::cases(12) as u32))]

    #[test]
    fn a_checkpoint_equals_the_replay_that_it_replaces(
        v2: bool,
        structs: bool,
        steps in prop::collection::vec(step(), 1..12),
    ) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(run(v2, structs, steps));
    }
}
