//! The records of the open epoch that have left the buffer, and how they reach the table.

use std::sync::Arc;

use deltaic_commit::TableLog;
use deltaic_protocol::{TableConfig, err};

use super::prepared::{Work, write_report};
use crate::data::Buffer;
use crate::write::{Draft, Progress, Settings, outdated};
use crate::{Changelog, Data, Error, Result, WriteReport};

pub(super) struct Stage {
    log: TableLog,
    settings: Settings,
    changelog: Option<Changelog>,
    /// The flushed records of an appending sink, as data files.
    draft: Option<Draft>,
    /// Those of a changelog, which is applied all at once, in temporary files.
    changes: Option<Data>,
    /// What the table will be once the prepared epochs are committed, if they change it.
    expected: Option<Arc<TableConfig>>,
    /// Set while records are out of the buffer and not yet safe, and left set if they never are.
    failure: Option<Error>,
}

impl Stage {
    pub fn new(log: TableLog, settings: Settings, changelog: Option<Changelog>) -> Self {
        Self { log, settings, changelog, draft: None, changes: None, expected: None, failure: None }
    }

    /// Fails once records of the open epoch were lost, since committing the rest would hide that.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Marks records as in flight, so that dropping the future that carries them is a failure too.
    pub fn begin(&mut self) -> Result<()> {
        self.check()?;
        self.failure = Some(err!(
            Storage,
            "a flush or commit was cancelled; recover, and push the epoch again"
        ));
        Ok(())
    }

    pub fn end<T>(&mut self, result: Result<T>) -> Result<T> {
        let stopped =
            |error: &Error| error.clone().context("the sink has stopped until it recovers");
        self.failure = result.as_ref().err().map(stopped);
        result
    }

    pub fn forget_prepared(&mut self) {
        self.expected = None;
    }

    /// Drops the open epoch's records, and deletes their files.
    pub async fn discard(&mut self) {
        self.changes = None;
        if let Some(draft) = self.draft.take() {
            draft.written.discard(self.log.store()).await;
        }
    }

    pub async fn flush(&mut self, buffer: Buffer) -> Result<()> {
        if self.changelog.is_some() {
            let spilled = Data::from_records(buffer.spill(self.log.store().context()).await?);
            self.changes = Some(self.changes_then(spilled));
        } else {
            self.draft = Some(self.draft_with(buffer).await?);
        }
        Ok(())
    }

    /// Stores the rest of the epoch, and gives up what was stored to the caller.
    pub async fn prepare(&mut self, rest: Buffer) -> Result<Work> {
        let Some(changelog) = self.changelog.clone() else {
            let draft = self.draft_with(rest).await?;
            if draft.changes_config() {
                self.expected = Some(draft.config.clone());
            }
            return Ok(Work::Append(Box::new(draft)));
        };
        let snapshot = self.log.latest().await?;
        let staged = changelog.stage(&snapshot, self.changes_then(Data::from_buffer(rest))).await?;
        let (transaction, report) = staged.prepare(&snapshot).await?;
        Ok(Work::Change {
            table_id: snapshot.config().metadata().id.clone(),
            read_version: snapshot.version(),
            transaction: Box::new(transaction),
            report: write_report(&report),
        })
    }

    pub async fn commit(&mut self, rest: Buffer, progress: &Progress) -> Result<WriteReport> {
        let log = self.log.clone();
        if let Some(changelog) = self.changelog.clone() {
            let snapshot = log.latest().await?;
            let staged =
                changelog.stage(&snapshot, self.changes_then(Data::from_buffer(rest))).await?;
            return Ok(write_report(&staged.commit(&log, progress.epoch.clone()).await?));
        }
        if self.draft.is_none() {
            let mut source = Data::from_buffer(rest).into_source(log.store().context())?;
            let draft = Draft::stage_on_known(&log, &self.settings, &mut source).await?;
            return draft.commit_or_replay(&log, &mut source, progress).await;
        }
        let draft = self.draft_with(rest).await?;
        let result = draft.try_commit(&log, log.known(), progress).await;
        draft.discard_unless_committed(&log, result.as_ref().map(Option::as_ref)).await;
        result?.ok_or_else(|| outdated(&log))
    }

    fn changes_then(&mut self, more: Data) -> Data {
        match self.changes.take() {
            Some(earlier) => earlier.chain(more),
            None => more,
        }
    }

    /// Takes the draft, with `buffer` added to it.
    async fn draft_with(&mut self, buffer: Buffer) -> Result<Draft> {
        if buffer.is_empty()
            && let Some(draft) = self.draft.take()
        {
            return Ok(draft);
        }
        let store = self.log.store();
        let mut source = Data::from_buffer(buffer).into_source(store.context())?;
        let base = self.draft.as_ref().map(|draft| &draft.config).or(self.expected.as_ref());
        let next = match base {
            Some(base) => {
                Draft::stage(&self.log, &self.settings, Some(base.clone()), &mut source).await?
            }
            None => Draft::stage_on_known(&self.log, &self.settings, &mut source).await?,
        };
        let Some(mut draft) = self.draft.take() else { return Ok(next) };
        draft.extend(next);
        Ok(draft)
    }
}
