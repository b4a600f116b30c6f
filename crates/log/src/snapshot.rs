//! One version of a table.

use std::fmt;
use std::sync::Arc;

use deltaic_protocol::{DomainMetadata, Feature, Result, TableConfig, Txn, Version, bail};
use deltaic_storage::{FileMeta, TableStore};

use crate::checksum::Totals;
use crate::commit::{Commit, Content, if_found};
use crate::header::{Header, HeaderFold};
use crate::index::Index;
use crate::listing::CatalogTail;
use crate::name::commit_key;
use crate::retired::Retired;

/// The application id whose version is [`Snapshot::purged_until_ms`].
pub const PURGE_FENCE: &str = "deltaic#purge";

/// A commit of up to this size is recognised by its bytes, a larger one by its size.
const MAX_COMPARED_BYTES: u64 = 256 << 10;

/// The state of a table at one version: a header in memory, and files that are read on demand.
///
/// It never changes, and is cheap to clone.
#[derive(Clone)]
pub struct Snapshot(pub(crate) Arc<SnapshotData>);

#[derive(Clone)]
pub(crate) struct SnapshotData {
    pub store: TableStore,
    pub version: Version,
    /// The time of the version's log file.
    pub file_time_ms: i64,
    pub header: Header,
    pub index: Index,
    pub anchor: Anchor,
    pub catalog: Option<Arc<CatalogTail>>,
    pub retired: Retired,
    pub has_strays: bool,
    /// No log clean-up with an earlier cut-off has anything to delete.
    pub clean_before_ms: Option<i64>,
}

/// The log file that a snapshot's version came from.
#[derive(Clone)]
pub(crate) enum Anchor {
    Listed(FileMeta),
    Committed(Content),
}

impl Snapshot {
    /// The snapshot that a table's first commit makes, without any request.
    pub fn first(store: TableStore, commit: &Commit) -> Result<Self> {
        if commit.version != 0 {
            bail!(Internal, "commit {} cannot begin a table", commit.version);
        }
        let mut header = HeaderFold::default();
        header.totals = Some(Totals::default());
        header.apply(&commit.actions);
        Ok(Self(Arc::new(SnapshotData {
            store,
            version: 0,
            file_time_ms: commit.timestamp_ms,
            header: header.finish(0)?,
            index: Index::default().with_commit(commit),
            anchor: Anchor::Committed(commit.content),
            catalog: None,
            retired: Retired::default(),
            has_strays: false,
            clean_before_ms: Some(commit.timestamp_ms),
        })))
    }

    /// The snapshot after the next commit. It makes no request and costs only that commit's size.
    pub fn advance(&self, commit: &Commit) -> Result<Self> {
        if commit.version != self.version() + 1 {
            bail!(Internal, "commit {} does not follow version {}", commit.version, self.version());
        }
        let mut header = HeaderFold::from_header(self.header());
        header.apply(&commit.actions);
        Ok(Self(Arc::new(SnapshotData {
            version: commit.version,
            file_time_ms: commit.timestamp_ms,
            header: header.finish(commit.version)?,
            index: self.0.index.with_commit(commit),
            anchor: Anchor::Committed(commit.content),
            has_strays: false,
            ..SnapshotData::clone(&self.0)
        })))
    }

    /// Its version.
    pub fn version(&self) -> Version {
        self.0.version
    }

    /// The id that the table has for as long as it is not replaced.
    pub fn table_id(&self) -> &str {
        &self.config().metadata().id
    }

    /// Its protocol and metadata.
    pub fn config(&self) -> &Arc<TableConfig> {
        &self.0.header.config
    }

    /// Where the table is stored.
    pub fn store(&self) -> &TableStore {
        &self.0.store
    }

    /// When it was committed, in milliseconds since the epoch.
    pub fn timestamp(&self) -> i64 {
        self.in_commit_timestamp().unwrap_or(self.0.file_time_ms)
    }

    /// The time that its commit states, on a table with in-commit timestamps.
    pub fn in_commit_timestamp(&self) -> Option<i64> {
        self.0.header.in_commit_timestamp
    }

    /// The last purge has erased, or is erasing, every unused file of this time or before.
    pub fn purged_until_ms(&self) -> Option<i64> {
        self.txn(PURGE_FENCE).map(|txn| txn.version)
    }

    /// The newest transaction of an application, unless the table's retention has expired it.
    pub fn txn(&self, app_id: &str) -> Option<&Txn> {
        self.0.header.txns.get(app_id).filter(|txn| !self.has_expired(txn))
    }

    /// The newest unexpired transaction of each application, by id.
    pub fn txns(&self) -> impl Iterator<Item = &Txn> {
        self.0.header.txns.values().filter(|txn| !self.has_expired(txn))
    }

    /// When in doubt a transaction is kept: forgetting one lets a batch land twice.
    fn has_expired(&self, txn: &Txn) -> bool {
        let retention = self.config().properties().transaction_retention().ok().flatten();
        match (retention, txn.last_updated) {
            (Some(retention), Some(updated_ms)) => updated_ms <= self.ms_ago(retention),
            _ => false,
        }
    }

    /// The live metadata of a domain.
    pub fn domain(&self, name: &str) -> Option<&DomainMetadata> {
        self.0.header.domains.get(name)
    }

    /// Every live domain, by name.
    pub fn domains(&self) -> impl Iterator<Item = &DomainMetadata> {
        self.0.header.domains.values()
    }

    /// The number and size of its files, where they are known without reading the index.
    pub fn totals(&self) -> Option<Totals> {
        self.0.header.totals
    }

    /// The version of the checkpoint that its files are read from.
    pub fn checkpoint_version(&self) -> Option<Version> {
        self.0.index.checkpoint().map(|reader| reader.checkpoint().version)
    }

    /// Whether the log file that this version came from is still there and the same, in one
    /// request. It is not once the table was reset or the log cleaned past it.
    pub async fn is_anchored(&self) -> Result<bool> {
        let store = self.store();
        match &self.0.anchor {
            // The catalog knows the table by its id, and the commit may not be published yet.
            _ if self.is_catalog_managed() => Ok(true),
            Anchor::Listed(listed) => {
                let found = store.head(&listed.key).await?;
                Ok(found.is_some_and(|found| listed.is_same_object(&found)))
            }
            Anchor::Committed(content) if content.size > MAX_COMPARED_BYTES => {
                let found = store.head(&commit_key(self.version())).await?;
                Ok(found.is_some_and(|found| found.size == content.size))
            }
            Anchor::Committed(content) => {
                let found = if_found(store.get(&commit_key(self.version())).await)?;
                Ok(found.is_some_and(|bytes| Content::of(&bytes) == *content))
            }
        }
    }

    /// Whether the listing that it came from held files of a table that a reset has replaced.
    /// [`find_strays`](crate::find_strays) names them.
    pub fn has_strays(&self) -> bool {
        self.0.has_strays
    }

    /// Whether a catalog, and not the store, decides which commits belong to the table.
    pub fn is_catalog_managed(&self) -> bool {
        self.config().supports(Feature::CatalogManaged)
    }

    /// What the catalog said of the log's end when this snapshot was last loaded or refreshed.
    pub fn catalog_tail(&self) -> Option<&CatalogTail> {
        self.0.catalog.as_deref()
    }

    /// Checkpoints and compaction files may cover only commits that are in `_delta_log` itself.
    pub(crate) async fn check_published(&self, version: Version) -> Result<()> {
        if self.is_catalog_managed() && self.store().head(&commit_key(version)).await?.is_none() {
            bail!(Conflict, "the catalog has not published version {version} yet; try again later");
        }
        Ok(())
    }

    pub(crate) fn header(&self) -> &Header {
        &self.0.header
    }

    pub(crate) fn ms_ago(&self, duration: std::time::Duration) -> i64 {
        let duration = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        self.store().context().now_ms().saturating_sub(duration)
    }

    /// The same version, with something more known about it.
    pub(crate) fn with(&self, change: impl FnOnce(&mut SnapshotData)) -> Self {
        let mut state = SnapshotData::clone(&self.0);
        change(&mut state);
        Self(Arc::new(state))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({} at version {})", self.store().url(), self.version())
    }
}
