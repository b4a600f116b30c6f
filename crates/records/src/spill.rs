//! Pieces that wait on disk rather than in memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use deltaic_protocol::{Result, ResultExt, err};
use deltaic_storage::Context;
use futures::stream::{self, StreamExt};

use crate::read::bytes::{NO_ROOM, io_error};
use crate::read::{Piece, Pieces, Rows, TextBlock};

/// A temporary file, and each piece without its content, beside where that is in the file.
pub(crate) struct Spilled {
    file: Mutex<File>,
    pieces: Vec<(Piece, Range<u64>)>,
}

impl Spilled {
    /// Writes the pieces out. It blocks.
    pub fn new(pieces: impl Iterator<Item = Piece>) -> Result<Self> {
        let mut file = tempfile::tempfile().map_err(io_error).context(|| NO_ROOM)?;
        let mut end = 0;
        let write = |mut piece: Piece| {
            let bytes = match &mut piece {
                Piece::Text(block) => std::mem::take(&mut block.bytes),
                Piece::Rows(rows) => {
                    let mut writer = StreamWriter::try_new(Vec::new(), rows.batch.schema_ref())?;
                    writer.write(&rows.batch)?;
                    rows.batch = RecordBatch::new_empty(rows.batch.schema());
                    writer.into_inner()?.into()
                }
            };
            file.write_all(&bytes).map_err(io_error).context(|| NO_ROOM)?;
            end += bytes.len() as u64;
            Ok((piece, end - bytes.len() as u64..end))
        };
        let pieces = pieces.map(write).collect::<Result<_>>()?;
        Ok(Self { file: Mutex::new(file), pieces })
    }

    pub fn pieces(self: Arc<Self>, ctx: Context) -> Pieces {
        let indices = stream::iter(0..self.pieces.len());
        let read = move |index| {
            let (spilled, ctx) = (self.clone(), ctx.clone());
            async move { ctx.blocking(move || spilled.read(index)).await }
        };
        indices.then(read).boxed()
    }

    fn read(&self, index: usize) -> Result<Piece> {
        let (piece, range) = &self.pieces[index];
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(range.start))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(io_error)?;
        Ok(match piece {
            Piece::Text(block) => Piece::Text(TextBlock { bytes: bytes.into(), ..block.clone() }),
            Piece::Rows(rows) => {
                let batch = StreamReader::try_new(&bytes[..], None)?.next();
                let batch = batch.ok_or_else(|| err!(Internal, "a spilled batch is missing"))??;
                Piece::Rows(Rows { batch, ..rows.clone() })
            }
        })
    }
}
