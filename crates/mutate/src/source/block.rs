//! Batches put aside for a later step: in memory while they fit, then in a temporary file, or in
//! the table's store when another machine must read them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use deltaic_land::STAGING_DIRECTORY;
use deltaic_protocol::Result;
use deltaic_storage::{
    Memory, Reservation, Resources, Spill, Spilled, TableStore, Upload, decode_batch, encode_batch,
};
use serde::{Deserialize, Serialize};

/// Who must be able to read rows that are put aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// This process.
    Process,
    /// Any process that can read the table.
    Cluster,
}

/// One batch that was put aside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    /// How many rows it has.
    pub rows: usize,
    /// Its size in memory.
    pub bytes: u64,
    place: BlockPlace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum BlockPlace {
    Staged {
        name: String,
        range: Range<u64>,
    },
    #[serde(skip)]
    Spilled(Spilled),
    #[serde(skip)]
    Memory {
        batch: RecordBatch,
        _reservation: Arc<Reservation>,
    },
}

impl Block {
    /// The batch again.
    pub async fn read(&self, store: &TableStore) -> Result<RecordBatch> {
        match &self.place {
            BlockPlace::Memory { batch, .. } => Ok(batch.clone()),
            BlockPlace::Spilled(spilled) => {
                let spilled = spilled.clone();
                store.context().blocking(move || spilled.read_batch()).await
            }
            BlockPlace::Staged { name, range } => {
                let bytes = store.file_at(&staged_key(name), None)?.get_range(range.clone()).await;
                let bytes = bytes
                    .map_err(|error| error.context("cannot read the staged rows of the merge"))?;
                store.context().cpu(move || decode_batch(bytes.into())).await?
            }
        }
    }

    /// The object in the table's store that holds the block, if one does.
    pub(super) fn staged_key(&self) -> Option<String> {
        match &self.place {
            BlockPlace::Staged { name, .. } => Some(staged_key(name)),
            _ => None,
        }
    }
}

/// Puts batches aside. Blocks can be read once [`finish`](Self::finish) has returned.
pub struct BlockWriter {
    store: TableStore,
    shelf: Shelf,
}

/// Where a writer puts its batches.
enum Shelf {
    Local { memory: Memory, kept_bytes: usize, spill: Spill },
    Staged { name: String, upload: Option<Upload> },
}

impl BlockWriter {
    /// A writer that keeps batches in `memory` for as long as they fit.
    pub fn new(store: &TableStore, reach: Reach, memory: Memory) -> Self {
        let shelf = match reach {
            Reach::Process => Shelf::Local { memory, kept_bytes: 0, spill: Spill::default() },
            Reach::Cluster => Shelf::Staged {
                name: format!("{}.blocks", store.context().random_uuid()),
                upload: None,
            },
        };
        Self { store: store.clone(), shelf }
    }

    /// Puts one batch aside.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<Block> {
        let context = self.store.context();
        let rows = batch.num_rows();
        let bytes = size_of_rows(&batch);
        let place = match &mut self.shelf {
            Shelf::Local { memory, kept_bytes, .. }
                if *kept_bytes + bytes as usize <= memory.available() =>
            {
                *kept_bytes += bytes as usize;
                BlockPlace::Memory { batch, _reservation: Arc::new(memory.reserve(bytes as usize)) }
            }
            Shelf::Local { spill, .. } => {
                let spill = spill.clone();
                BlockPlace::Spilled(context.cpu(move || spill.write_batch(&batch)).await??)
            }
            Shelf::Staged { name, upload } => {
                let encoded = context.cpu(move || encode_batch(&batch)).await??;
                let upload = upload.get_or_insert_with(|| self.store.upload(&staged_key(name)));
                let start = upload.size();
                upload.write(encoded.into()).await?;
                BlockPlace::Staged { name: name.clone(), range: start..upload.size() }
            }
        };
        Ok(Block { rows, bytes, place })
    }

    /// Makes the blocks readable.
    pub async fn finish(self) -> Result<()> {
        if let Shelf::Staged { upload: Some(upload), .. } = self.shelf {
            upload.finish().await?;
        }
        Ok(())
    }
}

/// The bytes that a batch's own rows take, even when it is a slice of a larger one.
pub(super) fn size_of_rows(batch: &RecordBatch) -> u64 {
    let size = |column: &dyn Array| {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size())
            as u64
    };
    batch.columns().iter().map(|column| size(column)).sum()
}

fn staged_key(name: &str) -> String {
    format!("{STAGING_DIRECTORY}/{name}")
}
