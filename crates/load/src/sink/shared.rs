//! Shares a sink's buffer and stage between threads.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deltaic_land::{Epoch, Follows, Outcome};
use deltaic_log::Snapshot;
use deltaic_protocol::Result;
use deltaic_records::{Buffer, Options};
use deltaic_storage::Context;
use futures::future::{BoxFuture, OptionFuture};
use tokio::sync::OwnedMutexGuard;

use super::ledger::{Epochs, Fill, Limits, Turn};
use super::stage::Stage;
use super::stored::Prepared;
use crate::destination::Destination;
use crate::write::WriteReport;

/// Takes records one by one, and commits each epoch of them exactly once. Clones are the same sink.
#[derive(Clone)]
pub struct Sink(Arc<Shared>);

struct Shared {
    destination: Arc<Destination>,
    writer_id: String,
    limits: Limits,
    intake: Mutex<Intake>,
    /// Held by whoever moves records on, which keeps them in order and makes pushers wait.
    stage: Arc<tokio::sync::Mutex<Stage>>,
}

#[derive(Default)]
struct Intake {
    buffer: Buffer,
    oldest_ms: i64,
    /// Counts the buffers taken, so that a timer can tell whether its own is still there.
    generation: u64,
    epochs: Epochs,
}

impl Sink {
    /// Reads the last epoch of `writer_id`. `options` say how its records are read.
    pub async fn open(
        destination: Destination,
        writer_id: String,
        limits: Limits,
        options: Option<Options>,
    ) -> Result<Self> {
        let destination = Arc::new(destination);
        let stage = Arc::new(Stage::new(destination.clone(), options).into());
        let intake = Mutex::default();
        let sink = Self(Arc::new(Shared { destination, writer_id, limits, intake, stage }));
        sink.recover().await?;
        Ok(sink)
    }

    /// The writer's last committed epoch, as far as this sink has seen.
    pub fn last_epoch(&self) -> Option<i64> {
        self.intake().epochs.committed()
    }

    /// Writes the buffered records to files now, without committing them.
    pub async fn flush(&self) -> Result<()> {
        let mut stage = self.stage().await;
        stage.begin()?;
        let buffer = self.take_buffer();
        let flushed = if buffer.is_empty() { Ok(()) } else { stage.flush(buffer).await };
        stage.end(flushed)
    }

    /// Commits everything pushed since the last epoch, or drops it if `epoch` is a replay.
    pub fn commit(&self, epoch: i64) -> BoxFuture<'_, Result<WriteReport>> {
        Box::pin(async move {
            let mut stage = self.stage().await;
            let epoch = self.in_turn(epoch, &mut stage).await?;
            let skipped = self.replayed(&epoch)?;
            stage.begin()?;
            let rest = self.take_buffer();
            let committed = match skipped {
                Some(skipped) => {
                    stage.discard().await;
                    Ok(WriteReport::default().after(&skipped))
                }
                None => stage.commit(rest, epoch).await,
            };
            let report = stage.end(committed)?;
            self.note_table(&mut stage);
            drop(stage);
            OptionFuture::from(self.0.destination.after(&report)).await;
            Ok(report)
        })
    }

    /// Stores everything pushed since the last epoch, and returns what is needed to commit it later.
    pub fn prepare(&self, number: i64) -> BoxFuture<'_, Result<Prepared>> {
        Box::pin(async move {
            let mut stage = self.stage().await;
            let epoch = self.in_turn(number, &mut stage).await?;
            // A changelog's epoch depends on the rows that the one before it leaves.
            if self.0.destination.changelog.is_some() {
                self.replayed(&epoch)?;
            }
            let turn = self.intake().epochs.turn_of(number)?;
            stage.begin()?;
            let rest = self.take_buffer();
            let prepared = match turn {
                Turn::Replay => stage.prepare_replay(epoch).await,
                Turn::After(_) => stage.prepare(rest, epoch).await,
            };
            let prepared = stage.end(prepared)?;
            self.intake().epochs.note_prepared(number);
            Ok(Prepared::new(prepared))
        })
    }

    /// Commits a prepared epoch. Doing so again is harmless.
    pub fn commit_prepared<'a>(
        &'a self,
        prepared: &'a Prepared,
    ) -> BoxFuture<'a, Result<WriteReport>> {
        Box::pin(async move {
            let destination = &self.0.destination;
            let report = prepared.epoch.commit(&destination.log, destination.options()).await?;
            self.note_table(&mut *self.stage().await);
            OptionFuture::from(destination.after(&report)).await;
            Ok(report)
        })
    }

    /// Drops the records pushed since the last epoch, and deletes their files.
    pub async fn abort(&self) -> Result<()> {
        let mut stage = self.stage().await;
        self.take_buffer();
        stage.discard().await;
        stage.check()
    }

    /// Starts afresh from the table: aborts, forgets failures and prepared epochs, and returns the
    /// last committed epoch. Push the records that come after it again.
    pub async fn recover(&self) -> Result<Option<i64>> {
        let mut stage = self.stage().await;
        let committed = self.last_epoch_in(self.0.destination.log.try_latest().await?);
        self.take_buffer();
        self.intake().epochs = Epochs::recovered(committed);
        stage.forget_prepared();
        stage.end(Ok(()))?;
        stage.discard().await;
        Ok(committed)
    }

    /// Has `push` add records to the buffer. It waits while that is full and a flush is running.
    pub async fn accept(&self, push: impl FnOnce(&mut Buffer) -> Result<()>) -> Result<()> {
        if let Ok(stage) = self.0.stage.try_lock() {
            stage.check()?;
        }
        {
            let mut intake = self.intake();
            let was_empty = intake.buffer.is_empty();
            push(&mut intake.buffer)?;
            if was_empty && !intake.buffer.is_empty() {
                intake.oldest_ms = self.context().now_ms();
                self.start_timer(intake.generation);
            }
            if !self.is_due(&intake) {
                return Ok(());
            }
        }
        self.flush_in_background(|intake| self.is_due(intake)).await
    }

    fn is_due(&self, intake: &Intake) -> bool {
        let waited_ms = self.0.limits.age.map_or(0, |_| self.context().now_ms() - intake.oldest_ms);
        let age = Duration::from_millis(waited_ms.max(0) as u64);
        self.0.limits.reached_by(Fill {
            rows: intake.buffer.rows(),
            bytes: intake.buffer.bytes(),
            age,
        })
    }

    fn start_timer(&self, generation: u64) {
        let Some(age) = self.0.limits.age else { return };
        let sink = Arc::downgrade(&self.0);
        let context = self.context().clone();
        tokio::spawn(async move {
            context.sleep(age).await;
            if let Some(shared) = sink.upgrade() {
                // The stage keeps a failure for the next call.
                let _ = Self(shared)
                    .flush_in_background(|intake| intake.generation == generation)
                    .await;
            }
        });
    }

    /// Waits for the flush before it, and starts one unless another caller has done so meanwhile.
    async fn flush_in_background(&self, still_due: impl Fn(&Intake) -> bool) -> Result<()> {
        let mut stage = self.stage().await;
        if !still_due(&self.intake()) {
            return stage.check();
        }
        stage.begin()?;
        let buffer = self.take_buffer();
        tokio::spawn(async move {
            let flushed = stage.flush(buffer).await;
            let _ = stage.end(flushed);
        });
        Ok(())
    }

    /// The position that `epoch` takes this writer to, after any epoch that is prepared.
    async fn in_turn(&self, epoch: i64, stage: &mut Stage) -> Result<Epoch> {
        // Another process may have committed what this one prepared.
        if self.intake().epochs.outstanding().is_some() {
            self.0.destination.log.try_latest().await?;
            self.note_table(stage);
        }
        let follows = match self.intake().epochs.turn_of(epoch)? {
            Turn::After(Some(earlier)) => Follows::AtLeast(earlier),
            Turn::After(None) | Turn::Replay => Follows::Anything,
        };
        Ok(Epoch::new(&self.0.writer_id, epoch).following(follows))
    }

    /// `Skipped` if the table as last seen has `epoch`, and an error if that is out of turn.
    fn replayed(&self, epoch: &Epoch) -> Result<Option<Outcome>> {
        let known = self.0.destination.log.known();
        if Epoch::all_reached(std::slice::from_ref(epoch), known.as_ref())? {
            return Ok(known.map(Outcome::Skipped));
        }
        Ok(None)
    }

    fn last_epoch_in(&self, table: Option<Snapshot>) -> Option<i64> {
        Some(table?.txn(&self.0.writer_id)?.version)
    }

    fn context(&self) -> &Context {
        self.0.destination.log.store().context()
    }

    /// Catches up with the table as last seen.
    fn note_table(&self, stage: &mut Stage) {
        let committed = self.last_epoch_in(self.0.destination.log.known());
        let mut intake = self.intake();
        intake.epochs.note_committed(committed);
        if intake.epochs.outstanding().is_none() {
            stage.forget_prepared();
        }
    }

    fn take_buffer(&self) -> Buffer {
        let mut intake = self.intake();
        intake.generation += 1;
        std::mem::take(&mut intake.buffer)
    }

    fn intake(&self) -> MutexGuard<'_, Intake> {
        self.0.intake.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn stage(&self) -> OwnedMutexGuard<Stage> {
        self.0.stage.clone().lock_owned().await
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sink({} as {})", self.0.destination.log.store(), self.0.writer_id)
    }
}

#[cfg(test)]
mod tests {
    use deltaic_land::{CommitOptions, TableLog};
    use deltaic_storage::TableStore;
    use serde_json::json;

    use super::*;
    use crate::write::Settings;

    async fn open(store: &TableStore, writer_id: &str, evolve: bool) -> Sink {
        let log = TableLog::new(store.clone());
        let settings = Settings { evolve, ..Settings::default() };
        let to = Destination::new(log, settings, None, CommitOptions::default(), false).unwrap();
        Sink::open(to, writer_id.into(), Limits::default(), None).await.unwrap()
    }

    /// A sink that only prepares once wrote for ever for the table that its first epoch made.
    #[tokio::test]
    async fn once_another_process_has_committed_its_epochs_a_sink_sees_new_columns() {
        let store = TableStore::in_memory(&Context::builder().build());
        let preparer = open(&store, "w", false).await;
        let other = open(&store, "other", true).await;
        preparer.accept(|buffer| buffer.push(&json!({"id": 1}))).await.unwrap();
        other.commit_prepared(&preparer.prepare(1).await.unwrap()).await.unwrap();
        other.accept(|buffer| buffer.push(&json!({"id": 2, "v": "a"}))).await.unwrap();
        assert_eq!(other.commit(1).await.unwrap().new_columns, ["v"]);

        preparer.accept(|buffer| buffer.push(&json!({"id": 3, "v": "b"}))).await.unwrap();
        let report = other.commit_prepared(&preparer.prepare(2).await.unwrap()).await.unwrap();
        assert_eq!((report.version, report.rows_written), (2, 1));
    }
}
