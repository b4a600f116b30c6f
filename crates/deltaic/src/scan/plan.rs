//! A scan as data, for other processes to run.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use deltaic_protocol::{FormatVersion, TableConfig};
use deltaic_scan::{FileTask, ScanOptions};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::batches::Batches;
use super::builder::{Listing, Scan};
use super::summary::Summary;
use crate::{Result, Table, Version};

/// The files that a scan must read, fixed at one version. It holds no credentials.
///
/// ```
/// # use deltaic::{Data, Table};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let table = Table::connect(folder.path().to_string_lossy()).await?;
/// # table.write(Data::csv("id\n1\n2\n")).await?;
/// let plan = table.scan().filter("id > 1").plan().await?;
/// for task in plan.tasks(256 << 20) {
///     let sent = serde_json::to_string(&task)?;
///     // On a worker, which reads no log:
///     let batches = table.read_task(&serde_json::from_str(&sent)?)?.into_vec().await?;
///     assert_eq!(batches[0].num_rows(), 1);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ScanPlan(ScanTask);

/// Some files of a [`ScanPlan`], with all that [`Table::read_task`] needs to read them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScanTask {
    format: FormatVersion,
    version: Version,
    config: Arc<TableConfig>,
    options: ScanOptions,
    files: Vec<FileTask>,
    #[serde(skip)]
    summary: Summary,
}

impl Scan {
    /// Lists the files to read, but reads none.
    pub async fn plan(self) -> Result<ScanPlan> {
        let listing = self.list().await?;
        listing.options.schema(&listing.config)?;
        let Listing { config, version, options, files, .. } = listing;
        Ok(ScanPlan(ScanTask {
            format: FormatVersion,
            version,
            config,
            options,
            files: files.map_ok(|file| FileTask { stats: None, ..file }).try_collect().await?,
            summary: Summary::default(),
        }))
    }

    /// The tasks of [`plan`](Self::plan) as the log is read, each of about `target_bytes` of files,
    /// and with its [row count](ScanTask::num_rows) and [bounds](ScanTask::bounds).
    pub async fn tasks(self, target_bytes: u64) -> Result<BoxStream<'static, Result<ScanTask>>> {
        let Listing { config, version, options, files, .. } = self.list().await?;
        options.schema(&config)?;
        let target_bytes = if options.limit.is_some() { u64::MAX } else { target_bytes };
        let groups = stream::try_unfold(files.fuse(), move |mut files| async move {
            let mut group = Vec::<FileTask>::new();
            let mut bytes = 0u64;
            while (group.is_empty() || bytes < target_bytes)
                && let Some(file) = files.try_next().await?
            {
                bytes = bytes.saturating_add(file.size.unwrap_or(0));
                group.push(file);
            }
            Result::<_>::Ok((!group.is_empty()).then_some((group, files)))
        });
        let task = move |files: Result<Vec<FileTask>>| {
            let mut files = files?;
            let (config, options) = (config.clone(), options.clone());
            let summary = Summary::take(&mut files, &config)?;
            // The change feed reads only some rows of its files.
            let summary = if options.changes { Summary::default() } else { summary };
            Ok(ScanTask { format: FormatVersion, version, config, options, files, summary })
        };
        Ok(groups.map(task).boxed())
    }
}

impl ScanPlan {
    /// The version that is read; for changes, the last of the range.
    pub fn version(&self) -> Version {
        self.0.version
    }

    /// The schema of every task's batches.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.0.options.schema(&self.0.config)
    }

    /// Cuts the plan into tasks of about `target_bytes` of files each. Their rows, in order, are
    /// the scan's. A scan with a limit is one task, and one without files none.
    pub fn tasks(&self, target_bytes: u64) -> Vec<ScanTask> {
        let ScanTask { format, version, config, options, files, .. } = &self.0;
        let task = |files| ScanTask {
            format: *format,
            version: *version,
            config: config.clone(),
            options: options.clone(),
            files,
            summary: Summary::default(),
        };
        let mut tasks = Vec::<ScanTask>::new();
        let mut bytes = 0u64;
        for file in files {
            bytes = bytes.saturating_add(file.size.unwrap_or(0));
            match tasks.last_mut() {
                Some(last) if bytes <= target_bytes || options.limit.is_some() => {
                    last.files.push(file.clone())
                }
                _ => {
                    tasks.push(task(vec![file.clone()]));
                    bytes = file.size.unwrap_or(0);
                }
            }
        }
        tasks
    }
}

impl ScanTask {
    /// The same task, reading only these columns, for an engine that learns of them after planning.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// How many files it reads.
    pub fn num_files(&self) -> usize {
        self.files.len()
    }

    /// The rows of those files before any filter, if the task is from [`Scan::tasks`] and the log says.
    pub fn num_rows(&self) -> Option<u64> {
        self.summary.rows
    }

    /// Likewise, a value that none of a column's is below, and one that none is above.
    pub fn bounds(&self, column: &str) -> Option<(ArrayRef, ArrayRef)> {
        self.summary.bounds.get(column).cloned()
    }

    /// The size of its files in bytes.
    pub fn size(&self) -> u64 {
        self.files.iter().filter_map(|file| file.size).fold(0, u64::saturating_add)
    }
}

impl Table {
    /// Reads the rows of a task that was planned for this table. The log is not read, so a handle
    /// from [`connect`](Self::connect) makes requests only for the task's files.
    pub fn read_task(&self, task: &ScanTask) -> Result<Batches> {
        let ScanTask { version, config, options, files, .. } = task.clone();
        let store = self.log().store().clone();
        let files = stream::iter(files).map(Ok).boxed();
        Listing { store, config, version, options, files, skipped: Arc::default(), scanned: None }
            .read()
    }
}
