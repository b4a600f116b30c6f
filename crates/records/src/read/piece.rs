//! What reading yields: blocks of whole text records, or Arrow batches.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use deltaic_protocol::Result;
use encoding_rs::{Encoding, UTF_8};
use futures::stream::BoxStream;

use super::{Dialect, lines};
use crate::folders::Folders;
use crate::location::{Location, Offsets};

/// How the records of a text are laid out.
#[derive(Debug)]
pub(crate) enum Framing {
    /// One JSON object a line.
    JsonLines,
    /// JSON objects that may span lines, perhaps in an array.
    Document,
    Delimited(Dialect),
    /// Lines, each of which is one value.
    Text,
}

/// What the blocks of one text have in common.
#[derive(Debug)]
pub(crate) struct TextOrigin {
    /// What messages call it. Values pushed by a program have no name, and count records, not lines.
    pub name: Option<Arc<str>>,
    pub framing: Framing,
    /// What it was before it became UTF-8.
    pub encoding: &'static Encoding,
    /// Its last record is complete even without a line end, by its nature or the caller's word.
    pub finished: bool,
    /// Of messages from a queue, the offset of each line.
    pub offsets: Option<Offsets>,
}

impl TextOrigin {
    /// Of JSON lines that were made in this process.
    pub fn of_lines(name: Option<Arc<str>>) -> Self {
        Self { name, framing: Framing::JsonLines, encoding: UTF_8, finished: true, offsets: None }
    }
}

/// Whole records of text.
#[derive(Clone, Debug)]
pub(crate) struct TextBlock {
    pub origin: Arc<TextOrigin>,
    pub bytes: Bytes,
    /// The line that the block starts on, from 1.
    pub first_line: u64,
    /// It is the text's last record, and nothing in it shows that the record is complete.
    pub unfinished: bool,
    pub folders: Folders,
}

impl TextBlock {
    pub fn new(origin: Arc<TextOrigin>, bytes: Bytes, first_line: u64) -> Self {
        Self { origin, bytes, first_line, unfinished: false, folders: Folders::default() }
    }

    /// Where a byte of the block's decoded text is, for a message.
    pub fn locate(&self, text: &str, at: usize) -> Location {
        self.location(self.first_line + lines::count(&text.as_bytes()[..at]))
    }

    pub fn location(&self, line: u64) -> Location {
        let unit = if self.origin.name.is_some() { "line" } else { "record" };
        let TextOrigin { name, offsets, .. } = &*self.origin;
        Location { name: name.clone(), unit, number: line, offsets: offsets.clone() }
    }
}

/// Rows that are Arrow already.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub name: Option<Arc<str>>,
    pub batch: RecordBatch,
    /// The number of the first row in its input, from 1.
    pub first_row: u64,
    pub folders: Folders,
    /// Of messages from a queue, the offset of each row.
    pub offsets: Option<Offsets>,
}

impl Rows {
    pub fn new(name: Option<Arc<str>>, batch: RecordBatch, first_row: u64) -> Self {
        Self { name, batch, first_row, folders: Folders::default(), offsets: None }
    }

    pub fn location(&self, index: usize) -> Location {
        let (name, offsets) = (self.name.clone(), self.offsets.clone());
        Location { name, unit: "row", number: self.first_row + index as u64, offsets }
    }
}

/// A stretch of an input that can be converted by itself. Every CSV or Arrow input has at least
/// one, perhaps empty, which tells its columns.
#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(TextBlock),
    Rows(Rows),
}

impl Piece {
    pub(super) fn in_folders(self, folders: Folders) -> Self {
        match self {
            Self::Text(block) => Self::Text(TextBlock { folders, ..block }),
            Self::Rows(rows) => Self::Rows(Rows { folders, ..rows }),
        }
    }
}

pub(crate) type Pieces = BoxStream<'static, Result<Piece>>;
