//! Restoring an earlier version as a new one.
//!
//! The files, schema, partitioning and properties go back. What must only ever grow stays: the
//! protocol, column ids, identity and row id high-water marks, and writers' epochs. The protocol
//! regains the features that were dropped since.

use std::collections::HashMap;

use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, ReadSet, TableLog, Transaction, existing, first_missing,
    safe_until_ms,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{
    Add, ConfigEditor, DeletionVector, Feature, FileKey, Identity, LogPath, MappingMode, Result,
    ResultExt, Schema, TableConfig, Version, bail, keys, remedy,
};
use futures::TryStreamExt;
use twox_hash::XxHash3_128;

use crate::clustering;
use crate::row_counts::with_row_counts;

/// What a restore changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Restored {
    /// The files that came back.
    pub files_restored: u64,
    /// Their size.
    pub bytes_restored: u64,
    /// The files that left.
    pub files_removed: u64,
    /// Their size.
    pub bytes_removed: u64,
}

/// Commits a version with the contents of `version`. With `force`, also if that needs files which a
/// vacuum that runs meanwhile may delete.
pub async fn restore(
    log: &TableLog,
    version: Version,
    force: bool,
    landing: Landing,
) -> Result<(Outcome, Restored)> {
    let target = log.at(version).await?;
    let mut restore = Restore { log, target, force, restored: Restored::default() };
    Ok((landing.run(log, &mut restore).await?, restore.restored))
}

struct Restore<'a> {
    log: &'a TableLog,
    target: Snapshot,
    force: bool,
    restored: Restored,
}

#[async_trait]
impl Operation for Restore<'_> {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let current = existing(base, self.log.store())?;
        if current.table_id() != self.target.table_id() && !self.target.is_anchored().await? {
            return Err(self.log.replaced());
        }
        let (transaction, restored, safe_until_ms) = transaction(current, &self.target, self.force)
            .await
            .context(|| format!("cannot restore version {}", self.target.version()))?;
        files.borrow_until(safe_until_ms);
        self.restored = restored;
        Ok(transaction)
    }
}

/// Also returns the time from which vacuum may take a file that it needs, unless it is forced.
async fn transaction(
    current: &Snapshot,
    target: &Snapshot,
    force: bool,
) -> Result<(Transaction, Restored, Option<i64>)> {
    if current.purged_until_ms() != target.purged_until_ms() {
        bail!(NotFound, "a purge has erased it, or is doing so; choose a later version");
    }
    let config = restored_config(current, target)?;
    let mut transaction = Transaction::new("RESTORE");
    transaction.parameters.insert("version".into(), target.version().to_string());
    transaction.reads = ReadSet::whole_table();
    transaction.commits_if_empty = true;
    transaction.set_config(Some(current.config()), &config);
    let clustered = target.clustering_columns()?;
    if clustered != current.clustering_columns()? {
        transaction.actions.push(clustering::domain(&clustered).into());
    }

    let Difference { leaving, mut returning, files_after, bytes_after } =
        Difference::between(current, target, &config).await?;
    check_present(current, &returning).await?;
    let safe_until_ms = if force { None } else { check_kept(current, &returning).await? };
    if config.assigns_row_ids() && returning.iter().any(|file| file.base_row_id.is_none()) {
        returning = with_latest_row_ids(current, &leaving, returning).await?;
    }

    let mut leaving: Vec<Add> = leaving.into_values().collect();
    leaving.sort_by_cached_key(Add::key);
    let bytes = |files: &[Add]| files.iter().map(|file| file.size).sum();
    let restored = Restored {
        files_restored: returning.len() as u64,
        bytes_restored: bytes(&returning),
        files_removed: leaving.len() as u64,
        bytes_removed: bytes(&leaving),
    };
    let metrics = [
        ("numRestoredFiles", restored.files_restored),
        ("restoredFilesSize", restored.bytes_restored),
        ("numRemovedFiles", restored.files_removed),
        ("removedFilesSize", restored.bytes_removed),
        ("numOfFilesAfterRestore", files_after),
        ("tableSizeAfterRestore", bytes_after),
    ];
    transaction.metrics.extend(metrics.map(|(name, value)| (name.to_owned(), value)));
    let now_ms = current.store().context().now_ms();
    transaction.actions.extend(leaving.iter().map(|file| file.to_remove(now_ms, true).into()));
    transaction.actions.extend(returning.into_iter().map(Into::into));
    Ok((transaction, restored, safe_until_ms))
}

/// What takes the files of one version to those of another.
#[derive(Default)]
struct Difference {
    leaving: HashMap<FileKey, Add>,
    returning: Vec<Add>,
    files_after: u64,
    bytes_after: u64,
}

impl Difference {
    /// Of the files that stay, only a hash is held.
    async fn between(current: &Snapshot, target: &Snapshot, config: &TableConfig) -> Result<Self> {
        let mut difference = Self::default();
        // By the hash of each live file that the target is not seen to have, whether it has row ids.
        let mut unmatched = HashMap::new();
        let mut batches = current.files(None);
        while let Some(files) = batches.try_next().await? {
            unmatched.extend(files.iter().map(|file| (hash_of(file), file.base_row_id.is_some())));
        }

        let mut batches = target.files(None);
        while let Some(files) = batches.try_next().await? {
            for file in files {
                difference.files_after += 1;
                difference.bytes_after += file.size;
                match unmatched.remove(&hash_of(&file)) {
                    None => difference.returning.push(Add { data_change: true, ..file }),
                    // The file lost its ids while row tracking was suspended.
                    Some(false) if config.is_active(Feature::RowTracking) => bail!(
                        InvalidInput,
                        "it tracks rows, and {} has no row ids now; set {} to true first",
                        file.path,
                        keys::ENABLE_ROW_TRACKING
                    ),
                    Some(_) => {}
                }
            }
        }

        let mut batches = current.files(None);
        while difference.leaving.len() < unmatched.len()
            && let Some(files) = batches.try_next().await?
        {
            let leaving = files.into_iter().filter(|file| unmatched.contains_key(&hash_of(file)));
            difference.leaving.extend(leaving.map(|file| (file.key(), file)));
        }
        Ok(difference)
    }
}

fn hash_of(file: &Add) -> [u8; 16] {
    let FileKey { path, deletion_vector } = file.key();
    let text = format!("{path}\0{}", deletion_vector.unwrap_or_default());
    XxHash3_128::oneshot(text.as_bytes()).to_le_bytes()
}

fn restored_config(current: &Snapshot, target: &Snapshot) -> Result<TableConfig> {
    let (now, then) = (current.config(), target.config());
    then.check_writable()?;
    let mut protocol = now.protocol().clone();
    // A feature may have been dropped since, and files can need one that was not turned on.
    for info in Feature::TABLE.iter().filter(|info| then.supports(info.feature)) {
        protocol.add_feature(info.feature);
    }

    let mut metadata = then.metadata().clone();
    metadata.id.clone_from(&now.metadata().id);
    let mut keep = |key: &str| {
        if let Some(value) = now.properties().get(key) {
            metadata.configuration.insert(key.into(), value.into());
        }
    };
    keep(keys::CHECKPOINT_PROTECTION_VERSION);
    for key in [keys::ROW_ID_COLUMN, keys::ROW_COMMIT_VERSION_COLUMN] {
        if then.properties().get(key).is_none() {
            keep(key);
        }
    }
    if current.is_catalog_managed() {
        keep(keys::ENABLE_IN_COMMIT_TIMESTAMPS);
    }
    let last_id = |config: &TableConfig| config.properties().number(keys::MAX_COLUMN_ID);
    if then.mapping_mode() != MappingMode::None && last_id(now)? > last_id(then)? {
        keep(keys::MAX_COLUMN_ID);
    }

    let merged = TableConfig::new(protocol, metadata)?;
    let mut editor = ConfigEditor::edit(&merged);
    keep_identity_marks(editor.schema_mut(), now.schema());
    editor.finish(&mut || current.store().context().random_uuid())
}

/// Values that were given out since must not be given out again.
fn keep_identity_marks(restored: &mut Schema, current: &Schema) {
    for field in &mut restored.fields {
        let same =
            current.fields.iter().find(|other| other.physical_name() == field.physical_name());
        if let (Some(then), Some(now)) = (field.identity(), same.and_then(|field| field.identity()))
            && (then.start, then.step) == (now.start, now.step)
        {
            let marks = then.high_water_mark.into_iter().chain(now.high_water_mark);
            field.set_identity(Identity {
                high_water_mark: if then.step > 0 { marks.max() } else { marks.min() },
                ..then
            });
        }
    }
}

/// A data file's path, and that of its deletion vector.
fn paths_of(path: &LogPath, vector: Option<&DeletionVector>) -> Result<Vec<LogPath>> {
    let vector = vector.map(DeletionVector::path).transpose()?.flatten();
    Ok([path.clone()].into_iter().chain(vector).collect())
}

/// Fails if a data file or a deletion vector is gone.
async fn check_present(snapshot: &Snapshot, files: &[Add]) -> Result<()> {
    let mut paths = Vec::new();
    for file in files {
        paths.extend(file.paths()?);
    }
    paths.sort_by(|a, b| a.as_uri().cmp(b.as_uri()));
    paths.dedup();
    if let Some(path) = first_missing(snapshot.store(), paths).await? {
        bail!(NotFound, "its file {path} is gone, probably vacuumed; choose a later version");
    }
    Ok(())
}

/// Fails if vacuum may take any of `files`, and otherwise returns the time until which it may not.
///
/// That a file is there proves nothing, as a vacuum may have chosen it already.
async fn check_kept(current: &Snapshot, files: &[Add]) -> Result<Option<i64>> {
    let store = current.store();
    // For each file inside the table, when it was last in use. Vacuum takes no other.
    let mut used_ms = HashMap::new();
    for file in files {
        for path in file.paths()? {
            used_ms.extend(store.key_of(&path)?.map(|key| (key, i64::MIN)));
        }
    }
    if used_ms.is_empty() {
        return Ok(None);
    }
    let mut note_use = |path: &LogPath, vector: Option<&DeletionVector>, time_ms: i64| {
        for path in paths_of(path, vector)? {
            if let Some(used_ms) = store.key_of(&path)?.and_then(|key| used_ms.get_mut(&key)) {
                *used_ms = time_ms.max(*used_ms);
            }
        }
        Result::<()>::Ok(())
    };
    let mut live = current.files(None);
    while let Some(files) = live.try_next().await? {
        for file in files {
            note_use(&file.path, file.deletion_vector.as_ref(), i64::MAX)?;
        }
    }
    let mut tombstones = current.tombstones();
    while let Some(removes) = tombstones.try_next().await? {
        for remove in removes {
            // Other engines take a removal without a time to have expired.
            let removed_ms = remove.deletion_timestamp.unwrap_or(i64::MIN);
            note_use(&remove.path, remove.deletion_vector.as_ref(), removed_ms)?;
        }
    }
    let Some((oldest_ms, key)) = used_ms.into_iter().map(|(key, time_ms)| (time_ms, key)).min()
    else {
        return Ok(None);
    };
    let retention = current.config().properties().deleted_file_retention()?;
    let until_ms = safe_until_ms(oldest_ms, retention);
    if until_ms <= store.context().now_ms() {
        bail!(
            InvalidInput,
            "its file {key} left the table about as long ago as {} allows, or longer, so a vacuum \
             may delete it at any moment; make sure that none is running, then pass {}",
            keys::DELETED_FILE_RETENTION,
            remedy!(force(true))
        );
    }
    Ok(Some(until_ms))
}

/// A file from before row tracking keeps any ids that its path was given since. The commit numbers
/// the others.
async fn with_latest_row_ids(
    current: &Snapshot,
    live: &HashMap<FileKey, Add>,
    mut files: Vec<Add>,
) -> Result<Vec<Add>> {
    let (mut ids, mut tombstones) = (HashMap::new(), current.tombstones());
    while let Some(removes) = tombstones.try_next().await? {
        let numbered = removes.into_iter().filter(|remove| remove.base_row_id.is_some());
        ids.extend(numbered.map(|remove| {
            (remove.key().path, (remove.base_row_id, remove.default_row_commit_version))
        }));
    }
    ids.extend(live.iter().map(|(key, file)| {
        (key.path.clone(), (file.base_row_id, file.default_row_commit_version))
    }));
    for file in files.iter_mut().filter(|file| file.base_row_id.is_none()) {
        if let Some(latest) = ids.get(&file.key().path) {
            (file.base_row_id, file.default_row_commit_version) = *latest;
        }
    }
    with_row_counts(current, files).await
}
