//! Which columns get statistics.

use super::TableConfig;
use crate::{ColumnPath, DataType, Field, Result, keys};

/// A column, or a field nested in structs, that gets statistics.
#[derive(Clone, Debug, PartialEq)]
pub struct StatsColumn {
    /// Its name in the schema.
    pub logical: ColumnPath,
    /// Its name in files and statistics.
    pub physical: ColumnPath,
    /// Its type, which is a struct only if that holds a user-defined type.
    pub data_type: DataType,
}

impl TableConfig {
    /// Every leaf of the data columns, in order. An array or a map is one leaf.
    pub fn leaf_columns(&self) -> Vec<StatsColumn> {
        let mut leaves = Vec::new();
        let root = ColumnPath::default();
        for (index, field) in self.schema.fields.iter().enumerate() {
            if !self.partition_indices.contains(&index) {
                push_leaves(field, &root, &root, &mut leaves);
            }
        }
        leaves
    }

    /// The leaves that the properties choose for statistics: the first 32 by default.
    pub fn stats_columns(&self) -> Result<Vec<StatsColumn>> {
        let mut leaves = self.leaf_columns();
        if let Some(list) = self.properties().get(keys::STATS_COLUMNS) {
            let chosen = ColumnPath::parse_list(list)?;
            leaves.retain(|leaf| chosen.iter().any(|path| leaf.logical.starts_with(path)));
        } else {
            let count = self.properties().number(keys::STATS_NUM_COLUMNS)?.unwrap_or(32);
            leaves.truncate(count.try_into().unwrap_or(usize::MAX));
        }
        Ok(leaves)
    }
}

fn push_leaves(
    field: &Field,
    logical: &ColumnPath,
    physical: &ColumnPath,
    out: &mut Vec<StatsColumn>,
) {
    let logical = logical.child(&field.name);
    let physical = physical.child(field.physical_name());
    match &field.data_type {
        DataType::Struct(inner) if !field.data_type.is_user_defined() => {
            inner.fields.iter().for_each(|field| push_leaves(field, &logical, &physical, out));
        }
        data_type => out.push(StatsColumn { logical, physical, data_type: data_type.clone() }),
    }
}
