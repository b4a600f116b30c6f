//! Encoded columns and row groups, which belong to no file yet.

use bytes::Bytes;
use deltaic_protocol::{Error, err};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;

/// An encoded leaf column. Offsets count from the start of `parts`, plus `origin`.
pub(crate) struct Chunk {
    pub parts: Vec<Bytes>,
    pub origin: i64,
    pub metadata: ColumnChunkMetaData,
    pub column_index: Option<ColumnIndexMetaData>,
    pub offset_index: Option<OffsetIndexMetaData>,
}

/// An encoded row group, which can go into any file of its schema.
pub struct RowGroup {
    pub(crate) rows: usize,
    pub(crate) chunks: Vec<Chunk>,
}

impl RowGroup {
    /// How many rows it holds.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The bytes that it adds to a file.
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.metadata.compressed_size() as u64).sum()
    }

    /// The metadata, statistics included, of the leaf column at `index`.
    pub fn leaf(&self, index: usize) -> &ColumnChunkMetaData {
        &self.chunks[index].metadata
    }
}

pub(super) fn encoding_failed(error: ParquetError) -> Error {
    err!(InvalidData, "cannot encode Parquet: {error}").with_source(error)
}
