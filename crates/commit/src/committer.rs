//! The one step of a commit that a catalog can take over.

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_log::{CatalogTail, Commit, commit_key};
use deltaic_protocol::Result;
use deltaic_storage::TableStore;

/// A commit that asks to become its version.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// Its version, time and actions.
    pub commit: Commit,
    /// Its `commitInfo.txnId`, a UUID.
    pub txn_id: String,
}

impl Proposal {
    /// The commit file.
    pub fn bytes(&self) -> Bytes {
        self.commit.actions.lines().collect::<Vec<_>>().concat().into()
    }
}

/// Decides which commit gets a version.
#[async_trait]
pub trait Committer: Send + Sync {
    /// The catalog's word on the log's end, or `None` where the store alone decides.
    async fn tail(&self) -> Result<Option<CatalogTail>>;

    /// Asks for the version, and gives the raw answer.
    ///
    /// After `false` or an error the version is read back, and if it is still free the same proposal
    /// is sent again. Errors of kind `Storage`, `Transport` and `CommitUnknown`, and those with a
    /// status of 408, 429 or 5xx, are taken to leave the outcome open; others to have had no effect.
    async fn put(&self, proposal: &Proposal) -> Result<bool>;

    /// Runs after a proposal has won, before checksums and checkpoints. An error is only a warning.
    async fn publish(&self, _won: &Proposal) -> Result<()> {
        Ok(())
    }
}

/// Commits by the store's conditional put.
pub(crate) struct StoreCommitter(pub TableStore);

#[async_trait]
impl Committer for StoreCommitter {
    async fn tail(&self) -> Result<Option<CatalogTail>> {
        Ok(None)
    }

    async fn put(&self, proposal: &Proposal) -> Result<bool> {
        let Commit { version, actions, .. } = &proposal.commit;
        self.0.put_chunks_if_absent(&commit_key(*version), actions.lines().map(Bytes::from)).await
    }
}
