//! A version from which a reader can start without any of the log before it.

use async_trait::async_trait;
use deltaic_land::{Landing, NewFiles, Operation, TableLog, Transaction, existing};
use deltaic_log::{Snapshot, write_checkpoint};
use deltaic_protocol::Result;

/// Commits nothing under the name `operation`, and checkpoints that version.
pub(crate) async fn commit_with_checkpoint(
    log: &TableLog,
    operation: &str,
    landing: Landing,
) -> Result<Snapshot> {
    let outcome = landing.run(log, &mut Empty { log, operation }).await?;
    Ok(write_checkpoint(outcome.snapshot()).await?.snapshot)
}

struct Empty<'a> {
    log: &'a TableLog,
    operation: &'a str,
}

#[async_trait]
impl Operation for Empty<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        existing(base, self.log.store())?;
        Ok(Transaction { commits_if_empty: true, ..Transaction::new(self.operation) })
    }
}
