//! The net effect of a range of commits, which is what a compaction file holds.

use std::collections::{BTreeMap, BTreeSet};

use deltaic_protocol::{Action, FileKey, Result, bail};

use crate::commit::{Wanted, parse_wanted};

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
    let mut actions: Vec<_> = parse_wanted(key, bytes, wanted)?;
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
