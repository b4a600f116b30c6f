//! Records that a program pushes one by one, held until they are written together.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use deltaic_protocol::{Result, bail, err};
use deltaic_storage::Context;
use serde::Serialize;

use crate::Data;
use crate::limits::{BLOCK_BYTES, MAX_RECORD_BYTES};
use crate::part::Part;
use crate::read::{Framing, Piece, Rows, TextBlock, TextOrigin, frame, lines};
use crate::spill::SpilledPieces;

/// Records in memory, in the order they came. Values are kept as JSON text, which is compact, cheap
/// to make, and parsed in parallel later. Only [`spill`](Self::spill) does I/O.
#[derive(Clone, Debug, Default)]
pub struct Buffer {
    sealed: Vec<Sealed>,
    /// The newest lines.
    open: Vec<u8>,
    rows: usize,
    bytes: usize,
}

#[derive(Clone, Debug)]
enum Sealed {
    Lines(bytes::Bytes),
    Batch(RecordBatch),
}

impl Buffer {
    /// Adds a value that serialises as a JSON object. After an error the buffer is as it was.
    pub fn push(&mut self, record: &(impl Serialize + ?Sized)) -> Result<()> {
        let start = self.open.len();
        let written = crate::serialize::to_json(&mut self.open, record);
        self.end_value(start, written).inspect_err(|_| self.open.truncate(start))
    }

    fn end_value(&mut self, start: usize, written: serde_json::Result<()>) -> Result<()> {
        let number = self.rows + 1;
        written
            .map_err(|error| err!(InvalidData, "record {number} cannot be serialised: {error}"))?;
        let record = &mut self.open[start..];
        if !record.starts_with(b"{") {
            bail!(InvalidData, "record {number} is not a struct, a map or a JSON object");
        }
        if record.len() > MAX_RECORD_BYTES {
            bail!(LimitExceeded, "record {number} is longer than {} MiB", MAX_RECORD_BYTES >> 20);
        }
        // Raw JSON is passed through as it was written, perhaps over several lines.
        if memchr::memchr2(b'\n', b'\r', record).is_some() {
            lines::join(record);
        }
        self.end_line(start);
        Ok(())
    }

    /// Adds JSON objects, one a line. Their syntax is checked when they are written.
    pub fn push_json(&mut self, lines: &[u8]) -> Result<()> {
        let records = || frame::records(&Framing::JsonLines, lines);
        if lines.len() > MAX_RECORD_BYTES && records().any(|span| span.len() > MAX_RECORD_BYTES) {
            bail!(LimitExceeded, "a record is longer than {} MiB", MAX_RECORD_BYTES >> 20);
        }
        for span in records() {
            let start = self.open.len();
            self.open.extend_from_slice(&lines[span]);
            self.end_line(start);
        }
        Ok(())
    }

    fn end_line(&mut self, start: usize) {
        self.open.push(b'\n');
        self.rows += 1;
        self.bytes += self.open.len() - start;
        if self.open.len() >= BLOCK_BYTES {
            self.seal();
        }
    }

    /// Adds the rows of a batch, without copying them.
    pub fn push_batch(&mut self, batch: RecordBatch) {
        self.seal();
        self.rows += batch.num_rows();
        let size = |array: &dyn Array| {
            let of_slice = array.to_data().get_slice_memory_size();
            of_slice.unwrap_or_else(|_| array.get_buffer_memory_size())
        };
        self.bytes += batch.columns().iter().map(|array| size(array)).sum::<usize>();
        self.sealed.push(Sealed::Batch(batch));
    }

    /// Adds the records of another buffer after these.
    pub fn append(&mut self, later: Self) {
        if later.sealed.is_empty() && self.open.len() < BLOCK_BYTES {
            self.open.extend_from_slice(&later.open);
        } else {
            self.seal();
            self.sealed.extend(later.sealed);
            self.open = later.open;
        }
        self.rows += later.rows;
        self.bytes += later.bytes;
    }

    fn seal(&mut self) {
        if !self.open.is_empty() {
            let mut lines = std::mem::take(&mut self.open);
            lines.shrink_to_fit();
            self.sealed.push(Sealed::Lines(lines.into()));
        }
    }

    /// Moves the records to a temporary file without a name, which lasts as long as the data.
    pub async fn spill(self, ctx: &Context) -> Result<Data> {
        let spilled = ctx.blocking(move || SpilledPieces::new(self.into_pieces())).await?;
        Ok(Data::of(Part::Spilled(Arc::new(spilled))))
    }

    /// The number of records.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// About how much memory the records take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    fn into_pieces(mut self) -> impl Iterator<Item = Piece> {
        self.seal();
        let origin = Arc::new(TextOrigin::of_lines(None));
        let mut next = 1;
        self.sealed.into_iter().map(move |held| {
            let first = next;
            match held {
                Sealed::Lines(bytes) => {
                    next += lines::count(&bytes);
                    Piece::Text(TextBlock::new(origin.clone(), bytes, first))
                }
                Sealed::Batch(batch) => {
                    next += batch.num_rows() as u64;
                    Piece::Rows(Rows::new(None, batch, first))
                }
            }
        })
    }
}

impl From<Buffer> for Data {
    fn from(buffer: Buffer) -> Self {
        Self { parts: buffer.into_pieces().map(Part::Piece).collect(), ..Self::default() }
    }
}
