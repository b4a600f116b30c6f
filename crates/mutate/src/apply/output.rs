//! Collects the files and actions of one task, and removes the files if they will never be committed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use deltaic_format::deletion_vector::{self, VectorFile};
use deltaic_land::{NewFiles, ReadSet, Transaction};
use deltaic_protocol::{
    Action, Actions, Add, DeletionVector, PartitionValues, Result, TableConfig,
};
use deltaic_stats::with_wide_bounds;
use deltaic_storage::TableStore;
use deltaic_write::{Origin, WriteOptions, Writer, Written};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::edit::Edited;
use crate::bind::Program;
use crate::job::{Basis, Job};
use crate::metrics::Metrics;

/// The size at which the next deletion vectors go to another file.
const VECTOR_FILE_BYTES: u64 = 16 << 20;

/// What a task did, not yet committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Changes {
    written: Written,
    removed: Actions,
    /// Files that stay, with their new deletion vectors.
    marked: Vec<Add>,
    pub metrics: Metrics,
}

impl Changes {
    pub fn add(&mut self, other: Changes) {
        self.written.merge(other.written);
        self.removed.append(other.removed);
        self.marked.extend(other.marked);
        self.metrics.add(&other.metrics);
    }

    pub fn wrote_change_files(&self) -> bool {
        self.metrics.change_files_added > 0
    }

    /// The transaction that commits them to a table that was as `before`.
    pub fn transaction(
        &self,
        basis: &Basis,
        before: Option<&TableConfig>,
        reads: ReadSet,
        now_ms: i64,
    ) -> Result<Transaction> {
        let mut transaction = Transaction::new(basis.statement.operation());
        transaction.reads = reads;
        transaction.set_config(before, &basis.config);
        let mut actions = self.written.clone().into_actions(&basis.config)?;
        actions.append(self.removed.clone());
        actions.extend(self.marked.iter().cloned());
        // New identity marks come as metadata that already holds the evolved schema.
        if actions.header.iter().any(|action| matches!(action, Action::Metadata(_))) {
            transaction.actions.header.retain(|action| !matches!(action, Action::Metadata(_)));
        }
        transaction.actions.append(actions);
        for (name, value) in basis.statement.parameters() {
            transaction.parameters.insert(name.to_owned(), value);
        }
        for (name, value) in basis.statement.name_metrics(&self.metrics) {
            transaction.metrics.insert(name.to_owned(), value);
        }
        let elapsed_ms = (now_ms - basis.started_ms).max(0) as u64;
        transaction.metrics.insert("executionTimeMs".to_owned(), elapsed_ms);
        Ok(transaction)
    }

    /// Notes the files that were written for it.
    pub fn note_in(&self, files: &mut NewFiles) {
        files.add_data(self.written.adds.iter().chain(&self.marked));
        files.add_changes(&self.written.cdcs);
    }
}

/// Where the files of one task go, which are changed side by side.
pub(crate) struct Output {
    store: TableStore,
    program: Arc<Program>,
    options: WriteOptions,
    now_ms: i64,
    rows: tokio::sync::Mutex<Option<Writer>>,
    feed: tokio::sync::Mutex<Option<Writer>>,
    /// Files with their row counts and all the positions that are now deleted.
    marks: Mutex<Vec<(Add, u64, RoaringTreemap)>>,
    changes: Mutex<Changes>,
}

impl Output {
    pub fn new(job: &Job) -> Self {
        Self {
            store: job.store.clone(),
            program: job.program.clone(),
            options: WriteOptions {
                origin: Origin::Table,
                memory: Some(job.budget.writer()),
                clustering_columns: Some(job.clustering_columns.clone()),
                ..WriteOptions::default()
            },
            now_ms: job.store.context().now_ms(),
            rows: Default::default(),
            feed: Default::default(),
            marks: Default::default(),
            changes: Default::default(),
        }
    }

    pub fn count(&self, count: impl FnOnce(&mut Metrics)) {
        count(&mut lock(&self.changes).metrics);
    }

    /// Whether any row has gone to a change file.
    pub async fn has_fed(&self) -> bool {
        self.feed.lock().await.is_some()
    }

    /// Whether any row has gone to the writers that the whole task shares.
    pub async fn has_open_files(&self) -> bool {
        self.rows.lock().await.is_some() || self.has_fed().await
    }

    /// Writes with the writers that the whole task shares, so that a few rows make few files.
    /// `source` is the partition of the file that the rows are from.
    pub async fn write(&self, edited: Edited, source: Option<&PartitionValues>) -> Result<()> {
        for (batches, shared, change_data) in
            [(edited.stored, &self.rows, false), (edited.feed, &self.feed, true)]
        {
            for batch in batches {
                let mut shared = shared.lock().await;
                let writer = match &mut *shared {
                    Some(writer) => writer,
                    unopened => unopened.insert(self.writer(change_data)?),
                };
                writer.set_source(source)?;
                writer.write(batch).await?;
            }
        }
        Ok(())
    }

    /// A writer of rows that are complete and checked.
    pub fn writer(&self, change_data: bool) -> Result<Writer> {
        let options = WriteOptions { change_data, ..self.options.clone() };
        Writer::new(self.store.clone(), self.program.config.clone(), options)
    }

    /// Keeps a writer's files if the `work` that fed it succeeded.
    pub async fn close(&self, writer: Writer, work: Result<()>) -> Result<()> {
        if work.is_err() {
            writer.abort().await;
            return work;
        }
        let written = writer.finish().await?;
        let mut changes = lock(&self.changes);
        changes.metrics.files_added += written.adds.len() as u64;
        changes.metrics.bytes_added += written.adds.iter().map(|file| file.size).sum::<u64>();
        changes.metrics.change_files_added += written.cdcs.len() as u64;
        changes.written.merge(written);
        Ok(())
    }

    pub fn remove(&self, file: &Add) {
        let mut changes = lock(&self.changes);
        changes.metrics.files_removed += 1;
        changes.metrics.bytes_removed += file.size;
        changes.metrics.vectors_removed += u64::from(file.deletion_vector.is_some());
        changes.removed.push(file.to_remove(self.now_ms, true));
    }

    /// Hides `positions` in a file of `rows` rows, beside those that are hidden already.
    pub async fn mark(&self, file: Add, rows: u64, mut positions: RoaringTreemap) -> Result<()> {
        if let Some(old) = &file.deletion_vector {
            positions |= deletion_vector::read(&self.store, old).await?;
        }
        lock(&self.marks).push((file, rows, positions));
        Ok(())
    }

    /// Completes the files if `work` succeeded, and otherwise removes them.
    pub async fn finish(self, mut work: Result<()>) -> Result<Changes> {
        for shared in [&self.rows, &self.feed] {
            if let Some(writer) = shared.lock().await.take() {
                work = self.close(writer, work).await;
            }
        }
        if work.is_ok() {
            work = self.write_vectors().await;
        }
        let mut changes = std::mem::take(&mut *lock(&self.changes));
        if let Err(error) = work {
            let mut unused = NewFiles::default();
            changes.note_in(&mut unused);
            unused.discard(&self.store).await;
            return Err(error);
        }
        let identity = self.program.identity_marks();
        changes.written.merge(Written { identity, ..Written::default() });
        Ok(changes)
    }

    async fn write_vectors(&self) -> Result<()> {
        let mut marks = std::mem::take(&mut *lock(&self.marks)).into_iter();
        while marks.len() > 0 {
            let mut stored = VectorFile::new(self.store.context());
            let encode = move || {
                let mut marked = Vec::new();
                while (stored.size() as u64) < VECTOR_FILE_BYTES
                    && let Some((file, rows, positions)) = marks.next()
                {
                    marked.push((file, rows, stored.push(&positions)?));
                }
                Result::<_>::Ok((stored, marked, marks))
            };
            let (stored, marked, rest) = self.store.context().cpu(encode).await??;
            stored.write(&self.store).await?;
            self.replace_vectors(marked);
            marks = rest;
        }
        Ok(())
    }

    fn replace_vectors(&self, marked: Vec<(Add, u64, DeletionVector)>) {
        let mut changes = lock(&self.changes);
        for (file, rows, vector) in marked {
            let replaces = u64::from(file.deletion_vector.is_some());
            changes.metrics.vectors_added += 1;
            changes.metrics.vectors_removed += replaces;
            changes.metrics.vectors_updated += replaces;
            changes.removed.push(file.to_remove(self.now_ms, true));
            let stats = Some(with_wide_bounds(file.stats.as_deref(), rows));
            let deletion_vector = Some(vector);
            changes.marked.push(Add { deletion_vector, stats, data_change: true, ..file });
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
