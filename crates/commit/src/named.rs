//! The files inside a table's folder that its log names, as far as the log can still be read.

use std::collections::BTreeSet;

use deltaic_log::{Commit, LOG_DIRECTORY, Listing, LoadOptions, Snapshot, commits_at_once};
use deltaic_protocol::{Action, DeletionVector, LogPath, Result, Version};
use deltaic_storage::TableStore;
use futures::{StreamExt, TryStreamExt, stream};

use crate::fence::if_readable;

/// The keys of the data files, deletion vectors and change files of every version in `listing`.
pub(crate) async fn named_files(store: &TableStore, listing: &Listing) -> Result<BTreeSet<String>> {
    let mut named = Named { store, keys: BTreeSet::new() };
    for version in checkpoints_to_read(listing) {
        if_readable(named.add_version(version).await)?;
    }
    let reads: Vec<_> =
        listing.commits.iter().map(|(version, file)| Commit::read(store, *version, file)).collect();
    let mut commits =
        stream::iter(reads).buffered(commits_at_once(store, listing.commits.values()));
    while let Some(commit) = commits.next().await {
        if let Some(commit) = if_readable(commit)? {
            named.add_commit(&commit);
        }
    }
    Ok(named.keys)
}

/// The oldest and the newest checkpoint from the first missing commit on. One whose commits are all
/// there names nothing that they do not.
fn checkpoints_to_read(listing: &Listing) -> BTreeSet<Version> {
    let mut first_missing = 0;
    while listing.commits.contains_key(&first_missing) {
        first_missing += 1;
    }
    let versions = listing.checkpoints.iter().map(|checkpoint| checkpoint.version);
    let mut versions = versions.filter(|version| *version >= first_missing);
    [versions.next(), versions.next_back()].into_iter().flatten().collect()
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
        for action in commit.actions.files() {
            match &*action {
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
        let mut files = snapshot.each_file();
        while let Some(add) = files.try_next().await? {
            self.add(&add.path, &add.deletion_vector);
        }
        let mut tombstones = snapshot.each_tombstone();
        while let Some(remove) = tombstones.try_next().await? {
            self.add(&remove.path, &remove.deletion_vector);
        }
        Ok(())
    }
}
