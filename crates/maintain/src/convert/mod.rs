//! Makes a folder of Parquet files a table, where it is. No data file is written or changed.
//!
//! [`folder`] finds the files and their [`partitions`]. Each [`footer`] gives a file's columns and
//! statistics, and [`columns`] joins those into one schema.

mod add_files;
mod columns;
mod folder;
mod footer;
mod partitions;

use std::time::Duration;

use async_trait::async_trait;
use deltaic_land::{Landing, NewFiles, Operation, Outcome, TableLog, Transaction};
use deltaic_log::Snapshot;
use deltaic_protocol::{
    Action, Actions, Add, ConfigEditor, Feature, LogPath, Result, Schema, TableConfig, bail, keys,
};
use deltaic_storage::{Resources, TableStore};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

pub use self::add_files::add_files;
use self::columns::JoinedSchema;
pub use self::footer::Converted;
use self::footer::{FOOTERS_IN_FLIGHT, Footer};
use self::partitions::Partitions;

/// How to convert.
#[derive(Clone, Debug, Default)]
pub struct ConvertOptions {
    /// The partition columns. Without them, their types are inferred from the folders.
    pub partition_schema: Option<Schema>,
    /// The table's properties.
    pub properties: Vec<(String, String)>,
}

/// Commits version 0 with every Parquet file of the folder. A table is left as it is.
pub async fn convert(
    log: &TableLog,
    options: ConvertOptions,
    mut landing: Landing,
) -> Result<(Outcome, Converted)> {
    // After losing to another creator it is staged again, and then leaves that table as it is.
    landing.options.conflict_timeout = Some(Duration::MAX);
    let mut convert = Convert { store: log.store(), options, converted: Converted::default() };
    Ok((landing.run(log, &mut convert).await?, convert.converted))
}

struct Convert<'a> {
    store: &'a TableStore,
    options: ConvertOptions,
    converted: Converted,
}

#[async_trait]
impl Operation for Convert<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        self.converted = Converted::default();
        if base.is_some() {
            return Ok(Transaction::default());
        }
        let store = self.store;
        let files = folder::data_files(store).await?;
        let mut partitions = Partitions::of(&files, self.options.partition_schema.as_ref())?;
        let mut columns = JoinedSchema::new(self.asks_for_widening());
        let mut adds = Actions::default();

        let names = partitions.names();
        let read = |index: usize| Footer::read(store, &files[index], &names);
        let mut footers =
            stream::iter(0..files.len()).map(read).buffered(FOOTERS_IN_FLIGHT).boxed();
        while let Some(footer) = footers.try_next().await? {
            let file = &files[self.converted.files as usize];
            columns.join(&footer.columns, &file.key)?;
            partitions.check_stored(&footer.stored_partitions, &file.key)?;
            self.converted.count(file, &footer);
            adds.push(Add {
                path: LogPath::from_relative(&file.key),
                size: file.size,
                modification_time: file.modified_ms,
                data_change: true,
                stats: Some(footer.stats),
                ..Add::default()
            });
        }

        let mut file_keys = files.iter().map(|file| &file.key);
        let adds = adds.changed(|action| {
            if let (Action::Add(add), Some(key)) = (action, file_keys.next()) {
                add.partition_values = partitions::values(key, &partitions.fields)?;
            }
            Ok(())
        })?;
        let mut schema = columns.into_schema();
        schema.fields.extend(partitions.fields);
        let config = self.config(schema, names.clone())?;

        let mut transaction = Transaction::new("CONVERT");
        transaction.parameters.insert("numFiles".into(), files.len().to_string());
        transaction.parameters.insert("partitionedBy".into(), json!(names).to_string());
        transaction.parameters.insert("sourceFormat".into(), "parquet".into());
        transaction.metrics.insert("numConvertedFiles".into(), self.converted.files);
        transaction.actions = adds;
        transaction.set_config(None, &config);
        Ok(transaction)
    }

    fn adopts_files(&self) -> bool {
        true
    }
}

impl Convert<'_> {
    fn asks_for_widening(&self) -> bool {
        self.options.properties.iter().any(|(key, value)| {
            key.eq_ignore_ascii_case(keys::ENABLE_TYPE_WIDENING)
                && value.eq_ignore_ascii_case("true")
        })
    }

    /// The properties are set on a table that exists, so that mapped columns keep the files' names.
    fn config(&self, schema: Schema, partition_by: Vec<String>) -> Result<TableConfig> {
        let context = self.store.context();
        let mut random = || context.random_uuid();
        let mut editor = ConfigEditor::new_table(random(), context.now_ms(), schema);
        editor.set_partition_columns(partition_by);
        let plain = editor.finish(&mut random)?;

        let mut editor = ConfigEditor::edit(&plain);
        for (key, value) in &self.options.properties {
            editor.set_property(key, value)?;
        }
        let config = editor.finish(&mut random)?;
        if config.is_active(Feature::CheckConstraints) || config.iceberg_compatibility().is_some() {
            bail!(
                InvalidInput,
                "constraints and Iceberg compatibility are checked against a table's files; convert \
                 the folder without them, then alter the table"
            );
        }
        Ok(config)
    }
}
