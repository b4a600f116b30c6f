//! Chooses the files to rewrite.

use std::collections::BTreeMap;

use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, ColumnPath, FormatVersion, Result, TableConfig, Version, bail};
use deltaic_storage::Resources;
use deltaic_write::DEFAULT_TARGET_FILE_SIZE;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::input::InputFile;
use super::job::{Job, Order};
use super::{Task, select};

/// What to optimize, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only the partitions of which this is true.
    pub partitions: Option<Expr>,
    /// Order the rows along a Z-order curve of these columns.
    pub z_order_by: Vec<ColumnPath>,
    /// The size that files should have. Default: `delta.targetFileSize`.
    pub target_size: Option<u64>,
}

/// The files of one version that optimize would rewrite, in groups that do not depend on each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    #[serde(flatten)]
    pub(super) job: Job,
    pub(super) version: Version,
    pub(super) partitions: Option<String>,
    pub(super) bins: Vec<Vec<InputFile>>,
}

impl Plan {
    /// Plans compaction, or else ordering if `options` or the table's clustering ask for it.
    pub async fn new(snapshot: &Snapshot, options: &Options) -> Result<Self> {
        let mut plan = Self::empty(snapshot, options)?;
        let config = snapshot.config();
        let target = plan.job.target_size;
        let now_ms = snapshot.store().context().now_ms();
        let partitions = options.partitions.clone().map(|predicate| predicate.at_time(now_ms));
        if let Some(predicate) = &partitions {
            check_partitions_only(predicate, config)?;
        }
        plan.job.order = Order::choose(config, &options.z_order_by, &plan.job.clustering_columns)?;
        let ours = |file: &Add| {
            file.clustering_provider.as_deref().is_none_or(|name| name == select::PROVIDER)
        };
        let columns = plan.job.order.as_ref().map(Order::columns_json);
        let wanted =
            |file: &Add| ours(file) && (columns.is_some() || select::is_compactable(file, target));
        for files in by_partition(snapshot, partitions.as_ref(), wanted).await? {
            plan.bins.extend(match &columns {
                Some(columns) => select::reorder(files, columns),
                None => select::compact(files, target),
            });
        }
        Ok(plan)
    }

    /// Plans the joining of small files of like size, and leaves ordered files as they are.
    pub(super) async fn as_you_go(snapshot: &Snapshot) -> Result<Self> {
        let mut plan = Self::empty(snapshot, &Options::default())?;
        plan.job.as_you_go = true;
        let target = plan.job.target_size;
        let wanted = |file: &Add| {
            file.size < select::MAX_JOINED_AS_YOU_GO.min(target / 2)
                && file.clustering_provider.is_none()
                && !file.tags.contains_key(select::CUBE_TAG)
        };
        for files in by_partition(snapshot, None, wanted).await? {
            plan.bins.extend(select::compact_like_sizes(files, target));
        }
        Ok(plan)
    }

    /// The version that was planned on.
    pub fn version(&self) -> Version {
        self.version
    }

    /// How many files would be rewritten.
    pub fn files(&self) -> u64 {
        self.bins.iter().map(|bin| bin.len() as u64).sum()
    }

    /// Their size.
    pub fn bytes(&self) -> u64 {
        self.bins.iter().flatten().map(|file| file.size).sum()
    }

    /// The tasks, of which there are none if the table is in good shape.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = Task> {
        let task = |(number, files): (usize, &Vec<InputFile>)| Task {
            job: self.job.clone(),
            number,
            files: files.iter().map(InputFile::to_add).collect(),
        };
        self.bins.iter().enumerate().map(task)
    }

    fn empty(snapshot: &Snapshot, options: &Options) -> Result<Self> {
        let config = snapshot.config().clone();
        config.check_writable()?;
        if snapshot.is_catalog_managed() {
            bail!(
                Unsupported,
                "the table's catalog decides on its maintenance; optimize it through the catalog"
            );
        }
        let target_size = match options.target_size {
            Some(0) => bail!(InvalidInput, "the target size must be above 0"),
            Some(size) => size,
            None => config.properties().target_file_size()?.unwrap_or(DEFAULT_TARGET_FILE_SIZE),
        };
        let job = Job {
            format: FormatVersion,
            id: snapshot.store().context().random_uuid().to_string(),
            clustering_columns: snapshot.clustering_columns()?,
            config,
            target_size,
            order: None,
            as_you_go: false,
        };
        let partitions = options.partitions.as_ref().map(Expr::to_string);
        Ok(Self { job, version: snapshot.version(), partitions, bins: Vec::new() })
    }
}

/// The wanted files of each partition.
async fn by_partition(
    snapshot: &Snapshot,
    predicate: Option<&Expr>,
    wanted: impl Fn(&Add) -> bool,
) -> Result<Vec<Vec<InputFile>>> {
    let mut partitions: BTreeMap<_, Vec<InputFile>> = BTreeMap::new();
    let mut files = snapshot.files(predicate);
    while let Some(files) = files.try_next().await? {
        for file in files.into_iter().filter(&wanted) {
            let inputs = partitions.entry(file.partition_values.clone()).or_default();
            inputs.push(InputFile::new(file, inputs.last()));
        }
    }
    Ok(partitions.into_values().collect())
}

fn check_partitions_only(predicate: &Expr, config: &TableConfig) -> Result<()> {
    predicate.bind_predicate(config.schema())?;
    for path in predicate.columns() {
        if !config.resolve(path)?.is_partition {
            let columns = match config.partition_columns() {
                [] => "none".into(),
                columns => columns.join(", "),
            };
            bail!(
                InvalidInput,
                "optimize chooses whole partitions, and {path} is not a partition column (the table \
                 has {columns})"
            );
        }
    }
    Ok(())
}
