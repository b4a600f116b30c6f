//! Choosing and recording a table's clustering columns.

use deltaic_protocol::DataType::{Binary, Boolean, Variant, Void};
use deltaic_protocol::{
    ColumnPath, DomainMetadata, Result, ResultExt, TableConfig, bail, domains, keys,
};
use serde_json::json;

/// The most clustering columns that Spark accepts.
const MAX_CLUSTERING_COLUMNS: usize = 4;

/// The physical paths of the columns that a user names.
pub(crate) fn choose(config: &TableConfig, columns: &[ColumnPath]) -> Result<Vec<ColumnPath>> {
    if columns.len() > MAX_CLUSTERING_COLUMNS {
        bail!(
            LimitExceeded,
            "a table can be clustered by at most {MAX_CLUSTERING_COLUMNS} columns; choose fewer"
        );
    }
    let mut chosen = Vec::new();
    for column in columns {
        let resolved = config.resolve(column).context(|| "cannot cluster")?;
        let data_type = &resolved.field.data_type;
        if data_type.is_nested() || matches!(data_type, Boolean | Binary | Variant | Void) {
            bail!(
                InvalidInput,
                "cannot cluster by {column}: the log keeps no bounds of a {data_type}"
            );
        }
        if chosen.contains(&resolved.physical) {
            bail!(InvalidInput, "the clustering column {column} is given twice");
        }
        chosen.push(resolved.physical);
    }
    check_have_stats(config, &chosen)?;
    Ok(chosen)
}

/// Spark refuses to write a table whose clustering columns get no statistics.
pub(crate) fn check_have_stats(config: &TableConfig, physical: &[ColumnPath]) -> Result<()> {
    let covered = config.stats_columns()?;
    let lacks_stats = |path: &&ColumnPath| !covered.iter().any(|column| column.physical == **path);
    if let Some(path) = physical.iter().find(lacks_stats) {
        let name = config.resolve_physical(path).map_or(path.clone(), |column| column.logical);
        bail!(
            InvalidInput,
            "the clustering column {name} gets no statistics; list it in {}",
            keys::STATS_COLUMNS
        );
    }
    Ok(())
}

pub(crate) fn domain(physical: &[ColumnPath]) -> DomainMetadata {
    let configuration =
        json!({"clusteringColumns": physical, "domainName": domains::CLUSTERING}).to_string();
    DomainMetadata { domain: domains::CLUSTERING.into(), configuration, removed: false }
}
