//! Log compaction files: the net effect of a range of commits, which readers take in their place.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use deltaic_protocol::{Action, FileKey, Result, Version, bail};
use futures::TryStreamExt;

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

/// The actions that a sequence of commits leaves, removals included.
#[derive(Default)]
pub struct NetEffect(BTreeMap<Subject, Action>);

impl NetEffect {
    /// Applies the next action, and returns the one that it replaces.
    pub fn apply(&mut self, action: Action) -> Option<Action> {
        let subject = match &action {
            Action::Protocol(_) => Subject::Protocol,
            Action::Metadata(_) => Subject::Metadata,
            Action::Txn(txn) => Subject::Txn(txn.app_id.clone()),
            Action::DomainMetadata(domain) => Subject::Domain(domain.domain.clone()),
            Action::Add(add) => Subject::File(add.key()),
            Action::Remove(remove) => Subject::File(remove.key()),
            _ => return None,
        };
        self.0.insert(subject, action)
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
        commit.actions.into_iter().for_each(|action| drop(net.apply(action)));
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
