//! Whether the log may have been cleaned up around a snapshot.

use std::time::Duration;

use deltaic_log::Snapshot;
use deltaic_protocol::Result;

/// Half the log's retention, which leaves the other half for clocks that disagree.
pub(crate) fn safe_age_ms(snapshot: &Snapshot) -> i64 {
    let retention = snapshot.config().properties().log_retention().unwrap_or(Duration::ZERO);
    (retention / 2).as_millis() as i64
}

/// Whether clean-up may be at work around this version. A bulk delete takes effect in any order, so
/// this version may then outlive the next, and only a listing tells.
pub(crate) fn may_have_expired(snapshot: &Snapshot) -> bool {
    let age_ms = snapshot.store().context().now_ms().saturating_sub(snapshot.timestamp());
    !snapshot.is_catalog_managed() && age_ms >= safe_age_ms(snapshot)
}

/// Whether the version after this one is still there if it was ever committed, in one request.
pub(crate) async fn is_clear_of_clean_up(snapshot: &Snapshot) -> Result<bool> {
    Ok(!may_have_expired(snapshot) && snapshot.is_anchored().await?)
}
