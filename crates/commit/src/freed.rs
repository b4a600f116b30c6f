//! Guards against a version that is free only because its commit was deleted.
//!
//! A conditional put proves that no file has the name, and log clean-up and reset both free names. A
//! commit under such a name would be reported as won and never be read.

use deltaic_log::{Listing, LoadOptions, Snapshot, commit_key, retirement_key};
use deltaic_protocol::{Error, Result, Version, err};

use crate::committer::Proposal;
use crate::expiry::{may_have_expired, safe_age_ms};
use crate::strays::remove_strays;
use crate::table_log::TableLog;

/// The log is also checked before each put. If the store stops answering after a put that took no
/// longer than this, that earlier check is trusted.
const LONGEST_UNCHECKED_PUT_MS: i64 = 2_000;

/// A put that was answered within this time has not stalled, however short the log's retention.
const SHORTEST_STALL_MS: i64 = 60_000;

/// What has become of the log that a commit's parent came from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ParentLog {
    Standing,
    /// It was reset, or cleaned up past the parent.
    Gone,
    /// A request failed.
    Unknown,
}

impl ParentLog {
    pub async fn check(parent: &Snapshot) -> Self {
        match futures::join!(parent.is_anchored(), is_replaced(parent)) {
            (Ok(false), _) | (_, Ok(true)) => Self::Gone,
            (Ok(true), Ok(false)) => Self::Standing,
            _ => Self::Unknown,
        }
    }
}

/// Makes sure that the log was not deleted just before a put, by how it was found just after.
pub(crate) async fn confirm_won(
    log: &TableLog,
    parent: &Snapshot,
    won: &Proposal,
    parent_log: ParentLog,
    put_ms: i64,
) -> Result<()> {
    let version = won.commit.version;
    match parent_log {
        ParentLog::Gone => Err(explain_gone(log, parent, won).await),
        ParentLog::Unknown if put_ms > LONGEST_UNCHECKED_PUT_MS => Err(cleaned_up(log, version)),
        ParentLog::Standing | ParentLog::Unknown => {
            if may_have_expired(parent) && is_overtaken(log, version).await.unwrap_or(false) {
                return Err(cleaned_up(log, version));
            }
            Ok(())
        }
    }
}

/// A conflict if the commit is surely a stray in a new table's log, and otherwise an unknown outcome.
async fn explain_gone(log: &TableLog, parent: &Snapshot, won: &Proposal) -> Error {
    let store = log.store();
    let version = won.commit.version;
    let standing = match Snapshot::load(store.clone(), LoadOptions::default()).await {
        Ok(standing) if standing.table_id() != parent.table_id() => standing,
        _ => return cleaned_up(log, version),
    };
    // The old log was gone before the new one began, so a commit that is still there came after it.
    if !store.get(&commit_key(version)).await.is_ok_and(|bytes| bytes == won.bytes()) {
        return cleaned_up(log, version);
    }
    remove_strays(&standing).await;
    log.replaced()
}

/// A request that was sent twice can bring the parent's commit back after a reset has deleted it, so
/// in a remote store that file alone proves nothing.
async fn is_replaced(parent: &Snapshot) -> Result<bool> {
    let store = parent.store();
    if store.is_local() || store.head(&retirement_key(parent.table_id())).await?.is_none() {
        return Ok(false);
    }
    // The marker may be that of a reset which has not got further.
    let standing = Snapshot::load(store.clone(), LoadOptions::default()).await;
    Ok(!standing.is_ok_and(|standing| standing.table_id() == parent.table_id()))
}

/// After a long stall, the file that was read back may have taken the name once ours was cleaned up.
pub(crate) fn confirm_lost(log: &TableLog, parent: &Snapshot, sent_ms: i64) -> Result<()> {
    let waited_ms = log.store().context().now_ms() - sent_ms;
    if waited_ms > safe_age_ms(parent).max(SHORTEST_STALL_MS) {
        return Err(cleaned_up(log, parent.version() + 1));
    }
    Ok(())
}

/// Whether a later version was checkpointed before this commit was stored, by the store's clock.
async fn is_overtaken(log: &TableLog, version: Version) -> Result<bool> {
    let listing = Listing::read(log.store(), version, None).await?;
    let stored_ms = listing.commits.get(&version).map_or(i64::MAX, |file| file.modified_ms);
    let later = listing.checkpoints.iter().filter(|checkpoint| checkpoint.version > version);
    Ok(later.flat_map(|checkpoint| &checkpoint.parts).any(|part| part.modified_ms < stored_ms))
}

fn cleaned_up(log: &TableLog, version: Version) -> Error {
    err!(
        CommitUnknown,
        "the log of {} may have expired or been reset while version {version} was being committed, \
         so the commit may or may not be part of the table; replay it with the same writer id and \
         epoch, or check the rows",
        log.store()
    )
}
