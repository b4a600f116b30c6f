//! What `_delta_log` holds, sorted by kind and version.

use std::collections::BTreeMap;

use deltaic_protocol::{Error, Result, Version};
use deltaic_storage::{FileMeta, TableStore};
use serde::{Deserialize, Serialize};

use crate::name::{self, LOG_DIRECTORY, LogFileKind};
use crate::retired::{Retired, is_retirement_key};

/// The end of a catalog-managed table's log, as its catalog tells it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogTail {
    /// The newest ratified version. Files of later versions are ignored.
    pub latest: Version,
    /// Ratified commits that may not be published yet. They win over published files.
    pub commits: Vec<RatifiedCommit>,
}

/// A staged commit that the catalog has accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RatifiedCommit {
    /// Its version.
    pub version: Version,
    /// Its store key, in `_delta_log/_staged_commits`.
    pub key: String,
    /// Its size in bytes.
    pub size: u64,
    /// When it was written, in milliseconds since the epoch.
    pub timestamp_ms: i64,
}

/// A checkpoint, as a listing shows it.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The version whose state it holds.
    pub version: Version,
    /// Its one file, or its parts in order. Sidecars are not among them.
    pub parts: Vec<FileMeta>,
}

impl Checkpoint {
    /// The key of its first file.
    pub fn key(&self) -> &str {
        self.parts.first().map_or("", |part| &part.key)
    }
}

/// The files of the log from some version on.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Commit files by version.
    pub commits: BTreeMap<Version, FileMeta>,
    /// Version checksum files by version.
    pub checksums: BTreeMap<Version, FileMeta>,
    /// Log compaction files by their first and last version.
    pub compactions: BTreeMap<(Version, Version), FileMeta>,
    /// Checkpoints that have all their parts, oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// Multi-part checkpoints that lack a part.
    pub incomplete: Vec<Checkpoint>,
    /// The tables that were here before a reset.
    pub(crate) retired: Retired,
    /// The keys of those tables' files that have been taken out of this listing.
    pub(crate) strays: Vec<String>,
    /// What the fence of a reset says, if one is among those.
    pub(crate) fenced: Option<Error>,
}

impl Listing {
    /// Lists the files of version `from` and later.
    pub async fn read(
        store: &TableStore,
        from: Version,
        catalog: Option<&CatalogTail>,
    ) -> Result<Self> {
        let files = store.list_dir_after(LOG_DIRECTORY, &name::listing_offset(from)).await?;
        let latest = catalog.map_or(Version::MAX, |catalog| catalog.latest);
        let mut listing = Self::default();
        let mut multi_part = BTreeMap::<_, Vec<FileMeta>>::new();
        for file in files {
            match name::parse(&file.key).filter(|(version, _)| (from..=latest).contains(version)) {
                Some((version, LogFileKind::Commit)) => drop(listing.commits.insert(version, file)),
                Some((version, LogFileKind::Checksum)) => {
                    drop(listing.checksums.insert(version, file))
                }
                Some((first, LogFileKind::Compaction { last })) if last <= latest => {
                    listing.compactions.insert((first, last), file);
                }
                Some((version, LogFileKind::Checkpoint)) => {
                    listing.checkpoints.push(Checkpoint { version, parts: vec![file] });
                }
                Some((version, LogFileKind::CheckpointPart { parts })) => {
                    multi_part.entry((version, parts)).or_default().push(file);
                }
                None if is_retirement_key(&file.key) => listing.retired.add(file.key),
                _ => {}
            }
        }
        for ((version, wanted), parts) in multi_part {
            let complete = parts.len() as u64 == wanted;
            let list = if complete { &mut listing.checkpoints } else { &mut listing.incomplete };
            list.push(Checkpoint { version, parts });
        }
        listing.checkpoints.sort_by_key(|checkpoint| checkpoint.version);
        for commit in catalog.iter().flat_map(|catalog| &catalog.commits) {
            if (from..=latest).contains(&commit.version) {
                let key = commit.key.clone();
                let size = commit.size;
                let file = FileMeta { key, size, modified_ms: commit.timestamp_ms, tag: None };
                listing.commits.insert(commit.version, file);
            }
        }
        Ok(listing)
    }

    /// Whether a table was here before a reset.
    pub fn was_reset(&self) -> bool {
        !self.retired.is_empty()
    }

    /// The newest version that a commit, a checkpoint or a compaction file reaches.
    pub fn latest(&self) -> Option<Version> {
        let commit = self.commits.last_key_value().map(|(&version, _)| version);
        let checkpoint = self.checkpoints.last().map(|checkpoint| checkpoint.version);
        commit.max(checkpoint).max(self.compactions.keys().map(|&(_, last)| last).max())
    }

    /// The first version from which every later one can be rebuilt, if the whole log is listed.
    pub fn earliest(&self) -> Option<Version> {
        let mut unbroken = self.latest()? + 1;
        while unbroken > 0 && self.commits.contains_key(&(unbroken - 1)) {
            unbroken -= 1;
        }
        let mut checkpoints = self.checkpoints.iter().map(|checkpoint| checkpoint.version);
        if unbroken == 0 { Some(0) } else { checkpoints.find(|version| version + 1 >= unbroken) }
    }

    /// Each commit's file time, forced to increase, as Spark reads a log without in-commit times.
    pub(crate) fn commit_times(&self) -> impl Iterator<Item = (Version, &FileMeta, i64)> {
        self.commits.iter().scan(i64::MIN, |previous, (&version, file)| {
            *previous = file.modified_ms.max(previous.saturating_add(1));
            Some((version, file, *previous))
        })
    }
}
