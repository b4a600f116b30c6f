//! The rows that each kind of overwrite takes out of the table.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_land::{NewFiles, Operation, ReadSet, Transaction};
use deltaic_log::Snapshot;
use deltaic_mutate::{Mutation, Source, Statement};
use deltaic_protocol::{Actions, Add, ColumnPath, Result, Scalar, TableConfig};
use futures::TryStreamExt;

use super::draft::Draft;
use super::settings::WriteMode;

/// A partition's values, each as we would spell it.
type Partition = Vec<Option<String>>;

#[derive(Default)]
pub(super) struct Removal {
    /// Removed files, their rewritten or marked remainders, and change files.
    pub actions: Actions,
    pub reads: ReadSet,
    /// As far as the statistics tell.
    pub rows: u64,
    choice: Choice,
}

/// Which rows go.
#[derive(Default)]
enum Choice {
    #[default]
    None,
    All,
    Partitions(HashSet<Partition>),
    Matching(Box<Mutation>),
}

impl Removal {
    /// What `draft` takes out of `snapshot`, in a commit that leaves the table with `config`.
    pub async fn find(
        draft: &Draft,
        snapshot: &Snapshot,
        config: &Arc<TableConfig>,
        files: &mut NewFiles,
    ) -> Result<Self> {
        let mut removal = Self::default();
        let mut filter = None;
        match (&draft.settings.mode, &draft.replaces) {
            (_, Some(predicate)) => {
                let delete = Statement::Delete(predicate.clone());
                let mut mutation = Mutation::new(snapshot.store(), delete, Source::none());
                mutation.set_config(Some(config.clone()));
                let transaction = mutation.stage(Some(snapshot), files).await?;
                removal.take_over(transaction, mutation.metrics().rows_deleted);
                return Ok(Self { choice: Choice::Matching(Box::new(mutation)), ..removal });
            }
            (WriteMode::Overwrite | WriteMode::OverwriteSchema, _) => {
                removal.choice = Choice::All;
                removal.reads = ReadSet::whole_table();
            }
            (WriteMode::OverwritePartitions, _) if !draft.written.adds.is_empty() => {
                let partition = |file| partition_of(snapshot.config(), file);
                let partitions = draft.written.adds.iter().map(partition).collect::<Result<_>>()?;
                filter = Some(filter_for(snapshot.config(), &partitions)?);
                removal.choice = Choice::Partitions(partitions);
                removal.reads.predicates.extend(filter.clone());
            }
            _ => return Ok(removal),
        }
        let mut live = snapshot.files(filter.as_ref());
        while let Some(batch) = live.try_next().await? {
            removal.extend(snapshot, &batch, files).await?;
        }
        Ok(removal)
    }

    /// Takes the chosen rows out of `added` too, which are files of `snapshot`.
    pub async fn extend(
        &mut self,
        snapshot: &Snapshot,
        added: &[Add],
        files: &mut NewFiles,
    ) -> Result<()> {
        if let Choice::Matching(mutation) = &mut self.choice {
            let transaction = mutation.extend(added, files).await?;
            let rows = mutation.metrics().rows_deleted;
            self.take_over(transaction, rows);
            return Ok(());
        }
        let now_ms = snapshot.store().context().now_ms();
        for file in added {
            let is_chosen = match &self.choice {
                Choice::All => true,
                Choice::Partitions(chosen) => {
                    chosen.contains(&partition_of(snapshot.config(), file)?)
                }
                Choice::None | Choice::Matching(_) => false,
            };
            if is_chosen {
                self.rows += file.live_records().unwrap_or(0);
                self.actions.push(file.to_remove(now_ms, true));
            }
        }
        Ok(())
    }

    fn take_over(&mut self, delete: Transaction, rows: u64) {
        self.actions = delete.actions;
        self.reads = delete.reads;
        self.rows = rows;
    }
}

/// Writers spell one value in several ways, so each is parsed and spelled again.
fn partition_of(config: &TableConfig, file: &Add) -> Result<Partition> {
    let zone = config.partition_zone()?;
    let value = |field| {
        TableConfig::partition_value_in(field, &file.partition_values, zone)?.to_partition_text()
    };
    config.partition_fields().into_iter().map(value).collect()
}

/// True of `partitions`. Each column's values, taken apart, may admit others too.
fn filter_for(config: &TableConfig, partitions: &HashSet<Partition>) -> Result<Expr> {
    let mut conditions = Vec::new();
    for (index, field) in config.partition_fields().into_iter().enumerate() {
        let column = Expr::column(ColumnPath::from(field.name.as_str()));
        let texts: BTreeSet<_> = partitions.iter().map(|values| values[index].as_deref()).collect();
        let literal = |text: &&str| {
            Scalar::from_partition_text(Some(text), &field.data_type).map(Expr::literal)
        };
        let values = texts.iter().flatten().map(literal).collect::<Result<Vec<_>>>()?;
        let listed = (!values.is_empty()).then(|| column.clone().is_in(values));
        let null = texts.contains(&None).then(|| column.is_null());
        conditions.push(Expr::any(listed.into_iter().chain(null)));
    }
    Ok(Expr::all(conditions))
}
