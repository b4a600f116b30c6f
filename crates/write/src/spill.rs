//! A temporary file for rows that do not fit in memory. It has no name, so it cannot be left behind.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::compute::concat_batches;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use deltaic_protocol::{Error, Result, err, remedy};
use deltaic_storage::Context;
use futures::FutureExt;
use futures::future::BoxFuture;

/// Where some rows of one partition are in the file.
pub(crate) struct Segment {
    offset: u64,
    length: usize,
}

#[derive(Clone)]
pub(crate) struct Spill {
    context: Context,
    file: Arc<Mutex<File>>,
    size: Arc<AtomicU64>,
}

impl Spill {
    pub async fn new(context: &Context) -> Result<Self> {
        let file = context.blocking(|| tempfile::tempfile().map_err(failed)).await?;
        Ok(Self {
            context: context.clone(),
            file: Arc::new(Mutex::new(file)),
            size: Arc::default(),
        })
    }

    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    /// Starts writing each list of batches, none of them empty, as one segment.
    pub fn write(
        &self,
        segments: Vec<Vec<RecordBatch>>,
    ) -> BoxFuture<'static, Result<Vec<Segment>>> {
        let spill = self.clone();
        let write = move || segments.iter().map(|batches| spill.write_one(batches)).collect();
        self.context.cpu(write).map(|done| done?).boxed()
    }

    /// Takes segments from the front, at least one and about `bytes` of them, and reads them.
    pub fn read(
        &self,
        segments: &mut VecDeque<Segment>,
        bytes: usize,
    ) -> BoxFuture<'static, Result<Vec<RecordBatch>>> {
        let (mut taken, mut total) = (Vec::new(), 0);
        while let Some(segment) = segments.pop_front_if(|_| total <= bytes) {
            total += segment.length;
            taken.push(segment);
        }
        let spill = self.clone();
        let read = move || taken.iter().map(|segment| spill.read_one(segment)).collect();
        self.context.cpu(read).map(|done| done?).boxed()
    }

    fn write_one(&self, batches: &[RecordBatch]) -> Result<Segment> {
        let batch = concat_batches(batches[0].schema_ref(), batches)?;
        let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        stream.write(&batch)?;
        let bytes = stream.into_inner()?;
        let offset = self.size.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.at(offset, |file| file.write_all(&bytes))?;
        Ok(Segment { offset, length: bytes.len() })
    }

    fn read_one(&self, segment: &Segment) -> Result<RecordBatch> {
        let mut bytes = vec![0; segment.length];
        self.at(segment.offset, |file| file.read_exact(&mut bytes))?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        batch.ok_or_else(|| failed(io::ErrorKind::UnexpectedEof.into()))
    }

    fn at(&self, offset: u64, access: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset)).and_then(|_| access(&mut file)).map_err(failed)
    }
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
