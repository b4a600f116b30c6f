//! A table's past: its commits, their times, and the version that was current at a time.
//!
//! A commit's time is its in-commit timestamp from the version that enabled them, and before that
//! its file's time, forced to increase.

use std::ops::RangeInclusive;

use deltaic_protocol::{CommitInfo, Feature, Result, Version, bail, err, keys};
use deltaic_storage::{FileMeta, Resources, Share, TableStore};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::commit::{Commit, read_info};
use crate::listing::Listing;
use crate::name::commit_key;
use crate::snapshot::Snapshot;

/// However small they are, no more commits are read ahead.
const READ_AHEAD_COMMITS: u64 = 256;

/// How many commits before a range are looked at to make its times increase.
const CLOCK_SKEW_COMMITS: Version = 100;

/// One commit of a table's history.
#[derive(Clone, Debug)]
pub struct HistoryEntry {
    /// The version, from the file's name.
    pub version: Version,
    /// Its time, in milliseconds since the epoch.
    pub timestamp_ms: i64,
    /// What its writer said about it, if anything.
    pub info: Option<CommitInfo>,
}

/// A commit that has been listed but not read.
#[derive(Clone)]
struct ListedCommit {
    version: Version,
    file: FileMeta,
    file_time_ms: i64,
    /// Whether its in-commit timestamp counts.
    is_stamped: bool,
}

impl Snapshot {
    /// The commits of `versions`, oldest first. One that is missing is an error.
    pub fn commits(&self, versions: RangeInclusive<Version>) -> BoxStream<'static, Result<Commit>> {
        let snapshot = self.clone();
        let open = async move {
            let listed = snapshot.listed_range(versions).await?;
            let store = snapshot.store().clone();
            let ahead = read_ahead(&store, &listed);
            let read = move |listed: ListedCommit| listed.commit(store.clone());
            Result::<_>::Ok(stream::iter(listed).map(read).buffered(ahead))
        };
        stream::once(open).try_flatten().boxed()
    }

    /// The commits up to this version that the log still has, newest first. No more than `most`
    /// are read.
    pub fn history(&self, most: usize) -> BoxStream<'static, Result<HistoryEntry>> {
        let snapshot = self.clone();
        let open = async move {
            let listed = snapshot.listed(&snapshot.listing(0).await?);
            let store = snapshot.store().clone();
            let ahead = read_ahead(&store, &listed);
            let read = move |listed: ListedCommit| listed.entry(store.clone());
            let newest_first = listed.into_iter().rev().take(most);
            Result::<_>::Ok(stream::iter(newest_first).map(read).buffered(ahead))
        };
        stream::once(open).try_flatten().boxed()
    }

    /// The history of one version, up to this one.
    pub async fn history_entry(&self, version: Version) -> Result<HistoryEntry> {
        let listed = self.listed_range(version..=version).await?.pop();
        listed.ok_or_else(|| not_in_log(version))?.entry(self.store().clone()).await
    }

    /// The versions up to this one that can still be read.
    pub async fn versions(&self) -> Result<RangeInclusive<Version>> {
        Ok(self.listing(0).await?.earliest().unwrap_or(self.version())..=self.version())
    }

    /// The newest version, up to this one, that was committed at or before `timestamp_ms`.
    pub async fn version_at(&self, timestamp_ms: i64) -> Result<Version> {
        let listing = self.listing(0).await?;
        let earliest = listing.earliest().unwrap_or(self.version());
        let mut listed = self.listed(&listing);
        listed.retain(|commit| commit.version >= earliest);
        let (unstamped, stamped) = listed.split_at(listed.partition_point(|c| !c.is_stamped));

        let (mut low, mut high) = (0, stamped.len());
        while low < high {
            let middle = usize::midpoint(low, high);
            let entry = stamped[middle].clone().entry(self.store().clone()).await?;
            if entry.timestamp_ms <= timestamp_ms {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        let by_file_time = || unstamped.iter().rfind(|commit| commit.file_time_ms <= timestamp_ms);
        if let Some(commit) = stamped[..low].last().or_else(by_file_time) {
            return Ok(commit.version);
        }
        let (oldest, oldest_ms) = match listed.first() {
            Some(first) => {
                (first.version, first.clone().entry(self.store().clone()).await?.timestamp_ms)
            }
            None if self.timestamp() <= timestamp_ms => return Ok(self.version()),
            None => (self.version(), self.timestamp()),
        };
        bail!(
            NotFound,
            "the table has no version as old as {}: the oldest, {oldest}, is from {}",
            utc(timestamp_ms),
            utc(oldest_ms)
        )
    }

    /// The log from version `from` up to this one.
    async fn listing(&self, from: Version) -> Result<Listing> {
        let mut tail = self.catalog_tail().cloned().unwrap_or_default();
        tail.latest = self.version();
        Listing::read(self.store(), from, Some(&tail)).await
    }

    fn listed(&self, listing: &Listing) -> Vec<ListedCommit> {
        let config = self.config();
        let has_stamps = config.is_active(Feature::InCommitTimestamp);
        let since = config.properties().number(keys::IN_COMMIT_TIMESTAMP_SINCE_VERSION);
        let since = since.ok().flatten().unwrap_or(0).cast_unsigned();
        let listed = listing.commit_times().map(|(version, file, file_time_ms)| ListedCommit {
            version,
            file: file.clone(),
            file_time_ms,
            is_stamped: has_stamps && version >= since,
        });
        listed.collect()
    }

    async fn listed_range(&self, versions: RangeInclusive<Version>) -> Result<Vec<ListedCommit>> {
        if *versions.end() > self.version() {
            let asked = versions.end();
            let newest = self.version();
            bail!(NotFound, "version {asked} does not exist: the newest is {newest}");
        }
        // Some earlier commits are listed too, as their times may push these ones forward.
        let from = versions.start().saturating_sub(CLOCK_SKEW_COMMITS);
        let mut listed = self.listed(&self.listing(from).await?);
        listed.retain(|commit| versions.contains(&commit.version));
        let mut found = listed.iter().map(|commit| commit.version);
        match versions.into_iter().find(|&version| found.next() != Some(version)) {
            Some(missing) => Err(not_in_log(missing)),
            None => Ok(listed),
        }
    }
}

impl ListedCommit {
    async fn commit(self, store: TableStore) -> Result<Commit> {
        let commit = Commit::read(&store, self.version, &self.file).await?;
        Ok(Commit { timestamp_ms: self.time(commit.info()), ..commit })
    }

    async fn entry(self, store: TableStore) -> Result<HistoryEntry> {
        let info = read_info(&store, &self.file).await?;
        Ok(HistoryEntry { version: self.version, timestamp_ms: self.time(info.as_ref()), info })
    }

    fn time(&self, info: Option<&CommitInfo>) -> i64 {
        match info.and_then(CommitInfo::in_commit_timestamp) {
            Some(stamp) if self.is_stamped => stamp,
            _ => self.file_time_ms,
        }
    }
}

fn read_ahead(store: &TableStore, listed: &[ListedCommit]) -> usize {
    commits_at_once(store, listed.iter().map(|commit| &commit.file))
}

/// How many of these commits may be read at once.
pub fn commits_at_once<'a>(store: &TableStore, files: impl Iterator<Item = &'a FileMeta>) -> usize {
    let largest = files.map(|file| file.size).max().unwrap_or(0).max(1);
    let room = store.context().memory().share(Share::CommitsAhead).available() as u64;
    (room / largest).clamp(1, READ_AHEAD_COMMITS) as usize
}

fn not_in_log(version: Version) -> deltaic_protocol::Error {
    err!(
        NotFound,
        "the commit of version {version} is no longer in the log ({} is missing); start from a \
         later version",
        commit_key(version)
    )
}

fn utc(ms: i64) -> String {
    match arrow::temporal_conversions::timestamp_ms_to_datetime(ms) {
        Some(time) => format!("{time} UTC"),
        None => format!("{ms} ms"),
    }
}
