//! Deleting the files that no version within the retention needs.
//!
//! The store is listed first and the log is read afterwards, so a file that a commit names while
//! the listing runs is safe. Nothing is committed.

use std::time::Duration;

use deltaic_land::TableLog;
use deltaic_log::Snapshot;
use deltaic_protocol::{Result, bail, keys, remedy};

use crate::garbage::{Garbage, check_may_delete};

/// How to vacuum.
#[derive(Debug, Clone, Copy, Default)]
pub struct VacuumOptions {
    /// How long removed files stay; the table's own retention when `None`.
    pub retain: Option<Duration>,
    /// Accept a retention below the table's.
    pub force: bool,
    /// Find the files, and delete none.
    pub dry_run: bool,
}

/// What a vacuum deleted, or in a dry run would delete.
#[derive(Debug, Clone, Default)]
pub struct Vacuumed {
    /// The retention that applied.
    pub retention: Duration,
    /// The files, by key, with their sizes.
    pub files: Vec<(String, u64)>,
}

/// Deletes removed files, change files and files that were never committed, once they have been
/// unused for the retention.
pub async fn vacuum(log: &TableLog, options: VacuumOptions) -> Result<Vacuumed> {
    let first = log.latest().await?;
    let retention = retention_of(&first, options)?;
    let retention_ms = retention.as_millis().try_into().unwrap_or(i64::MAX);
    let cutoff_ms = log.store().context().now_ms().saturating_sub(retention_ms);
    let mut garbage = Garbage::list(&first, cutoff_ms).await?;
    if garbage.is_empty() {
        return Ok(Vacuumed { retention, files: Vec::new() });
    }
    let snapshot = log.latest().await?;
    if retention_of(&snapshot, options)? > retention {
        bail!(
            Conflict,
            "the table's retention grew while its files were listed; nothing was deleted, so run it again"
        );
    }
    // Checkpoints drop tombstones by the table's retention; for a longer one, the commits have them.
    if retention > snapshot.config().properties().deleted_file_retention()? {
        garbage.spare_checkpointed(&snapshot).await?;
    }
    garbage.spare_needed(&snapshot).await?;
    let files = if options.dry_run {
        garbage.doomed()
    } else {
        garbage.delete(log, snapshot.version()).await?
    };
    Ok(Vacuumed { retention, files })
}

/// The retention to apply, if the table may be vacuumed with it.
fn retention_of(snapshot: &Snapshot, options: VacuumOptions) -> Result<Duration> {
    check_may_delete(snapshot)?;
    let own = snapshot.config().properties().deleted_file_retention()?;
    let chosen = options.retain.unwrap_or(own);
    if chosen < own && !options.force {
        // To two decimals: 36 seconds are a hundredth of an hour.
        let hours = |duration: Duration| (duration.as_secs_f64() / 36.0).round() / 100.0;
        bail!(
            InvalidInput,
            "a retention of {} hours is below the table's {} hours, and could delete files that \
             running readers and writers need; lower {}, or pass {} when nothing else uses the table",
            hours(chosen),
            hours(own),
            keys::DELETED_FILE_RETENTION,
            remedy!(force(true))
        );
    }
    Ok(chosen)
}
