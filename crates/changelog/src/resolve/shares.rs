//! Cuts the changes, by the hash of their keys, into shares that fit in memory.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{Int64Type, SchemaRef};
use deltaic_mutate::{Block, BlockWriter, Reach};
use deltaic_protocol::Result;
use deltaic_storage::{Resources, TableStore};

use crate::columns::{KEY, LINK, require};
use crate::key::{self, Distinct};
use crate::layout::Layout;
use crate::read::Changes;

/// Arrow counts the bytes of an array in 32 bits.
const MAX_SHARE_BYTES: usize = 1 << 30;
/// What resolving takes for each change, beside its values.
const BYTES_PER_CHANGE: u64 = 128;

/// Which keys are resolved together.
#[derive(Clone)]
pub(super) struct Share {
    pub number: usize,
    count: usize,
    /// The keys between which cells may move. They are all in the first share.
    linked: Arc<Distinct>,
}

impl Share {
    pub fn has(&self, key: &[u8]) -> bool {
        self.number_of(key) == self.number
    }

    fn number_of(&self, key: &[u8]) -> usize {
        if self.count == 1 || self.linked.find(key).is_some() {
            return 0;
        }
        // Hash tables go by the lowest bits and the highest.
        (key::hash(key) >> 28) as u32 as usize % self.count
    }

    /// The rows of `batch` for each share.
    fn cut(&self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut rows = vec![Vec::new(); self.count];
        for (row, key) in (0..).zip(require(batch, KEY)?.as_binary::<i32>().iter().flatten()) {
            rows[self.number_of(key)].push(row);
        }
        let piece = |rows: Vec<u32>| Ok(take_record_batch(batch, &UInt32Array::from(rows))?);
        rows.into_iter().map(piece).collect()
    }
}

pub(super) struct Shares {
    store: TableStore,
    schema: SchemaRef,
    next: Share,
    blocks: std::vec::IntoIter<Vec<Block>>,
}

impl Shares {
    pub async fn of(store: &TableStore, layout: &Layout, changes: &Changes) -> Result<Self> {
        let context = store.context();
        let memory = context.memory().share(deltaic_storage::Share::Changes);
        let limit = memory.available().clamp(1 << 16, MAX_SHARE_BYTES) as u64;
        let cells = if layout.has_partial_changes() { 8 * layout.columns.len() as u64 } else { 0 };
        let size = |block: &Block| block.bytes + block.rows as u64 * (BYTES_PER_CHANGE + cells);
        let count = changes.blocks.iter().map(size).sum::<u64>().div_ceil(limit).max(1) as usize;
        let mut next = Share { number: 0, count, linked: Arc::default() };
        let mut blocks = vec![Vec::new(); count];
        if count == 1 {
            blocks[0].clone_from(&changes.blocks);
        } else {
            next.linked = Arc::new(linked_keys(store, changes).await?);
            let mut writer = BlockWriter::new(store, Reach::Process, memory.split(2));
            for block in &changes.blocks {
                let batch = block.read(store).await?;
                let share = next.clone();
                let pieces = context.cpu(move || share.cut(&batch)).await??;
                for (own, piece) in blocks.iter_mut().zip(pieces) {
                    if piece.num_rows() > 0 {
                        own.push(writer.write(piece).await?);
                    }
                }
            }
            writer.finish().await?;
        }
        let schema = changes.block_schema.clone();
        Ok(Self { store: store.clone(), schema, next, blocks: blocks.into_iter() })
    }

    /// The changes of the next share, in the order of their arrival.
    pub async fn next(&mut self) -> Result<Option<(Share, RecordBatch)>> {
        let Some(blocks) = self.blocks.next() else { return Ok(None) };
        let mut batches = Vec::new();
        for block in blocks {
            batches.push(block.read(&self.store).await?);
        }
        let (schema, share) = (self.schema.clone(), self.next.clone());
        self.next.number += 1;
        let batch = self.store.context().cpu(move || concat_batches(&schema, &batches)).await??;
        Ok(Some((share, batch)))
    }
}

async fn linked_keys(store: &TableStore, changes: &Changes) -> Result<Distinct> {
    let wanted = &changes.summary.wanted_links;
    let mut linked = Distinct::default();
    if wanted.is_empty() {
        return Ok(linked);
    }
    for block in &changes.blocks {
        let batch = block.read(store).await?;
        let keys = require(&batch, KEY)?.as_binary::<i32>().iter().flatten();
        for (key, link) in keys.zip(require(&batch, LINK)?.as_primitive::<Int64Type>()) {
            if link.is_some_and(|link| wanted.contains(&link)) {
                linked.number(key);
            }
        }
    }
    Ok(linked)
}
