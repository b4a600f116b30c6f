//! The arguments of the calls that write rows.

use std::collections::BTreeMap;

use deltaic::{Changelog, Data, Merge, Table, Write, WriteMode};
use serde::Deserialize;

use crate::json::Set;

/// A writer id and its epoch.
pub type Epoch = Option<(String, i64)>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub partition_by: Option<Vec<String>>,
    pub properties: BTreeMap<String, String>,
    pub evolve: bool,
    pub target_file_size: Option<u64>,
    pub max_rows_per_file: Option<u64>,
    pub statistics: bool,
    pub note: Option<String>,
}

/// Applies a [`Layout`] to a write, an ingest or a sink, which have these setters in common.
macro_rules! with_layout {
    ($builder:expr, $layout:expr) => {{
        let layout: $crate::write::Layout = $layout;
        (layout
            .properties
            .into_iter()
            .fold($builder, |builder, (key, value)| builder.property(key, value)))
        .set(layout.partition_by, |builder, columns| builder.partition_by(columns))
        .set(layout.target_file_size, |builder, bytes| builder.target_file_size(bytes))
        .set(layout.max_rows_per_file, |builder, rows| builder.max_rows_per_file(rows))
        .set(layout.note, |builder, note| builder.note(note))
        .evolve(layout.evolve)
        .statistics(layout.statistics)
    }};
}
pub(crate) use with_layout;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteArguments {
    mode: WriteMode,
    layout: Layout,
    epoch: Epoch,
}

impl WriteArguments {
    pub fn write(self, table: &Table, data: Data) -> Write {
        with_layout!(table.write(data).mode(self.mode), self.layout)
            .set(self.epoch, |write, (id, n)| write.epoch(id, n))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MergeArguments {
    keys: Vec<String>,
    predicate: Option<String>,
    when: Vec<String>,
    evolve: bool,
}

impl From<MergeArguments> for Merge {
    fn from(arguments: MergeArguments) -> Self {
        let on = arguments.predicate.map_or_else(|| Self::on_keys(arguments.keys), Self::on);
        arguments.when.into_iter().fold(on, Self::when).evolve(arguments.evolve)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangelogArguments {
    keys: Vec<String>,
    op_column: Option<String>,
    order_by: Option<String>,
    evolve: bool,
}

impl From<ChangelogArguments> for Changelog {
    fn from(arguments: ChangelogArguments) -> Self {
        Self::new(arguments.keys)
            .set(arguments.op_column, Self::op_column)
            .set(arguments.order_by, Self::order_by)
            .evolve(arguments.evolve)
    }
}
