//! The records of the open epoch that have left the buffer, and how they reach the table.

use std::sync::Arc;

use deltaic_land::{Epoch, Fixed, Follows, Landing, Transaction};
use deltaic_protocol::{Error, Result, TableConfig, err};
use deltaic_records::{Buffer, Data, Options, Source};
use futures::future::BoxFuture;

use super::prepared::PreparedEpoch;
use crate::destination::{Batch, Destination};
use crate::write::{Draft, WriteReport};

pub(super) struct Stage {
    destination: Arc<Destination>,
    /// How the records are read.
    options: Option<Options>,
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
    pub fn new(destination: Arc<Destination>, options: Option<Options>) -> Self {
        Self { destination, options, draft: None, changes: None, expected: None, failure: None }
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
            draft.files().discard(self.destination.log.store()).await;
        }
    }

    pub fn flush(&mut self, buffer: Buffer) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if self.destination.changelog.is_some() {
                let spilled = buffer.spill(self.destination.log.store().context()).await?;
                self.changes = Some(self.changes_then(spilled));
            } else {
                self.draft = Some(self.draft_with(buffer).await?);
            }
            Ok(())
        })
    }

    /// Stores the rest of the epoch, and gives up what was stored to the caller.
    pub async fn prepare(&mut self, rest: Buffer, epoch: Epoch) -> Result<PreparedEpoch> {
        let landing = self.landing(epoch);
        match self.take_batch(rest).await? {
            Batch::Rows(draft, _) => {
                if draft.changes_config() {
                    self.expected = Some(draft.config.clone());
                }
                PreparedEpoch::of_draft(&self.destination.log, *draft, landing).await
            }
            Batch::Changes(changes) => {
                let (change, report) = changes.prepare(landing).await?;
                Ok(PreparedEpoch { change, report, written_for: None })
            }
        }
    }

    /// Drops the records of an epoch that the table has. All that is left to do is to see it there.
    pub async fn prepare_replay(&mut self, epoch: Epoch) -> Result<PreparedEpoch> {
        self.discard().await;
        let follows = Follows::AtLeast(epoch.epoch);
        let mut nothing = Fixed(Transaction::default());
        let landing = self.landing(epoch.following(follows));
        let change = landing.prepare(&self.destination.log, None, &mut nothing).await?;
        Ok(PreparedEpoch { change, report: WriteReport::default(), written_for: None })
    }

    pub async fn commit(&mut self, rest: Buffer, epoch: Epoch) -> Result<WriteReport> {
        let log = self.destination.log.clone();
        let began_ms = log.store().context().now_ms();
        let batch = log.while_confirming(self.take_batch(rest)).await?;
        let positions = Landing { epochs: vec![epoch], ..Landing::default() };
        self.destination.commit(batch, positions, began_ms).await
    }

    fn landing(&self, epoch: Epoch) -> Landing {
        Landing { epochs: vec![epoch], ..Landing::new(self.destination.options()) }
    }

    /// All records of the open epoch.
    async fn take_batch(&mut self, rest: Buffer) -> Result<Batch> {
        if self.draft.is_some() || self.expected.is_some() {
            return Ok(Batch::Rows(Box::new(self.draft_with(rest).await?), None));
        }
        let records = self.changes_then(rest.into());
        self.destination.read(self.with_options(records)).await
    }

    fn changes_then(&mut self, more: Data) -> Data {
        match self.changes.take() {
            Some(earlier) => earlier.chain(more),
            None => more,
        }
    }

    fn with_options(&self, data: Data) -> Data {
        match &self.options {
            Some(options) => data.with_options(options.clone()),
            None => data,
        }
    }

    /// Takes the draft, with `buffer` added to it.
    async fn draft_with(&mut self, buffer: Buffer) -> Result<Draft> {
        if buffer.is_empty()
            && let Some(draft) = self.draft.take()
        {
            return Ok(draft);
        }
        let Destination { log, settings, .. } = &*self.destination;
        let mut source = Source::new(self.with_options(buffer.into()), log.store().context())?;
        let base = self.draft.as_ref().map(|draft| &draft.config).or(self.expected.as_ref());
        let next = match base {
            Some(base) => Draft::stage(log, settings, Some(base.clone()), &mut source).await?,
            None => Draft::stage_on_known(log, settings, &mut source).await?,
        };
        let Some(mut draft) = self.draft.take() else { return Ok(next) };
        draft.extend(next);
        Ok(draft)
    }
}
