//! Goes through the log version by version.

use std::collections::BTreeSet;

use deltaic_log::{Commit, HINT_KEY, Hint, Listing, commit_key, commits_at_once};
use deltaic_protocol::{Actions, Result, Version};
use deltaic_storage::TableStore;
use futures::{StreamExt, stream};

use super::report::{Place, Rule, Verification};
use super::state::TableState;
use super::{commit, shortcuts};

/// Returns the newest state, unless damage has hidden it.
pub(super) async fn check_log(
    store: &TableStore,
    listing: &Listing,
    report: &mut Verification,
) -> Result<Option<TableState>> {
    let checkpointed = listing.checkpoints.iter().map(|checkpoint| checkpoint.version);
    let versions: BTreeSet<Version> = listing.commits.keys().copied().chain(checkpointed).collect();
    check_for_gaps(listing, report);

    let reads: Vec<_> = versions.iter().map(|&version| read(store, listing, version)).collect();
    let mut commits =
        stream::iter(reads).buffered(commits_at_once(store, listing.commits.values()));
    let mut state = Some(TableState::default());
    let mut next = 0;
    while let Some((version, actions)) = commits.next().await {
        let key = listing.commits.get(&version).map_or("", |file| &file.key);
        let at = Place { version, file: key };
        let actions = report.read(at, Rule::Unreadable, actions)?.flatten();
        // After a missing or broken commit, the state is unknown until a checkpoint gives it.
        if version != next || actions.is_none() {
            state = None;
        }
        next = version + 1;
        if let Some(actions) = &actions {
            report.commits += 1;
            commit::check(at, actions, state.as_mut(), report);
        }
        let from = listing.checkpoints.partition_point(|checkpoint| checkpoint.version < version);
        for checkpoint in listing.checkpoints[from..].iter().take_while(|c| c.version == version) {
            let held =
                shortcuts::check_checkpoint(store, listing, checkpoint, state.as_ref(), report)
                    .await?;
            if let Some(mut held) = held {
                held.in_commit_timestamp =
                    actions.as_ref().and_then(|all| commit::stamp(&all.header));
                state = Some(held);
            }
        }
        if let Some(file) = listing.checksums.get(&version) {
            let at = Place { version, file: &file.key };
            shortcuts::check_checksum(store, at, state.as_ref(), report).await?;
        }
    }
    for (&versions, file) in &listing.compactions {
        shortcuts::check_compaction(store, listing, versions, &file.key, report).await?;
    }
    check_hint(store, listing, report).await?;
    Ok(state)
}

async fn read(
    store: &TableStore,
    listing: &Listing,
    version: Version,
) -> (Version, Result<Option<Actions>>) {
    let Some(file) = listing.commits.get(&version) else { return (version, Ok(None)) };
    (version, Commit::read(store, version, file).await.map(|commit| Some(commit.actions)))
}

fn check_for_gaps(listing: &Listing, report: &mut Verification) {
    let mut missing = |version, message: &str| {
        report.add(Place { version, file: &commit_key(version) }, Rule::MissingCommit, message);
    };
    let present: Vec<_> = listing.commits.keys().copied().collect();
    // Without an early commit the log starts at a checkpoint, which must reach the first commit.
    if let Some(&first) = present.first() {
        let before = listing.checkpoints.iter().rfind(|checkpoint| checkpoint.version < first);
        let is_covered = listing.checkpoints.iter().any(|c| c.version + 1 >= first);
        if first > 0 && !is_covered {
            let version = before.map_or(0, |checkpoint| checkpoint.version + 1);
            missing(version, "the commit is missing, and no checkpoint covers it");
        }
    }
    for pair in present.windows(2).filter(|pair| pair[0] + 1 < pair[1]) {
        missing(pair[0] + 1, &format!("the commit is missing; the next one is {}", pair[1]));
    }
    let after_end = listing.latest().map_or(0, |latest| latest + 1);
    if let Some((&version, _)) = listing.checksums.range(after_end..).next() {
        missing(version, "the commit is missing, though its checksum is there");
    }
    for checkpoint in &listing.incomplete {
        let at = Place { version: checkpoint.version, file: checkpoint.key() };
        report.add(at, Rule::Checkpoint, "a part of this checkpoint is missing");
    }
}

async fn check_hint(
    store: &TableStore,
    listing: &Listing,
    report: &mut Verification,
) -> Result<()> {
    let at = Place { version: report.version, file: HINT_KEY };
    let hint = report.read(at, Rule::LastCheckpoint, Hint::read(store).await)?.flatten();
    let Some(Hint { version, .. }) = hint else { return Ok(()) };
    let has_it = |listing: &Listing| listing.checkpoints.iter().any(|c| c.version == version);
    // A writer may have made the checkpoint since the log was listed.
    if !has_it(listing) && !has_it(&Listing::read(store, version, None).await?) {
        let message = format!("it names version {version}, which has no whole checkpoint");
        report.add(Place { version, ..at }, Rule::LastCheckpoint, message);
    }
    Ok(())
}
