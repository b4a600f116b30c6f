//! A row group as it is stored, for copying into another file without decoding it.

use deltaic_protocol::{Result, ResultExt};
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::chunk_facts::byte_range;
use super::{ParquetFile, damaged, guarded};
use crate::writer::{Chunk, RowGroup};

impl ParquetFile {
    /// Fetches a row group's column chunks and page indexes.
    pub async fn encoded_row_group(&self, row_group: usize) -> Result<RowGroup> {
        let group = self.metadata().row_group(row_group);
        let ranges = group.columns().iter().flat_map(|chunk| {
            [Some(byte_range(chunk)), chunk.column_index_range(), chunk.offset_index_range()]
                .map(Option::unwrap_or_default)
        });
        let ranges: Vec<_> = ranges.collect();
        let fetched = self.get_ranges(&ranges).await?;
        let stored =
            group.columns().iter().zip(fetched.as_chunks().0).zip(ranges.iter().step_by(3));
        let chunks = stored.map(|((chunk, [pages, bounds, offsets]), range)| {
            let column_index =
                (!bounds.is_empty()).then(|| decode_column_index(bounds, chunk.column_type()));
            let offset_index = (!offsets.is_empty()).then(|| decode_offset_index(offsets));
            let metadata = chunk
                .clone()
                .into_builder()
                .set_column_index_offset(None)
                .set_column_index_length(None)
                .set_offset_index_offset(None)
                .set_offset_index_length(None);
            Ok(Chunk {
                parts: vec![pages.clone()],
                origin: range.start as i64,
                metadata: metadata.build().map_err(damaged)?,
                column_index: column_index.transpose().map_err(damaged)?,
                offset_index: offset_index.transpose().map_err(damaged)?,
            })
        });
        let chunks = guarded(|| chunks.collect::<Result<_>>()).context(|| self)?;
        Ok(RowGroup { rows: group.num_rows() as usize, chunks })
    }
}
