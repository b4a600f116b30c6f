//! A summary of one version, and of the maintenance that would help it.

use std::collections::{BTreeMap, HashMap, HashSet};

use deltaic_protocol::{Add, ColumnPath, FileId, PartitionValues, Remove, TableConfig};
use futures::TryStreamExt;
use serde::Serialize;

use crate::{Result, Snapshot, Version};

/// A file is small below this, or below half the table's own target size.
const SMALL_FILE_BYTES: u64 = 32 << 20;

/// Fewer files than this are not worth merging.
const MIN_FILES_SAVED: u64 = 8;

/// One deleted row in this many makes rewriting worthwhile.
const DELETED_SHARE: u64 = 10;

/// What a person wants to know of a table: see [`Snapshot::describe`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The table's id.
    pub id: String,
    /// Its name, if it was given one.
    pub name: Option<String>,
    /// Its comment.
    pub comment: Option<String>,
    /// The version described.
    pub version: Version,
    /// When that was committed, in milliseconds since the Unix epoch.
    pub timestamp_ms: Option<i64>,
    /// The least reader version.
    pub min_reader_version: i32,
    /// The least writer version.
    pub min_writer_version: i32,
    /// Its features, including those that the versions imply.
    pub features: Vec<String>,
    /// Its top-level columns.
    pub columns: Vec<ColumnDescription>,
    /// The columns that it is partitioned by.
    pub partition_columns: Vec<String>,
    /// The columns that it is clustered by.
    pub clustering_columns: Vec<String>,
    /// Its properties.
    pub properties: BTreeMap<String, String>,
    /// The last epoch of each writer id.
    pub writers: BTreeMap<String, i64>,
    /// How many data files it has.
    pub num_files: u64,
    /// Their size.
    pub size_bytes: u64,
    /// The size that half of them reach.
    pub median_file_bytes: u64,
    /// How many are under 32 MiB, or under half of `delta.targetFileSize`.
    pub num_small_files: u64,
    /// How many partitions hold files; an unpartitioned table with files has one.
    pub num_partitions: u64,
    /// How many rows it has, if every file has statistics.
    pub num_rows: Option<u64>,
    /// How many more its files hold that deletion vectors hide.
    pub num_deleted_rows: u64,
    /// How many removed files the log still remembers.
    pub num_removed_files: u64,
    /// Their size, as far as the log gives it.
    pub removed_bytes: u64,
    /// The maintenance that would help, a sentence each.
    pub advice: Vec<String>,
}

/// One column of a [`Description`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnDescription {
    /// Its name.
    pub name: String,
    /// Its type, in SQL.
    #[serde(rename = "type")]
    pub data_type: String,
    /// Whether it may be null.
    pub nullable: bool,
    /// The SQL that computes it.
    pub generated: Option<String>,
    /// The SQL of its default.
    pub default: Option<String>,
    /// Whether its values are numbered automatically.
    pub identity: bool,
    /// Its comment.
    pub comment: Option<String>,
}

impl Snapshot {
    /// The columns, with their types in SQL, defaults and comments.
    pub fn columns(&self) -> Vec<ColumnDescription> {
        self.inner().config().schema().fields.iter().map(ColumnDescription::new).collect()
    }

    /// Sums up the version from its log, without opening any data file.
    pub async fn describe(&self) -> Result<Description> {
        let snapshot = self.inner();
        let mut removed = HashMap::new();
        let mut tombstones = snapshot.tombstones();
        while let Some(batch) = tombstones.try_next().await? {
            for Remove { path, deletion_timestamp, size, .. } in batch {
                let removal =
                    Removal { time_ms: deletion_timestamp.unwrap_or(0), size: size.unwrap_or(0) };
                let newest = removed.entry(FileId::new(path.as_uri(), None)).or_insert(removal);
                *newest = removal.max(*newest);
            }
        }
        let mut tally = Tally::new(snapshot.config());
        let mut files = snapshot.files(None);
        while let Some(batch) = files.try_next().await? {
            for add in batch {
                // A new deletion vector removes a file and adds it again.
                if !removed.is_empty() {
                    removed.remove(&FileId::new(add.path.as_uri(), None));
                }
                tally.count(add);
            }
        }
        let mut description = tally.finish(snapshot.config(), self.version());
        description.timestamp_ms = Some(self.timestamp_ms());
        description.writers =
            snapshot.txns().map(|txn| (txn.app_id.clone(), txn.version)).collect();
        description.clustering_columns = clustering_columns(snapshot)?;
        description.num_removed_files = removed.len() as u64;
        description.removed_bytes =
            removed.values().map(|removal| removal.size).fold(0, u64::saturating_add);
        description.advice.extend(vacuum_advice(snapshot, &removed).await);
        Ok(description)
    }
}

impl Description {
    /// Describes a table of which only the configuration and the files are known, as a shared one.
    #[cfg(feature = "sharing")]
    pub(crate) fn of_files(config: &TableConfig, version: Version, files: Vec<Add>) -> Self {
        let mut tally = Tally::new(config);
        files.into_iter().for_each(|add| tally.count(add));
        Self { advice: Vec::new(), ..tally.finish(config, version) }
    }
}

/// When a file was last removed, and its size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Removal {
    time_ms: i64,
    size: u64,
}

struct Tally {
    small_below: u64,
    sizes: Vec<u64>,
    partitions: HashSet<PartitionValues>,
    /// The number and size of the small files of each partition.
    small: HashMap<PartitionValues, (u64, u64)>,
    rows: Option<u64>,
    deleted_rows: u64,
}

impl Tally {
    fn new(config: &TableConfig) -> Self {
        let target = config.properties().target_file_size().ok().flatten();
        Self {
            small_below: target.map_or(SMALL_FILE_BYTES, |target| (target / 2).max(1)),
            sizes: Vec::new(),
            partitions: HashSet::new(),
            small: HashMap::new(),
            rows: Some(0),
            deleted_rows: 0,
        }
    }

    fn count(&mut self, add: Add) {
        self.sizes.push(add.size);
        self.rows = self.rows.zip(add.live_records()).map(|(sum, rows)| sum.saturating_add(rows));
        self.deleted_rows = self.deleted_rows.saturating_add(add.deleted_records());
        if !self.partitions.contains(&add.partition_values) {
            self.partitions.insert(add.partition_values.clone());
        }
        if add.size < self.small_below {
            let (files, bytes) = self.small.entry(add.partition_values).or_default();
            *files += 1;
            *bytes = bytes.saturating_add(add.size);
        }
    }

    fn finish(mut self, config: &TableConfig, version: Version) -> Description {
        let (metadata, protocol) = (config.metadata(), config.protocol());
        self.sizes.sort_unstable();
        Description {
            id: metadata.id.clone(),
            name: metadata.name.clone(),
            comment: metadata.description.clone(),
            version,
            min_reader_version: protocol.min_reader_version,
            min_writer_version: protocol.min_writer_version,
            features: protocol.feature_names(),
            columns: config.schema().fields.iter().map(ColumnDescription::new).collect(),
            partition_columns: config.partition_columns().to_vec(),
            properties: metadata.configuration.clone(),
            num_files: self.sizes.len() as u64,
            size_bytes: self.sizes.iter().fold(0, |sum, size| size.saturating_add(sum)),
            median_file_bytes: self.sizes.get(self.sizes.len() / 2).copied().unwrap_or(0),
            num_small_files: self.small.values().map(|(files, _)| files).sum(),
            num_partitions: self.partitions.len() as u64,
            num_rows: self.rows,
            num_deleted_rows: self.deleted_rows,
            advice: self.advice(),
            ..Description::default()
        }
    }

    fn advice(&self) -> Vec<String> {
        let mut advice = Vec::new();
        let merged = |bytes: u64| bytes.div_ceil(self.small_below.saturating_mul(2)).max(1);
        let saved: u64 = self.small.values().map(|&(files, bytes)| files - merged(bytes)).sum();
        if saved >= MIN_FILES_SAVED {
            advice
                .push(format!("optimize would merge small files, leaving at least {saved} fewer"));
        }
        let deleted = self.deleted_rows;
        if deleted > 0 && self.rows.is_some_and(|rows| deleted >= rows / DELETED_SHARE) {
            advice
                .push(format!("optimize would purge {deleted} deleted rows that scans still read"));
        }
        advice
    }
}

impl ColumnDescription {
    fn new(field: &deltaic_protocol::Field) -> Self {
        Self {
            name: field.name.clone(),
            data_type: match field.spatial("") {
                Some(spatial) => spatial.to_string(),
                None => field.data_type.to_string(),
            },
            nullable: field.nullable,
            generated: field.generation_expression().map(str::to_owned),
            default: field.default_expression().map(str::to_owned),
            identity: field.identity().is_some(),
            comment: field.comment().map(str::to_owned),
        }
    }
}

fn clustering_columns(snapshot: &deltaic_log::Snapshot) -> Result<Vec<String>> {
    let logical = |physical: ColumnPath| match snapshot.config().resolve_physical(&physical) {
        Some(column) => column.logical.to_string(),
        None => physical.to_string(),
    };
    Ok(snapshot.clustering_columns()?.into_iter().map(logical).collect())
}

/// A vacuum leaves no trace in the log, so the store is asked whether the file that expired last is
/// still there. Any failure only means no advice.
async fn vacuum_advice(
    snapshot: &deltaic_log::Snapshot,
    removed: &HashMap<FileId, Removal>,
) -> Option<String> {
    let store = snapshot.store();
    let retention = snapshot.config().properties().deleted_file_retention().ok()?;
    let expired_ms =
        store.context().now_ms().saturating_sub(retention.as_millis().try_into().ok()?);
    if removed.values().all(|removal| removal.time_ms >= expired_ms) {
        return None;
    }
    let mut expired = HashSet::new();
    let mut last_expired = None;
    let mut tombstones = snapshot.tombstones();
    while let Some(batch) = tombstones.try_next().await.ok()? {
        for Remove { path, .. } in batch.into_iter().filter(|gone| !gone.path.is_absolute()) {
            let id = FileId::new(path.as_uri(), None);
            if let Some(removal) = removed.get(&id)
                && removal.time_ms < expired_ms
            {
                expired.insert(id);
                last_expired = last_expired.max(Some((removal.time_ms, path)));
            }
        }
    }
    let (_, path) = last_expired?;
    let Ok(Some(key)) = store.key_of(&path) else { return None };
    let Ok(Some(_)) = store.head(&key).await else { return None };
    let files = expired.len();
    Some(format!("vacuum would delete up to {files} removed files that are past retention"))
}
