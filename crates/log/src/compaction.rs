//! Log compaction files: the net effect of a range of commits, which readers take in their place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use deltaic_protocol::{Action, FileKey, Result, Version, bail};
use futures::TryStreamExt;

use crate::commit::{Wanted, parse_wanted};
use crate::name::compaction_key;
use crate::snapshot::Snapshot;

/// What two actions must share for the later to replace the earlier.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Protocol,
    Metadata,
    Txn(String),
    Domain(String),
    File(FileKey),
}

impl Subject {
    fn of(action: &Action) -> Option<Self> {
        Some(match action {
            Action::Protocol(_) => Self::Protocol,
            Action::Metadata(_) => Self::Metadata,
            Action::Txn(txn) => Self::Txn(txn.app_id.clone()),
            Action::DomainMetadata(domain) => Self::Domain(domain.domain.clone()),
            Action::Add(add) => Self::File(add.key()),
            Action::Remove(remove) => Self::File(remove.key()),
            _ => return None,
        })
    }
}

/// The actions of a compaction file. Some writers do not reconcile them, and nothing says in which
/// order they then stand, so such a file counts as broken.
pub(crate) fn parse_compaction(key: &str, bytes: &[u8], wanted: Wanted) -> Result<Vec<Action>> {
    let mut actions = parse_wanted(key, bytes, wanted)?;
    let mut seen = BTreeSet::new();
    if !actions.iter().filter_map(Subject::of).all(|subject| seen.insert(subject)) {
        bail!(Corrupt, "{key} has more than one action on one subject");
    }
    // It would be taken for that of the last commit.
    actions.retain(|action| !matches!(action, Action::CommitInfo(_)));
    Ok(actions)
}

/// The actions that a sequence of commits leaves, removals included.
#[derive(Default)]
pub struct NetEffect(BTreeMap<Subject, Action>);

impl NetEffect {
    /// Applies later actions.
    pub fn apply(&mut self, actions: impl IntoIterator<Item = Action>) {
        self.0
            .extend(actions.into_iter().filter_map(|action| Some((Subject::of(&action)?, action))));
    }

    /// The remaining actions: protocol, metadata, transactions, domains and files, each sorted.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.0.values()
    }
}

/// Writes the compaction file of `versions`, and returns its size in bytes.
pub async fn write_compaction(
    snapshot: &Snapshot,
    versions: RangeInclusive<Version>,
) -> Result<u64> {
    snapshot.config().check_writable()?;
    let (first, last) = (*versions.start(), *versions.end());
    if first >= last {
        bail!(InvalidInput, "cannot compact versions {first} to {last}: it takes at least two");
    }
    snapshot.check_published(last).await?;
    let (mut commits, mut net) = (snapshot.commits(versions), NetEffect::default());
    while let Some(commit) = commits.try_next().await? {
        net.apply(commit.actions);
    }
    let encode = move || {
        let mut bytes = Vec::new();
        net.actions().for_each(|action| action.write_line(&mut bytes));
        bytes
    };
    let bytes = snapshot.store().context().cpu(encode).await?;
    if bytes.is_empty() {
        bail!(
            InvalidInput,
            "versions {first} to {last} change nothing, so they need no compaction"
        );
    }
    if !snapshot.is_anchored().await? {
        bail!(Conflict, "the table was reset while versions {first} to {last} were read");
    }
    let size = bytes.len() as u64;
    snapshot.store().put(&compaction_key(first, last), bytes.into()).await?;
    Ok(size)
}
