//! Replaces a table, history and all, by one whose first version is given.
//!
//! No store deletes many files at once, so a *fence* covers the time in between: one more commit,
//! whose protocol names a feature that no engine supports. In order:
//!
//! 1. the fence takes the next version, which stops every reader and writer of the old table;
//! 2. the files that the old log names are deleted, then the old log, all but the fence;
//! 3. the new version 0 is stored;
//! 4. the fence is deleted, and at that moment the new table appears.
//!
//! Stopped anywhere, this leaves the old table, an error or the new table, and can be run again.

use std::collections::BTreeSet;

use bytes::Bytes;
use deltaic_log::{
    Commit, LOG_DIRECTORY, LoadOptions, Snapshot, after_commit, commit_key, read_commit,
};
use deltaic_protocol::{
    Action, CommitInfo, DeletionVector, Error, ErrorKind, LogPath, Protocol, RESET_FENCE, Result,
    Version, bail,
};
use deltaic_storage::TableStore;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::put::{Verdict, put};
use crate::stamp::stamp;
use crate::transaction::check_not_append_only;
use crate::{Outcome, Proposal, TableLog, Transaction};

const COMMITS_IN_FLIGHT: usize = 16;

/// A table that is about to be replaced.
#[derive(Debug)]
pub struct Reset {
    log: TableLog,
    old: Option<Snapshot>,
}

impl Reset {
    /// Looks at what is there, and refuses what may not be deleted. `None` if there is no log.
    pub async fn begin(log: &TableLog) -> Result<Option<Self>> {
        let store = log.store();
        if log.committer.tail().await?.is_some() {
            bail!(Unsupported, "a catalog-managed table cannot be reset; overwrite it instead");
        }
        let Some(last) = last_version(&log_files(store).await?) else { return Ok(None) };
        let old = match is_fence(store, last).await? {
            true => None,
            false => unless_damaged(Snapshot::load(store.clone(), LoadOptions::default()).await)?,
        };
        if let Some(old) = &old {
            old.config().check_writable()?;
            check_not_append_only(old.config())?;
        }
        Ok(Some(Self { log: log.clone(), old }))
    }

    /// The table as it stands, unless it is damaged or an earlier reset was interrupted.
    pub fn old(&self) -> Option<&Snapshot> {
        self.old.as_ref()
    }

    /// Deletes the old table and commits `first` as version 0. Its files must be stored already.
    ///
    /// After an error of kind `CommitUnknown`, those files must stay.
    pub async fn finish(self, first: Transaction) -> Result<Outcome> {
        let (log, store) = (&self.log, self.log.store());
        first.check_allowed(None)?;
        let (proposal, new) = stamp(store, &first, None, None).await?;
        crate::commit::check_committer(None, &new)?;
        let fence = match self.raise_fence(&first).await? {
            Fence::At(version) => version,
            Fence::Needless(skipped) => return Ok(skipped),
        };
        let replace = async {
            let mut old_log = log_files(store).await?;
            old_log.remove(&commit_key(fence));
            let mut old_files = named_files(store, &old_log).await?;
            // An earlier run with the same files may have got as far as storing version 0.
            let mut kept = Named { store, keys: BTreeSet::new() };
            kept.add_commit(&proposal.commit);
            old_files.retain(|key| !kept.keys.contains(key));
            store.delete(old_files).await?;
            store.delete(old_log).await?;
            if put(log, &proposal).await? == Verdict::Lost {
                bail!(Conflict, "another reset is running");
            }
            store.delete([commit_key(fence)]).await
        };
        replace.await.map_err(|error| {
            let stopped =
                format!("the reset of {store} stopped half-way; run it again to finish it");
            error.context(stopped).with_kind(ErrorKind::CommitUnknown)
        })?;
        let _ = store.remove_empty_dirs("").await;
        let new = after_commit(&new, &proposal.commit).await;
        *log.lock() = Some(new.clone());
        Ok(Outcome::Committed(new))
    }

    async fn raise_fence(&self, first: &Transaction) -> Result<Fence> {
        let (log, store) = (&self.log, self.log.store());
        let mut attempts = log.attempts();
        loop {
            let last = last_version(&log_files(store).await?).unwrap_or(0);
            if self.old.as_ref().is_some_and(|old| old.version() != last) {
                // Whoever committed meanwhile may have been this very writer.
                let newest = Self::begin(log).await?.and_then(|reset| reset.old);
                if let Some(skipped) = Outcome::if_replayed(first.epoch.as_ref(), newest.as_ref()) {
                    return Ok(Fence::Needless(skipped));
                }
            }
            if put(log, &fence(store, last + 1)).await? == Verdict::Won {
                return Ok(Fence::At(last + 1));
            }
            if !attempts.pause().await {
                bail!(
                    Conflict,
                    "other writers keep committing to {store}; stop them, then reset it"
                );
            }
        }
    }
}

enum Fence {
    At(Version),
    Needless(Outcome),
}

fn fence(store: &TableStore, version: Version) -> Proposal {
    let (now_ms, txn_id) = (store.context().now_ms(), store.context().random_uuid().to_string());
    let info = CommitInfo(json!({"timestamp": now_ms, "operation": "RESET", "txnId": txn_id}));
    let actions = vec![Action::from(info), fence_protocol().into()];
    let mut bytes = Vec::new();
    actions.iter().for_each(|action| action.write_line(&mut bytes));
    Proposal {
        commit: Commit::new(version, now_ms, actions, &bytes),
        bytes: Bytes::from(bytes),
        txn_id,
    }
}

fn fence_protocol() -> Protocol {
    let features = Some(vec![RESET_FENCE.to_owned()]);
    Protocol {
        min_reader_version: 3,
        min_writer_version: 7,
        reader_features: features.clone(),
        writer_features: features,
    }
}

async fn is_fence(store: &TableStore, version: Version) -> Result<bool> {
    let commit = unless_damaged(read_commit(store, version).await)?.flatten();
    Ok(commit.is_some_and(|commit| commit.actions.contains(&fence_protocol().into())))
}

/// A log that a reset has half deleted looks damaged, and the way out is another.
pub(crate) async fn explain(store: &TableStore, error: Error) -> Error {
    if error.kind() == ErrorKind::Corrupt
        && let Ok(Some(last)) = log_files(store).await.map(|files| last_version(&files))
        && is_fence(store, last).await.unwrap_or(false)
    {
        return fence_protocol().check_readable().err().unwrap_or(error);
    }
    error
}

/// Whether the table of `old` is gone, or is being deleted, so that no commit can follow it.
pub(crate) async fn began_anew(store: &TableStore, old: &Snapshot) -> Result<bool> {
    let other_table =
        |a: &Action| matches!(a, Action::Metadata(m) if m.id != old.config().metadata().id);
    if let Some(first) = read_commit(store, 0).await? {
        return Ok(first.actions.iter().any(other_table));
    }
    // Clean-up always leaves a checkpoint.
    Ok(!log_files(store).await?.iter().any(|key| key.contains(".checkpoint.")))
}

async fn log_files(store: &TableStore) -> Result<BTreeSet<String>> {
    store.list_all(LOG_DIRECTORY).map_ok(|file| file.key).try_collect().await
}

/// The version in the name of a commit, checkpoint or checksum, and what follows it.
fn split_version(key: &str) -> Option<(Version, &str)> {
    let (digits, rest) = key.strip_prefix(LOG_DIRECTORY)?.strip_prefix('/')?.split_once('.')?;
    Some((digits.parse::<i64>().ok().filter(|_| digits.len() == 20)?.try_into().ok()?, rest))
}

fn last_version(log_files: &BTreeSet<String>) -> Option<Version> {
    let versions = log_files.iter().filter_map(|key| split_version(key));
    versions
        .filter(|(_, rest)| *rest == "json" || rest.starts_with("checkpoint."))
        .map(|(v, _)| v)
        .max()
}

/// The files inside the table's root that the log names, as far as it can still be read.
async fn named_files(store: &TableStore, log_files: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut named = Named { store, keys: BTreeSet::new() };
    let (mut commits, mut checkpoints) = (Vec::new(), BTreeSet::new());
    for (version, rest) in log_files.iter().filter_map(|key| split_version(key)) {
        match rest {
            "json" => commits.push(version),
            _ if rest.starts_with("checkpoint.") => drop(checkpoints.insert(version)),
            _ => {}
        }
    }
    // A checkpoint names nothing new where the commits before it are all there.
    let unbroken =
        commits.iter().zip(0..).take_while(|(version, at)| **version == *at).count() as u64;
    let gap_ends = |version: &Version| *version >= unbroken;
    let first_checkpoint = checkpoints.iter().copied().find(gap_ends);
    for version in first_checkpoint.into_iter().chain(checkpoints.last().copied().filter(gap_ends))
    {
        unless_damaged(named.add_version(version).await)?;
    }
    let mut commits = stream::iter(commits)
        .map(|version| read_commit(store, version))
        .buffered(COMMITS_IN_FLIGHT);
    while let Some(commit) = commits.next().await {
        if let Some(commit) = unless_damaged(commit)?.flatten() {
            named.add_commit(&commit);
        }
    }
    Ok(named.keys)
}

struct Named<'a> {
    store: &'a TableStore,
    keys: BTreeSet<String>,
}

impl Named<'_> {
    fn add(&mut self, path: &LogPath, vector: &Option<DeletionVector>) {
        let vector = vector.as_ref().and_then(|vector| vector.path().ok()?);
        let keys =
            [path].into_iter().chain(&vector).filter_map(|path| self.store.key_of(path).ok()?);
        self.keys.extend(keys.filter(|key| !key.starts_with(LOG_DIRECTORY)));
    }

    fn add_commit(&mut self, commit: &Commit) {
        for action in &commit.actions {
            match action {
                Action::Add(add) => self.add(&add.path, &add.deletion_vector),
                Action::Remove(remove) => self.add(&remove.path, &remove.deletion_vector),
                Action::Cdc(cdc) => self.add(&cdc.path, &None),
                _ => {}
            }
        }
    }

    async fn add_version(&mut self, version: Version) -> Result<()> {
        let options = LoadOptions { version: Some(version), catalog_tail: None };
        let snapshot = Snapshot::load(self.store.clone(), options).await?;
        let (mut files, mut tombstones) = (snapshot.files(None), snapshot.tombstones());
        while let Some(adds) = files.try_next().await? {
            adds.iter().for_each(|add| self.add(&add.path, &add.deletion_vector));
        }
        while let Some(removes) = tombstones.try_next().await? {
            removes.iter().for_each(|remove| self.add(&remove.path, &remove.deletion_vector));
        }
        Ok(())
    }
}

/// A reset is also how a damaged table is given up.
fn unless_damaged<T>(result: Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}
