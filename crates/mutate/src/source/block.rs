//! Batches put aside for a later step: in memory while they fit, then in a temporary file, or in
//! the table's store when another machine must read them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use deltaic_land::STAGING_DIRECTORY;
use deltaic_protocol::{Error, Result, err};
use deltaic_storage::{TableStore, Upload};
use serde::{Deserialize, Serialize};

use crate::job::compute;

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
    place: Place,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Place {
    Staged {
        name: String,
        range: Range<u64>,
    },
    #[serde(skip)]
    Spilled(Arc<Mutex<File>>, Range<u64>),
    #[serde(skip)]
    Memory(RecordBatch),
}

impl Block {
    /// The batch again.
    pub async fn read(&self, store: &TableStore) -> Result<RecordBatch> {
        match &self.place {
            Place::Memory(batch) => Ok(batch.clone()),
            Place::Spilled(file, range) => {
                let (file, range) = (file.clone(), range.clone());
                store
                    .context()
                    .blocking(move || {
                        decode(read_spilled(&file, range).map_err(spill_error)?.into())
                    })
                    .await
            }
            Place::Staged { name, range } => {
                let bytes = store.file_at(&staged_key(name), None)?.get_range(range.clone()).await;
                let bytes = bytes
                    .map_err(|error| error.context("cannot read the staged rows of the merge"))?;
                compute(store, move || decode(bytes.into())).await
            }
        }
    }

    /// The object in the table's store that holds the block, if one does.
    pub fn staged_key(&self) -> Option<String> {
        match &self.place {
            Place::Staged { name, .. } => Some(staged_key(name)),
            _ => None,
        }
    }
}

/// Puts batches aside. Blocks can be read once [`finish`](Self::finish) has returned.
pub struct BlockWriter {
    store: TableStore,
    length: u64,
    output: Output,
}

enum Output {
    Local { memory_left: u64, file: Option<Arc<Mutex<File>>> },
    Staged { name: String, upload: Option<Upload> },
}

impl BlockWriter {
    /// A writer that keeps at most `memory` bytes of batches in memory.
    pub fn new(store: &TableStore, reach: Reach, memory: u64) -> Self {
        let output = match reach {
            Reach::Process => Output::Local { memory_left: memory, file: None },
            Reach::Cluster => Output::Staged {
                name: format!("{}.blocks", store.context().random_uuid()),
                upload: None,
            },
        };
        Self { store: store.clone(), length: 0, output }
    }

    /// Puts one batch aside.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<Block> {
        let (rows, bytes) = (batch.num_rows(), size_of_rows(&batch));
        if let Output::Local { memory_left, .. } = &mut self.output
            && bytes <= *memory_left
        {
            *memory_left -= bytes;
            return Ok(Block { rows, bytes, place: Place::Memory(batch) });
        }
        let encoded = compute(&self.store, move || encode(&batch, bytes)).await?;
        let range = self.length..self.length + encoded.len() as u64;
        self.length = range.end;
        let place = match &mut self.output {
            Output::Local { file, .. } => {
                let (open, directory) = (file.clone(), std::env::temp_dir());
                let append = move || {
                    let file = match open {
                        Some(file) => file,
                        None => Arc::new(Mutex::new(tempfile::tempfile_in(&directory)?)),
                    };
                    append_spilled(&file, &encoded)?;
                    Ok(file)
                };
                let written =
                    self.store.context().blocking(move || append().map_err(spill_error)).await?;
                Place::Spilled(file.insert(written).clone(), range)
            }
            Output::Staged { name, upload } => {
                upload
                    .get_or_insert_with(|| self.store.upload(&staged_key(name)))
                    .write(encoded.into())
                    .await?;
                Place::Staged { name: name.clone(), range }
            }
        };
        Ok(Block { rows, bytes, place })
    }

    /// Makes the blocks readable.
    pub async fn finish(self) -> Result<()> {
        if let Output::Staged { upload: Some(upload), .. } = self.output {
            upload.finish().await?;
        }
        Ok(())
    }
}

/// The bytes that a batch's own rows take, even when it is a slice of a larger one.
pub(crate) fn size_of_rows(batch: &RecordBatch) -> u64 {
    let size = |column: &dyn Array| {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size())
            as u64
    };
    batch.columns().iter().map(|column| size(column)).sum()
}

fn staged_key(name: &str) -> String {
    format!("{STAGING_DIRECTORY}/{name}")
}

fn encode(batch: &RecordBatch, bytes: u64) -> Result<Vec<u8>> {
    let capacity = bytes as usize + batch.num_columns() * (batch.num_rows() / 8 + 1024);
    let mut writer = StreamWriter::try_new(Vec::with_capacity(capacity), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

fn decode(mut bytes: Buffer) -> Result<RecordBatch> {
    StreamDecoder::new()
        .decode(&mut bytes)?
        .ok_or_else(|| err!(Corrupt, "rows put aside by the merge are cut short"))
}

fn append_spilled(file: &Mutex<File>, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(SeekFrom::End(0))?;
    file.write_all(bytes)
}

fn read_spilled(file: &Mutex<File>, range: Range<u64>) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn spill_error(error: std::io::Error) -> Error {
    err!(
        Storage,
        "cannot spill the merge's source to disk: {error}; free some space, or point TMPDIR elsewhere"
    )
}
