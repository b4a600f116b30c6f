//! Changelogs: one batch alone, or the batches of a stream.

use std::sync::Arc;

use async_trait::async_trait;
use deltaic_changelog::{Apply, Changelog, Memory};
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, Overtaken, Rebase, Staged, TableLog, Transaction,
};
use deltaic_log::Snapshot;
use deltaic_maintain::optimize::auto_compact;
use deltaic_protocol::{Action, Result, Schema, bail};
use deltaic_records::{Data, Source};

use crate::merge::Merged;
use crate::write::{Settings, WriteReport, check_has_columns};

/// Applies the inserts, updates and deletes of `data`. If there is no table, `settings` shape the
/// one that it makes.
pub async fn apply(
    log: &TableLog,
    settings: &Settings,
    data: Data,
    changelog: Changelog,
    landing: Landing,
) -> Result<Merged> {
    let stream = ChangeStream::new(changelog, settings)?;
    let base = log.try_latest().await?;
    if let Some(skipped) = landing.replayed_in(base.as_ref())? {
        return Ok(Merged::nothing(skipped));
    }
    let mut applying = stream.read(log, base.as_ref(), settings, data).await?;
    let outcome = applying.land(landing).await?;
    if outcome.is_skipped() {
        return Ok(Merged::nothing(outcome));
    }
    if outcome.is_committed() {
        auto_compact(log).await;
    }
    let Applying { apply, .. } = applying;
    let (rejected, ignored) = (apply.rejected(), apply.ignored());
    Ok(Merged { outcome, metrics: apply.metrics(), rejected, ignored })
}

/// What the batches of one stream of changes have in common.
pub(crate) struct ChangeStream {
    changelog: Arc<Changelog>,
    memory: Memory,
}

/// A batch of changes that has been read.
pub(crate) struct Applying {
    log: TableLog,
    apply: Apply,
    has_epoch: bool,
    new_columns: Vec<String>,
}

impl ChangeStream {
    pub fn new(mut changelog: Changelog, settings: &Settings) -> Result<Self> {
        changelog.check()?;
        changelog.evolve |= settings.evolve;
        let sizes_files = settings.target_file_size.or(settings.max_rows_per_file).is_some();
        if sizes_files || settings.no_statistics {
            bail!(
                InvalidInput,
                "a stream of changes takes no file settings; set them on the table"
            );
        }
        Ok(Self { changelog: Arc::new(changelog), memory: Memory::default() })
    }

    pub fn is_ordered(&self) -> bool {
        !self.changelog.order_by.is_empty()
    }

    /// Reads the changes, typed as the table of `base` has its columns.
    pub async fn read(
        &self,
        log: &TableLog,
        base: Option<&Snapshot>,
        settings: &Settings,
        data: Data,
    ) -> Result<Applying> {
        let store = log.store();
        let settings = settings.clone();
        let context = store.context().clone();
        if let Some(base) = base {
            settings.check(base.config(), &context)?;
        }
        let source = Source::new(data, &context)?;
        let configure = Box::new(move |base: Option<&Snapshot>, schema: &Schema| {
            let before = base.map(Snapshot::config);
            if let Some(before) = before {
                settings.check(before, &context)?;
            }
            settings.config(before, schema, &context)
        });
        let (changelog, memory) = (self.changelog.clone(), self.memory.clone());
        let apply = Apply::read(store, base, source, changelog, memory, configure).await?;
        Ok(Applying { log: log.clone(), apply, has_epoch: false, new_columns: Vec::new() })
    }
}

impl Applying {
    /// Whether the next batch can be read while this one commits.
    pub fn lets_next_be_read(&self) -> bool {
        self.apply.lets_next_be_read()
    }

    pub async fn land(&mut self, landing: Landing) -> Result<Outcome> {
        self.has_epoch = !landing.epochs.is_empty();
        landing.run(&self.log.clone(), self).await
    }

    /// Writes the files, and returns the change that would commit them, with its report.
    pub async fn prepare(mut self, landing: Landing) -> Result<(Staged, WriteReport)> {
        self.has_epoch = !landing.epochs.is_empty();
        let log = self.log.clone();
        let staged = landing.prepare(&log, log.known().as_ref(), &mut self).await?;
        Ok((staged, self.into_report()))
    }

    /// The counts of its latest transaction.
    pub fn into_report(self) -> WriteReport {
        let metrics = self.apply.metrics();
        WriteReport {
            rows_written: metrics.rows_inserted + metrics.rows_updated,
            rows_deleted: metrics.rows_deleted,
            rows_rejected: self.apply.rejected(),
            changes_ignored: self.apply.ignored(),
            files_added: metrics.files_added,
            files_removed: metrics.files_removed,
            new_columns: self.new_columns,
            ..WriteReport::default()
        }
    }
}

#[async_trait]
impl Operation for Applying {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let transaction = self.apply.stage(base, files).await?;
        let remembers =
            transaction.actions.header.iter().any(|action| matches!(action, Action::Txn(_)));
        match (base, self.apply.config()) {
            (None, Some(config)) => check_has_columns(config, self.has_epoch || remembers)?,
            (Some(base), Some(config)) => {
                let added = base.config().schema().new_columns(config.schema());
                self.new_columns = added.iter().map(ToString::to_string).collect();
            }
            (_, None) => {}
        }
        Ok(transaction)
    }

    async fn rebase(&mut self, overtaken: &Overtaken<'_>, files: &mut NewFiles) -> Result<Rebase> {
        self.apply.rebase(overtaken, files).await
    }
}
