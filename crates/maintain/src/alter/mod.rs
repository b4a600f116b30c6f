//! ALTER TABLE: any number of clauses in one commit.
//!
//! Each clause edits the configuration that the one before it left ([`columns`] has those about
//! the schema). [`data`] then does what the difference between the first and the last asks of the
//! table's rows and files.

mod columns;
mod data;
mod dependents;
mod identity;

use std::sync::Arc;

use async_trait::async_trait;
use deltaic_expr::{AlterClause, validate_changes};
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, Overtaken, Rebase, TableLog, Transaction, existing,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{ColumnPath, ConfigEditor, Feature, Result, TableConfig, bail, keys};
use deltaic_storage::Resources;
use serde_json::{Map, Value, json};

use self::data::UncheckedFiles;
pub(crate) use self::data::check_all_rules;
use crate::clustering;
use crate::drop_feature::drop_feature;

/// Applies the clauses in order, all or none. When they change nothing, nothing is committed.
pub async fn alter(log: &TableLog, clauses: &[AlterClause], landing: Landing) -> Result<Outcome> {
    if let [AlterClause::DropFeature { name, truncate_history }] = clauses {
        return Box::pin(drop_feature(log, name, *truncate_history, landing)).await;
    }
    landing.run(log, &mut Alter { log, clauses, config: None }).await
}

struct Alter<'a> {
    log: &'a TableLog,
    clauses: &'a [AlterClause],
    /// The table as the staged transaction leaves it.
    config: Option<Arc<TableConfig>>,
}

impl Alter<'_> {
    fn syncs_identity(&self) -> bool {
        self.clauses.iter().any(|clause| matches!(clause, AlterClause::SyncIdentity(_)))
    }
}

#[async_trait]
impl Operation for Alter<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let (mut transaction, config) = edit(snapshot, self.clauses).await?;
        let config = self.config.insert(Arc::new(config));
        if !transaction.actions.is_empty() {
            data::prepare(snapshot, UncheckedFiles::All, config, &mut transaction).await?;
        }
        transaction.reads.whole_table |= self.syncs_identity();
        Ok(transaction)
    }

    async fn rebase(&mut self, overtaken: &Overtaken<'_>, _: &mut NewFiles) -> Result<Rebase> {
        if self.syncs_identity() {
            return Ok(Rebase::Redo);
        }
        let (Some(added), Some(config)) = (overtaken.added, &self.config) else {
            return Ok(Rebase::Redo);
        };
        let mut transaction = overtaken.transaction.clone();
        data::prepare(overtaken.snapshot, UncheckedFiles::Only(added), config, &mut transaction)
            .await?;
        Ok(Rebase::Keep(transaction))
    }
}

/// The configuration that the clauses make of the table's, and the transaction that logs it.
async fn edit(snapshot: &Snapshot, clauses: &[AlterClause]) -> Result<(Transaction, TableConfig)> {
    let before = snapshot.config();
    let clustered_before = snapshot.clustering_columns()?;
    let mut config = TableConfig::clone(before);
    let mut clustered = clustered_before.clone();
    for clause in clauses {
        let mut editor = ConfigEditor::edit(&config);
        apply(clause, snapshot, &config, &clustered, &mut editor).await?;
        config = editor.finish(&mut || snapshot.store().context().random_uuid())?;
        if let AlterClause::ClusterBy(columns) = clause {
            clustered = clustering::choose(&config, columns)?;
        }
    }
    validate_changes(Some(before), &config)?;
    if clustering::check_have_stats(before, &clustered_before).is_ok() {
        clustering::check_have_stats(&config, &clustered)?;
    }

    let mut transaction = describe(clauses);
    transaction.set_config(Some(before), &config);
    if clustered != clustered_before {
        transaction.actions.push(clustering::domain(&clustered));
    }
    Ok((transaction, config))
}

async fn apply(
    clause: &AlterClause,
    snapshot: &Snapshot,
    config: &TableConfig,
    clustered: &[ColumnPath],
    editor: &mut ConfigEditor<'_>,
) -> Result<()> {
    match clause {
        AlterClause::AddColumns(columns) => {
            columns.iter().try_for_each(|column| columns::add(editor, config, column))?
        }
        AlterClause::DropColumns { columns, if_exists } => {
            for column in columns {
                columns::remove(editor, config, clustered, column, *if_exists)?;
            }
        }
        AlterClause::RenameColumn { column, name } => {
            columns::rename(editor, config, column, name)?
        }
        AlterClause::AlterColumn { column, change } => {
            columns::change(editor, config, column, change)?
        }
        AlterClause::AddConstraint { name, sql } => {
            let mut constraints = config.properties().constraints();
            if let Some((_, old)) = constraints.find(|(old, _)| old.eq_ignore_ascii_case(name)) {
                bail!(
                    InvalidInput,
                    "the constraint `{name}` exists already, as {old}; drop it first"
                );
            }
            editor.set_property(&format!("{}{name}", keys::CONSTRAINT_PREFIX), sql)?;
        }
        AlterClause::DropConstraint { name, if_exists } => {
            let was_set = editor.unset_property(&format!("{}{name}", keys::CONSTRAINT_PREFIX))?;
            if !was_set && !if_exists {
                bail!(
                    InvalidInput,
                    "there is no constraint `{name}`; check the name, or add IF EXISTS"
                );
            }
        }
        AlterClause::SetProperties(properties) => {
            properties.iter().try_for_each(|(key, value)| editor.set_property(key, value))?;
        }
        AlterClause::UnsetProperties { keys, if_exists } => {
            for key in keys {
                if !editor.unset_property(key)? && !if_exists {
                    bail!(
                        InvalidInput,
                        "the property {key} is not set; check the name, or add IF EXISTS"
                    );
                }
            }
        }
        AlterClause::ClusterBy(columns) if columns.is_empty() => {}
        AlterClause::ClusterBy(_) => editor.add_feature(Feature::Clustering),
        AlterClause::Comment(comment) => editor.set_description(comment.clone()),
        AlterClause::SyncIdentity(column) => {
            identity::sync(editor, config, snapshot, column).await?
        }
        AlterClause::DropFeature { .. } => {
            bail!(InvalidInput, "DROP FEATURE takes several commits; give it as the only clause")
        }
    }
    Ok(())
}

/// An empty transaction with the name and parameters that the history shows.
fn describe(clauses: &[AlterClause]) -> Transaction {
    let names = |columns: &[ColumnPath]| columns.iter().map(ToString::to_string).collect::<Value>();
    let entry = |clause: &AlterClause| match clause {
        AlterClause::AddColumns(columns) => {
            let path = |parent: &[String], name| ColumnPath::new(parent).child(name);
            let paths: Vec<_> =
                columns.iter().map(|column| path(&column.parent, &column.field.name)).collect();
            ("ADD COLUMNS", json!({"columns": names(&paths)}))
        }
        AlterClause::DropColumns { columns, .. } => {
            ("DROP COLUMNS", json!({"columns": names(columns)}))
        }
        AlterClause::RenameColumn { column, name } => {
            ("RENAME COLUMN", json!({"oldColumnPath": column.to_string(), "newColumnPath": name}))
        }
        AlterClause::DropFeature { name, .. } => ("DROP FEATURE", json!({"featureName": name})),
        AlterClause::AlterColumn { column, .. } | AlterClause::SyncIdentity(column) => {
            ("CHANGE COLUMN", json!({"column": column.to_string()}))
        }
        AlterClause::AddConstraint { name, sql } => {
            ("ADD CONSTRAINT", json!({"name": name, "expr": sql}))
        }
        AlterClause::DropConstraint { name, .. } => ("DROP CONSTRAINT", json!({"name": name})),
        AlterClause::SetProperties(properties) => {
            let properties: Map<_, _> =
                properties.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
            ("SET TBLPROPERTIES", json!({"properties": properties}))
        }
        AlterClause::UnsetProperties { keys, .. } => {
            ("UNSET TBLPROPERTIES", json!({"properties": keys}))
        }
        AlterClause::ClusterBy(columns) => {
            ("CLUSTER BY", json!({"newClusteringColumns": names(columns)}))
        }
        AlterClause::Comment(comment) => {
            ("SET TBLPROPERTIES", json!({"properties": {"comment": comment}}))
        }
    };
    let (operation, parameters) = match clauses {
        [clause] => entry(clause),
        _ => ("ALTER TABLE", json!({"clauses": clauses.iter().map(entry).collect::<Vec<_>>()})),
    };
    let mut transaction = Transaction::new(operation);
    for (name, value) in parameters.as_object().into_iter().flatten() {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        transaction.parameters.insert(name.clone(), text);
    }
    transaction
}
