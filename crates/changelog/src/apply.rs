//! A batch of changes, as an operation.

use std::sync::Arc;

use arrow::array::Array;
use async_trait::async_trait;
use deltaic_land::{
    NewFiles, Operation, Overtaken, REJECTS_METRIC, ReadSet, Rebase, State, Transaction,
};
use deltaic_log::Snapshot;
use deltaic_mutate::{Metrics, Mutation, Statement};
use deltaic_protocol::columns::COMMIT_VERSION;
use deltaic_protocol::{Action, Result, Schema, TableConfig, Txn, bail};
use deltaic_records::Source;
use deltaic_storage::TableStore;
use futures::future::BoxFuture;

use crate::header::{Order, StateHeader};
use crate::layout::Layout;
use crate::memory::{Memory, update_of};
use crate::read::{Changes, Reading, Refused};
use crate::resolve::{Resolved, resolve};
use crate::schema::schema_for;
use crate::spec::Changelog;
use crate::statement;
use crate::stored::Stored;

/// Gives the configuration of a table that is to have these columns, or refuses to write it.
pub type Configure =
    Box<dyn Fn(Option<&Snapshot>, &Schema) -> Result<Arc<TableConfig>> + Send + Sync>;

/// Changes that have been read, and can be staged any number of times.
pub struct Apply {
    store: TableStore,
    changelog: Arc<Changelog>,
    memory: Memory,
    configure: Configure,
    source: Source,
    input: ReadChanges,
    staged: Option<StagedChanges>,
}

/// The changes, and what they were read with.
struct ReadChanges {
    changes: Arc<Changes>,
    columns: Option<Schema>,
    header: StateHeader,
    refused: Arc<Refused>,
}

struct StagedChanges {
    config: Arc<TableConfig>,
    mutation: Mutation,
    /// What was looked up in the table before the merge.
    reads: ReadSet,
    /// How many files the merge itself depends on.
    decisive_files: usize,
    state: Option<Txn>,
    ignored: u64,
    rejected: u64,
}

impl Apply {
    /// Reads `source`, typed as the table of `base` has its columns.
    pub fn read<'a>(
        store: &'a TableStore,
        base: Option<&'a Snapshot>,
        mut source: Source,
        changelog: Arc<Changelog>,
        memory: Memory,
        configure: Configure,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            changelog.check()?;
            let (_, header) = memory.open(store, base, &changelog).await?;
            let input =
                ReadChanges::read(store, base, &mut source, &changelog, header, Arc::default())
                    .await?;
            Ok(Self {
                store: store.clone(),
                changelog,
                memory,
                configure,
                source,
                input,
                staged: None,
            })
        })
    }

    /// What committing its latest transaction does.
    pub fn metrics(&self) -> Metrics {
        self.staged.as_ref().map(|work| work.mutation.metrics()).unwrap_or_default()
    }

    /// The table as its latest transaction leaves it.
    pub fn config(&self) -> Option<&TableConfig> {
        self.staged.as_ref().map(|work| &*work.config)
    }

    /// The changes that were older than one of an earlier commit, or repeated it.
    pub fn ignored(&self) -> u64 {
        self.staged.as_ref().map_or(0, |work| work.ignored)
    }

    /// The records that went to the rejects file.
    pub fn rejected(&self) -> u64 {
        self.source.rejected()
    }

    /// Whether the next batch would be read the same before and after this one has committed.
    pub fn lets_next_be_read(&self) -> bool {
        let ReadChanges { changes, columns, header, .. } = &self.input;
        let Some(columns) = columns else { return false };
        let has_unknown =
            changes.schema.fields.iter().any(|own| columns.field(&own.name).is_none());
        let adds_columns =
            !changes.declared.fields.is_empty() || self.changelog.evolve && has_unknown;
        // A batch that is read again takes back its rejects, which must be the file's last.
        !adds_columns
            && self.source.options().rejects.is_none()
            && header.reads_like(&self.input.header_after(header.clone()))
    }

    async fn read_again(
        &mut self,
        base: Option<&Snapshot>,
        header: &StateHeader,
        refused: Arc<Refused>,
    ) -> Result<()> {
        let Self { store, source, changelog, .. } = self;
        self.input =
            ReadChanges::read(store, base, source, changelog, header.clone(), refused).await?;
        Ok(())
    }

    /// Reads the input again if other commits have changed what it means.
    async fn catch_up(&mut self, base: Option<&Snapshot>, header: &StateHeader) -> Result<()> {
        let reads_alike = self.input.header.reads_like(header);
        let has_columns = self.input.columns.as_ref() == columns_of(base);
        if reads_alike && has_columns && self.input.refused.is_empty() {
            return Ok(());
        }
        if self.source.is_replayable() {
            return self.read_again(base, header, Arc::default()).await;
        }
        if !reads_alike {
            bail!(
                Conflict,
                "another writer has applied changes of this stream to {}, and the input cannot be \
                 read again; nothing was committed, so run this again",
                self.store
            );
        }
        Ok(())
    }

    /// Resolves the changes, and again without those that turn out to be refused.
    async fn resolve(
        &mut self,
        base: Option<&Snapshot>,
        state: &State,
        before: &StateHeader,
    ) -> Result<(Arc<Layout>, Resolved, StateHeader)> {
        loop {
            let changes = self.input.changes.clone();
            let header = before.continued(&self.changelog, order_of(&self.changelog, &changes))?;
            let mut header = self.input.header_after(header);
            let schema = schema_for(&self.changelog, columns_of(base), &changes)?;
            let config = (self.configure)(base, &schema)?;
            let layout = Arc::new(Layout::new(&self.changelog, config, &changes, &mut header)?);
            let stored = Stored {
                base,
                config: layout.config.clone(),
                keys: layout.keys.iter().map(|key| key.name.clone()).collect(),
                reads: ReadSet::default(),
            };
            let refused =
                match resolve(&self.store, &layout, &changes, state, &mut header, stored).await? {
                    Ok(resolved) => return Ok((layout, resolved, header)),
                    Err(refused) => refused,
                };
            if let Some((ordinal, misfit)) = refused.first_key_value()
                && !self.source.is_replayable()
            {
                let column = misfit.column.iter().map(|name| format!(", column `{name}`"));
                let column: String = column.collect();
                bail!(InvalidData, "change {}{column}: {}", ordinal + 1, misfit.reason);
            }
            let all = Refused::clone(&self.input.refused).into_iter().chain(refused).collect();
            self.read_again(base, before, Arc::new(all)).await?;
        }
    }
}

#[async_trait]
impl Operation for Apply {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        self.staged = None;
        let (state, before) = self.memory.open(&self.store, base, &self.changelog).await?;
        self.catch_up(base, &before).await?;
        let (layout, resolved, header) = self.resolve(base, &state, &before).await?;
        let Resolved { rows, usage, wipes, marks, reads, ignored } = resolved;

        let now_ms = self.store.context().now_ms();
        let lacks = |flag: &String| columns_of(base).is_some_and(|own| own.field(flag).is_none());
        let starts_flag = self.changelog.soft_delete.as_ref().is_some_and(lacks);
        let merge = statement::merge(&layout, &usage, &wipes, starts_flag, now_ms)?;
        let mut mutation = Mutation::new(&self.store, Statement::Merge(merge), rows);
        mutation.set_config(Some(layout.config.clone()));

        let update = update_of(marks, &header, &self.changelog, now_ms)?;
        let mut state_files = NewFiles::default();
        let remember = async {
            if update.keys.is_empty() && header == before {
                return Ok(None);
            }
            self.memory.update(&state, update, &mut state_files).await.map(Some)
        };
        let (state, merged) = futures::join!(remember, mutation.stage(base, files));
        // Before either error is returned, so that these files are cleaned up with the others.
        files.add_keys(state_files.keys().map(str::to_owned));
        let (merged, state) = (merged?, state?);
        let decisive_files = merged.reads.files.len();
        let rejected = self.rejected();
        let config = layout.config.clone();
        let work =
            StagedChanges { config, mutation, reads, decisive_files, state, ignored, rejected };
        let work = self.staged.insert(work);
        Ok(work.complete(merged))
    }

    async fn rebase(&mut self, overtaken: &Overtaken<'_>, files: &mut NewFiles) -> Result<Rebase> {
        let (Some(added), Some(work)) = (overtaken.added, &mut self.staged) else {
            return Ok(Rebase::Redo);
        };
        // A version of a row matters to a change whose merge does not match it.
        if self.changelog.keep_history {
            return Ok(Rebase::Redo);
        }
        let merged = work.mutation.extend(added, files).await?;
        if !work.reads.is_empty() && merged.reads.files.len() > work.decisive_files {
            return Ok(Rebase::Redo);
        }
        Ok(Rebase::Keep(work.complete(merged)))
    }
}

impl ReadChanges {
    async fn read(
        store: &TableStore,
        base: Option<&Snapshot>,
        source: &mut Source,
        changelog: &Arc<Changelog>,
        header: StateHeader,
        refused: Arc<Refused>,
    ) -> Result<Self> {
        let columns = columns_of(base).cloned();
        let table = base.map(|base| &**base.config());
        let table = table.filter(|table| !table.schema().fields.is_empty());
        let reading =
            Reading { changelog, store, table, header: &header, refused: refused.clone() };
        let changes = Arc::new(reading.read(source).await?);
        let own = columns.iter().flat_map(|own| &own.fields).map(|field| field.name.clone());
        source.ending().check_append(&own.chain(changelog.keys.clone()).collect::<Vec<_>>())?;
        Ok(Self { changes, columns, header, refused })
    }

    /// `header`, with what the next input is to be read with.
    fn header_after(&self, header: StateHeader) -> StateHeader {
        let Changes { summary, source_tables, decimals, .. } = &*self.changes;
        let counted = if summary.counts_arrivals { summary.records } else { 0 };
        StateHeader {
            arrivals: header.arrivals + counted,
            source_tables: source_tables.clone(),
            decimals: *decimals,
            ..header
        }
    }
}

impl StagedChanges {
    fn complete(&self, mut merged: Transaction) -> Transaction {
        merged.actions.extend(self.state.clone().map(Action::Txn));
        merged.reads.predicates.extend(self.reads.predicates.iter().cloned());
        merged.reads.files.extend(self.reads.files.iter().cloned());
        merged.metrics.insert("numChangesIgnored".to_owned(), self.ignored);
        if self.rejected > 0 {
            merged.metrics.insert(REJECTS_METRIC.to_owned(), self.rejected);
        }
        merged
    }
}

/// The table's columns, unless there is no table or it has none yet.
fn columns_of(base: Option<&Snapshot>) -> Option<&Schema> {
    base.map(|base| base.config().schema()).filter(|schema| !schema.fields.is_empty())
}

/// What the positions of the changes mean, if they have any.
fn order_of(changelog: &Changelog, changes: &Changes) -> Option<Order> {
    changes.summary.least.as_ref()?;
    let mut by = changelog.order_by.clone();
    if by.is_empty() && !changes.summary.counts_arrivals {
        by.push(COMMIT_VERSION.to_owned());
    }
    Some(Order { keys: changelog.keys.clone(), by, keeps_history: changelog.keep_history })
}
