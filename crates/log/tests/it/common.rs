//! Hand-made logs.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use deltaic_expr::Expr;
use deltaic_log::{Commit, LoadOptions, Snapshot, after_commit, commit_key};
use deltaic_protocol::{
    Action, Add, CommitInfo, DataType, DeletionVector, DomainMetadata, Field, LogPath, Metadata,
    Protocol, Result, Schema, Txn, Version,
};
use deltaic_storage::{Context, Resources, StorageOptions, TableStore};
use deltaic_testkit::store::CountingStore;
use futures::TryStreamExt;
use serde_json::json;

pub const DAY_MS: i64 = 24 * 60 * 60 * 1000;

pub struct Log {
    pub store: TableStore,
    /// Where [`Log::commit`] has got to.
    pub known: Option<Snapshot>,
    directory: Option<tempfile::TempDir>,
}

impl Log {
    pub fn in_store(store: TableStore) -> Self {
        Self { store, known: None, directory: None }
    }

    pub fn new() -> Self {
        Self::in_store(TableStore::in_memory(&Context::default()))
    }

    pub fn counted() -> (Self, Arc<CountingStore>) {
        let counter = CountingStore::in_memory();
        (Self::in_store(TableStore::in_store(counter.clone(), &Context::default())), counter)
    }

    /// On disk, where files' times can be set.
    pub fn on_disk() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().to_str().unwrap();
        let store = TableStore::open(path, &StorageOptions::new(), &Context::default()).unwrap();
        Self { store, known: None, directory: Some(directory) }
    }

    pub fn now_ms(&self) -> i64 {
        self.store.context().now_ms()
    }

    /// Commits as deltaic does, with all that follows a commit.
    pub async fn commit(&mut self, mut actions: Vec<Action>) -> Snapshot {
        let version = self.known.as_ref().map_or(0, |known| known.version() + 1);
        let id = self.store.context().random_uuid().to_string();
        actions.insert(0, CommitInfo(json!({ "engineInfo": "deltaic/test", "txnId": id })).into());
        let commit = Commit::new(version, self.now_ms(), actions.into()).unwrap();
        let bytes = commit.actions.lines().collect::<Vec<_>>().concat();
        assert!(self.store.put_if_absent(&commit_key(version), bytes.into()).await.unwrap());
        let snapshot = match &self.known {
            Some(known) => known.advance(&commit).unwrap(),
            None => Snapshot::first(self.store.clone(), &commit).unwrap(),
        };
        deltaic_log::write_checksum_of(&snapshot, &commit).await;
        self.known.insert(after_commit(&snapshot, &commit).await).clone()
    }

    /// Creates the table with `properties`, and adds the file `n` in each version `n` up to `last`.
    pub async fn grow(&mut self, properties: &[(&str, &str)], last: Version) -> Snapshot {
        let mut snapshot = self.commit(create(properties)).await;
        for version in 1..=last {
            snapshot = self.commit(vec![add(version).into()]).await;
        }
        snapshot
    }

    /// Stores a commit as another engine would, with nothing after it.
    pub async fn put(&self, version: Version, actions: &[Action]) {
        self.store.put(&commit_key(version), encode(actions).into()).await.unwrap();
    }

    pub async fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.store.put(&key(name), content.as_ref().to_vec().into()).await.unwrap();
    }

    pub async fn read(&self, name: &str) -> Vec<u8> {
        self.store.get(&key(name)).await.unwrap().into()
    }

    /// Deletes the log's files whose names pass `test`.
    pub async fn delete(&self, test: impl Fn(&str) -> bool) {
        let names = self.names().await;
        self.store.delete(names.iter().filter(|name| test(name)).map(|n| key(n))).await.unwrap();
    }

    /// The names of all files below `_delta_log`, with versions unpadded.
    pub async fn names(&self) -> Vec<String> {
        let files: Vec<_> = self.store.list_all("_delta_log").try_collect().await.unwrap();
        let mut keys: Vec<_> = files.into_iter().map(|file| file.key).collect();
        keys.sort();
        let name = |key: &String| {
            let name = &key["_delta_log/".len()..];
            match name.split_once('.').map(|(version, rest)| (version.parse::<u64>(), rest)) {
                Some((Ok(version), rest)) => format!("{version}.{rest}"),
                _ => name.to_owned(),
            }
        };
        keys.iter().map(name).collect()
    }

    pub fn set_time(&self, name: &str, ms: i64) {
        let path: PathBuf = self.directory.as_ref().unwrap().path().join(key(name));
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(ms as u64);
        fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    }

    pub async fn load(&self) -> Result<Snapshot> {
        Snapshot::load(self.store.clone(), LoadOptions::default()).await
    }

    pub async fn load_at(&self, version: Version) -> Result<Snapshot> {
        let options = LoadOptions { version: Some(version), ..LoadOptions::default() };
        Snapshot::load(self.store.clone(), options).await
    }

    /// The numbers of the newest version's files, as a new process reads them.
    pub async fn numbers(&self) -> Result<Vec<u64>> {
        numbers(&self.load().await?, None).await
    }
}

/// The key of a log file, from a name such as `5.json`.
pub fn key(name: &str) -> String {
    match name.split_once('.').map(|(version, rest)| (version.parse::<u64>(), rest)) {
        Some((Ok(version), rest)) => format!("_delta_log/{version:020}.{rest}"),
        _ => format!("_delta_log/{name}"),
    }
}

/// The version that a name such as `5.json` starts with.
pub fn version_of(name: &str) -> Option<Version> {
    name.split_once('.')?.0.parse().ok()
}

pub fn encode(actions: &[Action]) -> Vec<u8> {
    let mut bytes = Vec::new();
    actions.iter().for_each(|action| action.write_line(&mut bytes));
    bytes
}

pub fn metadata(properties: &[(&str, &str)]) -> Metadata {
    let fields = [Field::new("id", DataType::Long, true), Field::new("p", DataType::Integer, true)];
    Metadata {
        id: "table".into(),
        schema_string: Schema::new(fields).to_schema_string(),
        partition_columns: vec!["p".into()],
        configuration: properties.iter().map(|&(k, v)| (k.into(), v.into())).collect(),
        ..Metadata::default()
    }
}

/// A protocol that lists `features`.
pub fn protocol(features: &[&str]) -> Protocol {
    let mut protocol = Protocol::default();
    for name in features {
        protocol.add_feature(deltaic_protocol::Feature::from_name(name).unwrap());
    }
    protocol
}

/// A first commit. Properties `delta.feature.*` go to the protocol.
pub fn create(properties: &[(&str, &str)]) -> Vec<Action> {
    let feature =
        |(key, _): &(&'_ str, &str)| key.strip_prefix("delta.feature.").map(str::to_owned);
    let features: Vec<_> = properties.iter().filter_map(feature).collect();
    let rest: Vec<_> = properties.iter().filter(|pair| feature(pair).is_none()).copied().collect();
    let features: Vec<_> = features.iter().map(String::as_str).collect();
    vec![protocol(&features).into(), metadata(&rest).into()]
}

/// The file numbered `n`: ten rows with ids from `10 n`, in the partition `n % 3`.
pub fn add(n: u64) -> Add {
    let (min, max) = (10 * n, 10 * n + 9);
    Add {
        path: LogPath::from_relative(&format!("p={}/{n} a.parquet", n % 3)),
        partition_values: [("p".into(), Some((n % 3).to_string()))].into(),
        size: 1000 + n,
        modification_time: 1,
        data_change: true,
        stats: Some(format!(
            r#"{{"numRecords":10,"minValues":{{"id":{min}}},"maxValues":{{"id":{max}}},"nullCount":{{"id":0}}}}"#
        )),
        ..Add::default()
    }
}

pub fn with_vector(add: Add, cardinality: u8) -> Add {
    Add {
        deletion_vector: Some(DeletionVector::inline(&[cardinality; 4], cardinality.into())),
        ..add
    }
}

pub fn txn(app_id: &str, version: i64) -> Action {
    Txn { app_id: app_id.into(), version, last_updated: None }.into()
}

pub fn domain(name: &str, configuration: &str, removed: bool) -> Action {
    DomainMetadata { domain: name.into(), configuration: configuration.into(), removed }.into()
}

/// A snapshot's files, sorted by key.
pub async fn files(snapshot: &Snapshot, predicate: Option<&str>) -> Result<Vec<Add>> {
    let predicate = predicate.map(|sql| Expr::parse(sql).unwrap());
    let mut files = snapshot.files(predicate.as_ref()).try_concat().await?;
    files.sort_by_cached_key(Add::key);
    Ok(files)
}

/// The sorted numbers of a snapshot's files.
pub async fn numbers(snapshot: &Snapshot, predicate: Option<&str>) -> Result<Vec<u64>> {
    let mut numbers: Vec<_> =
        files(snapshot, predicate).await?.iter().map(|f| f.size - 1000).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

#[track_caller]
pub fn assert_error<T: std::fmt::Debug>(
    result: Result<T>,
    kind: deltaic_protocol::ErrorKind,
    text: &str,
) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}
