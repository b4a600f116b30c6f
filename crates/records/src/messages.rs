//! Records that come from a queue, each with its offset.

use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_protocol::{Result, bail};

use crate::Data;
use crate::limits::BLOCK_BYTES;
use crate::location::Location;
use crate::part::Part;
use crate::read::{Piece, Rows, TextBlock, TextOrigin, lines};
use crate::rejects::Reject;

/// Messages of one partition of a queue, in order. Errors and rejects name each by its offset.
pub struct Messages {
    name: Arc<str>,
    data: Data,
    /// The newest JSON messages, one a line, and their offsets.
    lines: Vec<u8>,
    offsets: Vec<i64>,
}

impl Messages {
    /// No messages yet, of the partition that errors call `name`.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), data: Data::default(), lines: Vec::new(), offsets: Vec::new() }
    }

    /// Adds a message that should hold one JSON object.
    pub fn push_json(&mut self, offset: i64, message: &[u8]) {
        let json = message.trim_ascii();
        let start = self.lines.len();
        let has_line_ends = memchr::memchr2(b'\n', b'\r', json).is_some();
        // Only in valid JSON is a line end surely white space.
        if has_line_ends && let Err(cause) = serde_json::from_slice::<serde::de::IgnoredAny>(json) {
            return self.reject(offset, message, format!("the message is not JSON: {cause}"));
        }
        self.lines.extend_from_slice(json);
        if has_line_ends {
            lines::join(&mut self.lines[start..]);
        }
        self.lines.push(b'\n');
        self.offsets.push(offset);
        if self.lines.len() >= BLOCK_BYTES {
            self.seal();
        }
    }

    /// Adds messages that have been decoded, with the offset of each row.
    pub fn push_batch(&mut self, offsets: &[i64], batch: RecordBatch) -> Result<()> {
        if offsets.len() != batch.num_rows() {
            let rows = batch.num_rows();
            bail!(InvalidInput, "{} offsets were given for {rows} rows", offsets.len());
        }
        self.seal();
        let rows = Rows::new(Some(self.name.clone()), batch, 1);
        let rows = Rows { offsets: Some(offsets.into()), ..rows };
        self.data.parts.push(Part::Piece(Piece::Rows(rows)));
        Ok(())
    }

    /// Adds a message that cannot be decoded. It goes to the rejects, or else fails its batch.
    pub fn reject(&mut self, offset: i64, message: &[u8], reason: impl Into<String>) {
        let name = Some(self.name.clone());
        let offsets = Some([offset].into());
        self.data.refused.push(Reject {
            at: Location { name, unit: "message", number: 1, offsets },
            column: None,
            reason: reason.into(),
            record: String::from_utf8_lossy(message).into_owned(),
            bytes: Some(message.to_vec()),
        });
    }

    fn seal(&mut self) {
        if self.offsets.is_empty() {
            return;
        }
        let offsets = Some(std::mem::take(&mut self.offsets).into());
        let origin =
            Arc::new(TextOrigin { offsets, ..TextOrigin::of_lines(Some(self.name.clone())) });
        let mut lines = std::mem::take(&mut self.lines);
        lines.shrink_to_fit();
        self.data.parts.push(Part::Piece(Piece::Text(TextBlock::new(origin, lines.into(), 1))));
    }
}

impl From<Messages> for Data {
    fn from(mut messages: Messages) -> Self {
        messages.seal();
        messages.data
    }
}
