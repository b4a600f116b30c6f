//! Guards against a version that is free only because its commit was deleted.
//!
//! A conditional put proves that no file has the name, and log clean-up and reset both free names. A
//! commit under such a name would be reported as won and never be read.

use std::time::Duration;

use deltaic_log::{Listing, Snapshot, commit_key};
use deltaic_protocol::{Error, ErrorKind, Result, Version, err};

use crate::{Proposal, TableLog};

/// Half the log's retention, which leaves the other half for clocks that disagree.
fn safe_age_ms(snapshot: &Snapshot) -> i64 {
    let retention = snapshot.config().properties().log_retention().unwrap_or(Duration::ZERO);
    (retention / 2).as_millis() as i64
}

/// Whether clean-up may be at work around this version. A bulk delete takes effect in any order, so
/// this version may then outlive the next, and only a listing tells.
fn may_have_expired(snapshot: &Snapshot) -> bool {
    let age_ms = snapshot.store().context().now_ms().saturating_sub(snapshot.timestamp());
    !snapshot.is_catalog_managed() && age_ms >= safe_age_ms(snapshot)
}

/// Whether the version after this one is still there if it was ever committed, in one request.
pub(crate) async fn has_its_successor(snapshot: &Snapshot) -> Result<bool> {
    Ok(!may_have_expired(snapshot) && snapshot.is_anchored().await?)
}

/// Makes sure, after the put, that the log was not deleted just before it.
pub(crate) async fn confirm_won(log: &TableLog, parent: &Snapshot, won: &Proposal) -> Result<()> {
    let (store, version) = (log.store(), won.commit.version);
    // The same checks passed a moment ago, so a failed request is no reason to doubt the commit.
    if parent.is_anchored().await.unwrap_or(true) {
        let is_stray =
            may_have_expired(parent) && is_overtaken(log, version).await.unwrap_or(false);
        return if is_stray { Err(cleaned_up(log, version)) } else { Ok(()) };
    }
    if !crate::reset::began_anew(store, parent).await.unwrap_or(false) {
        return Err(cleaned_up(log, version));
    }
    let key = commit_key(version);
    if store.get(&key).await.is_ok_and(|bytes| bytes == won.bytes) {
        store.delete([&key]).await.map_err(|error| {
            let stray = format!("{store} was reset during a commit; delete the stray {key}");
            error.context(stray).with_kind(ErrorKind::CommitUnknown)
        })?;
    }
    Err(log.replaced())
}

/// After a long stall, the file that was read back may have taken the name once ours was cleaned up.
pub(crate) fn confirm_lost(log: &TableLog, parent: &Snapshot, sent_ms: i64) -> Result<()> {
    const SHORTEST_STALL_MS: i64 = 60_000;
    match log.store().context().now_ms() - sent_ms > safe_age_ms(parent).max(SHORTEST_STALL_MS) {
        true => Err(cleaned_up(log, parent.version() + 1)),
        false => Ok(()),
    }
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
        "the log of {} expired while version {version} was being committed, so the commit may or \
         may not be part of the table; replay it with the same writer id and epoch, or check the rows",
        log.store()
    )
}
