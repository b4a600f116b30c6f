//! Where the batches of a stream go: what a sink and an ingest do with each.

use std::sync::atomic::{AtomicBool, Ordering};

use deltaic_changelog::Changelog;
use deltaic_land::{CommitOptions, Landing, NewFiles, Start, TableLog};
use deltaic_maintain::optimize::{compact_if_due, is_compaction_due};
use deltaic_protocol::Result;
use deltaic_records::{Data, Source};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::changes::{Applying, ChangeStream};
use crate::write::{Draft, Settings, WriteReport, Writing};

/// A table, and how a stream writes to it.
pub struct Destination {
    pub(crate) log: TableLog,
    pub(crate) settings: Settings,
    /// Without one, the records are new rows.
    pub(crate) changelog: Option<ChangeStream>,
    options: CommitOptions,
    compact: bool,
    has_committed: AtomicBool,
}

/// The records of one commit, read and ready for it.
pub(crate) enum Batch {
    /// They are in data files. The source can make others, should those not fit the table.
    Rows(Box<Draft>, Option<Source>),
    Changes(Box<Applying>),
}

impl Destination {
    /// With `compact`, small files are merged now and then after a commit. The version in `options`
    /// is a condition of the first commit alone.
    pub fn new(
        log: TableLog,
        settings: Settings,
        changelog: Option<Changelog>,
        options: CommitOptions,
        compact: bool,
    ) -> Result<Self> {
        options.check()?;
        let changelog = changelog.map(|own| ChangeStream::new(own, &settings)).transpose()?;
        Ok(Self { log, settings, changelog, options, compact, has_committed: false.into() })
    }

    /// Reads `data` as one batch. New rows are stored as files, which no version names yet.
    pub(crate) async fn read(&self, data: Data) -> Result<Batch> {
        if let Some(changelog) = &self.changelog {
            let base = self.log.try_latest().await?;
            let read = changelog.read(&self.log, base.as_ref(), &self.settings, data);
            return Ok(Batch::Changes(Box::new(read.await?)));
        }
        let mut source = Source::new(data, self.log.store().context())?;
        let draft = Draft::stage_on_known(&self.log, &self.settings, &mut source).await?;
        Ok(Batch::Rows(Box::new(draft), Some(source)))
    }

    /// Commits a batch with its positions, or deletes its files if it surely does not. The work on
    /// it went on from `began_ms`, if not from before.
    pub(crate) async fn commit(
        &self,
        batch: Batch,
        positions: Landing,
        began_ms: i64,
    ) -> Result<WriteReport> {
        let mut landing = Landing { options: self.options(), ..positions };
        if landing.relay.is_behind_another() {
            landing.options.if_version = None;
        }
        match batch {
            // Rejects alone make no table, but the batches after them may.
            Batch::Rows(draft, _)
                if draft.rejected > 0
                    && draft.config.schema().fields.is_empty()
                    && landing.epochs.is_empty() =>
            {
                Ok(WriteReport { rows_rejected: draft.rejected, ..WriteReport::default() })
            }
            Batch::Rows(draft, source) => {
                let mut files = NewFiles::stored_since(began_ms.min(draft.since_ms));
                draft.note_in(&mut files);
                files.add_keys(landing.files.keys().map(str::to_owned));
                landing.files = files;
                landing.start = Start::Known;
                Writing::of_draft(&self.log, *draft, source).land(landing).await
            }
            Batch::Changes(mut changes) => {
                let outcome = changes.land(landing).await?;
                Ok(changes.into_report().after(&outcome))
            }
        }
    }

    /// Drops a batch, and deletes its files.
    pub(crate) async fn discard(&self, batch: Batch) {
        if let Batch::Rows(draft, _) = batch {
            draft.files().discard(self.log.store()).await;
        }
    }

    /// What is asked of the next commit.
    pub(crate) fn options(&self) -> CommitOptions {
        let mut options = self.options.clone();
        if self.has_committed.load(Ordering::Relaxed) {
            options.if_version = None;
        }
        options
    }

    /// Follows each commit. Returns the merging of small files, if that is asked for and due.
    pub(crate) fn after(&self, report: &WriteReport) -> Option<BoxFuture<'static, ()>> {
        if !report.committed {
            return None;
        }
        self.has_committed.store(true, Ordering::Relaxed);
        let table = self.log.known()?;
        let is_wanted = self.compact || table.config().properties().auto_compacts();
        if !is_wanted || !is_compaction_due(&table) {
            return None;
        }
        let log = self.log.clone();
        Some(async move { _ = compact_if_due(&log, &table).await }.boxed())
    }
}

/// A batch of fewer stored bytes takes its time in round trips, not in work.
const SMALL_BATCH_BYTES: u64 = 4 << 20;

impl Batch {
    /// Whether it is a few new rows, for the table as it is.
    pub(crate) fn is_small_append(&self) -> bool {
        match self {
            Self::Rows(draft, _) => {
                !draft.changes_config() && draft.written.bytes < SMALL_BATCH_BYTES
            }
            Self::Changes(_) => false,
        }
    }

    /// Whether the next batch can be read while this one commits.
    pub(crate) fn leaves_table_as_it_is(&self) -> bool {
        match self {
            Self::Rows(draft, _) => !draft.changes_config(),
            Self::Changes(changes) => changes.lets_next_be_read(),
        }
    }
}
