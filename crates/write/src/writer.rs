//! The [`Writer`]: drives batches through the engine, and cleans up when anything fails.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_format::writer::{EncodeOptions, Encoder, INLINE_BYTES, batch_weight, split_by_weight};
use deltaic_protocol::{Add, Cdc, Error, Feature, Result, TableConfig, bail};
use deltaic_storage::{BatchStream, TableStore};
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, TryStreamExt};

use crate::conform::Arranged;
use crate::files::{DataFile, Destination, Stored};
use crate::lane::Gate;
use crate::layout::{Layout, row_tracking_columns};
use crate::partitions::Partitions;
use crate::route::{Routed, route};
use crate::statistics::Statistics;
use crate::written::delete_unused;
use crate::{Conformer, DEFAULT_TARGET_FILE_SIZE, Origin, WriteOptions, Written};

/// Larger batches are cut, so that their parts can be prepared side by side and within the cache.
const MAX_PIECE_ROWS: usize = 128 << 10;
const MAX_PIECE_BYTES: usize = 8 << 20;

/// Small batches are joined up to this size before they are sorted by partition.
const MIN_ROUTED_BYTES: usize = 2 << 20;
const MAX_STAGED_BATCHES: usize = 256;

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
    memory: usize,
    conformer: Arc<Conformer>,
    /// Made for the first row: a table that cannot be stored may still get an empty write.
    engine: Option<Engine>,
    stored: Stored,
    failure: Option<Error>,
}

/// The state of writing files of one layout.
struct Engine {
    destination: Arc<Destination>,
    row_ids: bool,
    staged: Vec<Arranged>,
    staged_bytes: usize,
    preparing: VecDeque<BoxFuture<'static, Result<Routed>>>,
    partitions: Partitions,
}

impl Writer {
    /// A writer for the table that `config` describes. It makes no request until it has rows.
    pub fn new(store: TableStore, config: Arc<TableConfig>, options: WriteOptions) -> Result<Self> {
        if options.max_rows_per_file == Some(0) || options.target_file_size == Some(0) {
            bail!(InvalidInput, "the size and the row limit of files must be above 0");
        }
        config.check_writable()?;
        let context = store.context();
        let origin = if options.data_change && !options.change_data {
            options.origin
        } else {
            Origin::Table
        };
        let (lane, lanes) = options.identity_lane;
        let conformer = Conformer::new(config.clone(), origin, context.now_ms())?
            .with_identity_lane(lane, lanes)?;
        let memory = options.memory.unwrap_or(context.memory_budget());
        let (conformer, stored) = (Arc::new(conformer), Stored::default());
        Ok(Self { store, config, options, memory, conformer, engine: None, stored, failure: None })
    }

    /// Takes a batch, and waits only if memory is full.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        match self.accept(batch).await {
            Ok(()) => Ok(()),
            Err(error) => Err(self.fail(error).await),
        }
    }

    /// Takes every batch of a stream. The stream's own error fails the writer too.
    pub async fn write_all(&mut self, mut batches: BatchStream) -> Result<()> {
        loop {
            match batches.try_next().await {
                Ok(Some(batch)) => self.write(batch).await?,
                Ok(None) => return Ok(()),
                Err(error) => {
                    self.clean_up().await;
                    return Err(self.failure.insert(error).clone());
                }
            }
        }
    }

    /// Completes the files. When this returns they are durable.
    pub async fn finish(mut self) -> Result<Written> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        if let Err(error) = self.complete_files().await {
            return Err(self.fail(error).await);
        }
        let mut written =
            Written { identity: self.conformer.identity_marks(), ..Written::default() };
        for file in std::mem::take(&mut self.stored.files) {
            self.describe(file, &mut written);
        }
        Ok(written)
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
        if row_ids && self.engine.as_ref().is_some_and(|engine| !engine.row_ids) {
            self.complete_files().await?;
        }
        let engine = match self.engine.take() {
            Some(engine) => engine,
            None => self.start(row_ids)?,
        };
        let engine = self.engine.insert(engine);

        let max_preparing = self.store.context().threads();
        let piece_bytes = MAX_PIECE_BYTES.min(self.memory / 8 / (max_preparing + 1));
        let enough = if engine.destination.layout.is_partitioned() {
            MIN_ROUTED_BYTES
        } else {
            INLINE_BYTES
        };
        for piece in split_by_weight(&batch, MAX_PIECE_ROWS, piece_bytes) {
            engine.staged_bytes += batch_weight(&piece);
            engine.staged.push(self.conformer.arrange(&piece)?);
            if engine.staged_bytes >= enough.min(piece_bytes / 2)
                || engine.staged.len() >= MAX_STAGED_BATCHES
            {
                engine.prepare(&self.conformer);
                engine.deliver(max_preparing).await?;
            }
        }
        Ok(())
    }

    fn start(&self, row_ids: bool) -> Result<Engine> {
        let (config, options) = (&self.config, &self.options);
        let layout = Layout::new(config, options.change_data, row_ids)?;
        let encoder = Encoder::new(layout.schema.clone(), &EncodeOptions::for_table(config)?)?;
        let target_size = match options.target_file_size {
            Some(size) => size,
            None => config.properties().target_file_size()?.unwrap_or(DEFAULT_TARGET_FILE_SIZE),
        };
        // Files end between row groups, so several groups must fit in one.
        let quarter = usize::try_from(target_size.div_ceil(4)).unwrap_or(usize::MAX);
        let group_bytes = encoder.row_group_bytes(self.memory).min(quarter);
        let in_flight = (self.store.context().threads() + 1) * encoder.row_group_bytes(self.memory);
        let destination = Arc::new(Destination {
            store: self.store.clone(),
            statistics: Statistics::new(config, options, &layout, &encoder)?,
            gate: Gate::new(in_flight.min(self.memory / 8 * 3)),
            change_data: options.change_data,
            max_rows: options.max_rows_per_file,
            layout,
            encoder,
            group_bytes,
            target_size,
        });
        Ok(Engine {
            partitions: Partitions::new(destination.clone(), self.memory),
            destination,
            row_ids,
            staged: Vec::new(),
            staged_bytes: 0,
            preparing: VecDeque::new(),
        })
    }

    async fn complete_files(&mut self) -> Result<()> {
        if let Some(engine) = &mut self.engine {
            engine.prepare(&self.conformer);
            engine.deliver(0).await?;
            engine.partitions.complete().await?;
        }
        self.stop().await;
        self.stored.error.clone().map_or(Ok(()), Err)
    }

    async fn stop(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.stored.merge(engine.partitions.into_stored().await);
        }
    }

    async fn clean_up(&mut self) {
        self.stop().await;
        delete_unused(&self.store, std::mem::take(&mut self.stored.keys)).await;
    }

    /// A task's error is the cause when there is one: the writer only sees that the task is gone.
    async fn fail(&mut self, error: Error) -> Error {
        self.clean_up().await;
        self.failure.insert(self.stored.error.take().unwrap_or(error)).clone()
    }

    fn describe(&self, file: DataFile, written: &mut Written) {
        let DataFile { path, partition_values, size, rows, modified_ms, stats } = file;
        if self.options.change_data {
            written.cdcs.push(Cdc { path, partition_values, size, ..Cdc::default() });
            return;
        }
        // Spark's REORG rewrites every file without this tag.
        let iceberg = [(Feature::IcebergCompatV1, "1"), (Feature::IcebergCompatV2, "2")];
        let iceberg = iceberg.into_iter().find(|(feature, _)| self.config.is_active(*feature));
        let tags =
            iceberg.map(|(_, version)| ("ICEBERG_COMPAT_VERSION".into(), Some(version.into())));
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

impl Engine {
    /// Starts conforming and routing the staged batches, here if that is next to no work.
    fn prepare(&mut self, conformer: &Arc<Conformer>) {
        let (staged, bytes) =
            (std::mem::take(&mut self.staged), std::mem::take(&mut self.staged_bytes));
        let is_free = match staged.as_slice() {
            [] => return,
            [only] => !self.destination.layout.is_partitioned() && conformer.is_free(only),
            _ => false,
        };
        let is_small =
            bytes < INLINE_BYTES && staged.iter().all(|batch| batch.rows < INLINE_BYTES / 8);
        let (conformer, destination) = (conformer.clone(), self.destination.clone());
        let work = move || {
            let batches = staged.into_iter().map(|batch| conformer.complete(batch));
            route(&destination.layout, &batches.collect::<Result<Vec<_>>>()?)
        };
        self.preparing.push_back(if is_free || is_small {
            ready(work()).boxed()
        } else {
            self.destination.store.context().cpu(work).map(|done| done?).boxed()
        });
    }

    /// Passes prepared batches on in order: those that are ready, and more until `keep` are left.
    async fn deliver(&mut self, keep: usize) -> Result<()> {
        while let Some(mut oldest) = self.preparing.pop_front() {
            let routed = match (&mut oldest).now_or_never() {
                Some(routed) => routed,
                None if self.preparing.len() >= keep => oldest.await,
                None => {
                    self.preparing.push_front(oldest);
                    break;
                }
            };
            self.partitions.push(routed?).await?;
        }
        Ok(())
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
