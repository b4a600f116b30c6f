//! Stores one proposal, and finds out what became of it.
//!
//! Neither "exists" nor an error proves that a put failed: the store may have kept the first of two
//! tries, or lost its reply. So the version is read back, and recognised by its `commitInfo.txnId`.

use std::time::Duration;

use deltaic_log::{Commit, commit_key};
use deltaic_protocol::{Error, ErrorKind, Result, err};

use crate::committer::Proposal;
use crate::table_log::TableLog;

/// How long after it was sent a request is taken to be able to have its effect, with the difference
/// between two clocks counted in.
pub const LONGEST_REQUEST: Duration = Duration::from_hours(1);

/// How often one proposal is sent, or its version read back, before its outcome counts as unknown.
const TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// Whose commit has the version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Won,
    Lost,
    /// Its time had passed, and the store has not seen it.
    NotSent,
}

/// Sends `proposal` until its version is taken, by it or another, but never after `send_by_ms`.
pub(crate) async fn put(
    log: &TableLog,
    proposal: &Proposal,
    send_by_ms: Option<i64>,
) -> Result<Verdict> {
    let store = log.store();
    let version = proposal.commit.version;
    // Whether a request may still be on its way, and land after we have looked.
    let mut in_flight = false;
    let mut tries = 0;
    loop {
        if send_by_ms.is_some_and(|send_by_ms| store.context().now_ms() > send_by_ms) {
            if in_flight {
                let cause = err!(Storage, "the store has not answered in time");
                return Err(unknown(log, proposal, &cause));
            }
            return Ok(Verdict::NotSent);
        }
        let answer = log.committer.put(proposal).await;
        let refused = match &answer {
            Ok(true) => return Ok(Verdict::Won),
            Ok(false) => false,
            Err(error) => !leaves_outcome_open(error),
        };
        // A file system has done all it will do by the time it answers.
        let may_act_later =
            !store.is_local() || log.known().is_some_and(|table| table.is_catalog_managed());
        in_flight |= !refused && may_act_later;
        let cause = match (read_back(log, proposal).await, answer) {
            (Ok(Some(verdict)), _) => return Ok(verdict),
            (Err(_), Err(error)) if refused && !in_flight => return Err(error),
            (Err(unreadable), _) => return Err(unknown(log, proposal, &unreadable)),
            (Ok(None), Err(error)) => error,
            (Ok(None), Ok(_)) => {
                err!(Storage, "the store says that version {version} exists, but has none")
            }
        };
        tries += 1;
        if refused || tries == TRIES {
            return Err(if in_flight { unknown(log, proposal, &cause) } else { cause });
        }
        tracing::debug!("sending version {version} again: {cause}");
        store.context().sleep(FIRST_PAUSE * (1 << (tries - 1))).await;
    }
}

fn leaves_outcome_open(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Storage | ErrorKind::Transport | ErrorKind::CommitUnknown | ErrorKind::Internal
    ) || error.status().is_some_and(|status| matches!(status, 408 | 429 | 500..))
}

/// `None` if the version is still free.
async fn read_back(log: &TableLog, proposal: &Proposal) -> Result<Option<Verdict>> {
    let mut tries = 0;
    loop {
        match read_back_once(log, proposal).await {
            Err(error) if tries + 1 < TRIES && leaves_outcome_open(&error) => {
                log.store().context().sleep(FIRST_PAUSE * (1 << tries)).await;
                tries += 1;
            }
            result => return result,
        }
    }
}

async fn read_back_once(log: &TableLog, proposal: &Proposal) -> Result<Option<Verdict>> {
    let version = proposal.commit.version;
    let tail = log.committer.tail().await?;
    if tail.as_ref().is_some_and(|tail| tail.latest < version) {
        return Ok(None);
    }
    let ratified = tail.map(|tail| tail.commits).unwrap_or_default();
    let staged = ratified.into_iter().find(|commit| commit.version == version);
    let key = match staged {
        Some(commit) => commit.key,
        None => commit_key(version),
    };
    let Some((bytes, _)) = log.store().get_with_meta(&key).await? else { return Ok(None) };
    // A catalog may publish a commit in other bytes than it was given; ours has `commitInfo` first.
    let first_line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let ours = Commit::parse(version, first_line)
        .is_ok_and(|commit| commit.info().and_then(|info| info.txn_id()) == Some(&proposal.txn_id));
    Ok(Some(if ours { Verdict::Won } else { Verdict::Lost }))
}

fn unknown(log: &TableLog, proposal: &Proposal, cause: &Error) -> Error {
    err!(
        CommitUnknown,
        "version {} of {} may or may not have been committed: {cause}. Replay it with the same \
         writer id and epoch, or look for txnId {} in the history",
        proposal.commit.version,
        log.store(),
        proposal.txn_id
    )
}
