//! Appends Parquet files that someone else wrote into a table's folder.

use std::collections::HashSet;

use async_trait::async_trait;
use deltaic_expr::Expr;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, ReadSet, TableLog, Transaction, existing,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{
    Add, Feature, Field, LogPath, Result, ResultExt, Scalar, Schema, TableConfig, bail, field_keys,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::columns::JoinedSchema;
use super::footer::{Converted, FOOTERS_IN_FLIGHT, Footer};
use super::partitions::{self, Partitions};
use crate::alter::check_all_rules;

/// Under these a writer must do more than store the table's columns by their names.
const DEMANDING_FEATURES: [Feature; 7] = [
    Feature::AllowColumnDefaults,
    Feature::Clustering,
    Feature::ColumnMapping,
    Feature::GeneratedColumns,
    Feature::Geospatial,
    Feature::IdentityColumns,
    Feature::MaterializePartitionColumns,
];

/// Commits the files at `keys`. They are never deleted, whatever the outcome.
pub async fn add_files(
    log: &TableLog,
    mut keys: Vec<String>,
    mut landing: Landing,
) -> Result<(Outcome, Converted)> {
    keys.sort();
    keys.dedup();
    landing.files.add_keys(keys.iter().cloned());
    landing.files = landing.files.shared();
    let mut operation = AddFiles { log, keys, added: Converted::default() };
    Ok((landing.run(log, &mut operation).await?, operation.added))
}

struct AddFiles<'a> {
    log: &'a TableLog,
    keys: Vec<String>,
    added: Converted,
}

#[async_trait]
impl Operation for AddFiles<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let (store, config) = (snapshot.store(), snapshot.config());
        check_takes_plain_files(config)?;
        self.check_are_new(snapshot).await?;

        let read = |key: String| async move {
            let Some(file) = store.head(&key).await? else {
                bail!(NotFound, "{store}/{key} is not there");
            };
            let footer = Footer::read(store, &file, config.partition_columns()).await?;
            Result::<_>::Ok((file, footer))
        };
        let footers = stream::iter(self.keys.clone()).map(read).buffered(FOOTERS_IN_FLIGHT).boxed();
        let (files, footers): (Vec<_>, Vec<_>) = footers.try_collect().await?;
        let declared = Schema::new(config.partition_fields().into_iter().cloned());
        let mut partitions = Partitions::of(&files, Some(&declared))?;

        self.added = Converted::default();
        let mut adds = Vec::new();
        for (file, footer) in files.into_iter().zip(footers) {
            check_columns(config, &footer.columns, &file.key)?;
            partitions.check_stored(&footer.stored_partitions, &file.key)?;
            self.added.count(&file, &footer);
            adds.push(Add {
                path: LogPath::from_relative(&file.key),
                partition_values: partitions::values(&file.key, &declared.fields)?,
                size: file.size,
                modification_time: file.modified_ms,
                data_change: true,
                stats: Some(footer.stats),
                ..Add::default()
            });
        }
        check_all_rules(snapshot, &adds).await?;

        let mut transaction = Transaction::new("WRITE");
        transaction.parameters.insert("mode".into(), "Append".into());
        transaction.metrics.insert("numFiles".into(), self.added.files);
        transaction.metrics.insert("numOutputRows".into(), self.added.rows);
        // Another writer that adds one of these files conflicts. No other new row matters.
        transaction.reads = ReadSet::of_files(Some(Expr::literal(Scalar::Boolean(false))), &adds);
        transaction.actions = adds.into_iter().collect();
        Ok(transaction)
    }
}

impl AddFiles<'_> {
    async fn check_are_new(&self, snapshot: &Snapshot) -> Result<()> {
        let keys: HashSet<_> = self.keys.iter().collect();
        let mut files = snapshot.each_file();
        while let Some(file) = files.try_next().await? {
            if snapshot.store().key_of(&file.path)?.is_some_and(|key| keys.contains(&key)) {
                bail!(InvalidInput, "the table has the file {} already; leave it out", file.path);
            }
        }
        Ok(())
    }
}

fn check_takes_plain_files(config: &TableConfig) -> Result<()> {
    let is_guarded = |field: &Field| {
        field.metadata.contains_key(field_keys::INVARIANTS)
            || field.metadata.contains_key(field_keys::CHAR_VARCHAR)
    };
    let demanding = DEMANDING_FEATURES
        .into_iter()
        .find(|feature| config.is_active(*feature))
        .map(Feature::name);
    let guarded = config.schema().any_field(&mut |field| is_guarded(field));
    if let Some(reason) = demanding.or(guarded.then_some("invariants or limits on lengths")) {
        bail!(
            Unsupported,
            "a table with {reason} takes no files of another writer; write their rows"
        );
    }
    Ok(())
}

fn check_columns(config: &TableConfig, columns: &Schema, key: &str) -> Result<()> {
    if let Some(column) = config.schema().new_columns(columns).first() {
        bail!(InvalidInput, "{key} has the column {column}, which the table lacks; add that first");
    }
    let mut joined = JoinedSchema::new(false);
    joined.join(config.schema(), "the table")?;
    joined.join(columns, key).context(|| "cannot add the file")
}
