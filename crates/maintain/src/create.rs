//! Creating an empty table.

use std::time::Duration;

use async_trait::async_trait;
use deltaic_expr::validate_table;
use deltaic_land::{Landing, NewFiles, Operation, Outcome, TableLog, Transaction};
use deltaic_log::Snapshot;
use deltaic_protocol::{ColumnPath, ConfigEditor, Feature, Result, Schema, bail};
use deltaic_storage::Resources;
use serde_json::json;

use crate::clustering;

/// All that describes a new table.
#[derive(Debug, Clone, Default)]
pub struct Definition {
    /// Its columns.
    pub schema: Schema,
    /// The names of the partition columns.
    pub partition_by: Vec<String>,
    /// The clustering columns.
    pub cluster_by: Vec<ColumnPath>,
    /// Its properties. Of two with one name, the later counts.
    pub properties: Vec<(String, String)>,
    /// Its name.
    pub name: Option<String>,
    /// Its comment.
    pub comment: Option<String>,
}

/// Commits version 0. A table that exists, or that a racing writer creates first, is left as it is:
/// that is `Unchanged` under `if_not_exists`, and otherwise an error.
pub async fn create(
    log: &TableLog,
    definition: Definition,
    if_not_exists: bool,
    mut landing: Landing,
) -> Result<Outcome> {
    // After losing to another creator it is staged again, and then finds that table at once.
    landing.options.conflict_timeout = Some(Duration::MAX);
    let transaction = first_transaction(log, definition)?;
    landing.run(log, &mut Create { transaction, if_not_exists }).await
}

struct Create {
    transaction: Transaction,
    if_not_exists: bool,
}

#[async_trait]
impl Operation for Create {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        match base {
            None => Ok(self.transaction.clone()),
            Some(_) if self.if_not_exists => Ok(Transaction::default()),
            Some(existing) => bail!(
                AlreadyExists,
                "there is already a table at {}; alter it, or choose another location",
                existing.store()
            ),
        }
    }
}

fn first_transaction(log: &TableLog, definition: Definition) -> Result<Transaction> {
    let Definition { schema, partition_by, cluster_by, properties, name, comment } = definition;
    let context = log.store().context();
    let mut editor = ConfigEditor::new_table(context.random_uuid(), context.now_ms(), schema);
    editor.set_partition_columns(partition_by);
    editor.set_name(name);
    editor.set_description(comment);
    for (key, value) in &properties {
        editor.set_property(key, value)?;
    }
    if !cluster_by.is_empty() {
        editor.add_feature(Feature::Clustering);
    }
    let config = editor.finish(&mut || context.random_uuid())?;
    validate_table(&config)?;

    let mut transaction = Transaction::new("CREATE TABLE");
    transaction.set_config(None, &config);
    if config.supports(Feature::Clustering) {
        transaction.actions.push(clustering::domain(&clustering::choose(&config, &cluster_by)?));
    }
    let cluster_by: Vec<_> = cluster_by.iter().map(ToString::to_string).collect();
    transaction.parameters.extend([
        ("partitionBy".into(), json!(config.partition_columns()).to_string()),
        ("clusterBy".into(), json!(cluster_by).to_string()),
        ("properties".into(), json!(config.metadata().configuration).to_string()),
    ]);
    Ok(transaction)
}
