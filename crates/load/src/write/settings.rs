//! What a caller can ask of a write, and the table configuration that follows from it.

use std::sync::Arc;

use deltaic_protocol::{ConfigEditor, Result, Schema, TableConfig, bail, remedy, same_name};
use deltaic_records::Target;
use deltaic_storage::{Context, Resources};
use serde::{Deserialize, Serialize};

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

/// What a caller can ask of the table that a write makes, and of its files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// What happens to the rows that the table has.
    pub mode: WriteMode,
    /// The partition columns of a new table. An existing one must have the same.
    pub partition_by: Option<Vec<String>>,
    /// The properties of a new table. An existing one must have the same values.
    pub properties: Vec<(String, String)>,
    /// Whether the table gains the columns that it lacks.
    pub evolve: bool,
    /// The size at which a file is closed.
    pub target_file_size: Option<u64>,
    /// The number of rows at which a file is closed.
    pub max_rows_per_file: Option<u64>,
    /// Whether bounds and null counts stay out of the log.
    pub no_statistics: bool,
}

impl Settings {
    /// Whether the data decides the columns, as it does for a table that has none yet.
    fn sets_schema(&self, base: &TableConfig) -> bool {
        self.mode == WriteMode::OverwriteSchema || base.schema().fields.is_empty()
    }

    /// The columns that records are parsed into.
    pub(crate) fn target(&self, base: Option<&TableConfig>) -> Target {
        let established = base.filter(|base| !self.sets_schema(base)).map(TableConfig::schema);
        Target::new(established, self.evolve).appending()
    }

    /// Refuses a write that the table cannot take, before any data is read.
    pub(crate) fn check(&self, base: &TableConfig, context: &Context) -> Result<()> {
        base.check_writable()?;
        match self.mode {
            WriteMode::Append => {}
            WriteMode::Create => bail!(
                AlreadyExists,
                "the table exists already; pass {} or {}, or choose another location",
                remedy!(mode(WriteMode::Append)),
                remedy!(mode(WriteMode::Overwrite))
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
                "the table is partitioned by [{}], not by [{}]; leave out {}, or replace the \
                 table and its layout with {}",
                present.join(", "),
                asked.join(", "),
                remedy!(partition_by(..)),
                remedy!(mode(WriteMode::OverwriteSchema))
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
    pub(crate) fn config(
        &self,
        base: Option<&Arc<TableConfig>>,
        schema: &Schema,
        context: &Context,
    ) -> Result<Arc<TableConfig>> {
        let established = base.map(|base| &**base).filter(|base| !self.sets_schema(base));
        let mut editor = match base {
            None => {
                ConfigEditor::new_table(context.random_uuid(), context.now_ms(), schema.clone())
            }
            Some(base) if established.is_some() && base.schema() == schema => {
                return Ok(base.clone());
            }
            Some(base) => ConfigEditor::edit(base),
        };
        if established.is_some() {
            editor.schema_mut().clone_from(schema);
        } else {
            editor.replace_schema(schema.clone());
            let partition_by = match &self.partition_by {
                Some(asked) if !schema.fields.is_empty() => asked.clone(),
                _ => {
                    let mut kept = editor.partition_columns().to_vec();
                    kept.retain(|name| schema.field(name).is_some());
                    kept
                }
            };
            editor.set_partition_columns(partition_by);
            for (key, value) in &self.properties {
                editor.set_property(key, value)?;
            }
        }
        let config = editor.finish(&mut || context.random_uuid())?;
        deltaic_expr::validate_changes(established, &config)?;
        Ok(Arc::new(config))
    }
}
