//! The fetched parts of a file, presented to the Parquet decoder as if they were all of it.

use std::ops::Range;
use std::sync::Arc;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// Runs of bytes with their offsets in the file, in order.
#[derive(Clone)]
pub(super) struct Chunks {
    file_size: u64,
    runs: Arc<[(u64, Bytes)]>,
}

impl Chunks {
    pub(super) fn new(file_size: u64, ranges: &[Range<u64>], bytes: Vec<Bytes>) -> Self {
        let mut runs: Vec<_> = ranges.iter().map(|range| range.start).zip(bytes).collect();
        runs.sort_by_key(|(start, bytes)| (*start, bytes.len()));
        Self { file_size, runs: runs.into() }
    }

    /// The bytes from `offset` to the end of its run, which must be at least `length`.
    fn starting_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        let after = self.runs.partition_point(|(start, _)| *start <= offset);
        self.runs[..after]
            .last()
            .map(|(start, bytes)| ((offset - start) as usize, bytes))
            .filter(|(skip, bytes)| skip.saturating_add(length) <= bytes.len())
            .map(|(skip, bytes)| bytes.slice(skip..))
            .ok_or_else(|| ParquetError::EOF(format!("a page at {offset} leaves its column")))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.file_size
    }
}

impl ChunkReader for Chunks {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.starting_at(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.starting_at(start, length)?.slice(..length))
    }
}
