//! The [`Writer`]: drives batches through the engine, and cleans up when anything fails.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_format::reader::ParquetFile;
use deltaic_protocol::{Add, Cdc, Error, PartitionValues, Result, TableConfig, bail, err};
use deltaic_storage::{BatchStream, TableStore};
use futures::TryStreamExt;
use futures::future::BoxFuture;

use crate::engine::Engine;
use crate::files::{DataFile, Destination, Stored};
use crate::layout::{row_tracking_columns, shreds_variants};
use crate::spelling::Spelling;
use crate::{Conformer, Origin, WriteOptions, Written};

/// Writes batches to data files of a table.
///
/// Batches may have the table's columns in any order, case and Arrow flavour. Work goes on in the
/// background, so an error may be about an earlier batch; by the time it is returned, every upload
/// is aborted and every file deleted. A writer that is dropped aborts its uploads too, but leaves
/// its complete files to vacuum.
pub struct Writer {
    store: TableStore,
    config: Arc<TableConfig>,
    options: WriteOptions,
    conformer: Arc<Conformer>,
    /// Made for the first row: a table that cannot be stored may still get an empty write.
    engine: Option<Engine>,
    spelling: Arc<Spelling>,
    stored: Stored,
    failure: Option<Error>,
    /// A call is under way, or was cancelled.
    busy: bool,
}

impl Writer {
    /// A writer for the table that `config` describes. It makes no request until it has rows.
    pub fn new(store: TableStore, config: Arc<TableConfig>, options: WriteOptions) -> Result<Self> {
        if options.max_rows_per_file == Some(0) || options.target_file_size == Some(0) {
            bail!(InvalidInput, "the size and the row limit of files must be above 0");
        }
        config.check_writable()?;
        config.check_properties()?;
        let brings_new_data = options.data_change && !options.change_data;
        let origin = if brings_new_data { options.origin } else { Origin::Table };
        let (lane, lanes) = options.identity_lane;
        let conformer = Conformer::new(config.clone(), origin, store.context().now_ms())?
            .with_identity_lane(lane, lanes)?;
        Ok(Self {
            store,
            config,
            options,
            conformer: Arc::new(conformer),
            engine: None,
            spelling: Arc::default(),
            stored: Stored::default(),
            failure: None,
            busy: false,
        })
    }

    /// Says that the rows to come are from a file of the table with these partition values, or that
    /// they are new. Values that stay as they are then keep their text.
    pub fn set_source(&mut self, partition: Option<&PartitionValues>) -> Result<()> {
        let spelling = partition.map(|values| Spelling::of(&self.config, values)).transpose()?;
        self.spelling = Arc::new(spelling.unwrap_or_default());
        Ok(())
    }

    /// Takes a batch, and waits only if memory is full.
    pub fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.begin().await?;
            let outcome = self.accept(batch).await;
            self.end(outcome).await
        })
    }

    /// Takes every batch of a stream. The stream's own error fails the writer too.
    pub async fn write_all(&mut self, mut batches: BatchStream) -> Result<()> {
        loop {
            match batches.try_next().await {
                Ok(Some(batch)) => self.write(batch).await?,
                Ok(None) => return Ok(()),
                Err(error) => return self.end(Err(error)).await,
            }
        }
    }

    /// Whether [`copy`](Self::copy) can take this data file of the table.
    pub fn can_copy(&mut self, file: &ParquetFile) -> Result<bool> {
        let WriteOptions { data_change, change_data, origin, max_rows_per_file, .. } = self.options;
        let only_moves_rows = !change_data && (!data_change || origin == Origin::Table);
        let rewrites_columns =
            shreds_variants(&self.config) || row_tracking_columns(&self.config).next().is_some();
        if !only_moves_rows || rewrites_columns || max_rows_per_file.is_some() {
            return Ok(false);
        }
        let Destination { encoder, statistics, .. } = &*self.engine(false, None)?.destination;
        let has_statistics = |group| statistics.stored_null_counts(group).is_some();
        Ok(encoder.can_copy(file.metadata())
            && file.metadata().row_groups().iter().all(has_statistics))
    }

    /// Takes some row groups of a file without decoding them.
    pub fn copy<'a>(
        &'a mut self,
        file: &'a ParquetFile,
        row_groups: Range<usize>,
        partition: &'a PartitionValues,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if !self.can_copy(file)? {
                bail!(Internal, "{file} cannot be copied");
            }
            self.begin().await?;
            let outcome =
                async { self.engine(false, None)?.copy(file, row_groups, partition).await }.await;
            self.end(outcome).await
        })
    }

    /// Completes the files. When this returns they are durable.
    pub fn finish(mut self) -> BoxFuture<'static, Result<Written>> {
        Box::pin(async move {
            self.begin().await?;
            let outcome = self.complete_files().await;
            self.end(outcome).await?;
            let mut written =
                Written { identity: self.conformer.identity_marks(), ..Written::default() };
            for file in std::mem::take(&mut self.stored.files) {
                self.describe(file, &mut written);
            }
            Ok(written)
        })
    }

    /// Aborts the uploads in progress and deletes the files written so far.
    pub async fn abort(mut self) {
        self.clean_up().await;
    }

    async fn accept(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let row_ids = !self.options.change_data
            && row_tracking_columns(&self.config)
                .any(|(name, _)| batch.column_by_name(name).is_some());
        // The files so far have no columns for row ids.
        if row_ids && self.engine.as_ref().is_some_and(|engine| !engine.row_ids) {
            self.complete_files().await?;
        }
        let spelling = self.spelling.clone();
        self.engine(row_ids, Some(&batch))?.push(&batch, &spelling).await
    }

    fn engine(&mut self, row_ids: bool, sample: Option<&RecordBatch>) -> Result<&mut Engine> {
        let Self { store, config, options, conformer, engine, .. } = self;
        Ok(match engine {
            Some(engine) => engine,
            None => engine.insert(Engine::new(store, config, options, conformer, row_ids, sample)?),
        })
    }

    async fn complete_files(&mut self) -> Result<()> {
        if let Some(engine) = &mut self.engine {
            engine.complete().await?;
        }
        self.stop().await;
        self.stored.check()
    }

    async fn stop(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.stored.merge(engine.into_stored().await);
        }
    }

    /// A file that stays does no harm, and vacuum finds it; so a failure is only a warning.
    async fn clean_up(&mut self) {
        self.stop().await;
        let keys = std::mem::take(&mut self.stored.keys);
        if !keys.is_empty()
            && let Err(error) = self.store.delete(keys).await
        {
            tracing::warn!("files of a failed write stay until the next vacuum: {error}");
        }
    }

    /// A call that was cancelled may have lost rows halfway, so nothing may follow it.
    async fn begin(&mut self) -> Result<()> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        if std::mem::replace(&mut self.busy, true) {
            let cancelled =
                err!(InvalidInput, "an earlier write was cancelled midway; start again");
            return self.end(Err(cancelled)).await;
        }
        Ok(())
    }

    async fn end(&mut self, outcome: Result<()>) -> Result<()> {
        if let Err(error) = outcome {
            self.clean_up().await;
            // A task's error is the cause when there is one: the writer only sees that it is gone.
            let cause = self.stored.error.take().unwrap_or(error);
            self.failure = Some(cause.clone());
            return Err(cause);
        }
        self.busy = false;
        Ok(())
    }

    fn describe(&self, file: DataFile, written: &mut Written) {
        let DataFile { path, partition_values, size, rows, modified_ms, stats } = file;
        if self.options.change_data {
            written.cdcs.push(Cdc { path, partition_values, size, ..Cdc::default() });
            return;
        }
        // Spark's REORG rewrites every file without this tag.
        let iceberg = self.config.iceberg_compatibility();
        let tags =
            iceberg.map(|version| ("ICEBERG_COMPAT_VERSION".into(), Some(version.to_string())));
        written.rows += rows;
        written.bytes += size;
        written.adds.push(Add {
            path,
            partition_values,
            size,
            modification_time: modified_ms,
            data_change: self.options.data_change,
            stats: Some(stats),
            tags: tags.into_iter().collect(),
            ..Add::default()
        });
    }
}

/// Writes a whole stream. On any error, nothing is left behind.
pub async fn write_stream(
    store: TableStore,
    config: Arc<TableConfig>,
    options: WriteOptions,
    batches: BatchStream,
) -> Result<Written> {
    let mut writer = Writer::new(store, config, options)?;
    writer.write_all(batches).await?;
    writer.finish().await
}
