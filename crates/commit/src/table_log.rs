//! A handle on one table's log, which remembers the newest snapshot that it has seen.

use std::fmt;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deltaic_log::{CatalogTail, LOG_DIRECTORY, LoadOptions, Snapshot, commit_key, if_found};
use deltaic_protocol::{Error, ErrorKind, Result, Version, err};
use deltaic_storage::TableStore;

use crate::committer::{Committer, Proposal, StoreCommitter};
use crate::expiry::{is_clear_of_clean_up, may_have_expired};
use crate::fence;

const DEFAULT_CONFLICT_TIMEOUT: Duration = Duration::from_mins(10);

/// A check of the log that began this recently is not repeated: a new one could take as long.
const FRESH_MS: i64 = 2000;

/// Loads a table's snapshots, and knows who decides its commits. Clones are cheap and share what they have seen.
///
/// It stays with the first table that it finds: if another takes that one's place, it fails.
#[derive(Clone)]
pub struct TableLog {
    store: TableStore,
    pub(crate) committer: Arc<dyn Committer>,
    known: Arc<Mutex<Option<Snapshot>>>,
    /// When the last look began that found the known snapshot to be part of the table.
    confirmed_ms: Arc<AtomicI64>,
    conflict_timeout: Duration,
}

impl TableLog {
    /// The log of a table whose store decides between racing commits.
    pub fn new(store: TableStore) -> Self {
        Self::with_committer(store.clone(), Arc::new(StoreCommitter(store)))
    }

    /// The log of a table whose catalog decides.
    pub fn with_committer(store: TableStore, committer: Arc<dyn Committer>) -> Self {
        Self {
            store,
            committer,
            known: Arc::default(),
            confirmed_ms: Arc::new(i64::MIN.into()),
            conflict_timeout: DEFAULT_CONFLICT_TIMEOUT,
        }
    }

    /// Sets how long an operation is run again after conflicts. Zero reports the first.
    pub fn with_conflict_timeout(self, conflict_timeout: Duration) -> Self {
        Self { conflict_timeout, ..self }
    }

    /// The table's files.
    pub fn store(&self) -> &TableStore {
        &self.store
    }

    /// How long an operation that names no time of its own is run again after conflicts.
    pub fn conflict_timeout(&self) -> Duration {
        self.conflict_timeout
    }

    /// The newest snapshot seen so far, without any request.
    pub fn known(&self) -> Option<Snapshot> {
        self.lock().clone()
    }

    /// The newest snapshot. When nothing has been committed since the last call, it lists nothing.
    pub async fn latest(&self) -> Result<Snapshot> {
        self.latest_after(self.known()).await
    }

    /// The newest snapshot, or `None` if there is no table yet.
    pub async fn try_latest(&self) -> Result<Option<Snapshot>> {
        // Asked before the look, since a clone may create the table during it.
        let known = self.known();
        let may_be_missing = known.is_none();
        let latest = self.latest_after(known).await;
        if may_be_missing { if_found(latest) } else { latest.map(Some) }
    }

    async fn latest_after(&self, known: Option<Snapshot>) -> Result<Snapshot> {
        match known {
            Some(known) if self.is_latest(&known).await? => Ok(known),
            known => self.load_after(known.as_ref()).await,
        }
    }

    /// The snapshot of one version.
    pub async fn at(&self, version: Version) -> Result<Snapshot> {
        if let Some(known) = self.known()
            && known.version() == version
        {
            return Ok(known);
        }
        let catalog_tail = self.committer.tail().await?;
        let options = LoadOptions { version: Some(version), catalog_tail };
        Snapshot::load(self.store.clone(), options).await
    }

    /// What the table's catalog, if it has one, says of the log's end.
    pub async fn catalog_tail(&self) -> Result<Option<CatalogTail>> {
        self.committer.tail().await
    }

    async fn is_latest(&self, snapshot: &Snapshot) -> Result<bool> {
        if snapshot.is_catalog_managed() {
            return Ok(false);
        }
        let began_ms = self.store.context().now_ms();
        let next_key = commit_key(snapshot.version() + 1);
        let (next, is_clear) =
            futures::try_join!(self.store.head(&next_key), is_clear_of_clean_up(snapshot))?;
        if is_clear {
            self.confirm(began_ms);
        }
        Ok(next.is_none() && is_clear)
    }

    /// Notes that a look which began at this time found the known snapshot in the table.
    pub(crate) fn confirm(&self, began_ms: i64) {
        self.confirmed_ms.fetch_max(began_ms, Ordering::Relaxed);
    }

    /// Whether the log was checked during the work that began at `since_ms`, and so recently that its
    /// commit needs no other check.
    fn is_confirmed(&self, snapshot: &Snapshot, since_ms: i64) -> bool {
        self.was_just_seen(snapshot)
            && self.confirmed_ms.load(Ordering::Relaxed) >= since_ms
            && self.known().is_some_and(|known| continues(snapshot, &known))
    }

    /// Whether the log was found standing a moment ago, and no clean-up can be near `snapshot`.
    pub fn was_just_seen(&self, snapshot: &Snapshot) -> bool {
        let earliest_ms = self.store.context().now_ms() - FRESH_MS;
        !self.store.is_local()
            && self.confirmed_ms.load(Ordering::Relaxed) >= earliest_ms
            && !may_have_expired(snapshot)
    }

    /// Runs `work`, and beside it the look that a commit on the known snapshot needs.
    pub async fn while_confirming<T>(&self, work: impl Future<Output = T>) -> T {
        let confirm = async {
            let began_ms = self.store.context().now_ms();
            if !self.store.is_local()
                && let Some(known) = self.known()
                && is_clear_of_clean_up(&known).await.unwrap_or(false)
            {
                self.confirm(began_ms);
            }
        };
        futures::join!(work, confirm).0
    }

    /// Runs `work`, and beside it the test of the store that the first commit needs.
    pub async fn while_preparing<T>(&self, work: impl Future<Output = T>) -> T {
        self.store.while_preparing(LOG_DIRECTORY, work).await
    }

    /// A later snapshot, if the next version after `base` is known not to be the one to try.
    /// The work to be committed began at `since_ms`.
    pub async fn newer_than(
        &self,
        base: Option<&Snapshot>,
        since_ms: i64,
    ) -> Result<Option<Snapshot>> {
        let Some(base) = base else { return self.try_latest().await };
        let known =
            self.known().filter(|known| known.version() > base.version() && continues(base, known));
        let newest = known.as_ref().unwrap_or(base);
        if self.is_confirmed(newest, since_ms) || is_clear_of_clean_up(newest).await? {
            return Ok(known);
        }
        self.load_after(Some(newest)).await.map(Some)
    }

    /// Has the table's catalog, if it has one, make a commit that won part of the log itself.
    pub async fn publish(&self, won: &Proposal) -> Result<()> {
        self.committer.publish(won).await
    }

    /// Lists the log for the newest snapshot, which must be of the same table as `older`.
    pub async fn load_after(&self, older: Option<&Snapshot>) -> Result<Snapshot> {
        let began_ms = self.store.context().now_ms();
        let catalog_tail = self.committer.tail().await?;
        let newest = match older {
            Some(older) => older.refresh_with(catalog_tail).await,
            None => {
                let options = LoadOptions { version: None, catalog_tail };
                Snapshot::load(self.store.clone(), options).await
            }
        };
        let newest = match newest {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                Box::pin(fence::look_past(&self.store, error)).await?
            }
            loaded => loaded?,
        };
        if older.is_some_and(|older| !continues(older, &newest)) {
            return Err(self.replaced());
        }
        self.remember(&newest);
        self.confirm(began_ms);
        Ok(newest)
    }

    /// The error for finding another table in this one's place.
    pub fn replaced(&self) -> Error {
        err!(
            Conflict,
            "the table {} was reset or replaced after it was opened, and nothing was committed; \
             open it again to use the new table",
            self.store
        )
    }

    /// Goes on from `snapshot`, unless a newer one is known.
    pub fn remember(&self, snapshot: &Snapshot) {
        let mut known = self.lock();
        if known.as_ref().is_none_or(|known| continues(known, snapshot)) {
            *known = Some(snapshot.clone());
        }
    }

    /// Goes on from the first version of the table that has taken this one's place.
    pub(crate) fn start_over(&self, first: &Snapshot) {
        *self.lock() = Some(first.clone());
    }

    fn lock(&self) -> MutexGuard<'_, Option<Snapshot>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether `newer` is `older` or a later version of the same table.
fn continues(older: &Snapshot, newer: &Snapshot) -> bool {
    newer.version() >= older.version() && newer.table_id() == older.table_id()
}

impl fmt::Debug for TableLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TableLog({})", self.store)
    }
}
