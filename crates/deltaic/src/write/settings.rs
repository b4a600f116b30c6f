//! What a caller can ask of a write, and the table configuration that follows from it.

use std::sync::Arc;

use deltaic_protocol::{ConfigEditor, Schema, TableConfig, bail, same_name};
use deltaic_storage::Context;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::Target;

/// What a write does with the rows that the table has. Each creates the table if there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WriteMode {
    /// Keeps them.
    #[default]
    Append,
    /// Fails with `AlreadyExists` if the table exists.
    Create,
    /// Replaces them all. Earlier versions stay readable.
    Overwrite,
    /// Replaces them all, and the schema and partitioning too. Earlier versions stay readable.
    OverwriteSchema,
    /// Replaces those in the partitions that the new rows fall into.
    OverwritePartitions,
    /// Replaces those for which this SQL predicate is true. It must be true of every new row.
    ReplaceWhere(String),
    /// Deletes the table's data and history, and leaves the new rows as version 0 of a new table.
    Reset,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub mode: WriteMode,
    pub partition_by: Option<Vec<String>>,
    pub properties: Vec<(String, String)>,
    pub evolve: bool,
    pub target_file_size: Option<u64>,
    pub max_rows_per_file: Option<u64>,
    pub no_statistics: bool,
    pub note: Option<String>,
}

/// The setters that every builder of writes has, on its field `settings`.
macro_rules! setters {
    () => {
        /// Partitions a new table by these columns. An existing table must have the same.
        pub fn partition_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.settings.partition_by = Some(columns.into_iter().map(Into::into).collect());
            self
        }

        /// Sets a property of a new table. An existing table must have the same value.
        pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
            self.settings.properties.push((key.into(), value.into()));
            self
        }

        /// Adds the columns that the table lacks, as nullable, in the same commit as their rows.
        /// Without it, such a column is an error.
        pub fn evolve(mut self, evolve: bool) -> Self {
            self.settings.evolve = evolve;
            self
        }

        /// Closes a file at about this size: by default `delta.targetFileSize`, or 256 MiB.
        pub fn target_file_size(mut self, bytes: u64) -> Self {
            self.settings.target_file_size = Some(bytes);
            self
        }

        /// Closes a file at this many rows.
        pub fn max_rows_per_file(mut self, rows: u64) -> Self {
            self.settings.max_rows_per_file = Some(rows);
            self
        }

        /// Whether to log each file's bounds and null counts, which readers skip files by.
        /// They are on by default; the row count is logged in any case.
        pub fn statistics(mut self, statistics: bool) -> Self {
            self.settings.no_statistics = !statistics;
            self
        }

        /// Leaves a note in the history, as the commit's `userMetadata`.
        pub fn note(mut self, note: impl Into<String>) -> Self {
            self.settings.note = Some(note.into());
            self
        }
    };
}
pub(crate) use setters;

impl Settings {
    /// Whether the data decides the columns, as it does for a table that has none yet.
    fn sets_schema(&self, base: &TableConfig) -> bool {
        self.mode == WriteMode::OverwriteSchema || base.schema().fields.is_empty()
    }

    /// The columns that records are parsed into.
    pub fn target(&self, base: Option<&TableConfig>) -> Target {
        let established = base.filter(|base| !self.sets_schema(base)).map(TableConfig::schema);
        Target::new(established, self.evolve).appending()
    }

    /// Refuses a write that the table cannot take, before any data is read.
    pub fn check(&self, base: &TableConfig, context: &Context) -> Result<()> {
        base.check_writable()?;
        match self.mode {
            WriteMode::Append => {}
            WriteMode::Create => bail!(
                AlreadyExists,
                "the table exists already; append to it, overwrite it, or choose another location"
            ),
            _ => deltaic_commit::check_not_append_only(base)?,
        }
        if self.sets_schema(base) {
            return Ok(());
        }
        let present = base.partition_columns();
        if let Some(asked) = &self.partition_by
            && (asked.len() != present.len()
                || !asked.iter().zip(present).all(|(a, b)| same_name(a, b)))
        {
            bail!(
                InvalidInput,
                "the table is partitioned by [{}], not by [{}]; leave the partitioning out, or \
                 overwrite the table with its schema",
                present.join(", "),
                asked.join(", ")
            );
        }
        for (key, value) in &self.properties {
            let mut editor = ConfigEditor::edit(base);
            editor.set_property(key, value)?;
            if base.properties().get(key) != Some(value)
                && editor.finish(&mut || context.random_uuid())? != *base
            {
                bail!(
                    InvalidInput,
                    "the table exists, and its property {key} is not `{value}`; leave the property \
                     out, or change it with alter"
                );
            }
        }
        Ok(())
    }

    /// The configuration under which rows of `schema` are written.
    pub fn config(
        &self,
        base: Option<&Arc<TableConfig>>,
        schema: &Schema,
        context: &Context,
    ) -> Result<Arc<TableConfig>> {
        let mut editor = match base {
            None => {
                ConfigEditor::new_table(context.random_uuid(), context.now_ms(), schema.clone())
            }
            Some(base) if base.schema() == schema && !self.sets_schema(base) => {
                return Ok(base.clone());
            }
            Some(base) => ConfigEditor::edit(base),
        };
        if base.is_some_and(|base| !self.sets_schema(base)) {
            editor.schema_mut().clone_from(schema);
        } else {
            editor.replace_schema(schema.clone());
            let mut kept = editor.partition_columns().to_vec();
            kept.retain(|name| schema.field(name).is_some());
            let asked = self.partition_by.clone().filter(|_| !schema.fields.is_empty());
            editor.set_partition_columns(asked.unwrap_or(kept));
            for (key, value) in &self.properties {
                editor.set_property(key, value)?;
            }
        }
        let config = editor.finish(&mut || context.random_uuid())?;
        let established = base.map(|base| &**base).filter(|base| !self.sets_schema(base));
        deltaic_expr::validate_changes(established, &config)?;
        Ok(Arc::new(config))
    }
}
