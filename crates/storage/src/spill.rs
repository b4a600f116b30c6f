//! A temporary file for what does not fit in memory. It has no name, so it cannot be left behind.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use deltaic_protocol::{Error, Result, err, remedy};

/// The file is made by the first write, and lasts as long as anything that is in it. Clones share it.
///
/// Reads and writes block, so they belong on a [`Context`](crate::Context)'s threads.
#[derive(Clone, Debug, Default)]
pub struct Spill(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    file: Mutex<Option<File>>,
    size: AtomicU64,
}

/// Something that is in a [`Spill`].
#[derive(Clone, Debug)]
pub struct Spilled {
    spill: Spill,
    offset: u64,
    size: usize,
}

impl Spill {
    /// How many bytes have been written.
    pub fn size(&self) -> u64 {
        self.0.size.load(Ordering::Relaxed)
    }

    /// Appends bytes.
    pub fn write(&self, bytes: &[u8]) -> Result<Spilled> {
        let offset = self.0.size.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.at(offset, |file| file.write_all(bytes)).map_err(failed)?;
        Ok(Spilled { spill: self.clone(), offset, size: bytes.len() })
    }

    /// Appends rows.
    pub fn write_batch(&self, batch: &RecordBatch) -> Result<Spilled> {
        self.write(&encode_batch(batch)?)
    }

    fn at(&self, offset: u64, access: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let mut slot = self.0.file.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match &mut *slot {
            Some(file) => file,
            None => slot.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(offset))?;
        access(file)
    }
}

impl Spilled {
    /// Its size in the file.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The bytes that were written.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size];
        self.spill.at(self.offset, |file| file.read_exact(&mut bytes)).map_err(failed)?;
        Ok(bytes)
    }

    /// The rows that were written.
    pub fn read_batch(&self) -> Result<RecordBatch> {
        decode_batch(Buffer::from_vec(self.read()?))
    }
}

/// The form in which rows are put aside: an Arrow stream of one batch.
pub fn encode_batch(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    stream.write(batch)?;
    Ok(stream.into_inner()?)
}

/// The rows that [`encode_batch`] was given.
pub fn decode_batch(mut bytes: Buffer) -> Result<RecordBatch> {
    let batch = StreamDecoder::new().decode(&mut bytes)?;
    batch.ok_or_else(|| err!(Corrupt, "rows that were put aside are cut short"))
}

fn failed(error: io::Error) -> Error {
    err!(
        Storage,
        "cannot use a temporary file in {}: {error}; point TMPDIR at a disk with room, \
         or raise {}",
        std::env::temp_dir().display(),
        remedy!(memory_budget(..))
    )
}
