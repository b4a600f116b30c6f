//! Merges, deletes and updates. A source is read once, and a missing table is made of its columns.

use async_trait::async_trait;
use deltaic_expr::When;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, Overtaken, Rebase, TableLog, Transaction, existing,
};
use deltaic_log::Snapshot;
use deltaic_maintain::optimize::auto_compact;
use deltaic_mutate::{Merge, Metrics, Mutation, Reach, StagedPart, Statement};
use deltaic_protocol::{Result, Schema};
use deltaic_records::{Data, Input, Source, Target};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::input::check_source;
use crate::write::{Settings, check_has_columns};

/// What a merge, changelog, delete or update did.
#[derive(Debug)]
pub struct Merged {
    /// How it ended.
    pub outcome: Outcome,
    /// Its counts, which are zero for a replay.
    pub metrics: Metrics,
    /// The records of its source that went to the rejects file.
    pub rejected: u64,
    /// The changes that were older than one of an earlier commit, or repeated it.
    pub ignored: u64,
}

/// Merges `data` into the table. If there is none, `settings` shape the one that it makes.
pub async fn merge(
    log: &TableLog,
    settings: &Settings,
    data: Data,
    merge: Merge,
    landing: Landing,
) -> Result<Merged> {
    let merge = async {
        let base = log.try_latest().await?;
        if let Some(skipped) = landing.replayed_in(base.as_ref())? {
            return Ok(Merged::nothing(skipped));
        }
        Merging::of_rows(log, base.as_ref(), settings, data, merge).await?.land(landing).await
    };
    log.while_preparing(merge).await
}

/// Carries out a statement that has no source.
pub async fn change(log: &TableLog, statement: Statement, landing: Landing) -> Result<Merged> {
    let mutation = Mutation::new(log.store(), statement, deltaic_mutate::Source::none());
    Merging::new(log, &Settings::default(), mutation).land(landing).await
}

/// Puts a part of a distributed merge's source in the table's store.
pub fn stage_merge_part<'a>(
    log: &'a TableLog,
    data: Data,
    merge: &'a Merge,
) -> BoxFuture<'a, Result<StagedPart>> {
    Box::pin(async move {
        let snapshot = log.latest().await?;
        let mut source = Source::new(data, log.store().context())?;
        let write =
            |input: Input| StagedPart::write(&snapshot, merge, input.schema, input.batches).boxed();
        let mut part = source.consume(&merge_target(Some(&snapshot), merge), write).await?;
        check_source(Some(&snapshot), merge, &source)?;
        part.rejected = source.rejected();
        Ok(part)
    })
}

/// A statement whose source has been read, and which can therefore run any number of times.
struct Merging {
    log: TableLog,
    settings: Settings,
    mutation: Mutation,
    /// The columns of the table that it makes, if it finds none and can insert rows.
    new_table: Option<Schema>,
    rejected: u64,
    has_epoch: bool,
}

impl Merging {
    fn new(log: &TableLog, settings: &Settings, mutation: Mutation) -> Self {
        let (log, settings) = (log.clone(), settings.clone());
        Self { log, settings, mutation, new_table: None, rejected: 0, has_epoch: false }
    }

    async fn of_rows(
        log: &TableLog,
        base: Option<&Snapshot>,
        settings: &Settings,
        data: Data,
        merge: Merge,
    ) -> Result<Self> {
        let store = log.store();
        let inserts = merge.clauses.iter().any(|clause| clause.when == When::NotMatched);
        if base.is_some() || !inserts {
            settings.check(existing(base, store)?.config(), store.context())?;
        }
        let mut source = Source::new(data, store.context())?;
        let collect = |Input { schema, table_schema, batches }: Input| {
            let rows = deltaic_mutate::Source::collect(store, schema, batches, Reach::Process);
            async move { Ok((rows.await?, table_schema)) }.boxed()
        };
        let (rows, table_schema) = source.consume(&merge_target(base, &merge), collect).await?;
        check_source(base, &merge, &source)?;
        let mutation = Mutation::new(store, Statement::Merge(merge), rows);
        Ok(Self {
            new_table: inserts.then_some(table_schema),
            rejected: source.rejected(),
            ..Self::new(log, settings, mutation)
        })
    }

    async fn land(mut self, landing: Landing) -> Result<Merged> {
        self.has_epoch = !landing.epochs.is_empty();
        let landing = Landing { rejected: self.rejected, ..landing };
        let outcome = landing.run(&self.log.clone(), &mut self).await?;
        if outcome.is_skipped() {
            return Ok(Merged::nothing(outcome));
        }
        if outcome.is_committed() {
            auto_compact(&self.log).await;
        }
        Ok(Merged {
            outcome,
            metrics: self.mutation.metrics(),
            rejected: self.rejected,
            ignored: 0,
        })
    }
}

#[async_trait]
impl Operation for Merging {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let context = self.log.store().context();
        let before = base.map(Snapshot::config);
        let config = match &self.new_table {
            Some(schema) if established(base).is_none() => {
                let config = self.settings.config(before, schema, context)?;
                check_has_columns(&config, self.has_epoch)?;
                Some(config)
            }
            _ => {
                self.settings.check(existing(base, self.log.store())?.config(), context)?;
                None
            }
        };
        self.mutation.set_config(config);
        self.mutation.stage(base, files).await
    }

    async fn rebase(&mut self, overtaken: &Overtaken<'_>, files: &mut NewFiles) -> Result<Rebase> {
        self.mutation.rebase(overtaken, files).await
    }
}

impl Merged {
    pub(crate) fn nothing(outcome: Outcome) -> Self {
        Self { outcome, metrics: Metrics::default(), rejected: 0, ignored: 0 }
    }
}

/// The table's columns, unless there is no table or it has none yet.
fn established(base: Option<&Snapshot>) -> Option<&Schema> {
    base.map(|base| base.config().schema()).filter(|schema| !schema.fields.is_empty())
}

fn merge_target(base: Option<&Snapshot>, merge: &Merge) -> Target {
    Target::new(established(base), merge.evolve)
        .with_extra_columns()
        .reading(merge.source_columns())
}
