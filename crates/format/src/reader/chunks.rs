//! The wanted parts of a file, presented to the Parquet decoder as if they were all of it.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use deltaic_protocol::{Error, Result};
use deltaic_storage::OpenFile;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::damaged;
use super::page_header::check_declared_sizes;

/// Enough for most page headers, statistics included.
const HEADER_BYTES: u64 = 512;

/// Where the bytes of the wanted ranges are.
pub(super) enum Content {
    /// In memory, one for each range.
    Fetched(Vec<Bytes>),
    /// On a local disk. A page is read when its turn comes, so it is still in the processor's cache
    /// when it is decoded, and no row group is ever held whole.
    Open(OpenFile),
}

/// Ranges of a file, and their bytes.
#[derive(Clone)]
pub(super) struct Chunks(Arc<Inner>);

struct Inner {
    file_size: u64,
    /// In the order of the file, each with its place in `content`.
    runs: Vec<(Range<u64>, usize)>,
    content: Content,
    /// Whether the decoder knows where each page is. It then asks for a page with its header.
    has_page_index: bool,
    /// The most that a page may decode to, by the footer.
    largest_chunk: u64,
    /// The decoder keeps only the text of an error, so the error itself is kept here.
    failure: OnceLock<Error>,
}

impl Chunks {
    pub(super) fn new(
        file_size: u64,
        ranges: &[Range<u64>],
        content: Content,
        has_page_index: bool,
        largest_chunk: u64,
    ) -> Self {
        let mut runs: Vec<_> = ranges.iter().cloned().zip(0..).collect();
        runs.sort_by_key(|(range, _)| (range.start, range.end));
        let failure = OnceLock::new();
        Self(Arc::new(Inner { file_size, runs, content, has_page_index, largest_chunk, failure }))
    }

    /// Why a read failed, if one did.
    pub(super) fn failure(&self) -> Option<Error> {
        self.0.failure.get().cloned()
    }

    /// At least `least` and at most `most` bytes from `offset` on, all of one range.
    fn read(&self, offset: u64, least: u64, most: u64) -> Result<Bytes> {
        let after = self.0.runs.partition_point(|(range, _)| range.start <= offset);
        let run = self.0.runs[..after].last();
        let Some((range, place)) = run.filter(|(run, _)| offset.saturating_add(least) <= run.end)
        else {
            return Err(damaged(format_args!("a page at {offset} leaves its column")));
        };
        let end = offset.saturating_add(most).min(range.end);
        let within = |offset| (offset - range.start) as usize;
        match &self.0.content {
            Content::Fetched(bytes) => Ok(bytes[*place].slice(within(offset)..within(end))),
            Content::Open(file) => file.read(offset..end),
        }
    }

    /// Like `read`, at the start of a page, whose header is checked.
    fn page_start(&self, offset: u64, least: u64, most: u64) -> Result<Bytes> {
        let bytes = self.read(offset, least, most)?;
        check_declared_sizes(&bytes, self.0.largest_chunk).map(|()| bytes)
    }

    fn remembering<T>(&self, result: Result<T>) -> Result<T, ParquetError> {
        result.map_err(|error| {
            ParquetError::General(self.0.failure.get_or_init(|| error).to_string())
        })
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.file_size
    }
}

impl ChunkReader for Chunks {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        // The decoder also asks for readers that it does not use, at places where no page starts.
        Ok(HeaderReader { chunks: self.clone(), start, next: start, ahead: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let read = if self.0.has_page_index { Self::page_start } else { Self::read };
        self.remembering(read(self, start, length as u64, length as u64))
    }
}

/// Reads a page header, whose length is not known in advance.
pub(super) struct HeaderReader {
    chunks: Chunks,
    ahead: Bytes,
    start: u64,
    next: u64,
}

impl Read for HeaderReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() {
            let read = if self.next == self.start { Chunks::page_start } else { Chunks::read };
            let more = read(&self.chunks, self.next, 0, HEADER_BYTES.max(out.len() as u64));
            self.ahead = self.chunks.remembering(more).map_err(io::Error::other)?;
            self.next += self.ahead.len() as u64;
        }
        (&mut self.ahead).reader().read(out)
    }
}
