//! One try at the version after a snapshot.

use deltaic_log::{Snapshot, needs_upkeep, write_checksum_of};
use deltaic_protocol::{Result, Version, bail};

use crate::committer::Proposal;
use crate::freed::{self, ParentLog};
use crate::put::{Verdict, put};
use crate::relay::Relay;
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
    /// Whether writing its checksum has been tried already.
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
    relay: &Relay,
) -> Result<Option<Won>> {
    let (proposal, snapshot) = stamp(log.store(), transaction, read_version, parent).await?;
    let sent_ms = log.store().context().now_ms();
    match put(log, &proposal, send_by_ms).await? {
        Verdict::Won => {}
        Verdict::NotSent => return Ok(None),
        Verdict::Lost => {
            if let Some(parent) = parent {
                freed::confirm_lost(log, parent, sent_ms)?;
            }
            return Ok(None);
        }
    }
    // A catalog's commit gets its checksum once it is published.
    let has_checksum =
        parent.is_some() && !log.store().is_local() && !snapshot.is_catalog_managed();
    let won = Won { proposal, snapshot, has_checksum };
    if let Some(parent) = parent {
        confirm(log, parent, &won, sent_ms, relay).await?;
    }
    log.remember(&won.snapshot);
    relay.note_landed();
    Ok(Some(won))
}

/// Makes sure that a commit which the store has taken is part of the table. Its checksum, and the
/// writer's next commit, are sent meanwhile.
async fn confirm(
    log: &TableLog,
    parent: &Snapshot,
    won: &Won,
    sent_ms: i64,
    relay: &Relay,
) -> Result<()> {
    let began_ms = log.store().context().now_ms();
    let checksum = async {
        if won.has_checksum {
            write_checksum_of(&won.snapshot, &won.proposal.commit).await;
        }
    };
    let pass_on = async {
        let parent_has_landed = relay.ahead_has_landed().await;
        if parent_has_landed && won.has_checksum && !needs_upkeep(&won.snapshot) {
            relay.let_next_follow(&won.snapshot);
        }
        parent_has_landed
    };
    let (parent_log, (), parent_has_landed) =
        futures::join!(ParentLog::check(parent), checksum, pass_on);
    freed::confirm_won(log, parent, &won.proposal, parent_log, began_ms - sent_ms).await?;
    if !parent_has_landed {
        bail!(
            CommitUnknown,
            "version {} of {} follows one that may not be part of the table",
            won.snapshot.version(),
            log.store()
        );
    }
    if parent_log == ParentLog::Standing {
        log.confirm(began_ms);
    }
    Ok(())
}
