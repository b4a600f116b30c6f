//! A table's commits: those that it has had, and those to come.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use deltaic_log::HistoryEntry;
use deltaic_protocol::{Action, TableConfig};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, future, stream};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::files::{DataFile, display_path};
use crate::scan::changed_config;
use crate::{Result, Table, Version};

/// When a version was committed, and what its writer said about it.
///
/// It serialises as the writer's `commitInfo`, with `version` and `timestamp` set from the log.
#[derive(Clone, Debug)]
pub struct CommitInfo(HistoryEntry);

/// One commit of a table that is being [followed](Table::follow).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Commit {
    /// Its version, time and operation.
    pub info: CommitInfo,
    /// Whether it changed rows, rather than only moving them or changing settings.
    pub changes_data: bool,
    /// Whether it changed the schema, partitioning, properties or protocol.
    pub changes_metadata: bool,
    /// The files that it added.
    pub added: Vec<DataFile>,
    /// The paths of the files that it removed.
    pub removed: Vec<String>,
}

impl Table {
    /// The versions that can still be read, from the oldest to the newest.
    pub async fn versions(&self) -> Result<RangeInclusive<Version>> {
        self.log().latest().await?.versions().await
    }

    /// The commits that the log still has, newest first. They are read some hundreds at a time.
    pub fn history(&self) -> impl Stream<Item = Result<CommitInfo>> + Send + Unpin + use<> {
        self.recent_history(usize::MAX)
    }

    /// The newest `count` of those. No others are read.
    ///
    /// ```no_run
    /// # use futures::TryStreamExt;
    /// # async fn example(table: deltaic::Table) -> deltaic::Result<()> {
    /// let latest_ten: Vec<_> = table.recent_history(10).try_collect().await?;
    /// # Ok(()) }
    /// ```
    pub fn recent_history(
        &self,
        count: usize,
    ) -> impl Stream<Item = Result<CommitInfo>> + Send + Unpin + use<> {
        let log = self.log().clone();
        let entries = async move { log.latest().await.map(|snapshot| snapshot.history(count)) };
        stream::once(entries).try_flatten().map_ok(CommitInfo).boxed()
    }

    /// The history of one version.
    pub async fn commit_info(&self, version: Version) -> Result<CommitInfo> {
        self.log().latest().await?.history_entry(version).await.map(CommitInfo)
    }

    /// Every commit from version `first` on, each once and in order, without end. When it has caught
    /// up it looks for more every `interval`.
    ///
    /// It ends with an error if the table is reset, or its log is cleaned up past the next commit.
    ///
    /// ```no_run
    /// # use futures::TryStreamExt;
    /// # async fn example(table: deltaic::Table) -> deltaic::Result<()> {
    /// let mut commits = table.follow(table.version().await? + 1, std::time::Duration::from_secs(1));
    /// while let Some(commit) = commits.try_next().await? {
    ///     println!("version {} added {} files", commit.info.version(), commit.added.len());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn follow(
        &self,
        first: Version,
        interval: Duration,
    ) -> impl Stream<Item = Result<Commit>> + Send + Unpin + use<> {
        let log = self.log().clone();
        let commits = async move {
            let start = log.latest().await?;
            let mut config = start.config().clone();
            // Where that version is too old to rebuild, the newest names for columns must do.
            if first <= start.version()
                && let Ok(at_first) = log.at(first).await
            {
                config = at_first.config().clone();
            }
            let refresh = move |_| {
                let log = log.clone();
                async move { log.latest().await }.boxed()
            };
            let commits = deltaic_log::follow(start, first, interval, refresh);
            Result::<_>::Ok(
                commits.and_then(move |commit| future::ready(Commit::new(commit, &mut config))),
            )
        };
        stream::once(commits).try_flatten().boxed()
    }
}

impl Commit {
    /// `config` is the table's before the commit, and is left as it is after it.
    fn new(commit: deltaic_log::Commit, config: &mut Arc<TableConfig>) -> Result<Self> {
        let (version, timestamp_ms) = (commit.version, commit.timestamp_ms);
        let info = CommitInfo(HistoryEntry { version, timestamp_ms, info: commit.info().cloned() });
        let changed = changed_config(config, &commit.actions.header)?;
        let changes_metadata = changed.is_some();
        if let Some(changed) = changed {
            *config = Arc::new(changed);
        }
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        let mut changes_data = false;
        for action in commit.actions {
            match action {
                Action::Add(add) => {
                    changes_data |= add.data_change;
                    added.push(DataFile::new(add, config));
                }
                Action::Remove(remove) => {
                    changes_data |= remove.data_change;
                    removed.push(display_path(&remove.path));
                }
                _ => {}
            }
        }
        Ok(Self { info, changes_data, changes_metadata, added, removed })
    }
}

impl CommitInfo {
    /// The version that the commit made.
    pub fn version(&self) -> Version {
        self.0.version
    }

    /// Its time for time travel, in milliseconds since the Unix epoch.
    pub fn timestamp_ms(&self) -> i64 {
        self.0.timestamp_ms
    }

    /// The operation, such as `WRITE` or `MERGE`.
    pub fn operation(&self) -> Option<&str> {
        self.field("operation")?.as_str()
    }

    /// The program that wrote it.
    pub fn engine(&self) -> Option<&str> {
        self.field("engineInfo")?.as_str()
    }

    /// The operation's parameters, such as `mode` or `predicate`, each as text.
    pub fn parameters(&self) -> Vec<(&str, String)> {
        self.entries("operationParameters")
    }

    /// The operation's metrics, such as `numOutputRows`, each as text.
    pub fn metrics(&self) -> Vec<(&str, String)> {
        self.entries("operationMetrics")
    }

    /// The writer's whole `commitInfo` as JSON, if it left one.
    pub fn json(&self) -> Option<String> {
        self.0.info.as_ref().map(|info| info.0.to_string())
    }

    fn field(&self, name: &str) -> Option<&Value> {
        self.0.info.as_ref()?.get(name)
    }

    fn entries(&self, name: &str) -> Vec<(&str, String)> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let entries = self.field(name).and_then(Value::as_object).into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), text(value))).collect()
    }
}

impl Serialize for CommitInfo {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let stated = self.0.info.as_ref().and_then(|info| info.0.as_object());
        let mut fields = stated.cloned().unwrap_or_default();
        fields.insert("version".into(), self.version().into());
        fields.insert("timestamp".into(), self.timestamp_ms().into());
        fields.serialize(output)
    }
}
