//! A handle on a table, and the ways to get one.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use deltaic_commit::TableLog;
use deltaic_protocol::bail;
use deltaic_storage::TableStore;
use object_store::ObjectStore;

use crate::{Context, Result, Snapshot, StorageOptions, Version};

/// A Delta table. Clones are cheap, share what they have read, and work from any thread.
///
/// Each operation starts from the newest version. A handle stays with the table that it first saw:
/// if someone else resets that table, it fails rather than write into the new one.
#[derive(Clone)]
pub struct Table {
    log: TableLog,
}

impl Table {
    /// Opens the table at a path or URL, with storage options from the environment.
    ///
    /// # Errors
    /// `NotFound` if there is none, and `Unsupported` if it has a feature that deltaic cannot read.
    pub async fn open(location: impl Into<String>) -> Result<Self> {
        Self::at(location).open().await
    }

    /// Like [`open`](Self::open), but the table need not exist yet: the first write creates it.
    pub async fn connect(location: impl Into<String>) -> Result<Self> {
        Self::at(location).connect().await
    }

    /// Starts on a table that needs options.
    ///
    /// ```no_run
    /// # async fn example() -> deltaic::Result<()> {
    /// let table = deltaic::Table::at("s3://bucket/sales")
    ///     .option("aws_region", "eu-west-1")
    ///     .open()
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub fn at(location: impl Into<String>) -> TableBuilder {
        TableBuilder {
            location: location.into(),
            options: StorageOptions::new(),
            store: None,
            context: None,
            conflict_timeout: None,
        }
    }

    /// The URL of the table's root.
    pub fn url(&self) -> &str {
        self.log.store().url().as_str()
    }

    /// The threads and memory budget that its operations use.
    pub fn context(&self) -> &Context {
        self.log.store().context()
    }

    /// Whether the table has been created.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.log.try_latest().await?.is_some())
    }

    /// The newest version's number.
    pub async fn version(&self) -> Result<Version> {
        Ok(self.log.latest().await?.version())
    }

    /// The table as it is now. Only commits that this handle has not seen are read.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.log.latest().await.map(Snapshot::newest)
    }

    /// The table as it was at `version`.
    pub async fn snapshot_at(&self, version: Version) -> Result<Snapshot> {
        self.log.at(version).await.map(Snapshot::new)
    }

    /// The table as it was at a time, in milliseconds since the Unix epoch.
    ///
    /// # Errors
    /// If the time is before the oldest version that the log still has.
    pub async fn snapshot_as_of(&self, timestamp_ms: i64) -> Result<Snapshot> {
        let version = self.log.latest().await?.version_at(timestamp_ms).await?;
        self.snapshot_at(version).await
    }

    /// The first version that was committed at or after a time, in milliseconds since the Unix
    /// epoch. If there is none yet, it is the next one.
    ///
    /// # Errors
    /// If the log no longer has the versions of that time.
    pub async fn first_version_since(&self, timestamp_ms: i64) -> Result<Version> {
        let newest = self.log.latest().await?;
        match newest.version_at(timestamp_ms.saturating_sub(1)).await {
            Ok(before) => Ok(before + 1),
            Err(error) if error.kind() != crate::ErrorKind::NotFound => Err(error),
            Err(_) if *newest.versions().await?.start() == 0 => Ok(0),
            Err(cleaned_up) => Err(cleaned_up),
        }
    }

    /// The last epoch that a writer committed, from which it should go on.
    ///
    /// `None` if it has committed none, or the table does not exist yet.
    pub async fn last_epoch(&self, writer_id: &str) -> Result<Option<i64>> {
        let snapshot = self.log.try_latest().await?;
        Ok(snapshot.and_then(|snapshot| Snapshot::new(snapshot).last_epoch(writer_id)))
    }

    pub(crate) fn log(&self) -> &TableLog {
        &self.log
    }
}

/// The location as a user would type it.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.log.store().fmt(f)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({self})")
    }
}

/// Says how to reach a table: see [`Table::at`].
#[derive(Clone)]
#[must_use = "call `open` or `connect`"]
pub struct TableBuilder {
    location: String,
    options: StorageOptions,
    store: Option<Arc<dyn ObjectStore>>,
    context: Option<Context>,
    conflict_timeout: Option<Duration>,
}

impl TableBuilder {
    /// Sets one storage option. An unknown one is an error when the table is opened.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options = self.options.with(key.into(), value);
        self
    }

    /// Replaces all storage options.
    pub fn options(self, options: StorageOptions) -> Self {
        Self { options, ..self }
    }

    /// Uses the caller's store, in which the path of the location, a URL, is the table's root.
    /// The store must support `PutMode::Create`.
    pub fn store(self, store: Arc<dyn ObjectStore>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets the threads and the memory budget. Tables that share a context share its threads.
    pub fn context(self, context: Context) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Sets how long an operation goes on after conflicts with other writers: ten minutes by
    /// default. With zero, the first conflict is an error.
    pub fn conflict_timeout(self, timeout: Duration) -> Self {
        Self { conflict_timeout: Some(timeout), ..self }
    }

    /// Opens the table, which must exist.
    pub async fn open(self) -> Result<Table> {
        let table = self.connect().await?;
        table.log.latest().await?;
        Ok(table)
    }

    /// Makes a handle without reading the log, so the table need not exist yet.
    pub async fn connect(self) -> Result<Table> {
        let context = self.context.unwrap_or_default();
        let mut log = match self.store {
            Some(store) => {
                let Ok(url) = self.location.parse() else {
                    bail!(
                        InvalidInput,
                        "with a store of your own, give a URL such as memory:///sales"
                    );
                };
                TableLog::new(TableStore::from_store(store, url, &context)?)
            }
            None => crate::catalog::connect(&self.location, &self.options, &context).await?,
        };
        if let Some(timeout) = self.conflict_timeout {
            log = log.with_conflict_timeout(timeout);
        }
        Ok(Table { log })
    }
}

/// Leaves out the location and the options, which may hold secrets.
impl fmt::Debug for TableBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableBuilder").finish_non_exhaustive()
    }
}
