//! Deletes the log files that are older than `delta.logRetentionDuration`.
//!
//! The newest checkpoint among the expired versions stays, with its commit and all that follows.

use std::collections::HashSet;
use std::time::Duration;

use deltaic_protocol::{Feature, Result, ResultExt, TableConfig, Version, bail, keys};
use deltaic_storage::FileMeta;

use crate::checkpoint::{CheckpointReader, Hint, keep_one_classic};
use crate::listing::{Checkpoint, Listing};
use crate::name::{self, SIDECAR_DIRECTORY, STAGED_DIRECTORY};
use crate::snapshot::Snapshot;
use crate::strays::Needed;

const DAY: Duration = Duration::from_hours(24);

/// A sidecar of this age belongs to no checkpoint that is still being written.
const SIDECAR_SETTLING_TIME: Duration = Duration::from_hours(48);

const COMMITS_PER_DELETE: usize = 250;

/// What a clean-up deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cleaned {
    /// How many log files.
    pub files: u64,
    /// Their size in bytes.
    pub bytes: u64,
}

impl Snapshot {
    /// Whether a checkpoint is to be followed by [`clean_up`].
    pub fn cleans_up_log(&self) -> Result<bool> {
        let enabled = self.config().properties().flag(keys::ENABLE_EXPIRED_LOG_CLEANUP)?;
        Ok(enabled != Some(false) && !self.is_catalog_managed())
    }
}

/// Cleans up at most once a day, or once a retention period if that is shorter, since it lists the
/// whole log.
pub(crate) async fn clean_up_if_due(snapshot: &Snapshot) -> Result<Snapshot> {
    let retention = snapshot.config().properties().log_retention()?;
    let due_ms = snapshot.ms_ago(retention.saturating_add(retention.min(DAY)));
    if !snapshot.cleans_up_log()? || snapshot.0.clean_before_ms.is_some_and(|ms| ms > due_ms) {
        return Ok(snapshot.clone());
    }
    let cut_off_ms = snapshot.ms_ago(retention);
    clean_up(snapshot).await?;
    Ok(snapshot.with(|state| state.clean_before_ms = Some(cut_off_ms)))
}

/// Deletes expired commits, checksums, checkpoints, compaction files and sidecars.
pub async fn clean_up(snapshot: &Snapshot) -> Result<Cleaned> {
    let properties = snapshot.config().properties();
    let for_checkpoints = properties.interval(keys::CHECKPOINT_RETENTION)?;
    let retention = properties.log_retention()?.max(for_checkpoints.unwrap_or_default());
    clean_up_older_than(snapshot, retention).await
}

/// [`clean_up`], with another retention than the table's.
pub async fn clean_up_older_than(snapshot: &Snapshot, retention: Duration) -> Result<Cleaned> {
    delete_before(snapshot, snapshot.ms_ago(retention), snapshot.ms_ago(SIDECAR_SETTLING_TIME))
        .await
}

/// Deletes all of the log before the checkpoint of `snapshot`, whatever its age.
pub async fn delete_history(snapshot: &Snapshot) -> Result<Cleaned> {
    let purged_ms = snapshot.purged_until_ms().map_or(i64::MIN, |time_ms| time_ms + 1);
    let cleaned = delete_before(snapshot, i64::MAX, purged_ms).await?;
    if *snapshot.versions().await?.start() < snapshot.version() {
        bail!(Corrupt, "the checkpoint of version {} cannot be read", snapshot.version());
    }
    Ok(cleaned)
}

/// Deletes the log up to `cut_off_ms`, and the unused sidecars from before `settled_ms`.
async fn delete_before(snapshot: &Snapshot, cut_off_ms: i64, settled_ms: i64) -> Result<Cleaned> {
    let store = snapshot.store();
    snapshot.config().check_writable()?;
    if snapshot.is_catalog_managed() {
        bail!(Unsupported, "only its catalog may clean up the log of a catalog-managed table");
    }
    let listing = Listing::read_sifted(store, 0, None, Needed::AllCheckpoints).await?;
    if listing.retired.contains(snapshot.table_id()) {
        bail!(Conflict, "the table was reset after version {} was read", snapshot.version());
    }
    let mut cleaned = Cleaned::default();
    let kept = first_kept_version(snapshot, &listing, cut_off_ms).await?;
    Hint::retire_if_before(store, kept.or(listing.checkpoints.first().map(|c| c.version))).await?;
    let Some(kept) = kept else { return Ok(cleaned) };
    let remaining: Vec<_> = listing.checkpoints.iter().filter(|c| c.version >= kept).collect();
    keep_one_classic(store, &remaining).await?;
    // Commits go first: one that outlived its checkpoint could be read by an engine too old for it.
    // They go oldest first, so that a writer whose version is still there has no gap ahead of it.
    let commits: Vec<_> = listing.commits.range(..kept).map(|(_, file)| file).collect();
    for commits in commits.chunks(COMMITS_PER_DELETE) {
        cleaned.delete(snapshot, commits.to_vec()).await?;
    }
    let checkpoints = listing.checkpoints.iter().chain(&listing.incomplete);
    let mut others: Vec<_> =
        checkpoints.filter(|c| c.version < kept).flat_map(|c| &c.parts).collect();
    others.extend(listing.checksums.range(..kept).map(|(_, file)| file));
    others.extend(listing.compactions.range(..(kept + 1, 0)).map(|(_, file)| file));
    let staged = store.list_dir_after(STAGED_DIRECTORY, "").await?;
    let is_covered = |file: &&FileMeta| name::versioned(&file.key).is_some_and(|(v, _)| v <= kept);
    others.extend(staged.iter().filter(is_covered));
    cleaned.delete(snapshot, others).await?;

    let sidecars = unused_sidecars(snapshot, remaining, settled_ms).await?;
    cleaned.delete(snapshot, sidecars.iter().collect()).await?;
    Ok(cleaned)
}

/// The version of the newest expired checkpoint that is sound, if anything lies before it.
async fn first_kept_version(
    snapshot: &Snapshot,
    listing: &Listing,
    cut_off_ms: i64,
) -> Result<Option<Version>> {
    let expired = listing.commit_times().take_while(|(.., time_ms)| *time_ms <= cut_off_ms);
    let Some((newest_expired, ..)) = expired.last() else { return Ok(None) };
    // Protected history goes all at once or not at all.
    let config = snapshot.config();
    let protected = if config.supports(Feature::CheckpointProtection) {
        protected_version(config)?.unwrap_or(0)
    } else {
        0
    };
    let oldest_commit = listing.commits.keys().next().copied().unwrap_or(Version::MAX);
    let oldest = listing.checkpoints.first().map_or(0, |c| c.version.min(oldest_commit));
    let allowed = protected.max(oldest + 1)..=newest_expired.min(snapshot.version());
    for checkpoint in listing.checkpoints.iter().rev().filter(|c| allowed.contains(&c.version)) {
        // It is about to become the only copy of what came before.
        let reader = CheckpointReader::new(snapshot.store(), checkpoint.clone());
        match reader.read_through(config).await.map_err(|error| reader.blame(error)) {
            Ok(_) => return Ok(Some(checkpoint.version)),
            Err(damage) if damage.shortcut.is_none() => return Err(damage.error),
            Err(damage) => tracing::warn!("{}; keeping the commits before it", damage.error),
        }
    }
    Ok(None)
}

/// The version before which `checkpointProtection` keeps the history whole, if the table names one.
pub fn protected_version(config: &TableConfig) -> Result<Option<Version>> {
    let version = config.properties().number(keys::CHECKPOINT_PROTECTION_VERSION)?;
    Ok(version.map(|version| version.max(0).cast_unsigned()))
}

/// Sidecars that no checkpoint names, and that are too old to belong to one being written.
async fn unused_sidecars(
    snapshot: &Snapshot,
    kept: Vec<&Checkpoint>,
    settled_ms: i64,
) -> Result<Vec<FileMeta>> {
    let mut sidecars = snapshot.store().list_dir_after(SIDECAR_DIRECTORY, "").await?;
    sidecars.retain(|file| file.modified_ms < settled_ms);
    for checkpoint in kept {
        if sidecars.is_empty() {
            break;
        }
        let reader = CheckpointReader::new(snapshot.store(), checkpoint.clone());
        let used =
            reader.sidecar_keys().await.context(|| "cannot tell which sidecars are in use")?;
        let used: HashSet<_> = used.into_iter().collect();
        sidecars.retain(|file| !used.contains(&file.key));
    }
    Ok(sidecars)
}

impl Cleaned {
    async fn delete(&mut self, snapshot: &Snapshot, files: Vec<&FileMeta>) -> Result<()> {
        let keys: Vec<_> = files.iter().map(|file| file.key.clone()).collect();
        // After a reset these names are another table's, and a delete cannot tell.
        if !keys.is_empty() && !snapshot.is_anchored().await? {
            bail!(Conflict, "version {} left the log during its clean-up", snapshot.version());
        }
        snapshot.store().delete(keys).await?;
        self.files += files.len() as u64;
        self.bytes += files.iter().map(|file| file.size).sum::<u64>();
        Ok(())
    }
}
