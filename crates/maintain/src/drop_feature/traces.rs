//! What each feature leaves in a table that a client without it would misread.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltaic_land::{NewFiles, ReadSet, Transaction};
use deltaic_log::Snapshot;
use deltaic_protocol::{
    Add, DomainMetadata, Feature, Field, LogPath, MappingMode, Remove, Result, TableConfig,
    domains, field_keys, keys,
};
use futures::{TryStreamExt, future};

use crate::{clustering, footers, rewrite};

/// The table with no property that asks writers for the feature.
pub(super) fn turned_off(config: &TableConfig, feature: Feature) -> Result<TableConfig> {
    let mut metadata = config.metadata().clone();
    let properties = &mut metadata.configuration;
    if let Some(key) = feature.info().property {
        properties.remove(key);
    }
    match feature {
        Feature::V2Checkpoint => drop(properties.remove(keys::CHECKPOINT_POLICY)),
        Feature::RowTracking => {
            properties.insert(keys::ROW_TRACKING_SUSPENDED.into(), "true".into());
        }
        _ => {}
    }
    TableConfig::new(config.protocol().clone(), metadata)
}

/// The properties that go with the feature itself.
pub(super) fn last_properties(feature: Feature) -> &'static [&'static str] {
    match feature {
        Feature::CheckpointProtection => &[keys::CHECKPOINT_PROTECTION_VERSION],
        Feature::ColumnMapping => &[keys::COLUMN_MAPPING_MODE, keys::MAX_COLUMN_ID],
        Feature::RowTracking => {
            &[keys::ROW_TRACKING_SUSPENDED, keys::ROW_ID_COLUMN, keys::ROW_COMMIT_VERSION_COLUMN]
        }
        _ => &[],
    }
}

/// Whether the table still uses the feature.
pub(super) async fn remain(snapshot: &Snapshot, feature: Feature) -> Result<bool> {
    let config = snapshot.config();
    Ok(match feature {
        Feature::CheckpointProtection | Feature::VacuumProtocolCheck => false,
        Feature::DomainMetadata => snapshot.domains().next().is_some(),
        _ if config.is_active(feature) => true,
        Feature::DeletionVectors => has_file(snapshot, has_vector).await?,
        Feature::RowTracking => has_file(snapshot, has_row_ids).await?,
        Feature::TypeWidening => config.schema().any_field(&mut |field| was_widened(field)),
        _ => false,
    })
}

/// Makes `transaction` remove the traces of a feature that is turned off.
pub(super) async fn remove(
    snapshot: &Snapshot,
    feature: Feature,
    transaction: &mut Transaction,
    new: &mut NewFiles,
) -> Result<()> {
    match feature {
        Feature::DeletionVectors => remove_vectors(snapshot, transaction, new).await?,
        Feature::TypeWidening => remove_narrow_types(snapshot, transaction, new).await?,
        Feature::ColumnMapping => remove_mapping(snapshot, transaction, new).await?,
        Feature::RowTracking => {
            let mut batches = snapshot.files(None);
            while let Some(files) = batches.try_next().await? {
                let numbered = files.into_iter().filter(has_row_ids);
                transaction.actions.extend(numbered.map(without_row_ids));
            }
            let domain = snapshot.domain(domains::ROW_TRACKING);
            transaction.actions.extend(domain.map(removed));
            transaction.reads = ReadSet::whole_table();
        }
        Feature::DomainMetadata => {
            transaction.actions.extend(snapshot.domains().map(removed));
        }
        _ => {}
    }
    Ok(())
}

async fn remove_vectors(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    new: &mut NewFiles,
) -> Result<()> {
    let files = snapshot.each_file().try_filter(|file| future::ready(has_vector(file)));
    let files: Vec<_> = files.try_collect().await?;
    let now_ms = snapshot.store().context().now_ms();

    // A vacuum that knows no vectors would delete those that earlier versions need, unless each
    // has a tombstone of its own.
    let mut vectors: Vec<_> = files.iter().map(|file| file.to_remove(now_ms, false)).collect();
    let mut tombstones = snapshot.tombstones();
    while let Some(removes) = tombstones.try_next().await? {
        vectors.extend(removes.into_iter().filter(|remove| remove.deletion_vector.is_some()));
    }
    let mut removed_ms = BTreeMap::new();
    for remove in vectors {
        let Some(vector) = remove.deletion_vector else { continue };
        let Some(path) = vector.path()? else { continue };
        if snapshot.store().key_of(&path)?.is_some() {
            let latest = removed_ms.entry(path.as_uri().to_owned()).or_insert(None);
            *latest = remove.deletion_timestamp.max(*latest);
        }
    }
    for (path, deletion_timestamp) in removed_ms {
        let path = LogPath::from_uri(path);
        transaction.actions.push(Remove { path, deletion_timestamp, ..Remove::default() });
    }
    rewrite::replace_files(snapshot, files, snapshot.config(), transaction, new).await
}

async fn remove_narrow_types(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    new: &mut NewFiles,
) -> Result<()> {
    if !snapshot.config().schema().any_field(&mut |field| was_widened(field)) {
        return Ok(());
    }
    let config = Arc::new(snapshot.config().without_field_metadata(field_keys::TYPE_CHANGES)?);
    let mut narrow = Vec::new();
    let mut batches = snapshot.files(None);
    while let Some(files) = batches.try_next().await? {
        narrow.extend(footers::differing(snapshot, files, |file| file.has_other_type).await?);
    }
    transaction.set_config(Some(snapshot.config()), &config);
    rewrite::replace_files(snapshot, narrow, &config, transaction, new).await
}

async fn remove_mapping(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    new: &mut NewFiles,
) -> Result<()> {
    let before = snapshot.config();
    if before.mapping_mode() == MappingMode::None {
        return Ok(());
    }
    let config = Arc::new(before.without_mapping()?);
    transaction.set_config(Some(before), &config);
    let clustered = snapshot.clustering_columns()?;
    if !clustered.is_empty() {
        let columns = clustered.iter().filter_map(|path| before.resolve_physical(path));
        let logical: Vec<_> = columns.map(|column| column.logical).collect();
        transaction.actions.push(clustering::domain(&logical));
    }
    transaction.reads = ReadSet::whole_table();
    let files = snapshot.files(None).try_concat().await?;
    rewrite::replace_files(snapshot, files, &config, transaction, new).await
}

async fn has_file(snapshot: &Snapshot, test: fn(&Add) -> bool) -> Result<bool> {
    snapshot.files(None).try_any(|files| future::ready(files.iter().any(test))).await
}

fn without_row_ids(file: Add) -> Add {
    Add { base_row_id: None, default_row_commit_version: None, data_change: false, ..file }
}

fn has_vector(file: &Add) -> bool {
    file.deletion_vector.is_some()
}

fn has_row_ids(file: &Add) -> bool {
    file.base_row_id.is_some() || file.default_row_commit_version.is_some()
}

fn was_widened(field: &Field) -> bool {
    field.metadata.contains_key(field_keys::TYPE_CHANGES)
}

fn removed(domain: &DomainMetadata) -> DomainMetadata {
    DomainMetadata { removed: true, ..domain.clone() }
}
