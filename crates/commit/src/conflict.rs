//! Whether a transaction still holds after the commits that won since its snapshot.
//!
//! These are Spark's rules, except that statistics may prove a new file irrelevant.

use std::collections::{BTreeMap, HashSet};

use deltaic_log::{Commit, PURGE_FENCE, Snapshot};
use deltaic_protocol::{Action, Add, Error, FileId, FileKey, Result, domains, err};
use deltaic_stats::Pruner;
use futures::TryStreamExt;

use crate::transaction::Transaction;

/// Why a transaction does not hold as it is.
#[derive(Debug)]
pub struct Conflict {
    /// The error for the caller, if nothing can be done about it.
    pub error: Error,
    /// If the winners did nothing worse than add files whose rows may matter: those still live.
    pub added: Option<Vec<Add>>,
}

/// What the commits that won since a transaction's snapshot mean for it.
#[derive(Debug, Default)]
pub struct Winners {
    /// The files that they added and whose rows may matter.
    added: BTreeMap<FileKey, AddedFile>,
}

#[derive(Debug)]
struct AddedFile {
    add: Add,
    /// `None` if `WriteSerializable` lets the transaction count as having come before this file.
    conflict: Option<Error>,
}

impl Winners {
    /// Checks `transaction` against the commits after `parent`, up to `newest`.
    ///
    /// A conflict covers everything since the last one, or since the transaction's snapshot.
    pub async fn check(
        &mut self,
        transaction: &Transaction,
        parent: Option<&Snapshot>,
        newest: &Snapshot,
    ) -> Result<Option<Conflict>> {
        let broken = match parent {
            Some(parent) => self.read(&Claims::of(transaction, parent), newest).await?,
            None => Some(err!(
                Conflict,
                "another writer created the table {} first; nothing was committed",
                newest.store()
            )),
        };
        if let Some(error) = broken {
            self.added.clear();
            return Ok(Some(Conflict { error, added: None }));
        }
        let Some(error) = self.added.values().find_map(|file| file.conflict.clone()) else {
            return Ok(None);
        };
        // Blind appends are among them, since a later winner may have moved some of their rows.
        let added = std::mem::take(&mut self.added).into_values().map(|file| file.add).collect();
        Ok(Some(Conflict { error, added: Some(added) }))
    }

    /// Notes the added files, and returns the first conflict of any other kind.
    async fn read(&mut self, claims: &Claims<'_>, newest: &Snapshot) -> Result<Option<Error>> {
        let parent = claims.parent;
        if newest.version() == parent.version() || claims.hold_without_reading_winners(newest) {
            return Ok(None);
        }
        let mut winners = newest.commits(parent.version() + 1..=newest.version());
        loop {
            match winners.try_next().await {
                Ok(Some(winner)) => {
                    if let Some(reason) = self.broken_by(claims, &winner) {
                        return Ok(Some(claims.conflict(&winner, &reason)));
                    }
                    self.note_files(claims, &winner)?;
                }
                Ok(None) => return Ok(None),
                Err(error) if !parent.is_anchored().await? => {
                    return Ok(Some(err!(
                        Conflict,
                        "the log was cleaned up past version {}, which the operation had read \
                         ({error}); nothing was committed, so run it again",
                        parent.version()
                    )));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn broken_by(&self, claims: &Claims<'_>, winner: &Commit) -> Option<String> {
        let config = claims.parent.config();
        let was_read = |key: &FileKey| {
            let reads = &claims.transaction.reads;
            reads.files.contains(key) || (reads.whole_table && !self.added.contains_key(key))
        };
        winner.actions.iter().find_map(|action| match &*action {
            Action::Protocol(protocol) if protocol != config.protocol() => {
                Some("changed the protocol".into())
            }
            Action::Metadata(metadata) if metadata != config.metadata() => {
                Some("changed the schema or the properties".into())
            }
            Action::Txn(txn) if claims.writer_ids.contains(&&*txn.app_id) => {
                Some(format!("has the same writer id `{}`", txn.app_id))
            }
            Action::Txn(txn)
                if txn.app_id == PURGE_FENCE && claims.transaction.reads.whole_table =>
            {
                Some("erased the earlier versions".into())
            }
            Action::DomainMetadata(domain) if claims.domains.contains(&&*domain.domain) => {
                Some(format!("also wrote the metadata domain `{}`", domain.domain))
            }
            Action::Remove(remove) if claims.removed.contains(&remove.id()) => {
                Some(format!("also removed the file {}", remove.path))
            }
            Action::Remove(remove) if was_read(&remove.key()) => {
                Some(format!("removed the file {} after it was read", remove.path))
            }
            Action::Add(add) if claims.has_seen(add) => {
                Some(format!("added the file {} again after it was read", add.path))
            }
            _ => None,
        })
    }

    fn note_files(&mut self, claims: &Claims<'_>, winner: &Commit) -> Result<()> {
        let is_blind = winner.info().and_then(|info| info.get("isBlindAppend")?.as_bool());
        let is_harmless = claims.yields_to_blind_appends && is_blind == Some(true);
        for action in winner.actions.files() {
            if let Action::Remove(remove) = &*action {
                self.added.remove(&remove.key());
            }
        }
        for action in winner.actions.without_removes() {
            if let Action::Add(add) = &*action
                && claims.may_match(add)?
            {
                let reason = format!("added the file {}, whose rows may match", add.path);
                let conflict = (!is_harmless).then(|| claims.conflict(winner, &reason));
                self.added.insert(add.key(), AddedFile { add: add.clone(), conflict });
            }
        }
        Ok(())
    }
}

/// What a transaction needs other writers to have left alone.
struct Claims<'a> {
    transaction: &'a Transaction,
    parent: &'a Snapshot,
    removed: HashSet<FileId>,
    domains: Vec<&'a str>,
    writer_ids: Vec<&'a str>,
    relevant_files: RelevantFiles,
    yields_to_blind_appends: bool,
}

/// Which new files a transaction would have had to read.
enum RelevantFiles {
    None,
    Matching(Vec<Pruner>),
    All,
}

impl<'a> Claims<'a> {
    fn of(transaction: &'a Transaction, parent: &'a Snapshot) -> Self {
        let mut claims = Self {
            transaction,
            parent,
            removed: HashSet::new(),
            domains: Vec::new(),
            writer_ids: transaction.epochs.iter().map(|epoch| &*epoch.writer_id).collect(),
            relevant_files: RelevantFiles::of(transaction, parent),
            yields_to_blind_appends: transaction.is_write_serializable(parent.config()),
        };
        for action in transaction.actions.files() {
            if let Action::Remove(remove) = &*action {
                claims.removed.insert(remove.id());
            }
        }
        for action in &transaction.actions.header {
            match action {
                Action::Txn(txn) => claims.writer_ids.push(&txn.app_id),
                Action::DomainMetadata(domain) if domain.domain != domains::ROW_TRACKING => {
                    claims.domains.push(&domain.domain);
                }
                _ => {}
            }
        }
        claims
    }

    /// The two snapshots alone show that a blind append holds, however many commits lie between.
    fn hold_without_reading_winners(&self, newest: &Snapshot) -> bool {
        let parent = self.parent;
        self.transaction.is_blind_append()
            && parent.config() == newest.config()
            && self.writer_ids.iter().all(|id| parent.txn(id) == newest.txn(id))
            && self.domains.iter().all(|name| parent.domain(name) == newest.domain(name))
    }

    /// A live file can be added again with new details, and its rows are then not new.
    fn has_seen(&self, add: &Add) -> bool {
        !matches!(self.relevant_files, RelevantFiles::None)
            && (self.removed.contains(&add.id())
                || self.transaction.reads.files.contains(&add.key()))
    }

    fn may_match(&self, add: &Add) -> Result<bool> {
        let pruners = match &self.relevant_files {
            RelevantFiles::None => return Ok(false),
            RelevantFiles::All => return Ok(true),
            RelevantFiles::Matching(pruners) => pruners,
        };
        for pruner in pruners {
            if pruner.keep_file(add)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn conflict(&self, winner: &Commit, reason: &str) -> Error {
        let operation = winner.info().and_then(|info| info.operation());
        err!(
            Conflict,
            "{} conflicts with version {} ({}) of {}, which {reason}; nothing was committed, so \
             run it again",
            self.transaction.operation,
            winner.version,
            operation.unwrap_or("no operation given"),
            self.parent.store()
        )
    }
}

impl RelevantFiles {
    fn of(transaction: &Transaction, parent: &Snapshot) -> Self {
        let reads = &transaction.reads;
        if transaction.only_moves_data() || (!reads.whole_table && reads.predicates.is_empty()) {
            return Self::None;
        }
        if reads.whole_table {
            return Self::All;
        }
        let pruner = |predicate| Pruner::new(predicate, parent.config());
        match reads.predicates.iter().map(pruner).collect() {
            Ok(pruners) => Self::Matching(pruners),
            // A predicate on a column that this transaction adds cannot rule out any file.
            Err(_) => Self::All,
        }
    }
}
