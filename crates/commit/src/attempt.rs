//! One try at the version after a snapshot.

use deltaic_log::{Snapshot, write_checksum_of};
use deltaic_protocol::{Result, Version};
use futures::future::OptionFuture;

use crate::committer::Proposal;
use crate::freed;
use crate::put::{Verdict, put};
use crate::stamp::stamp;
use crate::table_log::TableLog;
use crate::transaction::Transaction;

/// A commit that has its version.
#[derive(Clone, Debug)]
pub struct Won {
    /// What was stored.
    pub proposal: Proposal,
    /// The table as it leaves it.
    pub snapshot: Snapshot,
    /// Whether its checksum has been seen to.
    pub has_checksum: bool,
}

/// Tries to commit `transaction` after `parent`, or as a table's first version. It must have been
/// checked against every commit up to `parent`.
///
/// `None` if another commit has the version, or `send_by_ms` has passed. Only an error of kind
/// `CommitUnknown` leaves open whether it landed.
pub async fn attempt(
    log: &TableLog,
    transaction: &Transaction,
    read_version: Option<Version>,
    parent: Option<&Snapshot>,
    send_by_ms: Option<i64>,
) -> Result<Option<Won>> {
    let (proposal, snapshot) = stamp(log.store(), transaction, read_version, parent).await?;
    let sent_ms = log.store().context().now_ms();
    let verdict = put(log, &proposal, send_by_ms).await?;
    // A catalog's commit gets its checksum once it is published.
    let has_checksum =
        parent.is_some() && !log.store().is_local() && !snapshot.is_catalog_managed();
    match (verdict, parent) {
        (Verdict::Won, Some(parent)) => {
            let began_ms = log.store().context().now_ms();
            let checksum = has_checksum.then(|| write_checksum_of(&snapshot, &proposal.commit));
            let (is_standing, _) =
                futures::join!(freed::is_standing(parent), OptionFuture::from(checksum));
            freed::confirm_won(log, parent, &proposal, is_standing).await?;
            if is_standing == Some(true) {
                log.confirm(began_ms);
            }
        }
        (Verdict::Lost, Some(parent)) => freed::confirm_lost(log, parent, sent_ms)?,
        (Verdict::NotSent, _) | (_, None) => {}
    }
    if verdict != Verdict::Won {
        return Ok(None);
    }
    log.remember(&snapshot);
    Ok(Some(Won { proposal, snapshot, has_checksum }))
}
