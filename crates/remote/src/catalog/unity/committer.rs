//! Commits to a catalog-managed table: stage a file, have it ratified, publish it.

use std::future::ready;
use std::sync::Arc;

use async_trait::async_trait;
use deltaic_commit::{Committer, Proposal};
use deltaic_log::{
    CatalogTail, LoadOptions, RatifiedCommit, STAGED_DIRECTORY, Snapshot, commit_key,
};
use deltaic_protocol::{Action, Metadata, Result, Version, bail, err};
use deltaic_storage::TableStore;
use deltaic_storage::http::{Failure, Retry};
use serde_json::json;

use super::client::Client;
use super::updates;

/// Words by which a catalog says that it takes no more commits until some are published.
const BACKLOG_FULL: [&str; 3] = ["ResourceExhausted", "RESOURCE_EXHAUSTED", "backfill"];

pub(super) struct UnityCommitter {
    pub client: Arc<Client>,
    pub table_id: String,
    pub store: TableStore,
}

impl UnityCommitter {
    async fn ratified(&self) -> Result<CatalogTail> {
        let state = self.client.log_state().await?;
        if !state.metadata.table_uuid.eq_ignore_ascii_case(&self.table_id) {
            bail!(NotFound, "the table was dropped, and another now has its name; open it again");
        }
        let mut commits = Vec::new();
        for commit in state.commits.unwrap_or_default() {
            commits.push(RatifiedCommit {
                version: commit.version,
                key: format!("{STAGED_DIRECTORY}/{}", commit.file_name),
                size: commit.file_size,
                timestamp_ms: commit.timestamp,
            });
        }
        commits.sort_unstable_by_key(|commit| commit.version);
        let latest = state.latest_table_version.unwrap_or(0).max(0) as Version;
        Ok(CatalogTail { latest: latest.max(commits.last().map_or(0, |c| c.version)), commits })
    }

    /// The metadata that `proposal` replaces, if it replaces any.
    async fn replaced_metadata(&self, proposal: &Proposal) -> Result<Option<Metadata>> {
        let header = &proposal.commit.actions.header;
        if !header.iter().any(|action| matches!(action, Action::Metadata(_))) {
            return Ok(None);
        }
        let version = Some(proposal.commit.version.saturating_sub(1));
        let options = LoadOptions { version, catalog_tail: Some(self.ratified().await?) };
        Ok(Some(Snapshot::load(self.store.clone(), options).await?.config().metadata().clone()))
    }

    /// Publishes the ratified commits up to `last` in order, other writers' too.
    async fn publish_up_to(&self, last: Version, ours: Option<&Proposal>) -> Result<()> {
        let mut published = None;
        for commit in self.ratified().await?.commits.iter().filter(|c| c.version <= last) {
            let key = commit_key(commit.version);
            let bytes = match ours.filter(|ours| ours.commit.version == commit.version) {
                Some(ours) => ours.bytes(),
                None => self.store.get(&commit.key).await?,
            };
            if !self.store.put_if_absent(&key, bytes.clone()).await? {
                // The catalog is about to forget this commit, so "exists" is not taken on trust.
                let existing = self.store.head(&key).await?;
                if existing.is_none_or(|file| file.size != bytes.len() as u64) {
                    self.store.put(&key, bytes).await?;
                }
            }
            published = Some(commit.version);
        }
        let Some(version) = published else { return Ok(()) };
        let update = json!({
            "action": "set-latest-backfilled-version",
            "latest-published-version": version,
        });
        // The commit has been made, and must not wait for this.
        let no_retry = |failure: Failure| ready(Failure::new(failure.error, Retry::Never));
        if let Err(error) = self.client.update(&self.table_id, &[update], no_retry).await {
            tracing::debug!("the next commit will report version {version} as published: {error}");
        }
        Ok(())
    }

    /// Whether a refused commit may be sent again, after doing what that takes.
    async fn judge(&self, failure: Failure) -> Failure {
        let says = |text: &str| failure.error.body().is_some_and(|body| body.contains(text));
        let cleared = match failure.error.status() {
            // Either another table has the name now, or the wait for the table's lock ran out.
            Some(409) if says("UpdateRequirement") => self.ratified().await.map(drop),
            Some(429) if BACKLOG_FULL.into_iter().any(says) => {
                self.publish_up_to(Version::MAX, None).await
            }
            Some(429) => Ok(()),
            _ => return failure,
        };
        match cleared {
            Ok(()) => {
                // The status is dropped: with it, this would pass for a lost race or an open outcome.
                let error = err!(Request, "the catalog is too busy to commit: {}", failure.error);
                Failure { asked_wait: failure.asked_wait, ..Failure::turned_away(error) }
            }
            Err(error) => Failure::new(error, Retry::Never),
        }
    }
}

#[async_trait]
impl Committer for UnityCommitter {
    async fn tail(&self) -> Result<Option<CatalogTail>> {
        self.ratified().await.map(Some)
    }

    async fn put(&self, proposal: &Proposal) -> Result<bool> {
        let commit = &proposal.commit;
        let name = format!("{:020}.{}.json", commit.version, proposal.txn_id);
        let mut updates = updates::of(commit, self.replaced_metadata(proposal).await?.as_ref())?;
        updates.push(json!({
            "action": "add-commit",
            "commit": {
                "version": commit.version,
                "timestamp": commit.timestamp_ms,
                "file-name": name,
                "file-size": commit.size(),
                "file-modification-timestamp": self.store.context().now_ms(),
            },
        }));
        self.store.put(&format!("{STAGED_DIRECTORY}/{name}"), proposal.bytes()).await?;
        match self.client.update(&self.table_id, &updates, |failure| self.judge(failure)).await {
            Ok(()) => Ok(true),
            Err(error) if error.status() == Some(409) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn publish(&self, won: &Proposal) -> Result<()> {
        self.publish_up_to(won.commit.version, Some(won)).await
    }
}
