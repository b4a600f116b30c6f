//! Decodes a fetched row group in lanes, each of which has some of its columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use deltaic_protocol::{Result, ResultExt};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy,
};

use super::chunk_facts::saturating_sum;
use super::chunks::Chunks;
use super::convert::{MatchedColumn, fill_absent};
use super::flat::FlatColumn;
use super::pipeline::Lane;
use super::{Decoding, ParquetFile, Projection, damaged, guarded};

/// What the lanes of one row group decode from.
pub(super) struct FetchedGroup {
    pub file: ParquetFile,
    pub projection: Projection,
    pub chunks: Chunks,
    pub footer: ArrowReaderMetadata,
    /// The row group's place in `footer`.
    pub row_group: usize,
    pub selected: Option<BooleanBuffer>,
    /// Only the pages that hold selected rows are here.
    pub is_paged: bool,
    pub batch_rows: usize,
    /// How many rows are selected.
    pub rows: usize,
}

impl FetchedGroup {
    /// `weights` are the decoded sizes of the projection's columns.
    pub fn into_decoding(self: Arc<Self>, weights: &[u64], lanes: usize, bytes: u64) -> Decoding {
        let lanes = deal(weights, lanes);
        let weigh = |lane: &Vec<usize>| saturating_sum(lane.iter().map(|column| weights[*column]));
        let heaviest = lanes.iter().map(weigh).max().unwrap_or(0).max(1);
        let total: f64 = weights.iter().map(|weight| *weight as f64).sum();
        let width = (total / heaviest as f64).round() as usize;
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

    /// Decodes the projection's columns at `places`. Every lane cuts its batches at the same rows.
    fn lane(self: Arc<Self>, places: Vec<usize>) -> Lane {
        let mut decoder = None;
        let mut remaining = self.rows;
        Box::new(std::iter::from_fn(move || {
            let rows = remaining.min(self.batch_rows);
            remaining -= rows;
            let decode = || {
                let decoder = match &mut decoder {
                    Some(decoder) => decoder,
                    None => decoder.insert(LaneDecoder::new(&self, &places)?),
                };
                decoder.next(&self, &places, rows)
            };
            let cause = |error| self.chunks.failure().unwrap_or(error);
            (rows > 0).then(|| guarded(decode).map_err(cause).context(|| &self.file))
        }))
    }

    fn flat_decoder(&self, column: &MatchedColumn) -> Result<Option<FlatColumn>> {
        let (schema, metadata) = (self.footer.parquet_schema(), self.footer.metadata());
        let [leaf] = column.leaves[..] else { return Ok(None) };
        let root = self.footer.schema().field(schema.get_column_root_idx(leaf));
        let group = metadata.row_group(self.row_group);
        let locations =
            metadata.page_index_for_row_group(self.row_group).page_locations(leaf).cloned();
        let rows = group.num_rows() as usize;
        FlatColumn::new(&self.chunks, group.column(leaf), rows, locations, root.data_type())
    }

    fn reader(&self, leaves: Vec<usize>) -> Result<ParquetRecordBatchReader> {
        // A mask would decode the rows between the selected ones, whose pages may not be here.
        let policy = if self.is_paged { RowSelectionPolicy::Selectors } else { Default::default() };
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.chunks.clone(),
            self.footer.clone(),
        )
        .with_projection(ProjectionMask::leaves(self.footer.parquet_schema(), leaves))
        .with_row_groups(vec![self.row_group])
        .with_batch_size(self.batch_rows.min(self.rows))
        .with_row_selection_policy(policy);
        if let Some(selected) = &self.selected {
            builder =
                builder.with_row_selection(RowSelection::from_boolean_buffer(selected.clone()));
        }
        builder.build().map_err(damaged)
    }
}

struct LaneDecoder {
    schema: SchemaRef,
    /// For each column, its own decoder if it is flat.
    flat: Vec<Option<FlatColumn>>,
    /// Decodes the others.
    reader: Option<ParquetRecordBatchReader>,
    /// The row of the row group after the last that was given.
    end: usize,
}

impl LaneDecoder {
    fn new(group: &FetchedGroup, places: &[usize]) -> Result<Self> {
        let (mut fields, mut flat, mut other_leaves) = (Vec::new(), Vec::new(), Vec::new());
        for column in places.iter().map(|place| &group.projection.columns[*place]) {
            fields.push(group.projection.schema.field(column.target).clone().with_nullable(true));
            let decoder = group.flat_decoder(column)?;
            if decoder.is_none() {
                other_leaves.extend(&column.leaves);
            }
            flat.push(decoder);
        }
        let needs_reader = flat.iter().any(Option::is_none);
        let reader = needs_reader.then(|| group.reader(other_leaves)).transpose()?;
        Ok(Self { schema: Arc::new(Schema::new(fields)), flat, reader, end: 0 })
    }

    fn next(&mut self, group: &FetchedGroup, places: &[usize], rows: usize) -> Result<RecordBatch> {
        let selected = group.selected.as_ref();
        self.end = selected.map_or(self.end + rows, |mask| end_of_next(mask, self.end, rows));
        let others = self.reader.as_mut().and_then(Iterator::next).transpose().map_err(damaged)?;
        let mut others = others.iter().flat_map(RecordBatch::columns);

        let mut arrays = Vec::with_capacity(places.len());
        for ((flat, place), field) in self.flat.iter_mut().zip(places).zip(self.schema.fields()) {
            let decoded = match flat {
                Some(flat) => Some(flat.read(self.end, selected, rows)?),
                None => others.next().cloned(),
            };
            let Some(decoded) = decoded.filter(|array| array.len() == rows) else {
                return Err(damaged("a column has other rows than the footer says"));
            };
            arrays.push(group.projection.columns[*place].conversion.apply(&decoded, field)?);
        }
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }
}

/// The row after the `count`th selected one from `start` on.
fn end_of_next(selected: &BooleanBuffer, start: usize, mut count: usize) -> usize {
    let rest = selected.slice(start, selected.len() - start);
    for (index, mut word) in rest.bit_chunks().iter_padded().enumerate() {
        let in_word = word.count_ones() as usize;
        if in_word >= count {
            // Each step clears the lowest set bit.
            (1..count).for_each(|_| word &= word - 1);
            return start + index * 64 + word.trailing_zeros() as usize + 1;
        }
        count -= in_word;
    }
    selected.len()
}

/// A batch of the projection, with nulls for the columns that are not given.
pub(super) fn assemble(
    projection: &Projection,
    columns: Vec<Option<ArrayRef>>,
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
