//! Fetches one row group, or only the pages of it that hold selected rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use deltaic_protocol::{Result, ResultExt};
use deltaic_storage::Share;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;

use super::chunk_facts::{byte_range, has_only_dictionary_pages, weight, window_overhead};
use super::chunks::Chunks;
use super::convert::{Conversion, fill_absent};
use super::file::with_leaf_types;
use super::pipeline::Lane;
use super::{Decoding, Leaf, ParquetFile, Projection, damaged, dictionary, guarded};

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

/// What the lanes of one row group decode from.
struct Source {
    file: ParquetFile,
    projection: Projection,
    chunks: Chunks,
    footer: ArrowReaderMetadata,
    /// The row group's place in `footer`.
    row_group: usize,
    selection: Option<RowSelection>,
    policy: RowSelectionPolicy,
    batch_rows: usize,
    rows: usize,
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
        let selection = selected.filter(|_| rows < all_rows).map(RowSelection::from_boolean_buffer);
        let mut ranges: Vec<_> = projection.leaves().map(|l| byte_range(group.column(l))).collect();
        let (mut footer, mut place) = (projection.footer.clone(), row_group);
        let mut policy = RowSelectionPolicy::default();
        if let Some(selection) = &selection
            && rows <= all_rows - all_rows / 4
            && !ranges.iter().all(|range| self.holds(range.start))
            && let Some(sparse) = self.selected_pages(row_group, projection, selection).await?
            && total(&sparse.0) <= total(&ranges) / 4 * 3
        {
            // A mask would decode the rows between the selected ones, whose pages are not here.
            ((ranges, footer), place, policy) = (sparse, 0, RowSelectionPolicy::Selectors);
        }
        let is_large = total(&ranges) >= SPLIT_BYTES;
        if is_large {
            footer = with_leaf_types(&footer, &self.dictionary_strings(row_group, projection))?;
        }
        let content = self.content(&ranges, is_large).await?;
        let largest = projection.leaves().map(|l| group.column(l).uncompressed_size()).max();
        let largest = largest.unwrap_or(0).max(0) as u64;
        let is_paged = matches!(policy, RowSelectionPolicy::Selectors);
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
        let source = Arc::new(Source {
            file: self.clone(),
            projection: projection.clone(),
            chunks,
            footer,
            row_group: place,
            selection,
            policy,
            batch_rows: (BATCH_BYTES / row_bytes).clamp(1, most_rows) as usize,
            rows,
        });
        let threads = self.context().threads();
        let lanes = if threads == 1 || !is_large { 1 } else { 2 * threads };
        Ok(source.into_decoding(deal(&weights, lanes), &weights, total(&ranges)))
    }

    /// The top-level string columns that are faster to decode as dictionaries and then spell out.
    fn dictionary_strings(
        &self,
        row_group: usize,
        projection: &Projection,
    ) -> BTreeMap<usize, DataType> {
        let group = self.metadata().row_group(row_group);
        let strings = projection.columns.iter().filter(|column| {
            matches!(column.conversion, Conversion::Primitive { stored: DataType::Utf8, .. })
                && *projection.schema.field(column.target).data_type() == DataType::Utf8
        });
        let is_keyed = |leaf: &usize| has_only_dictionary_pages(group.column(*leaf));
        let leaves = strings.map(|column| column.leaves[0]).filter(is_keyed);
        leaves.map(|leaf| (leaf, dictionary::data_type())).collect()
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
        selection: &RowSelection,
    ) -> Result<Option<(Vec<Range<u64>>, ArrowReaderMetadata)>> {
        let group = self.metadata().row_group(row_group);
        let places = projection.leaves().map(|leaf| group.column(leaf).offset_index_range());
        let Some(places) = places.collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let encoded = self.get_ranges(&places).await?;
        guarded(|| {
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

impl Source {
    /// `lanes` holds, for each thread's share, places in the projection's columns.
    fn into_decoding(
        self: Arc<Self>,
        lanes: Vec<Vec<usize>>,
        weights: &[u64],
        bytes: u64,
    ) -> Decoding {
        let weigh = |lane: &Vec<usize>| saturating_sum(lane.iter().map(|column| weights[*column]));
        let heaviest = lanes.iter().map(weigh).max().unwrap_or(0).max(1);
        let width =
            (weights.iter().map(|w| *w as f64).sum::<f64>() / heaviest as f64).round() as usize;
        let decoders = lanes.iter().map(|columns| self.clone().lane(columns.clone())).collect();
        let join = move |parts: Vec<RecordBatch>| {
            let mut columns = vec![None; self.projection.schema.fields().len()];
            for (lane, part) in lanes.iter().zip(&parts) {
                for (column, array) in lane.iter().zip(part.columns()) {
                    columns[self.projection.columns[*column].target] = Some(array.clone());
                }
            }
            assemble(&self.projection, columns, parts[0].num_rows()).context(|| &self.file)
        };
        Decoding::new(decoders, Box::new(join), width.max(1), bytes)
    }

    /// Decodes some of the columns. Every lane cuts its batches at the same rows.
    fn lane(self: Arc<Self>, columns: Vec<usize>) -> Lane {
        let wanted = |column: &usize| {
            let field = self.projection.schema.field(self.projection.columns[*column].target);
            field.clone().with_nullable(true)
        };
        let schema = Arc::new(Schema::new(columns.iter().map(wanted).collect::<Vec<_>>()));
        let (mut reader, mut remaining) = (None, self.rows);
        Box::new(std::iter::from_fn(move || {
            let rows = remaining.min(self.batch_rows);
            remaining -= rows;
            let decode = || {
                let reader = match &mut reader {
                    Some(reader) => reader,
                    None => reader.insert(self.reader(&columns)?),
                };
                let decoded = reader.next().transpose().map_err(damaged)?;
                let Some(decoded) = decoded.filter(|batch| batch.num_rows() == rows) else {
                    return Err(damaged("a column has other rows than the footer says"));
                };
                let converted = columns.iter().zip(decoded.columns()).zip(schema.fields()).map(
                    |((column, array), field)| {
                        self.projection.columns[*column].conversion.apply(array, field)
                    },
                );
                Ok(RecordBatch::try_new(schema.clone(), converted.collect::<Result<_>>()?)?)
            };
            let cause = |error| self.chunks.failure().unwrap_or(error);
            (rows > 0).then(|| guarded(decode).map_err(cause).context(|| &self.file))
        }))
    }

    fn reader(&self, columns: &[usize]) -> Result<ParquetRecordBatchReader> {
        let leaves =
            columns.iter().flat_map(|c| self.projection.columns[*c].leaves.iter().copied());
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.chunks.clone(),
            self.footer.clone(),
        )
        .with_projection(ProjectionMask::leaves(self.footer.parquet_schema(), leaves))
        .with_row_groups(vec![self.row_group])
        .with_batch_size(self.batch_rows.min(self.rows))
        .with_row_selection_policy(self.policy);
        if let Some(selection) = &self.selection {
            builder = builder.with_row_selection(selection.clone());
        }
        builder.build().map_err(damaged)
    }
}

fn assemble(
    projection: &Projection,
    columns: Vec<Option<arrow::array::ArrayRef>>,
    rows: usize,
) -> Result<RecordBatch> {
    let columns = fill_absent(projection.schema.fields(), columns, rows, None)?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(projection.schema.clone(), columns, &options)?)
}

/// Deals columns to at most `count` lanes of about equal weight.
fn deal(weights: &[u64], count: usize) -> Vec<Vec<usize>> {
    let mut heaviest_first: Vec<_> = (0..weights.len()).collect();
    heaviest_first.sort_by_key(|column| std::cmp::Reverse(weights[*column]));
    let mut lanes = vec![(0u64, Vec::new()); count];
    for column in heaviest_first {
        if let Some((load, columns)) = lanes.iter_mut().min_by_key(|(load, _)| *load) {
            *load = load.saturating_add(weights[column]);
            columns.push(column);
        }
    }
    lanes.retain(|(_, columns)| !columns.is_empty());
    lanes.iter_mut().for_each(|(_, columns)| columns.sort_unstable());
    lanes.into_iter().map(|(_, columns)| columns).collect()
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

fn saturating_sum(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
