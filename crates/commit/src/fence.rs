//! The commit by which a reset stops every reader and writer of the table that it is deleting.

use deltaic_log::{Commit, Listing, LoadOptions, Snapshot, TABLE_ID_FIELD, table_id_in};
use deltaic_protocol::{
    Action, CommitInfo, Error, ErrorKind, Protocol, RESET_FENCE, Result, Version,
};
use deltaic_storage::{Resources, TableStore};
use serde_json::json;

use crate::committer::Proposal;

/// A fence is the last commit but for strays, of which each writer leaves a few at most.
const SEARCHED_COMMITS: usize = 64;

/// A commit whose protocol names a feature that no engine supports.
#[derive(Clone, Debug)]
pub(crate) struct Fence {
    pub version: Version,
    /// The table that it ends, unless that was too damaged to tell.
    pub table_id: Option<String>,
}

impl Fence {
    pub fn proposal(&self, store: &TableStore) -> Result<Proposal> {
        let now_ms = store.context().now_ms();
        let txn_id = store.context().random_uuid().to_string();
        let mut info = json!({"timestamp": now_ms, "operation": "RESET", "txnId": txn_id});
        if let Some(table_id) = &self.table_id {
            info[TABLE_ID_FIELD] = table_id.as_str().into();
        }
        let actions = vec![Action::from(CommitInfo(info)), protocol().into()];
        Ok(Proposal { commit: Commit::new(self.version, now_ms, actions.into())?, txn_id })
    }

    /// The fences among the last commits of `listing`.
    pub async fn find(store: &TableStore, listing: &Listing) -> Result<Vec<Self>> {
        let mut fences = Vec::new();
        for (&version, file) in listing.commits.iter().rev().take(SEARCHED_COMMITS) {
            let commit = if_readable(Commit::read(store, version, file).await)?;
            let header = commit.map(|commit| commit.actions.header).unwrap_or_default();
            if header.contains(&protocol().into()) {
                fences.push(Self { version, table_id: table_id_in(&header).map(str::to_owned) });
            }
        }
        Ok(fences)
    }
}

fn protocol() -> Protocol {
    let features = Some(vec![RESET_FENCE.to_owned()]);
    Protocol {
        min_reader_version: 3,
        min_writer_version: 7,
        reader_features: features.clone(),
        writer_features: features,
    }
}

/// Looks again at a log that seemed `damaged`. So does one that a reset has half deleted, and that
/// reset may have ended since.
pub(crate) async fn look_past(store: &TableStore, damaged: Error) -> Result<Snapshot> {
    let listing = Listing::read(store, 0, None).await?;
    let has_fence = !Fence::find(store, &listing).await?.is_empty();
    if has_fence {
        protocol().check_readable()?;
    }
    if !listing.was_reset() {
        return Err(damaged);
    }
    Snapshot::load(store.clone(), LoadOptions::default()).await
}

/// A reset is also how a damaged table is given up, and it meets its own fence when it is run again.
pub(crate) fn is_unreadable(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound | ErrorKind::Unsupported)
}

pub(crate) fn if_readable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if is_unreadable(&error) => Ok(None),
        other => other.map(Some),
    }
}
