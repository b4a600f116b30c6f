//! The arguments of the calls that write rows.

use std::collections::BTreeMap;
use std::time::Duration;

use deltaic::{Change, ChangeReport, Changelog, Data, Merge, Result, Table, Write, WriteMode};
use serde::Deserialize;

use crate::commit::{Commit, with_commit};
use crate::json::Set;

/// A writer id and its epoch.
pub type Epoch = Option<(String, i64)>;

/// The shape of a table that a call has to create.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewTable {
    pub partition_by: Option<Vec<String>>,
    pub properties: BTreeMap<String, String>,
}

/// Applies a [`NewTable`] to a write, an ingest, a sink or a change.
macro_rules! with_new_table {
    ($builder:expr, $table:expr) => {{
        let table: $crate::write::NewTable = $table;
        let mut builder =
            $builder.set(table.partition_by, |builder, columns| builder.partition_by(columns));
        for (key, value) in table.properties {
            builder = builder.property(key, value);
        }
        builder
    }};
}
pub(crate) use with_new_table;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub new_table: NewTable,
    pub evolve: bool,
    pub target_file_size: Option<u64>,
    pub max_rows_per_file: Option<u64>,
    pub statistics: bool,
}

/// Applies a [`Layout`] to a write, an ingest or a sink, which have these setters in common.
macro_rules! with_layout {
    ($builder:expr, $layout:expr) => {{
        let layout: $crate::write::Layout = $layout;
        $crate::write::with_new_table!($builder, layout.new_table)
            .set(layout.target_file_size, |builder, bytes| builder.target_file_size(bytes))
            .set(layout.max_rows_per_file, |builder, rows| builder.max_rows_per_file(rows))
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
    commit: Commit,
}

impl WriteArguments {
    pub fn write(self, table: &Table, data: Data) -> Write {
        let write = with_layout!(table.write(data).mode(self.mode), self.layout);
        with_commit!(write, self.commit).set(self.epoch, |write, (id, n)| write.epoch(id, n))
    }
}

/// What a merge, changelog, delete and update have in common.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangeArguments {
    new_table: NewTable,
    epoch: Epoch,
    commit: Commit,
}

impl ChangeArguments {
    pub async fn run(self, change: Change) -> Result<ChangeReport> {
        let change = with_new_table!(change, self.new_table);
        with_commit!(change, self.commit)
            .set(self.epoch, |change, (id, n)| change.epoch(id, n))
            .await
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
    order_by: Vec<String>,
    order_retention_ms: Option<u64>,
    stream: Option<String>,
    source_tables: Vec<String>,
    soft_delete: Option<String>,
    keep_history: bool,
    evolve: bool,
}

impl From<ChangelogArguments> for Changelog {
    fn from(arguments: ChangelogArguments) -> Self {
        let ordered =
            arguments.order_by.into_iter().fold(Self::new(arguments.keys), Self::order_by);
        (arguments.source_tables.into_iter().fold(ordered, Self::source_table))
            .set(arguments.op_column, Self::op_column)
            .set(arguments.order_retention_ms.map(Duration::from_millis), Self::order_retention)
            .set(arguments.stream, Self::stream)
            .set(arguments.soft_delete, Self::soft_delete)
            .keep_history(arguments.keep_history)
            .evolve(arguments.evolve)
    }
}
