//! What append, overwrite, merge, optimize, restore and alter have in common.

use async_trait::async_trait;
use deltaic_commit::Transaction;
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, Result, bail};
use deltaic_storage::TableStore;

use crate::files::NewFiles;

/// A change to a table. It commits nothing, repeats nothing and deletes nothing.
#[async_trait]
pub trait Operation: Send {
    /// Does the work on `base`, which is `None` if there is no table, and notes in `files` each
    /// file that it stores. A transaction with no actions means that there is nothing to do.
    ///
    /// Every call starts afresh, but may name the files of an earlier one again.
    async fn stage(&mut self, base: Option<&Snapshot>, files: &mut NewFiles)
    -> Result<Transaction>;

    /// Says what becomes of the staged transaction, now that other commits conflict with it.
    async fn rebase(
        &mut self,
        _overtaken: &Overtaken<'_>,
        _files: &mut NewFiles,
    ) -> Result<Rebase> {
        Ok(Rebase::Redo)
    }

    /// Whether a table that it creates has the data files that are in the folder already.
    fn adopts_files(&self) -> bool {
        false
    }
}

/// The snapshot for an operation that needs a table, which deltaic must be able to write.
pub fn existing<'a>(base: Option<&'a Snapshot>, store: &TableStore) -> Result<&'a Snapshot> {
    let Some(base) = base else {
        bail!(NotFound, "there is no Delta table at {store}: it has no _delta_log with commits");
    };
    base.config().check_writable()?;
    Ok(base)
}

/// A transaction that other writers' commits conflict with.
#[derive(Clone, Copy, Debug)]
pub struct Overtaken<'a> {
    /// The newest version.
    pub snapshot: &'a Snapshot,
    /// What the operation gave last.
    pub transaction: &'a Transaction,
    /// If the winners did nothing worse than add files whose rows may matter: those files.
    pub added: Option<&'a [Add]>,
}

/// How an operation goes on after a conflict.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is only ever returned")]
pub enum Rebase {
    /// With this transaction, which holds on the newest version: the old one, perhaps extended.
    Keep(Transaction),
    /// By being staged again.
    Redo,
    /// Not at all: the conflict is the caller's error.
    Stop,
}

/// A transaction that was made elsewhere, and so cannot be made again.
#[derive(Clone, Debug)]
pub struct Fixed(pub Transaction);

#[async_trait]
impl Operation for Fixed {
    async fn stage(&mut self, _: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        Ok(self.0.clone())
    }

    async fn rebase(&mut self, _: &Overtaken<'_>, _: &mut NewFiles) -> Result<Rebase> {
        Ok(Rebase::Stop)
    }
}
