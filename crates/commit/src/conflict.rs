//! Whether a transaction still holds after the commits that won since its snapshot.
//!
//! These are Spark's serializable rules, except that statistics may prove a new file irrelevant.

use std::collections::HashSet;

use deltaic_log::{Commit, Snapshot};
use deltaic_protocol::{Action, Add, FileKey, Result, bail, domains};
use deltaic_stats::Pruner;
use futures::TryStreamExt;

use crate::{PLAN_PARAMETER, Transaction, plan_of};

/// Fails with `Conflict` if any commit after `parent`, up to `newest`, invalidates the transaction.
pub(crate) async fn check(
    transaction: &Transaction,
    parent: Option<&Snapshot>,
    newest: &Snapshot,
) -> Result<()> {
    let Some(parent) = parent else {
        bail!(
            Conflict,
            "another writer created the table {} first; nothing was committed",
            newest.store()
        );
    };
    let claims = Claims::of(transaction, parent);
    if newest.version() == parent.version() || claims.hold_by_headers(parent, newest) {
        return Ok(());
    }
    let mut winners = newest.commits(parent.version() + 1..=newest.version());
    loop {
        let winner = match winners.try_next().await {
            Ok(Some(winner)) => winner,
            Ok(None) => return Ok(()),
            Err(error) if !parent.is_anchored().await? => bail!(
                Conflict,
                "the log was cleaned up past version {}, which the operation had read ({error}); \
                 nothing was committed, so run it again",
                parent.version()
            ),
            Err(error) => return Err(error),
        };
        if let Some(reason) = claims.broken_by(&winner)? {
            let operation =
                winner.info().and_then(|info| info.operation()).unwrap_or("no operation given");
            bail!(
                Conflict,
                "{} conflicts with version {} ({operation}) of {}, which {reason}; nothing was \
                 committed, so run it again",
                transaction.operation,
                winner.version,
                newest.store()
            );
        }
    }
}

/// What a transaction needs other writers to have left alone.
struct Claims<'a> {
    transaction: &'a Transaction,
    parent: &'a Snapshot,
    removed: HashSet<FileKey>,
    domains: Vec<&'a str>,
    /// `None` if new files are of no concern.
    pruners: Option<Vec<Pruner>>,
}

impl<'a> Claims<'a> {
    fn of(transaction: &'a Transaction, parent: &'a Snapshot) -> Self {
        let (mut removed, mut domains) = (HashSet::new(), Vec::new());
        for action in &transaction.actions {
            match action {
                Action::Remove(remove) => drop(removed.insert(remove.key())),
                Action::DomainMetadata(d) if d.domain != domains::ROW_TRACKING => {
                    domains.push(&*d.domain)
                }
                _ => {}
            }
        }
        let reads = &transaction.reads;
        let minds_new_files =
            (reads.whole_table || !reads.predicates.is_empty()) && !transaction.only_moves_data();
        let pruners = minds_new_files.then(|| {
            // A predicate on a column that this transaction adds cannot rule out any file.
            let pruners =
                reads.predicates.iter().map(|predicate| Pruner::new(predicate, parent.config()));
            pruners
                .collect::<Result<Vec<_>>>()
                .ok()
                .filter(|_| !reads.whole_table)
                .unwrap_or_default()
        });
        Self { transaction, parent, removed, domains, pruners }
    }

    /// A blind append needs no winner read, however many there were.
    fn hold_by_headers(&self, parent: &Snapshot, newest: &Snapshot) -> bool {
        let writer_id = self.transaction.epoch.as_ref().map(|epoch| epoch.writer_id.as_str());
        self.transaction.is_blind_append()
            && self.plan().is_none()
            && parent.config() == newest.config()
            && writer_id.is_none_or(|id| parent.txn(id) == newest.txn(id))
            && self.domains.iter().all(|name| parent.domain(name) == newest.domain(name))
    }

    fn plan(&self) -> Option<&str> {
        self.transaction.parameters.get(PLAN_PARAMETER).map(String::as_str)
    }

    fn broken_by(&self, winner: &Commit) -> Result<Option<String>> {
        if self.plan().is_some_and(|plan| plan_of(winner) == Some(plan)) {
            return Ok(Some("committed the same plan".into()));
        }
        let (config, reads) = (self.parent.config(), &self.transaction.reads);
        let writer_id = self.transaction.epoch.as_ref().map(|epoch| &epoch.writer_id);
        for action in &winner.actions {
            return Ok(Some(match action {
                Action::Protocol(protocol) if protocol != config.protocol() => {
                    "changed the protocol".into()
                }
                Action::Metadata(metadata) if metadata != config.metadata() => {
                    "changed the schema or the properties".into()
                }
                Action::Txn(txn) if Some(&txn.app_id) == writer_id => {
                    format!("has the same writer id `{}`", txn.app_id)
                }
                Action::DomainMetadata(d) if self.domains.contains(&&*d.domain) => {
                    format!("also wrote the metadata domain `{}`", d.domain)
                }
                Action::Remove(remove) if self.removed.contains(&remove.key()) => {
                    format!("also removed the file {}", remove.path)
                }
                Action::Remove(remove)
                    if reads.whole_table || reads.files.contains(&remove.key()) =>
                {
                    format!("removed the file {} after it was read", remove.path)
                }
                Action::Add(add) if self.may_match(add)? => {
                    format!("added the file {}, whose rows may match", add.path)
                }
                _ => continue,
            }));
        }
        Ok(None)
    }

    fn may_match(&self, add: &Add) -> Result<bool> {
        let Some(pruners) = &self.pruners else { return Ok(false) };
        for pruner in pruners {
            if pruner.keep_file(add)? {
                return Ok(true);
            }
        }
        Ok(pruners.is_empty())
    }
}
