//! Fetches one row group, or only the pages of it that hold selected rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use deltaic_protocol::{Result, ResultExt};
use deltaic_storage::{BatchStream, Resources, Share};
use futures::{FutureExt, StreamExt, stream};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;

use super::chunk_facts::{
    byte_range, has_only_dictionary_pages, saturating_sum, weight, window_overhead,
};
use super::chunks::Chunks;
use super::lane::{FetchedGroup, assemble};
use super::{Decoding, Leaf, ParquetFile, Piece, Projection, damaged, decode_in_order, guarded};

/// The most rows in a batch.
const BATCH_ROWS: u64 = 16 << 10;

/// The size that a batch of wide rows aims at.
const BATCH_BYTES: u64 = 4 << 20;

/// A column that outweighs the budget and has such long values is decoded in small batches: most of
/// its bytes may be in a few rows, and the footer would not show that.
const LONG_VALUE_BYTES: u64 = 256;
const CAUTIOUS_BATCH_ROWS: u64 = 64;

/// A row group with fewer stored bytes is decoded by one thread.
const SPLIT_BYTES: u64 = 1 << 20;

/// A smaller row group may have tiny pages, which even a narrow gap in a selection can span.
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
    /// All rows, in order.
    pub fn read(&self, projection: &Projection) -> BatchStream {
        self.read_row_groups(projection, 0..self.num_row_groups())
    }

    /// The rows of some row groups, in the order given.
    pub fn read_row_groups(
        &self,
        projection: &Projection,
        row_groups: impl IntoIterator<Item = usize>,
    ) -> BatchStream {
        let mut pieces = Vec::new();
        for row_group in row_groups {
            for window in self.windows(row_group, projection) {
                let file = self.clone();
                let projection = projection.clone();
                let bytes = window.bytes;
                let fetch = async move { file.fetch(row_group, &projection, window.mask()).await };
                pieces.push(Ok(Piece { bytes, fetch: fetch.boxed() }));
            }
        }
        decode_in_order(self.context(), stream::iter(pieces).boxed())
    }

    /// The stored size of a row group's projected columns.
    pub fn stored_bytes(&self, row_group: usize, projection: &Projection) -> u64 {
        let chunks = self.chunks(row_group, projection);
        saturating_sum(chunks.map(|chunk| chunk.compressed_size().max(0) as u64))
    }

    /// The column chunks that a projection reads of a row group.
    fn chunks(
        &self,
        row_group: usize,
        projection: &Projection,
    ) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let group = self.metadata().row_group(row_group);
        projection.leaves().map(|leaf| group.column(leaf))
    }

    /// Cuts a row group into parts that fit in memory. Without a page index it cannot be cut.
    pub fn windows(&self, row_group: usize, projection: &Projection) -> Vec<Window> {
        let chunks = || self.chunks(row_group, projection);
        let bytes = self.stored_bytes(row_group, projection).min(self.size());
        let is_indexed = chunks().all(|chunk| chunk.offset_index_offset().is_some());
        let overhead = saturating_sum(chunks().map(window_overhead));
        let wanted = self.context().memory().share(Share::Window).bytes() as u64;
        let count = bytes / wanted.max(overhead.saturating_mul(WINDOW_OVERHEAD_FACTOR)).max(1);
        // With fewer, a window is too large a part of the row group to be fetched by page.
        let count = if is_indexed && count >= 3 { count } else { 1 };
        let group_rows = self.metadata().row_group(row_group).num_rows() as usize;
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
        let selected = if rows < all_rows { selected } else { None };
        let mut ranges: Vec<_> = self.chunks(row_group, projection).map(byte_range).collect();
        let mut footer = projection.footer.clone();
        let mut is_paged = false;
        // Fetching by page costs a request for the index, so it must save a quarter of the bytes.
        if let Some(selected) = &selected
            && rows <= all_rows - all_rows / 4
            && !ranges.iter().all(|range| self.holds(range.start))
            && has_wide_gaps(selected)
            && let Some((pages, of_pages)) =
                self.selected_pages(row_group, projection, selected).await?
            && total(&pages) <= total(&ranges) / 4 * 3
        {
            ranges = pages;
            footer = of_pages;
            is_paged = true;
        }
        let is_large = total(&ranges) >= SPLIT_BYTES;
        let content = self.content(&ranges, is_large).await?;
        let sizes = self.chunks(row_group, projection).map(|chunk| chunk.uncompressed_size());
        let largest = sizes.fold(0, i64::max) as u64;
        let chunks = Chunks::new(self.size(), &ranges, content, is_paged, largest);

        let weigh = |leaves: &[usize]| {
            saturating_sum(leaves.iter().map(|leaf| weight(group.column(*leaf))))
        };
        let weights: Vec<_> =
            projection.columns.iter().map(|column| weigh(&column.leaves)).collect();
        let fetched = Arc::new(FetchedGroup {
            file: self.clone(),
            projection: projection.clone(),
            chunks,
            footer,
            // The footer of the pages holds only this row group.
            row_group: if is_paged { 0 } else { row_group },
            selected,
            is_paged,
            batch_rows: self.batch_rows(&weights, all_rows as u64),
            rows,
        });
        let threads = self.context().threads();
        let lanes = if threads == 1 || !is_large { 1 } else { 2 * threads };
        Ok(fetched.into_decoding(&weights, lanes, total(&ranges)))
    }

    /// How many of a row group's `rows` make a batch, by the decoded sizes of its columns.
    fn batch_rows(&self, weights: &[u64], rows: u64) -> usize {
        let budget = self.context().memory_budget() as u64;
        let is_heavy = |weight: &u64| *weight > budget && *weight / rows > LONG_VALUE_BYTES;
        let most_rows = if weights.iter().any(is_heavy) { CAUTIOUS_BATCH_ROWS } else { BATCH_ROWS };
        let row_bytes = (saturating_sum(weights.iter().copied()) / rows).max(1);
        (BATCH_BYTES / row_bytes).clamp(1, most_rows) as usize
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
        let places =
            self.chunks(row_group, projection).map(ColumnChunkMetaData::offset_index_range);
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
