//! [`Sink`]: exactly-once writes for stream processors.
//!
//! `ledger` decides, `stage` does the I/O, and this module shares both between threads.

mod builder;
mod ledger;
mod prepared;
mod stage;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use deltaic_commit::Epoch;
use deltaic_protocol::FormatVersion;
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;

pub use self::builder::SinkBuilder;
use self::ledger::{Epochs, Fill, Limits, Turn};
pub use self::prepared::Prepared;
use self::prepared::Work;
use self::stage::Stage;
use crate::data::Buffer;
use crate::write::{Follows, Progress, compact_after};
use crate::{Result, Table, WriteReport};

/// Takes records one by one, and commits each epoch of them exactly once.
///
/// Records are buffered, and *flushed* to data files in the background when there are enough; a push
/// waits while the buffer is full and a flush is running. Readers see none of them before the epoch
/// is committed. Clones are the same sink, and can push from several threads.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
/// # let directory = tempfile::tempdir().unwrap();
/// # let table = deltaic::Table::connect(directory.path().to_str().unwrap()).await?;
/// let sink = table.sink("clicks").evolve(true).open().await?;
/// let next_epoch = sink.last_epoch().map_or(0, |epoch| epoch + 1);
/// for epoch in next_epoch..3 {
///     sink.push(&serde_json::json!({"page": "/", "batch": epoch})).await?;
///     sink.commit(epoch).await?;
/// }
/// assert_eq!(table.last_epoch("clicks").await?, Some(2));
/// # Ok(()) }
/// ```
///
/// After a flush or a commit fails, every call fails until [`recover`](Self::recover), so that no
/// epoch is committed with some of its records missing.
#[derive(Clone)]
pub struct Sink(Arc<Shared>);

struct Shared {
    table: Table,
    writer_id: String,
    limits: Limits,
    is_changelog: bool,
    compact: bool,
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
    fn new(builder: SinkBuilder) -> Self {
        let SinkBuilder { table, writer_id, settings, limits, changelog, compact } = builder;
        let is_changelog = changelog.is_some();
        let stage = Arc::new(Stage::new(table.log().clone(), settings, changelog).into());
        Self(Arc::new(Shared {
            table,
            writer_id,
            limits,
            is_changelog,
            compact,
            intake: Mutex::default(),
            stage,
        }))
    }

    /// The writer's last committed epoch, as far as this sink has seen.
    pub fn last_epoch(&self) -> Option<i64> {
        self.intake().epochs.committed()
    }

    /// Adds one record: a struct, a map or a JSON object.
    pub async fn push(&self, record: &(impl Serialize + Sync)) -> Result<()> {
        self.accept(|buffer| buffer.push(record)).await
    }

    /// Adds whole lines of NDJSON.
    pub async fn push_json(&self, lines: &[u8]) -> Result<()> {
        self.accept(|buffer| buffer.push_json(lines)).await
    }

    /// Adds the rows of a batch.
    pub async fn push_batch(&self, batch: RecordBatch) -> Result<()> {
        self.accept(|buffer| {
            buffer.push_batch(batch);
            Ok(())
        })
        .await
    }

    /// Writes the buffered records to files now, without committing them.
    pub async fn flush(&self) -> Result<()> {
        let mut stage = self.stage().await;
        stage.begin()?;
        let buffer = self.take_buffer();
        let flushed = if buffer.is_empty() { Ok(()) } else { stage.flush(buffer).await };
        stage.end(flushed)
    }

    /// Commits everything pushed since the last epoch, even if that is nothing. If the writer has
    /// reached `epoch` before, the records are dropped and the report says `skipped`.
    pub async fn commit(&self, epoch: i64) -> Result<WriteReport> {
        let mut stage = self.stage().await;
        let progress = self.progress(epoch).await?;
        let skipped = progress.admit(self.0.table.log().known().as_ref())?;
        stage.begin()?;
        let rest = self.take_buffer();
        let committed = match skipped {
            Some(skipped) => {
                stage.discard().await;
                Ok(WriteReport::nothing(&skipped))
            }
            None => stage.commit(rest, &progress).await,
        };
        let report = stage.end(committed)?;
        self.note_table(&mut stage);
        drop(stage);
        compact_after(self.0.table.log(), &report, self.0.compact).await;
        Ok(report)
    }

    /// Stores everything pushed since the last epoch, and returns what is needed to commit it later,
    /// after a restart if need be. Meanwhile the sink takes the records of the next epoch.
    ///
    /// A changelog's epoch depends on the rows that it changes, so there each must be committed
    /// before the next is prepared.
    pub async fn prepare(&self, epoch: i64) -> Result<Prepared> {
        let mut stage = self.stage().await;
        let progress = self.progress(epoch).await?;
        if self.0.is_changelog {
            progress.admit(self.0.table.log().known().as_ref())?;
        }
        let is_replay = self.intake().epochs.turn_of(epoch)? == Turn::Replay;
        stage.begin()?;
        let rest = self.take_buffer();
        let work = if is_replay {
            stage.discard().await;
            Ok(Work::Replay)
        } else {
            stage.prepare(rest).await
        };
        let work = stage.end(work)?;
        self.intake().epochs.note_prepared(epoch);
        Ok(Prepared { format: FormatVersion, progress, work })
    }

    /// Commits a prepared epoch. Doing so again is harmless, also after `CommitUnknown`.
    ///
    /// # Errors
    /// `InvalidInput` if an epoch prepared before it is not committed yet. `Conflict` if the table
    /// has changed so that its files no longer fit: recover, and push its records again.
    pub async fn commit_prepared(&self, prepared: &Prepared) -> Result<WriteReport> {
        let report = prepared.commit(self.0.table.log()).await?;
        self.note_table(&mut *self.stage().await);
        compact_after(self.0.table.log(), &report, self.0.compact).await;
        Ok(report)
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
        let committed = self.0.table.last_epoch(&self.0.writer_id).await?;
        self.take_buffer();
        self.intake().epochs = Epochs::recovered(committed);
        stage.forget_prepared();
        stage.end(Ok(()))?;
        stage.discard().await;
        Ok(committed)
    }

    async fn accept(&self, push: impl FnOnce(&mut Buffer) -> Result<()>) -> Result<()> {
        if let Ok(stage) = self.0.stage.try_lock() {
            stage.check()?;
        }
        {
            let mut intake = self.intake();
            let was_empty = intake.buffer.is_empty();
            push(&mut intake.buffer)?;
            if was_empty && !intake.buffer.is_empty() {
                intake.oldest_ms = self.0.table.context().now_ms();
                self.start_timer(intake.generation);
            }
            if !self.is_due(&intake) {
                return Ok(());
            }
        }
        self.flush_in_background(|intake| self.is_due(intake)).await
    }

    fn is_due(&self, intake: &Intake) -> bool {
        let waited_ms =
            self.0.limits.age.map_or(0, |_| self.0.table.context().now_ms() - intake.oldest_ms);
        let age = Duration::from_millis(waited_ms.max(0) as u64);
        self.0.limits.reached_by(Fill {
            rows: intake.buffer.rows(),
            bytes: intake.buffer.bytes(),
            age,
        })
    }

    fn start_timer(&self, generation: u64) {
        let Some(age) = self.0.limits.age else { return };
        let (sink, context) = (Arc::downgrade(&self.0), self.0.table.context().clone());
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

    async fn progress(&self, epoch: i64) -> Result<Progress> {
        // Another process may have committed what this one prepared.
        if self.intake().epochs.outstanding().is_some() {
            let committed = self.0.table.last_epoch(&self.0.writer_id).await?;
            self.intake().epochs.note_committed(committed);
        }
        let follows = match self.intake().epochs.turn_of(epoch)? {
            Turn::After(Some(earlier)) => Follows::AtLeast(earlier),
            _ => Follows::Anything,
        };
        Ok(Progress {
            epoch: Some(Epoch::new(&self.0.writer_id, epoch)),
            follows,
            ..Progress::default()
        })
    }

    /// Catches up with the snapshot that a commit has left.
    fn note_table(&self, stage: &mut Stage) {
        let known = self.0.table.log().known();
        let mut intake = self.intake();
        intake.epochs.note_committed(known.and_then(|s| Some(s.txn(&self.0.writer_id)?.version)));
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
        write!(f, "Sink({} as {})", self.0.table, self.0.writer_id)
    }
}
