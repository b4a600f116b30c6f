//! The upkeep that follows a commit. None of it can fail the commit.

use deltaic_protocol::Result;
use futures::future::BoxFuture;

use crate::checkpoint::write_checkpoint;
use crate::clean_up::clean_up_if_due;
use crate::commit::Commit;
use crate::manifests;
use crate::snapshot::Snapshot;

/// Writes the manifests of a commit that we won, and when they are due a checkpoint
/// and the log's clean-up. `snapshot` is the commit's own. A failure is only a warning.
///
/// Go on from the returned snapshot: after a checkpoint it has let go of the older commits.
pub fn after_commit<'a>(snapshot: &'a Snapshot, commit: &'a Commit) -> BoxFuture<'a, Snapshot> {
    Box::pin(async move {
        let version = snapshot.version();
        if let Err(error) = manifests::update(snapshot, commit).await {
            tracing::warn!(
                "version {version} is committed, but its manifests are out of date: {error}"
            );
        }
        let snapshot = match checkpoint_if_due(snapshot).await {
            Ok(Some(checkpointed)) => checkpointed,
            Ok(None) => return snapshot.clone(),
            Err(error) => {
                tracing::warn!("version {version} is committed, but has no checkpoint: {error}");
                return snapshot.clone();
            }
        };
        clean_up_if_due(&snapshot).await.unwrap_or_else(|error| {
            tracing::warn!(
                "version {version} is committed, but the log was not cleaned up: {error}"
            );
            snapshot.clone()
        })
    })
}

/// Whether [`after_commit`] has anything to do for this version.
pub fn needs_upkeep(snapshot: &Snapshot) -> bool {
    manifests::are_wanted(snapshot) || is_checkpoint_due(snapshot).unwrap_or(true)
}

fn is_checkpoint_due(snapshot: &Snapshot) -> Result<bool> {
    let interval = snapshot.config().properties().checkpoint_interval()?;
    Ok(snapshot.version() > 0 && snapshot.version().is_multiple_of(interval))
}

async fn checkpoint_if_due(snapshot: &Snapshot) -> Result<Option<Snapshot>> {
    if !is_checkpoint_due(snapshot)? {
        return Ok(None);
    }
    Ok(Some(write_checkpoint(snapshot).await?.snapshot))
}
