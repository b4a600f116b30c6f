//! The way of one partition's rows to its files: grouped here, encoded on the CPU threads, and
//! uploaded by a task of its own, so that the three overlap.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_format::reader::ParquetFile;
use deltaic_format::writer::{Grouper, Rows};
use deltaic_protocol::{Result, err};
use deltaic_storage::detached;
use futures::FutureExt;
use futures::future::{BoxFuture, pending};
use tokio::sync::mpsc;

use crate::files::{Destination, FileUploader, Message, Stored};
use crate::route::PartitionKey;

/// Takes rows of one partition. Dropping it aborts the upload in progress.
pub(crate) struct Lane {
    destination: Arc<Destination>,
    grouper: Grouper,
    queue: mpsc::UnboundedSender<Message>,
    task: UploadTask,
}

impl Lane {
    pub fn new(destination: &Arc<Destination>, key: PartitionKey) -> Self {
        let (queue, messages) = mpsc::unbounded_channel();
        let files = FileUploader::new(destination.clone(), key);
        let group_rows = destination.encoder.options().row_group_rows;
        Self {
            grouper: Grouper::new(destination.group_bytes, group_rows, destination.max_rows),
            destination: destination.clone(),
            queue,
            task: UploadTask { work: files.run(messages).boxed(), spawned: false },
        }
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for rows in self.grouper.push(batch) {
            self.task.spawn();
            self.submit(rows).await?;
        }
        Ok(())
    }

    /// The size of the rows that wait for their row group to fill.
    pub fn pending_bytes(&self) -> usize {
        self.grouper.pending_bytes()
    }

    /// Ends the current row group, which lets go of the batches in it.
    pub async fn flush(&mut self) -> Result<()> {
        let Some(rows) = self.grouper.flush() else { return Ok(()) };
        self.task.spawn();
        self.submit(rows).await
    }

    /// Appends a file's row groups without decoding them.
    pub async fn copy(&mut self, file: &ParquetFile, row_groups: Range<usize>) -> Result<()> {
        self.flush().await?;
        self.task.spawn();
        for index in row_groups {
            let stored = file.metadata().row_group(index);
            let null_counts = self.destination.statistics.stored_null_counts(stored);
            let null_counts =
                null_counts.ok_or_else(|| err!(Internal, "{file} cannot be copied"))?;
            let pass = self.destination.gate.enter(stored.compressed_size() as usize).await?;
            let file = file.clone();
            let group = detached(async move { file.encoded_row_group(index).await }).boxed();
            self.send(Message::Group { group, null_counts, pass })?;
        }
        Ok(())
    }

    /// Asks for the last file to be completed. The task must be spawned or awaited next.
    pub async fn close(&mut self) -> Result<()> {
        if let Some(rows) = self.grouper.flush() {
            self.submit(rows).await?;
        }
        self.send(Message::Finish)
    }

    /// The task, which aborts its upload unless the lane was closed.
    pub fn into_task(self) -> UploadTask {
        self.task
    }

    async fn submit(&mut self, rows: Rows) -> Result<()> {
        let destination = &self.destination;
        let pass = destination.gate.enter(rows.bytes).await?;
        let null_counts = destination.statistics.null_counts(&rows.batches);
        let group = destination.encoder.encode(destination.store.context(), rows);
        self.send(Message::Group { group, null_counts, pass })
    }

    fn send(&self, message: Message) -> Result<()> {
        // The writer replaces this error with the task's own when it collects its tasks.
        self.queue
            .send(message)
            .map_err(|_| err!(Internal, "the upload of a data file has stopped"))
    }
}

/// A lane's uploads. A write of one small file never spawns it, which saves two thread hops.
pub(crate) struct UploadTask {
    work: BoxFuture<'static, Stored>,
    spawned: bool,
}

impl UploadTask {
    pub fn spawn(&mut self) {
        if self.spawned {
            return;
        }
        let work = std::mem::replace(&mut self.work, pending().boxed());
        let failed = |error| Stored { error: Some(error), ..Stored::default() };
        self.work = detached(work.map(Ok)).map(move |done| done.unwrap_or_else(failed)).boxed();
        self.spawned = true;
    }

    pub async fn join(self) -> Stored {
        self.work.await
    }
}
