//! Erases all that the newest version does not show.
//!
//! 1. Files with deleted rows or dropped columns are written anew.
//! 2. The folder is listed. A commit then sets a fence at that time: tombstones before it have
//!    expired, and writers commit no file from before it.
//! 3. The listed files that this commit does not need are deleted.
//! 4. An empty commit gets a checkpoint, and the log before it is deleted.
//!
//! After each step the table is whole, and another run does what is left.

use async_trait::async_trait;
use deltaic_land::{Landing, NewFiles, Operation, TableLog, Transaction, existing};
use deltaic_log::{PURGE_FENCE, Snapshot, delete_history, refresh_manifests};
use deltaic_protocol::{Add, MappingMode, Result, Txn, Version};
use futures::TryStreamExt;

use crate::barrier::commit_with_checkpoint;
use crate::garbage::{Garbage, check_may_delete};
use crate::{footers, rewrite};

const OPERATION: &str = "PURGE";

/// What a purge did, or would do.
#[derive(Clone, Debug, Default)]
pub struct Purged {
    /// The table's version afterwards.
    pub version: Version,
    /// How many earlier versions can no longer be read.
    pub versions_lost: u64,
    /// The live files that are written anew.
    pub files_rewritten: u64,
    /// The files that are deleted, the log's aside.
    pub files_deleted: u64,
    /// Their size.
    pub bytes_deleted: u64,
}

/// What [`purge`] would do to the newest version.
pub async fn plan_purge(log: &TableLog) -> Result<Purged> {
    let snapshot = log.latest().await?;
    check_may_delete(&snapshot)?;
    let rewritten = files_with_leftovers(&snapshot).await?;
    let mut garbage = Garbage::list(&snapshot, i64::MAX).await?;
    garbage.spare_needed(&snapshot).await?;
    let sizes = garbage.doomed().into_iter().map(|(_, size)| size);
    let sizes: Vec<_> = sizes.chain(rewritten.iter().map(|file| file.size)).collect();
    Ok(Purged {
        version: snapshot.version(),
        versions_lost: versions_kept(&snapshot).await?,
        files_rewritten: rewritten.len() as u64,
        files_deleted: sizes.len() as u64,
        bytes_deleted: sizes.iter().sum(),
    })
}

/// Erases deleted rows, dropped columns and all history. `landing` is that of its first commit.
pub async fn purge(log: &TableLog, landing: Landing) -> Result<Purged> {
    let first = log.latest().await?;
    check_may_delete(&first)?;
    let versions_lost = versions_kept(&first).await?;
    let later = landing.for_later_commits();

    let mut rewriting = Rewriting { log, files: 0 };
    let rewritten = landing.run(log, &mut rewriting).await?;
    let mut garbage = Garbage::list(rewritten.snapshot(), i64::MAX).await?;
    let mut fence = SetFence { log, newest_listed_ms: garbage.newest_ms() };
    let fenced = later.clone().run(log, &mut fence).await?;
    garbage.spare_needed(fenced.snapshot()).await?;
    let deleted = garbage.delete(log, fenced.version()).await?;

    let last = commit_with_checkpoint(log, OPERATION, later).await?;
    delete_history(&last).await?;
    refresh_manifests(&last).await?;
    Ok(Purged {
        version: last.version(),
        versions_lost,
        files_rewritten: rewriting.files,
        files_deleted: deleted.len() as u64,
        bytes_deleted: deleted.iter().map(|(_, size)| size).sum(),
    })
}

async fn versions_kept(snapshot: &Snapshot) -> Result<u64> {
    let versions = snapshot.versions().await?;
    Ok(versions.end() - versions.start() + 1)
}

async fn files_with_leftovers(snapshot: &Snapshot) -> Result<Vec<Add>> {
    let mut chosen = Vec::new();
    let mut batches = snapshot.files(None);
    while let Some(files) = batches.try_next().await? {
        let (marked, others): (Vec<_>, _) =
            files.into_iter().partition(|file| file.deletion_vector.is_some());
        chosen.extend(marked);
        // Only with column mapping can a column be dropped and its files stay.
        if snapshot.config().mapping_mode() != MappingMode::None {
            let with_dropped = footers::differing(snapshot, others, |file| file.has_dropped_column);
            chosen.extend(with_dropped.await?);
        }
    }
    Ok(chosen)
}

struct Rewriting<'a> {
    log: &'a TableLog,
    files: u64,
}

#[async_trait]
impl Operation for Rewriting<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, new: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let files = files_with_leftovers(snapshot).await?;
        self.files = files.len() as u64;
        let mut transaction = Transaction::new(OPERATION);
        rewrite::replace_files(snapshot, files, snapshot.config(), &mut transaction, new).await?;
        Ok(transaction)
    }
}

struct SetFence<'a> {
    log: &'a TableLog,
    newest_listed_ms: Option<i64>,
}

#[async_trait]
impl Operation for SetFence<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let mut transaction = Transaction::new(OPERATION);
        // Other engines know nothing of the fence, but give up on any commit with metadata.
        transaction.actions.push(snapshot.config().metadata().clone());
        let now_ms = snapshot.store().context().now_ms();
        let after_last = snapshot.purged_until_ms().map(|time_ms| time_ms + 1);
        let until_ms =
            [self.newest_listed_ms, after_last].into_iter().flatten().fold(now_ms, i64::max);
        transaction.actions.push(Txn::lasting(PURGE_FENCE, until_ms));

        let mut outside = None;
        let mut tombstones = snapshot.each_tombstone();
        while let Some(remove) = tombstones.try_next().await? {
            if snapshot.store().key_of(&remove.path)?.is_none() {
                outside = Some(remove.path);
            }
        }
        if let Some(path) = outside {
            tracing::warn!(
                "files outside the table's folder, such as {path}, are not erased; purge the table \
                 that they belong to"
            );
        }
        Ok(transaction)
    }
}
