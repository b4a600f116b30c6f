//! What a footer tells of one column chunk. None of it panics, whatever the footer says.

use std::ops::Range;

use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

/// The size of a chunk's dictionary and of one of its pages.
pub(super) fn window_overhead(chunk: &ColumnChunkMetaData) -> u64 {
    /// About what an offset index takes for each page.
    const INDEX_BYTES_PER_PAGE: u64 = 16;
    let Range { start, end } = byte_range(chunk);
    let pages = chunk.offset_index_length().unwrap_or(0).max(0) as u64 / INDEX_BYTES_PER_PAGE;
    let dictionary_bytes = (chunk.data_page_offset() as u64).saturating_sub(start);
    dictionary_bytes.saturating_add((end - start) / pages.max(1))
}

pub(super) fn has_only_dictionary_pages(chunk: &ColumnChunkMetaData) -> bool {
    chunk.page_encoding_stats_mask().is_some_and(|encodings| {
        encodings.is_only(Encoding::RLE_DICTIONARY) || encodings.is_only(Encoding::PLAIN_DICTIONARY)
    })
}

/// About how many bytes a column chunk decodes to.
pub(super) fn weight(chunk: &ColumnChunkMetaData) -> u64 {
    let values = chunk.num_values().max(0) as u64;
    let variable = match (chunk.unencoded_byte_array_data_bytes(), chunk.statistics()) {
        (Some(bytes), _) => bytes.max(0) as u64,
        // A dictionary hides the size of its values; the bounds are a sample of them.
        (None, Some(stats)) => {
            values.saturating_mul(stats.max_bytes_opt().map_or(0, <[u8]>::len) as u64)
        }
        (None, None) => 0,
    };
    variable.max(chunk.uncompressed_size().max(0) as u64).saturating_add(values.saturating_mul(4))
}

/// Unlike `ColumnChunkMetaData::byte_range`, this never panics: a wrong range fails its read.
pub(super) fn byte_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
    start..start.saturating_add(chunk.compressed_size() as u64)
}

pub(super) fn saturating_sum(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
