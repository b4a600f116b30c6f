//! A handle on one shared table.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_protocol::{Add, LogPath};
use deltaic_remote::sharing::{self as remote, Moment, Query};
use deltaic_scan::ScanOptions;
use deltaic_storage::http::public_url;
use futures::{FutureExt, StreamExt, stream};

use crate::scan::VersionRange;
use crate::{Batches, Context, DataFile, Description, Result, Scan, Version};

/// A table on a Sharing server. It displays as `share.schema.table`.
#[derive(Clone)]
pub struct SharedTable {
    pub(super) remote: remote::SharedTable,
    context: Context,
    pub(super) at: Option<Moment>,
}

impl SharedTable {
    pub(super) fn new(remote: remote::SharedTable, context: Context) -> Self {
        Self { remote, context, at: None }
    }

    /// The name of its share.
    pub fn share(&self) -> &str {
        &self.remote.name().share
    }

    /// The name of its schema in the share.
    pub fn schema_name(&self) -> &str {
        &self.remote.name().schema
    }

    /// Its own name.
    pub fn name(&self) -> &str {
        &self.remote.name().table
    }

    /// A handle whose scans, manifests and metadata are those of `version`. The provider must share
    /// the table's history.
    pub fn at_version(&self, version: Version) -> Self {
        Self { at: Some(Moment::Version(version)), ..self.clone() }
    }

    /// Like [`at_version`](Self::at_version), by a time in milliseconds since the Unix epoch.
    pub fn as_of(&self, timestamp_ms: i64) -> Self {
        Self { at: Some(Moment::Time(timestamp_ms)), ..self.clone() }
    }

    /// The newest version's number.
    pub async fn version(&self) -> Result<Version> {
        self.remote.version(None).await
    }

    /// The first version made at or after a time, in milliseconds since the Unix epoch.
    pub async fn version_since(&self, timestamp_ms: i64) -> Result<Version> {
        self.remote.version(Some(timestamp_ms)).await
    }

    /// Sums up the table from the list of its files.
    pub async fn describe(&self) -> Result<Description> {
        let (manifest, adds) = self.adds(None).await?;
        Ok(Description::of_files(&manifest.config, manifest.version, adds))
    }

    /// The data files, or those that may hold a row matching a SQL predicate.
    pub async fn files(&self, predicate: Option<&str>) -> Result<Vec<DataFile>> {
        let (manifest, adds) = self.adds(predicate).await?;
        Ok(adds.into_iter().map(|add| DataFile::new(add, &manifest.config)).collect())
    }

    /// The files as a log would list them, under URLs without their signatures.
    async fn adds(&self, predicate: Option<&str>) -> Result<(remote::Manifest, Vec<Add>)> {
        let manifest =
            self.matching_files(Query { at: self.at, ..Query::default() }, predicate).await?;
        let add = |file: &remote::SharedFile| Add {
            path: LogPath::from_uri(public_url(&file.url)),
            ..file.to_add()
        };
        let adds = manifest.files.iter().map(add).collect();
        Ok((manifest, adds))
    }

    pub(super) async fn matching_files(
        &self,
        mut query: Query,
        predicate: Option<&str>,
    ) -> Result<remote::Manifest> {
        let predicate = predicate.map(Expr::parse).transpose()?;
        let predicate = predicate.map(|predicate| predicate.at_time(self.context.now_ms()));
        Ok(self.remote.matching_files(&mut query, predicate.as_ref()).await?.0)
    }

    /// Reads the table's rows. Filter and limit go to the server as hints and are applied again.
    /// URLs that expire during the scan are renewed for the same version.
    pub fn scan(&self) -> Scan {
        self.scan_of(None)
    }

    /// Reads the rows that changed in a range of versions, like [`Table::changes`](crate::Table::changes).
    pub fn changes(&self, versions: impl RangeBounds<Version>) -> Scan {
        self.scan_of(Some(VersionRange::new(versions)))
    }

    fn scan_of(&self, changes: Option<VersionRange>) -> Scan {
        let table = self.clone();
        let read = move |options| table.clone().read(changes, options).boxed();
        Scan::shared(self.context.clone(), Arc::new(read))
    }

    async fn read(self, changes: Option<VersionRange>, options: ScanOptions) -> Result<Batches> {
        let mut query = Query { at: self.at, ..Query::default() };
        if let Some((first, last)) = changes.map(VersionRange::inclusive).transpose()? {
            query.changes_from = Some(Moment::Version(first));
            query.at = last.map(Moment::Version).or(self.at);
        }
        let scan = self.remote.read(query, options).await?;
        let tasks = stream::iter(scan.tasks).map(Ok).boxed();
        Ok(Batches::new(scan.scanner, tasks, scan.version, Arc::new(scan.files_skipped.into())))
    }
}

impl fmt::Display for SharedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remote.name().fmt(f)
    }
}

impl fmt::Debug for SharedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedTable({self})")
    }
}
