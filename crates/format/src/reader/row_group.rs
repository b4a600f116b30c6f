//! Fetches one row group, or only the pages of it that hold selected rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use deltaic_protocol::{Result, ResultExt};
use deltaic_storage::{Resources, Share};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;

use super::chunk_facts::{
    byte_range, has_only_dictionary_pages, saturating_sum, weight, window_overhead,
};
use super::chunks::Chunks;
use super::lane::{FetchedGroup, assemble};
use super::{Decoding, Leaf, ParquetFile, Projection, damaged, guarded};

/// The most rows in a batch.
const BATCH_ROWS: u64 = 16 << 10;

/// The size that a batch of wide rows aims at.
const BATCH_BYTES: u64 = 4 << 20;

/// A column that outweighs the budget and has long values may have its weight in a few rows, and a
/// footer does not say. It is decoded in small batches.
const LONG_VALUE_BYTES: u64 = 256;
const CAUTIOUS_BATCH_ROWS: u64 = 64;

/// A row group with fewer stored bytes is decoded by one thread.
const SPLIT_BYTES: u64 = 1 << 20;

/// A row group of fewer rows may have pages of only a few.
const MIN_ROWS_FOR_GAPS: usize = 64 << 10;

/// Every window fetches each column's dictionary again, and the page in which it ends. It is at
/// least this many times their size.
const WINDOW_OVERHEAD_FACTOR: u64 = 8;

/// Consecutive rows of a row group that are fetched together.
#[derive(Clone, Debug)]
pub struct Window {
    /// The rows, counted from the row group's first.
    pub rows: Range<usize>,
    /// About how many bytes they take in the file.
    pub bytes: u64,
    group_rows: usize,
}

impl Window {
    /// The selection for [`ParquetFile::fetch`]: none when the window is the whole row group.
    pub fn mask(&self) -> Option<BooleanBuffer> {
        (self.rows.len() < self.group_rows).then(|| {
            let mut mask = BooleanBufferBuilder::new(self.group_rows);
            mask.append_n(self.rows.start, false);
            mask.append_n(self.rows.len(), true);
            mask.append_n(self.group_rows - self.rows.end, false);
            mask.finish()
        })
    }
}

impl ParquetFile {
    /// The stored size of a row group's projected columns.
    pub fn stored_bytes(&self, row_group: usize, projection: &Projection) -> u64 {
        let group = self.metadata().row_group(row_group);
        let sizes = projection.leaves().map(|leaf| group.column(leaf).compressed_size());
        sizes.fold(0, |sum: u64, size| sum.saturating_add(size.max(0) as u64))
    }

    /// Cuts a row group into parts that fit in memory. Without a page index it cannot be cut.
    pub fn windows(&self, row_group: usize, projection: &Projection) -> Vec<Window> {
        let group = self.metadata().row_group(row_group);
        let bytes = self.stored_bytes(row_group, projection).min(self.size());
        let is_indexed =
            projection.leaves().all(|l| group.column(l).offset_index_offset().is_some());
        let overhead =
            saturating_sum(projection.leaves().map(|l| window_overhead(group.column(l))));
        let wanted = self.context().memory().share(Share::Window).bytes() as u64;
        let count = bytes / wanted.max(overhead.saturating_mul(WINDOW_OVERHEAD_FACTOR)).max(1);
        // With fewer, a window is too large a part of the row group to be fetched by page.
        let count = if is_indexed && count >= 3 { count } else { 1 };
        let group_rows = group.num_rows() as usize;
        let step = group_rows.div_ceil(count as usize).max(1);
        let window = |start: usize| Window {
            rows: start..group_rows.min(start + step),
            bytes: bytes / count,
            group_rows,
        };
        (0..group_rows).step_by(step).map(window).collect()
    }

    /// Whether every page of a column in a row group refers to a dictionary.
    pub fn is_dictionary_encoded(&self, row_group: usize, leaf: &Leaf) -> bool {
        has_only_dictionary_pages(self.metadata().row_group(row_group).column(leaf.index))
    }

    /// Fetches what is needed to decode a row group. `selected` has a bit for each of its rows.
    pub async fn fetch(
        &self,
        row_group: usize,
        projection: &Projection,
        selected: Option<BooleanBuffer>,
    ) -> Result<Decoding> {
        let group = self.metadata().row_group(row_group);
        let all_rows = group.num_rows() as usize;
        let rows = selected.as_ref().map_or(all_rows, BooleanBuffer::count_set_bits);
        if rows == 0 {
            return Ok(Decoding::empty());
        }
        if projection.leaves().next().is_none() {
            return Ok(self.absent_columns(projection.clone(), rows));
        }
        let selected = selected.filter(|_| rows < all_rows);
        let mut ranges: Vec<_> = projection.leaves().map(|l| byte_range(group.column(l))).collect();
        let (mut footer, mut place, mut is_paged) = (projection.footer.clone(), row_group, false);
        if let Some(selected) = &selected
            && rows <= all_rows - all_rows / 4
            && !ranges.iter().all(|range| self.holds(range.start))
            && has_wide_gaps(selected)
            && let Some(sparse) = self.selected_pages(row_group, projection, selected).await?
            && total(&sparse.0) <= total(&ranges) / 4 * 3
        {
            ((ranges, footer), place, is_paged) = (sparse, 0, true);
        }
        let is_large = total(&ranges) >= SPLIT_BYTES;
        let content = self.content(&ranges, is_large).await?;
        let largest = projection.leaves().map(|l| group.column(l).uncompressed_size()).max();
        let largest = largest.unwrap_or(0).max(0) as u64;
        let chunks = Chunks::new(self.size(), &ranges, content, is_paged, largest);

        let weights: Vec<u64> = (projection.columns.iter())
            .map(|column| saturating_sum(column.leaves.iter().map(|l| weight(group.column(*l)))))
            .collect();
        let row_bytes = (saturating_sum(weights.iter().copied()) / all_rows as u64).max(1);
        let is_heavy = |weight: &u64| {
            *weight > self.context().memory_budget() as u64
                && *weight / all_rows as u64 > LONG_VALUE_BYTES
        };
        let most_rows = if weights.iter().any(is_heavy) { CAUTIOUS_BATCH_ROWS } else { BATCH_ROWS };
        let fetched = Arc::new(FetchedGroup {
            file: self.clone(),
            projection: projection.clone(),
            chunks,
            footer,
            row_group: place,
            selected,
            is_paged,
            batch_rows: (BATCH_BYTES / row_bytes).clamp(1, most_rows) as usize,
            rows,
        });
        let threads = self.context().threads();
        let lanes = if threads == 1 || !is_large { 1 } else { 2 * threads };
        Ok(fetched.into_decoding(&weights, lanes, total(&ranges)))
    }

    /// Batches for a projection none of whose columns is in the file.
    fn absent_columns(&self, projection: Projection, rows: usize) -> Decoding {
        let file = self.clone();
        let batches = (0..rows).step_by(BATCH_ROWS as usize).map(move |start| {
            let rows = (rows - start).min(BATCH_ROWS as usize);
            assemble(&projection, vec![None; projection.schema.fields().len()], rows)
                .context(|| &file)
        });
        Decoding::from_batches(Box::new(batches))
    }

    /// The byte ranges of the pages that hold selected rows, and a footer that locates them.
    async fn selected_pages(
        &self,
        row_group: usize,
        projection: &Projection,
        selected: &BooleanBuffer,
    ) -> Result<Option<(Vec<Range<u64>>, ArrowReaderMetadata)>> {
        let group = self.metadata().row_group(row_group);
        let places = projection.leaves().map(|leaf| group.column(leaf).offset_index_range());
        let Some(places) = places.collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let encoded = self.get_ranges(&places).await?;
        guarded(|| {
            let selection = RowSelection::from_boolean_buffer(selected.clone());
            let mut ranges = Vec::new();
            let mut index = PageIndexBuilder::new(1, group.num_columns());
            for (leaf, encoded) in projection.leaves().zip(encoded) {
                let pages = page_locations(&encoded, group.num_rows())?;
                let dictionary =
                    byte_range(group.column(leaf)).start..pages.page_locations()[0].offset as u64;
                ranges.extend(Some(dictionary).filter(|range| !range.is_empty()));
                ranges.extend(selection.scan_ranges(pages.page_locations()));
                index.try_put_offset_index(pages, 0, leaf).map_err(damaged)?;
            }
            let metadata =
                ParquetMetaData::new(self.metadata().file_metadata().clone(), vec![group.clone()])
                    .into_builder()
                    .set_page_index(Some(Arc::new(index.build())))
                    .build();
            let options = ArrowReaderOptions::new().with_schema(projection.footer.schema().clone());
            let footer = ArrowReaderMetadata::try_new(Arc::new(metadata), options);
            Ok(Some((ranges, footer.map_err(damaged)?)))
        })
        .context(|| self)
    }
}

/// Whether it is worth asking which pages hold no selected row.
fn has_wide_gaps(selected: &BooleanBuffer) -> bool {
    let empty_words = selected.bit_chunks().iter_padded().filter(|word| *word == 0).count();
    selected.len() < MIN_ROWS_FOR_GAPS || empty_words * 64 >= selected.len() / 4
}

/// Decodes an offset index, checking that its pages cover the row group in order.
pub(super) fn page_locations(encoded: &[u8], rows: i64) -> Result<OffsetIndexMetaData> {
    let index = decode_offset_index(encoded).map_err(damaged)?;
    let pages = index.page_locations();
    let is_sound = pages.first().is_some_and(|first| first.first_row_index == 0)
        && pages.is_sorted_by_key(|page| page.first_row_index)
        && pages.iter().all(|page| page.first_row_index <= rows);
    if is_sound { Ok(index) } else { Err(damaged("a page index is out of order")) }
}

fn total(ranges: &[Range<u64>]) -> u64 {
    saturating_sum(ranges.iter().map(|range| range.end.saturating_sub(range.start)))
}
