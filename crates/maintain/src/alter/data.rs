//! What a new configuration asks of the rows and files that the table has already.

use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_land::{ReadSet, Transaction};
use deltaic_log::Snapshot;
use deltaic_protocol::{
    Add, ColumnPath, DataType, Feature, Result, ResultExt, Schema, TableConfig, bail, keys,
};
use deltaic_scan::find_row;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::row_counts::with_row_counts;

/// Which of a table's files are yet to be looked at.
#[derive(Clone, Copy)]
pub(super) enum UncheckedFiles<'a> {
    All,
    Only(&'a [Add]),
}

impl UncheckedFiles<'_> {
    fn of(self, snapshot: &Snapshot) -> BoxStream<'static, Result<Vec<Add>>> {
        match self {
            Self::All => snapshot.files(None),
            Self::Only(files) => stream::iter([Ok(files.to_vec())]).boxed(),
        }
    }
}

/// Checks the rows against new rules, and gives the files what newly enabled features need.
pub(super) async fn prepare(
    snapshot: &Snapshot,
    files: UncheckedFiles<'_>,
    config: &Arc<TableConfig>,
    transaction: &mut Transaction,
) -> Result<()> {
    let before = snapshot.config();
    transaction.reads = ReadSet::default();
    for (rule, violation) in new_rules(Some(before), config, snapshot.store().context().now_ms())? {
        let found = find_row(snapshot.store(), config, files.of(snapshot), &violation).await;
        if let Some(row) = found.context(|| &rule)? {
            bail!(
                InvalidData,
                "{rule} is violated by the existing row with {row}; update or delete such rows first"
            );
        }
        // Only rows that arrive meanwhile could break the rule. They are tested under the old names.
        let is_renamed = |path: &&ColumnPath| {
            let physical =
                |config: &TableConfig| config.resolve(path).ok().map(|column| column.physical);
            physical(before) != physical(config)
        };
        transaction.reads.whole_table |= violation.columns().iter().any(is_renamed);
        transaction.reads.predicates.push(violation);
    }

    let iceberg = config.iceberg_compatibility();
    if iceberg.is_some() && iceberg != before.iceberg_compatibility() {
        check_iceberg_files(snapshot, files, config).await?;
        transaction.reads = ReadSet::whole_table();
    }
    let has_manifests = |config: &TableConfig| config.properties().is_true(keys::SYMLINK_MANIFEST);
    if has_manifests(config) && !has_manifests(before) && config.supports(Feature::DeletionVectors)
    {
        check_no_vectors(snapshot, files).await?;
        transaction.reads = ReadSet::whole_table();
    }
    if config.is_active(Feature::RowTracking) && !before.is_active(Feature::RowTracking) {
        // The commit numbers the rows of each file that is added without ids.
        let mut batches = files.of(snapshot);
        while let Some(mut files) = batches.try_next().await? {
            files.retain(|file| {
                file.base_row_id.is_none() || file.default_row_commit_version.is_none()
            });
            for file in with_row_counts(snapshot, files).await? {
                transaction.actions.push(Add { data_change: false, ..file });
            }
        }
        transaction.reads = ReadSet::whole_table();
    }
    Ok(())
}

/// Holds files that are yet to join the table to its constraints and NOT NULL.
pub(crate) async fn check_all_rules(snapshot: &Snapshot, files: &[Add]) -> Result<()> {
    let (store, config) = (snapshot.store(), snapshot.config());
    for (rule, violation) in new_rules(None, config, store.context().now_ms())? {
        let found =
            find_row(store, config, UncheckedFiles::Only(files).of(snapshot), &violation).await;
        if let Some(row) = found.context(|| &rule)? {
            bail!(InvalidData, "{rule} is violated by the row with {row}; nothing was committed");
        }
    }
    Ok(())
}

/// The name of each constraint and NOT NULL that is new, and what a row that breaks it satisfies.
fn new_rules(
    before: Option<&TableConfig>,
    config: &TableConfig,
    now_ms: i64,
) -> Result<Vec<(String, Expr)>> {
    let mut rules = Vec::new();
    for (name, sql) in config.properties().constraints() {
        if !before.is_some_and(|old| old.properties().constraints().any(|old| old == (name, sql))) {
            let holds = Expr::of_table(sql, config, now_ms)?;
            let violation = (!holds.clone()).or(holds.is_null());
            rules.push((format!("the constraint `{name}` ({sql})"), violation));
        }
    }
    for path in required_fields(config.schema(), &ColumnPath::default()) {
        let physical = config.resolve(&path)?.physical;
        let old = before.and_then(|before| before.resolve_physical(&physical));
        if old.is_none_or(|old| old.field.nullable) {
            rules.push((format!("NOT NULL on {path}"), Expr::column(path).is_null()));
        }
    }
    Ok(rules)
}

fn required_fields(schema: &Schema, parent: &ColumnPath) -> Vec<ColumnPath> {
    let mut paths = Vec::new();
    for field in &schema.fields {
        if let DataType::Struct(inner) = &field.data_type {
            paths.extend(required_fields(inner, &parent.child(&field.name)));
        }
        if !field.nullable {
            paths.push(parent.child(&field.name));
        }
    }
    paths
}

/// A manifest lists whole files, so its readers would see the rows that a deletion vector hides.
async fn check_no_vectors(snapshot: &Snapshot, files: UncheckedFiles<'_>) -> Result<()> {
    let mut batches = files.of(snapshot);
    while let Some(files) = batches.try_next().await? {
        if let Some(file) = files.iter().find(|file| file.deletion_vector.is_some()) {
            bail!(
                InvalidInput,
                "{} cannot be set while the file {} has a deletion vector; optimize the table first",
                keys::SYMLINK_MANIFEST,
                file.path
            );
        }
    }
    Ok(())
}

async fn check_iceberg_files(
    snapshot: &Snapshot,
    files: UncheckedFiles<'_>,
    config: &TableConfig,
) -> Result<()> {
    let allows_vectors = config.is_active(Feature::IcebergCompatV3);
    let materialized = snapshot.config().supports(Feature::MaterializePartitionColumns);
    let lacks_partitions = config.is_active(Feature::IcebergCompatV1)
        && !config.partition_columns().is_empty()
        && !materialized;
    let mut batches = files.of(snapshot);
    while let Some(files) = batches.try_next().await? {
        for file in files {
            let (problem, remedy) = if file.deletion_vector.is_some() && !allows_vectors {
                ("has a deletion vector", "turn those off and optimize the table first")
            } else if file.num_records().is_none() {
                ("has no row count", "optimize the table first")
            } else if lacks_partitions {
                ("may not store its partition columns", "use icebergCompatV2")
            } else {
                continue;
            };
            bail!(
                InvalidInput,
                "Iceberg could not read the file {}, which {problem}; {remedy}",
                file.path
            );
        }
    }
    Ok(())
}
