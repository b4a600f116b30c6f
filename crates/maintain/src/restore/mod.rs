//! Restoring an earlier version as a new one.
//!
//! The files, schema, partitioning and properties go back. What must only ever grow stays: the
//! protocol, column ids, identity and row id high-water marks, and writers' epochs. The protocol
//! regains the features that were dropped since.

mod borrowed;
mod difference;

use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, ReadSet, TableLog, Transaction, existing,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{
    ConfigEditor, Feature, Identity, MappingMode, Result, ResultExt, Schema, TableConfig, Version,
    bail, keys,
};
use deltaic_storage::Resources;

use self::difference::Difference;
use crate::clustering;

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
        let version = self.target.version();
        self.transaction(current, files)
            .await
            .context(|| format!("cannot restore version {version}"))
    }
}

impl Restore<'_> {
    async fn transaction(
        &mut self,
        current: &Snapshot,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let target = &self.target;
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
            transaction.actions.push(clustering::domain(&clustered));
        }

        let Difference { actions, after } = Difference::between(current, target, &config).await?;
        if !self.force {
            files.borrow_until(borrowed::check_kept(current, &actions).await?);
        }
        let counts = actions.counts();
        self.restored = Restored {
            files_restored: counts.added,
            bytes_restored: counts.added_bytes,
            files_removed: counts.removed,
            bytes_removed: counts.removed_bytes,
        };
        let metrics = [
            ("numRestoredFiles", counts.added),
            ("restoredFilesSize", counts.added_bytes),
            ("numRemovedFiles", counts.removed),
            ("removedFilesSize", counts.removed_bytes),
            ("numOfFilesAfterRestore", after.files),
            ("tableSizeAfterRestore", after.bytes),
        ];
        transaction.metrics.extend(metrics.map(|(name, value)| (name.to_owned(), value)));
        transaction.actions.append(actions);

        Ok(transaction)
    }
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
