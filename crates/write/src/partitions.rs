//! Holds the rows of many partitions in bounded memory, with few files open.
//!
//! Rows wait in memory, sorted by partition. A partition that fills a row group gets a [`Lane`].
//! When memory is full, the largest partitions go to lanes and the rest to a temporary file, from
//! which each is written in one piece at the end. So many partitions never mean many small files.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_format::reader::ParquetFile;
use deltaic_protocol::Result;
use deltaic_storage::{Memory, Reservation, Share, Spill, Spilled};
use hashbrown::HashMap;

use crate::files::{Destination, Stored};
use crate::lane::{Lane, UploadTask};
use crate::route::{PartitionKey, Routed};
use crate::segments;

/// The most files that take rows at one time, and what each is taken to buffer.
const MAX_OPEN_FILES: usize = 64;
const BYTES_PER_OPEN_FILE: usize = 8 << 20;

/// The most files that are complete but still being stored.
const MAX_CLOSING_FILES: usize = 32;

/// When the temporary file reaches this size, all partitions are written out and it starts anew.
const MAX_SPILL_BYTES: u64 = 16 << 30;

/// How many partitions' rows one CPU task writes to the temporary file.
const PARTITIONS_PER_SPILL_TASK: usize = 16;

/// A batch sorted by partition. Its memory is free only when no partition has rows in it.
struct SortedBatch {
    batch: RecordBatch,
    bytes: usize,
}

/// The rows of one partition in a run.
struct PartitionRows {
    run: Arc<SortedBatch>,
    start: u32,
    rows: u32,
}

#[derive(Default)]
struct Partition {
    key: PartitionKey,
    spilled: Vec<Spilled>,
    pieces: Vec<PartitionRows>,
    rows: usize,
    bytes: usize,
    lane: Option<Box<Lane>>,
}

pub(crate) struct Partitions {
    destination: Arc<Destination>,
    partitions: Vec<Partition>,
    by_key: HashMap<PartitionKey, usize>,
    /// The partitions that have a lane, the one that used it longest ago first.
    open: VecDeque<usize>,
    max_open: usize,
    closing: VecDeque<UploadTask>,
    held: Reservation,
    spill: Spill,
    stored: Stored,
}

impl Partitions {
    pub fn new(destination: Arc<Destination>, memory: &Memory) -> Self {
        let affordable = memory.share(Share::OpenFiles).bytes() / BYTES_PER_OPEN_FILE;
        Self {
            destination,
            partitions: Vec::new(),
            by_key: HashMap::new(),
            open: VecDeque::new(),
            max_open: affordable.clamp(2, MAX_OPEN_FILES),
            closing: VecDeque::new(),
            held: memory.share(Share::Partitions).reserve(0),
            spill: Spill::default(),
            stored: Stored::default(),
        }
    }

    pub async fn push(&mut self, routed: Routed) -> Result<()> {
        let Routed { batch, groups } = routed;
        if !self.destination.layout.is_partitioned() {
            return self.push_to_only_lane(batch).await;
        }
        let bytes = groups.iter().map(|group| group.bytes + size_of::<PartitionRows>()).sum();
        let run = Arc::new(SortedBatch { batch, bytes });
        self.held.grow(bytes);
        let max_rows = self.destination.encoder.options().row_group_rows;
        for group in groups {
            let index = self.find(group.key);
            let partition = &self.partitions[index];
            let full = partition.bytes + group.bytes > self.destination.group_bytes
                || partition.rows + group.rows as usize > max_rows;
            if full && partition.rows > 0 {
                self.send_to_lane(index).await?;
                self.lane(index).await?.flush().await?;
            }
            let partition = &mut self.partitions[index];
            partition.pieces.push(PartitionRows {
                run: run.clone(),
                start: group.start,
                rows: group.rows,
            });
            partition.rows += group.rows as usize;
            partition.bytes += group.bytes;
        }
        self.held.shrink(Arc::into_inner(run).map_or(0, |run| run.bytes));
        if self.held.is_over_limit() {
            self.free_memory().await?;
        }
        Ok(())
    }

    /// A row group ends early only if other work needs the memory.
    async fn push_to_only_lane(&mut self, batch: RecordBatch) -> Result<()> {
        let index = self.find(PartitionKey::new());
        let lane = self.lane(index).await?;
        lane.push(batch).await?;
        let pending = lane.pending_bytes();
        self.held.resize(pending);
        if self.held.is_over_limit() {
            self.lane(index).await?.flush().await?;
            self.held.resize(0);
        }
        Ok(())
    }

    /// Appends a file's row groups to a partition, after the rows that it already has.
    pub async fn copy(
        &mut self,
        key: PartitionKey,
        file: &ParquetFile,
        row_groups: Range<usize>,
    ) -> Result<()> {
        let index = self.find(key);
        self.send_to_lane(index).await?;
        self.lane(index).await?.copy(file, row_groups).await
    }

    /// Writes out everything that is held, and waits until it is stored.
    pub async fn complete(&mut self) -> Result<()> {
        for index in self.open.clone().into_iter().chain(0..self.partitions.len()) {
            let partition = &self.partitions[index];
            if partition.lane.is_some() || partition.rows > 0 || !partition.spilled.is_empty() {
                self.send_to_lane(index).await?;
                self.close(index, self.partitions.len() > 1).await?;
            }
        }
        self.spill = Spill::default();
        self.held.resize(0);
        self.join_closing(0).await
    }

    /// What has been stored. Lanes that are still open abort their uploads.
    pub async fn into_stored(mut self) -> Stored {
        let open = self.partitions.drain(..).filter_map(|partition| partition.lane);
        self.closing.extend(open.map(|lane| lane.into_task()));
        while let Some(task) = self.closing.pop_front() {
            self.stored.merge(task.join().await);
        }
        self.stored
    }

    fn find(&mut self, key: PartitionKey) -> usize {
        *self.by_key.entry(key).or_insert_with_key(|key| {
            self.partitions.push(Partition { key: key.clone(), ..Partition::default() });
            self.partitions.len() - 1
        })
    }

    /// The partition's lane, opened if need be at the cost of the one that was idle longest.
    async fn lane(&mut self, index: usize) -> Result<&mut Lane> {
        self.open.retain(|&open| open != index);
        if self.open.len() >= self.max_open {
            self.close(self.open[0], true).await?;
        }
        self.open.push_back(index);
        let Partition { lane, key, .. } = &mut self.partitions[index];
        Ok(lane.get_or_insert_with(|| Box::new(Lane::new(&self.destination, key.clone()))))
    }

    /// Completes the partition's file, with the rows that it still has in memory.
    async fn close(&mut self, index: usize, in_background: bool) -> Result<()> {
        self.open.retain(|&open| open != index);
        let Some(mut lane) = self.partitions[index].lane.take() else { return Ok(()) };
        let rest = self.take_rows(index);
        let closed = async {
            for batch in rest {
                lane.push(batch).await?;
            }
            lane.close().await
        };
        let closed = closed.await;
        let mut task = lane.into_task();
        if in_background {
            task.spawn();
        }
        self.closing.push_back(task);
        closed?;
        self.join_closing(MAX_CLOSING_FILES).await
    }

    async fn join_closing(&mut self, keep: usize) -> Result<()> {
        while self.closing.len() > keep
            && let Some(task) = self.closing.pop_front()
        {
            self.stored.merge(task.join().await);
            self.stored.check()?;
        }
        Ok(())
    }

    /// Hands a partition's rows, the spilled ones first, to its lane.
    async fn send_to_lane(&mut self, index: usize) -> Result<()> {
        let mut spilled = VecDeque::from(std::mem::take(&mut self.partitions[index].spilled));
        while !spilled.is_empty() {
            let context = self.destination.store.context();
            let bytes = self.destination.group_bytes;
            for batch in segments::read(context, &mut spilled, bytes).await? {
                self.lane(index).await?.push(batch).await?;
            }
        }
        let batches = self.take_rows(index);
        let lane = self.lane(index).await?;
        for batch in batches {
            lane.push(batch).await?;
        }
        Ok(())
    }

    fn take_rows(&mut self, index: usize) -> Vec<RecordBatch> {
        let partition = &mut self.partitions[index];
        (partition.rows, partition.bytes) = (0, 0);
        let slices = std::mem::take(&mut partition.pieces).into_iter().map(|piece| {
            let slice = piece.run.batch.slice(piece.start as usize, piece.rows as usize);
            self.held.shrink(Arc::into_inner(piece.run).map_or(0, |run| run.bytes));
            slice
        });
        slices.collect()
    }

    /// Lets go of every run: to a lane if the partition has or deserves one, or else to disk.
    async fn free_memory(&mut self) -> Result<()> {
        for index in self.open.clone() {
            if self.partitions[index].rows == 0 {
                self.close(index, true).await?;
            }
        }
        let mut waiting: Vec<_> =
            (0..self.partitions.len()).filter(|&index| self.partitions[index].rows > 0).collect();
        waiting.sort_by_key(|&index| std::cmp::Reverse(self.partitions[index].bytes));
        let worth_a_row_group = self.held.limit() / (4 * MAX_OPEN_FILES);
        let mut small = Vec::new();
        for index in waiting {
            let partition = &self.partitions[index];
            let deserves = partition.bytes >= worth_a_row_group && self.open.len() < self.max_open;
            if partition.lane.is_some() || deserves {
                self.send_to_lane(index).await?;
                self.lane(index).await?.flush().await?;
            } else {
                small.push(index);
            }
        }
        self.spill_rows(&small).await?;
        // Row groups on their way still point into the runs.
        self.destination.gate.empty().await?;
        if self.spill.size() > MAX_SPILL_BYTES {
            self.complete().await?;
        }
        Ok(())
    }

    async fn spill_rows(&mut self, partitions: &[usize]) -> Result<()> {
        let context = self.destination.store.context().clone();
        let mut writing = VecDeque::new();
        let mut shares = partitions.chunks(PARTITIONS_PER_SPILL_TASK);
        loop {
            while writing.len() <= context.threads()
                && let Some(share) = shares.next()
            {
                let rows = share.iter().map(|&index| self.take_rows(index)).collect();
                writing.push_back((share, segments::write(&context, &self.spill, rows)));
            }
            let Some((share, written)) = writing.pop_front() else { return Ok(()) };
            for (&index, segment) in share.iter().zip(written.await?) {
                self.partitions[index].spilled.push(segment);
            }
        }
    }
}
