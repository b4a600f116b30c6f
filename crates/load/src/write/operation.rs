//! A write, as an operation.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use deltaic_commit::Reset;
use deltaic_land::{Landing, NewFiles, Operation, Overtaken, Rebase, Start, TableLog, Transaction};
use deltaic_log::Snapshot;
use deltaic_maintain::optimize::auto_compact;
use deltaic_mutate::{ZoneCheck, check_time_zone};
use deltaic_protocol::{Error, Result, TableConfig, bail, err, remedy};
use deltaic_records::{Data, Source};

use super::draft::Draft;
use super::replace::Removal;
use super::report::WriteReport;
use super::settings::{Settings, WriteMode};
use crate::input::column_names;

/// Writes `data` in one commit, creating the table if there is none.
pub async fn write(
    log: &TableLog,
    settings: Settings,
    data: Data,
    landing: Landing,
) -> Result<WriteReport> {
    let source = Source::new(data, log.store().context())?;
    let writing = async {
        if may_store_before_looking(log, &settings, &source, &landing) {
            return append_on_known(log, settings, source, landing).await;
        }
        Writing::new(log, settings, None, Some(source)).land(landing).await
    };
    let report = log.while_preparing(writing).await?;
    if report.committed {
        auto_compact(log).await;
    }
    Ok(report)
}

/// Whether the rows can be stored for the table as it was last seen, and again if it has changed.
fn may_store_before_looking(
    log: &TableLog,
    settings: &Settings,
    source: &Source,
    landing: &Landing,
) -> bool {
    let is_new_work = |known: Snapshot| matches!(landing.replayed_in(Some(&known)), Ok(None));
    settings.mode == WriteMode::Append
        && source.is_replayable()
        && !log.store().is_local()
        && log.known().is_some_and(is_new_work)
}

/// Looks for newer versions while the files are stored, which saves a round trip.
async fn append_on_known(
    log: &TableLog,
    settings: Settings,
    mut source: Source,
    mut landing: Landing,
) -> Result<WriteReport> {
    let began_ms = log.store().context().now_ms();
    let (draft, latest) =
        futures::join!(Draft::stage_on_known(log, &settings, &mut source), log.latest());
    let draft = draft?;
    landing.files = NewFiles::stored_since(began_ms);
    draft.note_in(&mut landing.files);
    if let Err(error) = latest {
        landing.files.discard(log.store()).await;
        return Err(error);
    }
    landing.start = Start::Known;
    Writing::of_draft(log, draft, Some(source)).land(landing).await
}

/// Rows on their way into a table: as files that fit it, or as an input to make such files of.
pub(crate) struct Writing {
    log: TableLog,
    settings: Settings,
    draft: Option<Draft>,
    source: Option<Source>,
    has_epoch: bool,
    staged: Option<Fitted>,
}

/// A draft, as it goes onto one version.
struct Fitted {
    before: Option<Arc<TableConfig>>,
    after: Arc<TableConfig>,
    removal: Removal,
}

impl Writing {
    /// Commits `draft`. If its files no longer fit the table, `source` is written again.
    pub fn of_draft(log: &TableLog, draft: Draft, source: Option<Source>) -> Self {
        Self::new(log, draft.settings.clone(), Some(draft), source)
    }

    fn new(
        log: &TableLog,
        settings: Settings,
        draft: Option<Draft>,
        source: Option<Source>,
    ) -> Self {
        Self { log: log.clone(), settings, draft, source, has_epoch: false, staged: None }
    }

    /// `landing` must have the files of the draft, if there is one already.
    pub async fn land(mut self, landing: Landing) -> Result<WriteReport> {
        let log = self.log.clone();
        self.has_epoch = !landing.epochs.is_empty();
        let outcome = match self.settings.mode {
            WriteMode::Reset => landing.replace(&log, &mut self).await?,
            _ => landing.run(&log, &mut self).await?,
        };
        let report = match (&self.draft, &self.staged) {
            (Some(draft), Some(fitted)) => fitted.report(draft),
            _ => WriteReport::default(),
        };
        Ok(report.after(&outcome))
    }

    /// The transaction that appends `draft` to the table that it was written for, and its report.
    pub fn appending(draft: &Draft) -> (Transaction, WriteReport) {
        let (before, after) = (draft.base.clone(), draft.config.clone());
        let fitted = Fitted { before, after, removal: Removal::default() };
        (fitted.transaction(draft), fitted.report(draft))
    }

    /// The draft, written again if it does not fit `current`, and the configuration to commit.
    async fn draft_for(
        &mut self,
        current: Option<&Arc<TableConfig>>,
        files: &mut NewFiles,
    ) -> Result<(&Draft, Arc<TableConfig>)> {
        let is_unread = self.draft.is_none();
        if let Some(draft) = self.draft.take()
            && let Some(config) = draft.config_on(current, self.log.store().context())?
        {
            return Ok((self.draft.insert(draft), config));
        }
        let source = match &mut self.source {
            Some(source) if is_unread || source.is_replayable() => source,
            _ => return Err(outdated(&self.log)),
        };
        let draft = Draft::stage(&self.log, &self.settings, current.cloned(), source).await?;
        draft.note_in(files);
        let config = draft.config.clone();
        Ok((self.draft.insert(draft), config))
    }
}

#[async_trait]
impl Operation for Writing {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let before = base.map(Snapshot::config);
        let has_epoch = self.has_epoch;
        let zone = match base {
            // A new schema brings its own rules.
            Some(base) if self.settings.mode != WriteMode::OverwriteSchema => {
                check_time_zone(base).await?
            }
            _ => ZoneCheck::default(),
        };
        let log = self.log.clone();
        let (draft, after) = self.draft_for(before, files).await?;
        check_input(&log, draft, base).await?;
        check_has_columns(&after, has_epoch)?;
        let removal = match base {
            Some(base) => Removal::find(draft, base, &after, files).await?,
            None => Removal::default(),
        };
        let fitted = Fitted { before: before.cloned(), after, removal };
        let mut transaction = fitted.transaction(draft);
        zone.note_in(&mut transaction);
        self.staged = Some(fitted);
        Ok(transaction)
    }

    async fn rebase(&mut self, overtaken: &Overtaken<'_>, files: &mut NewFiles) -> Result<Rebase> {
        if let (Some(added), Some(draft), Some(fitted)) =
            (overtaken.added, &self.draft, &mut self.staged)
        {
            fitted.removal.extend(overtaken.snapshot, added, files).await?;
            return Ok(Rebase::Keep(fitted.transaction(draft)));
        }
        // An append has looked at no row, so it has no reason to wait.
        if self.settings.mode == WriteMode::Append {
            return self.stage(Some(overtaken.snapshot), files).await.map(Rebase::Keep);
        }
        Ok(Rebase::Redo)
    }
}

impl Fitted {
    fn report(&self, draft: &Draft) -> WriteReport {
        let schema = self.after.schema();
        let new_columns = self.before.as_ref().map(|before| before.schema().new_columns(schema));
        WriteReport {
            rows_written: draft.written.rows,
            rows_deleted: self.removal.rows,
            rows_rejected: draft.rejected,
            files_added: draft.written.adds.len() as u64,
            files_removed: self.removal.actions.counts().removed,
            bytes_written: draft.written.bytes,
            new_columns: new_columns.iter().flatten().map(ToString::to_string).collect(),
            ..WriteReport::default()
        }
    }

    fn transaction(&self, draft: &Draft) -> Transaction {
        let mut transaction = Transaction {
            parameters: self.parameters(draft),
            metrics: self.report(draft).metrics(),
            actions: self.removal.actions.clone(),
            reads: self.removal.reads.clone(),
            ..Transaction::new("WRITE")
        };
        transaction.set_config(self.before.as_deref(), &self.after);
        transaction.actions.extend(draft.written.adds.iter().cloned());
        transaction.actions.extend(draft.written.cdcs.iter().cloned());
        transaction
    }

    fn parameters(&self, draft: &Draft) -> BTreeMap<String, String> {
        let mode = match draft.settings.mode {
            WriteMode::Append => "Append",
            WriteMode::Create => "ErrorIfExists",
            _ => "Overwrite",
        };
        let partition_by = serde_json::Value::from(self.after.partition_columns()).to_string();
        let mut parameters =
            BTreeMap::from([("mode".into(), mode.into()), ("partitionBy".into(), partition_by)]);
        if let Some(predicate) = &draft.replaces {
            parameters.insert("predicate".into(), predicate.to_string());
        }
        parameters
    }
}

/// Refuses an input that may be a failed or cut export, as far as the write depends on its being whole.
async fn check_input(log: &TableLog, draft: &Draft, base: Option<&Snapshot>) -> Result<()> {
    let ending = &draft.ending;
    let columns = column_names(base);
    match draft.settings.mode {
        // A reset is staged on no table, so the one that it deletes is looked at only if in doubt.
        WriteMode::Reset if ending.check_removal(&[]).is_ok() => Ok(()),
        WriteMode::Reset => match Reset::begin(log).await? {
            Some(reset) => ending.check_removal(&column_names(reset.old())),
            None => ending.check_append(&[]),
        },
        WriteMode::Append | WriteMode::Create => ending.check_append(&columns),
        WriteMode::OverwritePartitions if draft.written.rows == 0 => ending.check_append(&columns),
        _ if base.is_none() => ending.check_append(&columns),
        WriteMode::OverwriteSchema => ending.check_removal(&columns),
        _ => {
            ending.check_removal(&columns)?;
            ending.check_shares_a_column(&columns)
        }
    }
}

/// Only an epoch is worth a table without columns: the first rows then give it some.
pub(crate) fn check_has_columns(config: &TableConfig, has_epoch: bool) -> Result<()> {
    if config.schema().fields.is_empty() && !has_epoch {
        bail!(
            InvalidData,
            "the input has no columns, so it cannot make a table; declare some with {}",
            remedy!(schema(..))
        );
    }
    Ok(())
}

/// The error for files that no longer fit the table, and that cannot be written again.
fn outdated(log: &TableLog) -> Error {
    let version = log.known().map_or(0, |snapshot| snapshot.version());
    err!(
        Conflict,
        "by version {version}, another writer had changed the schema, rules or identity of {}, so \
         the files written before do not fit it; nothing was committed, so write the rows again",
        log.store()
    )
}
