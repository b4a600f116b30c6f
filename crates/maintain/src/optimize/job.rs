//! What the tasks of one plan share, above all the order of their rows.

use std::sync::Arc;

use deltaic_protocol::{ColumnPath, DataType, Feature, FormatVersion, Result, TableConfig, bail};
use serde::{Deserialize, Serialize};

use super::curve::{Curve, MAX_ORDER_COLUMNS};

/// How rows are ordered in the new files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub curve: Curve,
    pub columns: Vec<ColumnPath>,
}

impl Order {
    /// The Z-order that is asked for, or else the table's clustering, if it has one.
    pub fn choose(
        config: &TableConfig,
        z_order_by: &[ColumnPath],
        clustering: &[ColumnPath],
    ) -> Result<Option<Self>> {
        if !z_order_by.is_empty() {
            let columns = z_order_columns(config, z_order_by)?;
            return Ok(Some(Self { curve: Curve::ZOrder, columns }));
        }
        let mut columns = Vec::new();
        for path in clustering {
            let Some(column) = config.resolve_physical(path) else {
                bail!(Corrupt, "the clustering column {path} is not in the schema");
            };
            columns.push(column.logical);
        }
        Ok((!columns.is_empty()).then_some(Self { curve: Curve::Hilbert, columns }))
    }

    /// The columns as Spark lists them in tags and in the history.
    pub fn columns_json(&self) -> String {
        serde_json::Value::from_iter(self.columns.iter().map(ToString::to_string)).to_string()
    }
}

/// What all tasks of a plan share.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Job {
    pub format: FormatVersion,
    pub id: String,
    pub config: Arc<TableConfig>,
    pub target_size: u64,
    pub order: Option<Order>,
    /// The physical paths of the table's clustering columns.
    pub clustering_columns: Vec<ColumnPath>,
    pub as_you_go: bool,
}

fn z_order_columns(config: &TableConfig, z_order_by: &[ColumnPath]) -> Result<Vec<ColumnPath>> {
    if config.supports(Feature::Clustering) {
        bail!(
            InvalidInput,
            "a clustered table cannot be Z-ordered; optimize it without, or change CLUSTER BY"
        );
    }
    if z_order_by.len() > MAX_ORDER_COLUMNS {
        bail!(
            LimitExceeded,
            "Z-order takes at most {MAX_ORDER_COLUMNS} columns, and works best with two to four"
        );
    }
    let with_statistics = config.stats_columns()?;
    let mut columns = Vec::new();
    for path in z_order_by {
        let column = config.resolve(path)?;
        let data_type = &column.field.data_type;
        if column.is_partition {
            bail!(
                InvalidInput,
                "cannot Z-order by {path}: it is a partition column, so each file has one value of it"
            );
        } else if data_type.is_nested() || matches!(data_type, DataType::Variant | DataType::Void) {
            bail!(InvalidInput, "cannot Z-order by {path}: values of {data_type} have no order");
        } else if !with_statistics.iter().any(|other| other.physical == column.physical) {
            bail!(
                InvalidInput,
                "Z-order by {path} would gain nothing: it has no statistics; add it to delta.dataSkippingStatsColumns"
            );
        } else if !columns.contains(&column.logical) {
            columns.push(column.logical);
        }
    }
    Ok(columns)
}
