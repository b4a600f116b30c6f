//! Predicates that partition values alone decide, so that whole files can go unread.

use arrow::compute::concat;
use deltaic_expr::Expr;
use deltaic_protocol::{Add, Feature, Result, TableConfig, same_name};

use crate::columns::batch_of;

/// Whether a delete by `predicate` may write change files. A commit that has any is read from those
/// alone, so the rows that it adds must then go to change files too.
pub fn removal_writes_change_data(config: &TableConfig, predicate: &Expr) -> bool {
    config.is_active(Feature::ChangeDataFeed) && !decided_by_partitions(config, predicate)
}

pub(crate) fn decided_by_partitions(config: &TableConfig, predicate: &Expr) -> bool {
    let partitions = config.partition_fields();
    let is_partition = |name: &String| partitions.iter().any(|field| same_name(&field.name, name));
    predicate.columns().iter().all(|path| is_partition(&path.parts()[0]))
}

/// The files whose partition values make `predicate` true. Skipping alone keeps those that merely may.
pub(crate) fn in_partitions(
    config: &TableConfig,
    files: Vec<Add>,
    predicate: &Expr,
) -> Result<Vec<Add>> {
    if files.is_empty() {
        return Ok(files);
    }
    let mut columns = Vec::new();
    for field in config.partition_fields() {
        let zone = config.partition_zone()?;
        let mut values = Vec::with_capacity(files.len());
        for file in &files {
            let value = TableConfig::partition_value_in(field, &file.partition_values, zone)?;
            values.push(value.to_array(&field.data_type, 1));
        }
        let values: Vec<_> = values.iter().map(AsRef::as_ref).collect();
        columns.push((field.name.clone(), concat(&values)?));
    }
    let partitions = batch_of(columns, files.len())?;
    let holds = predicate.bind_predicate(config.schema())?.matches(&partitions)?;
    let chosen = files.into_iter().zip(holds.values()).filter(|(_, holds)| *holds);
    Ok(chosen.map(|(file, _)| file).collect())
}
