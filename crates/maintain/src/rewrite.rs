//! Writes some files anew with the same rows, so that nothing else that they hold lives on.

use std::sync::Arc;

use deltaic_land::{NewFiles, Transaction};
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, PartitionValues, Result, TableConfig};
use deltaic_write::{WriteOptions, Writer};

use crate::row_counts::check_rewritten_rows;
use crate::scanning::{columns_to_rewrite, read_files, scanner};

/// Makes `transaction` replace `files` by files that are written for `config`.
///
/// `config` has the columns of `snapshot`, perhaps under other physical names.
pub(crate) async fn replace_files(
    snapshot: &Snapshot,
    mut files: Vec<Add>,
    config: &Arc<TableConfig>,
    transaction: &mut Transaction,
    new_files: &mut NewFiles,
) -> Result<()> {
    let store = snapshot.store();
    let columns = Some(columns_to_rewrite(config));
    let scanner = scanner(store, store.context(), snapshot.config(), columns)?;

    files.sort_by(|a, b| a.partition_values.cmp(&b.partition_values));
    for partition in files.chunk_by(|a, b| a.partition_values == b.partition_values) {
        let options = WriteOptions { data_change: false, ..WriteOptions::default() };
        let mut writer = Writer::new(store.clone(), config.clone(), options)?;
        let values = renamed(&partition[0].partition_values, snapshot.config(), config);
        writer.set_source(Some(&values))?;
        writer.write_all(read_files(&scanner, partition)).await?;
        let written = writer.finish().await?;
        new_files.add_data(&written.adds);
        check_rewritten_rows(partition, written.rows)?;
        transaction.actions.extend(written.adds);
    }
    let now_ms = store.context().now_ms();
    transaction.actions.extend(files.iter().map(|file| file.to_remove(now_ms, false)));
    Ok(())
}

fn renamed(values: &PartitionValues, from: &TableConfig, to: &TableConfig) -> PartitionValues {
    let mut renamed = PartitionValues::new();
    for (old, new) in from.partition_fields().into_iter().zip(to.partition_fields()) {
        let text = TableConfig::partition_text(old.physical_name(), values);
        renamed.insert(new.physical_name().to_owned(), text.map(str::to_owned));
    }
    renamed
}
