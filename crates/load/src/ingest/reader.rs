//! Takes deliveries from the source, and makes them ready for their commits.

use deltaic_land::{Landing, NewFiles};
use deltaic_protocol::Result;
use deltaic_records::Data;
use tokio::sync::{mpsc, oneshot};

use super::run::Run;
use super::source::{Delivery, Source};
use crate::destination::{Batch, Destination};

/// Records that wait for their commit, and the positions after them.
pub(super) struct Waiting {
    pub batch: Batch,
    pub landing: Landing,
    pub delivered_ms: i64,
    /// Is dropped once the commit has ended.
    pub under_way: oneshot::Sender<()>,
}

pub(super) struct Reader<'a> {
    destination: &'a Destination,
    run: &'a Run,
    source: Box<dyn Source>,
    options: Data,
    /// What the source gave while the last batch was stored.
    early: Option<Result<Option<Delivery>>>,
}

/// When the batch after one may be asked for.
enum NextRead {
    Never,
    AfterCommit(oneshot::Receiver<()>),
    Now,
    /// Now, and the one after that while this is stored.
    Early,
}

impl<'a> Reader<'a> {
    pub fn new(
        destination: &'a Destination,
        run: &'a Run,
        source: Box<dyn Source>,
        options: Data,
    ) -> Self {
        Self { destination, run, source, options, early: None }
    }

    /// Sends batches until the source ends, or else an error as the last.
    pub async fn read_all(&mut self, batches: mpsc::Sender<Result<Waiting>>) {
        let Self { destination, run, source, options, early } = self;
        let mut next = NextRead::Now;
        while let Ok(slot) = batches.reserve().await {
            let delivered = match early.take() {
                Some(delivered) => delivered,
                None => source.next(run).await,
            };
            let delivery = match delivered {
                Ok(Some(delivery)) => delivery,
                Ok(None) => return,
                Err(error) => return slot.send(Err(error)),
            };
            let ask_early = async {
                if matches!(next, NextRead::Early) {
                    *early = Some(source.next(run).await);
                }
            };
            (next, ()) =
                futures::join!(store(destination, run, options, delivery, slot), ask_early);
            match &mut next {
                NextRead::Never => return,
                NextRead::AfterCommit(ended) => _ = ended.await,
                NextRead::Now | NextRead::Early => {}
            }
        }
    }

    /// Deletes the files of what was read and will not be committed.
    pub async fn discard(&mut self, stored: Option<Waiting>) {
        let store = self.run.log.store();
        if let Some(Waiting { batch, landing, .. }) = stored {
            landing.files.discard(store).await;
            self.destination.discard(batch).await;
        }
        if let Some(Ok(Some(delivery))) = self.early.take() {
            let mut files = NewFiles::default();
            files.add_keys(delivery.state_files);
            files.discard(store).await;
        }
    }

    /// See [`Source::rewind`].
    pub fn rewind(&mut self) -> bool {
        self.source.rewind()
    }
}

async fn store(
    destination: &Destination,
    run: &Run,
    options: &Data,
    Delivery { data, epochs, companions, state_files }: Delivery,
    slot: mpsc::Permit<'_, Result<Waiting>>,
) -> NextRead {
    let delivered_ms = run.context().now_ms();
    let mut files = NewFiles::stored_since(delivered_ms);
    files.add_keys(state_files);
    let batch = match run.log.while_confirming(destination.read(data.read_like(options))).await {
        Ok(batch) => batch,
        Err(error) => {
            files.discard(run.log.store()).await;
            slot.send(Err(error));
            return NextRead::Never;
        }
    };
    let (under_way, ended) = oneshot::channel();
    let next = if batch.is_small_append() {
        NextRead::Early
    } else if batch.leaves_table_as_it_is() {
        NextRead::Now
    } else {
        NextRead::AfterCommit(ended)
    };
    let landing = Landing { epochs, companions, files, ..Landing::default() };
    slot.send(Ok(Waiting { batch, landing, delivered_ms, under_way }));
    next
}
