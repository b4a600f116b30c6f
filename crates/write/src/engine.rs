//! Prepares batches on the CPU threads, in pieces of a good size, and passes them on in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_format::reader::ParquetFile;
use deltaic_format::writer::{EncodeOptions, Encoder, INLINE_BYTES, batch_weight, split_by_weight};
use deltaic_protocol::{PartitionValues, Result, TableConfig};
use deltaic_storage::{Resources, Share, TableStore};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use crate::conform::Arranged;
use crate::files::{Destination, Stored};
use crate::gate::Gate;
use crate::layout::FileLayout;
use crate::partitions::Partitions;
use crate::route::{Routed, route};
use crate::spelling::Spelling;
use crate::statistics::Statistics;
use crate::{Conformer, DEFAULT_TARGET_FILE_SIZE, WriteOptions};

/// Larger batches are cut, so that their parts can be prepared side by side and within the cache.
const MAX_PIECE_ROWS: usize = 128 << 10;
const MAX_PIECE_BYTES: usize = 8 << 20;

/// Small batches are joined up to this size before they are sorted by partition.
const MIN_ROUTED_BYTES: usize = 2 << 20;
const MAX_STAGED_BATCHES: usize = 256;

/// The state of writing files of one layout.
pub(crate) struct Engine {
    pub destination: Arc<Destination>,
    pub row_ids: bool,
    conformer: Arc<Conformer>,
    piece_bytes: usize,
    staged: Vec<Arranged>,
    staged_bytes: usize,
    /// How the staged batches spell their partition values.
    spelling: Arc<Spelling>,
    preparing: VecDeque<BoxFuture<'static, Result<Routed>>>,
    partitions: Partitions,
}

impl Engine {
    pub fn new(
        store: &TableStore,
        config: &TableConfig,
        options: &WriteOptions,
        conformer: &Arc<Conformer>,
        row_ids: bool,
        sample: Option<&RecordBatch>,
    ) -> Result<Self> {
        let memory = options.memory.as_ref().unwrap_or(store.context().memory());
        let layout = FileLayout::new(config, options.change_data, row_ids, sample)?;
        let encoding = EncodeOptions {
            mark_variants: layout.is_shredded(),
            ..EncodeOptions::for_table(config)?
        };
        let encoding = if options.favours_size { encoding.favouring_size() } else { encoding };
        let encoder = Encoder::new(layout.schema.clone(), &encoding)?;
        let target_size = match options.target_file_size {
            Some(size) => size,
            None => config.properties().target_file_size()?.unwrap_or(DEFAULT_TARGET_FILE_SIZE),
        };
        // Files end between row groups, so several groups must fit in one.
        let quarter = usize::try_from(target_size.div_ceil(4)).unwrap_or(usize::MAX);
        let group_bytes = encoder.row_group_bytes(memory).min(quarter);
        let in_flight = (store.context().threads() + 1) * encoder.row_group_bytes(memory);
        let destination = Arc::new(Destination {
            store: store.clone(),
            statistics: Statistics::new(config, options, &layout, &encoder)?,
            gate: Gate::new(memory.share(Share::Encoding), in_flight),
            change_data: options.change_data,
            max_rows: options.max_rows_per_file,
            random_prefix: config.properties().random_prefix_length()?,
            layout,
            encoder,
            group_bytes,
            target_size,
        });
        let for_each_piece = memory.share(Share::Preparing).split(store.context().threads() + 1);
        Ok(Self {
            conformer: conformer.clone(),
            piece_bytes: MAX_PIECE_BYTES.min(for_each_piece.available().max(1)),
            partitions: Partitions::new(destination.clone(), memory),
            destination,
            row_ids,
            staged: Vec::new(),
            staged_bytes: 0,
            spelling: Arc::default(),
            preparing: VecDeque::new(),
        })
    }

    pub async fn push(&mut self, batch: &RecordBatch, spelling: &Arc<Spelling>) -> Result<()> {
        let threads = self.destination.store.context().threads();
        if *spelling != self.spelling {
            self.advance(threads).await?;
            self.spelling = spelling.clone();
        }
        let enough =
            if self.destination.layout.is_partitioned() { MIN_ROUTED_BYTES } else { INLINE_BYTES };
        // Absent columns are filled in, so a narrow batch may grow manyfold.
        let least_row_bytes = 4 * self.destination.encoder.schema().num_columns();
        let max_rows = (self.piece_bytes / least_row_bytes).clamp(1, MAX_PIECE_ROWS);
        for piece in split_by_weight(batch, max_rows, self.piece_bytes) {
            self.staged_bytes += batch_weight(&piece).max(piece.num_rows() * least_row_bytes);
            self.staged.push(self.conformer.arrange(&piece)?);
            if self.staged_bytes >= enough.min(self.piece_bytes / 2)
                || self.staged.len() >= MAX_STAGED_BATCHES
            {
                self.advance(threads).await?;
            }
        }
        Ok(())
    }

    pub async fn copy(
        &mut self,
        file: &ParquetFile,
        row_groups: Range<usize>,
        partition: &PartitionValues,
    ) -> Result<()> {
        self.advance(0).await?;
        let columns = self.destination.layout.partition_columns.iter();
        let key = columns.map(|column| {
            TableConfig::partition_text(&column.physical_name, partition).map(str::to_owned)
        });
        self.partitions.copy(key.collect(), file, row_groups).await
    }

    /// Writes out all rows, and waits until they are stored.
    pub async fn complete(&mut self) -> Result<()> {
        self.advance(0).await?;
        self.partitions.complete().await
    }

    /// What has been stored. Uploads that are not complete are aborted.
    pub async fn into_stored(self) -> Stored {
        self.partitions.into_stored().await
    }

    /// Starts conforming and routing the staged batches, here if that is next to no work.
    fn prepare(&mut self) {
        let staged = std::mem::take(&mut self.staged);
        let bytes = std::mem::take(&mut self.staged_bytes);
        let is_free = match staged.as_slice() {
            [] => return,
            [only] => {
                let layout = &self.destination.layout;
                !layout.is_partitioned() && !layout.is_shredded() && self.conformer.is_free(only)
            }
            _ => false,
        };
        let (conformer, destination) = (self.conformer.clone(), self.destination.clone());
        let spelling = self.spelling.clone();
        let work = move || {
            let batches = staged.into_iter().map(|batch| conformer.complete(batch));
            route(&destination.layout, &spelling, &batches.collect::<Result<Vec<_>>>()?)
        };
        self.preparing.push_back(if is_free || bytes < INLINE_BYTES {
            ready(work()).boxed()
        } else {
            self.destination.store.context().cpu(work).map(|done| done?).boxed()
        });
    }

    /// Starts preparing the staged batches, and passes prepared ones on in order: those that are
    /// ready, and more until `keep` are left.
    async fn advance(&mut self, keep: usize) -> Result<()> {
        self.prepare();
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
