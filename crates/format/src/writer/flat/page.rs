//! Gives pages their headers, and describes the chunk that they make.

use bytes::Bytes;
use parquet::basic::{Compression, ConvertedType, Encoding, PageType, Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::codec::Codec;
use super::hybrid::write_varint;
use super::value::Value;
use crate::writer::Chunk;

/// What is known of the values of a page or chunk.
pub(super) struct Bounds<V> {
    pub range: Option<(V, V)>,
    pub nulls: u64,
    pub nans: Option<u64>,
}

impl<V> Default for Bounds<V> {
    fn default() -> Self {
        Self { range: None, nulls: 0, nans: None }
    }
}

impl<V: Value> Bounds<V> {
    pub fn merge(&mut self, other: &Self) {
        self.range = match (self.range, other.range) {
            (Some(ours), Some(theirs)) => V::range(&[ours.0, ours.1, theirs.0, theirs.1]),
            (ours, theirs) => ours.or(theirs),
        };
        self.nulls += other.nulls;
        self.nans = other.nans.map(|nans| nans + self.nans.unwrap_or(0));
    }

    /// The classic column order has no place for NaN, so values that include one have no bounds.
    fn has_nan(&self) -> bool {
        self.nans.is_some_and(|nans| nans > 0)
    }

    fn statistics(&self, is_text: bool) -> Statistics {
        let range = if self.has_nan() { None } else { self.range };
        V::statistics(range, self.nulls, self.nans, is_text)
    }
}

struct DataPage {
    rows: usize,
    size: usize,
    encoding: Encoding,
}

/// The pages of one column chunk.
pub(super) struct Pages {
    leaf: ColumnDescPtr,
    codec: Codec,
    compression: Compression,
    data: Vec<u8>,
    dictionary: Vec<u8>,
    pages: Vec<DataPage>,
    uncompressed_size: usize,
    /// The size of all the values in memory.
    input_size: usize,
    index: ColumnIndexBuilder,
}

impl Pages {
    pub fn new(
        leaf: ColumnDescPtr,
        codec: Codec,
        compression: Compression,
        input_size: usize,
    ) -> Self {
        Self {
            index: ColumnIndexBuilder::new(leaf.physical_type()),
            leaf,
            codec,
            compression,
            data: Vec::new(),
            dictionary: Vec::new(),
            pages: Vec::new(),
            uncompressed_size: 0,
            input_size,
        }
    }

    pub fn is_optional(&self) -> bool {
        self.leaf.max_def_level() > 0
    }

    pub fn add_data_page<V: Value>(
        &mut self,
        body: &[u8],
        rows: usize,
        encoding: Encoding,
        bounds: &Bounds<V>,
    ) -> Result<()> {
        let compressed = if encoding == Encoding::PLAIN && self.leaf.physical_type() == Type::INT64
        {
            let values = rows - bounds.nulls as usize;
            self.codec.compress_longs(body, body.len() - values * size_of::<i64>())?
        } else {
            self.codec.compress(body)?
        };
        if self.data.is_empty() && encoding == Encoding::PLAIN {
            // The first page shows how well the rest will compress, which saves growing the buffer.
            let pages = (self.input_size as f64 / body.len() as f64).max(1.0);
            let expected = (compressed.len() as f64 * pages * 1.1) as usize;
            self.data.reserve(expected.min(self.input_size + self.input_size / 16) + 64);
        }
        let start = self.data.len();
        let fields = [rows, encoding as usize, Encoding::RLE as usize, Encoding::RLE as usize];
        write_header(PageType::DATA_PAGE, body.len(), compressed.len(), &fields, &mut self.data)?;
        self.uncompressed_size += self.data.len() - start + body.len();
        self.data.extend_from_slice(compressed);
        self.pages.push(DataPage { rows, size: self.data.len() - start, encoding });

        let statistics = bounds.statistics(self.is_text());
        let bytes = |bound: Option<&[u8]>| bound.unwrap_or_default().to_vec();
        let (min, max) = (bytes(statistics.min_bytes_opt()), bytes(statistics.max_bytes_opt()));
        let nans = bounds.nans.map(|nans| nans as i64);
        self.index.append(bounds.nulls == rows as u64, min, max, bounds.nulls as i64, nans);
        Ok(())
    }

    pub fn set_dictionary_page(&mut self, body: &[u8], values: usize) -> Result<()> {
        let compressed = self.codec.compress(body)?;
        let fields = [values, Encoding::PLAIN as usize];
        let out = &mut self.dictionary;
        write_header(PageType::DICTIONARY_PAGE, body.len(), compressed.len(), &fields, out)?;
        self.uncompressed_size += self.dictionary.len() + body.len();
        self.dictionary.extend_from_slice(compressed);
        Ok(())
    }

    pub fn finish<V: Value>(self, bounds: &Bounds<V>) -> Result<Chunk> {
        let mut offsets = OffsetIndexBuilder::new();
        let mut size = self.dictionary.len();
        for page in &self.pages {
            offsets.append_row_count(page.rows as i64);
            offsets.append_offset_and_size(size as i64, page.size as i32);
            size += page.size;
        }
        let has_dictionary = !self.dictionary.is_empty();
        let counts = self.page_counts();
        let encodings = counts.iter().map(|pages| pages.encoding).chain([Encoding::RLE]).collect();
        let metadata = ColumnChunkMetaData::builder(self.leaf.clone())
            .set_compression(self.compression)
            .set_encodings(encodings)
            .set_page_encoding_stats(counts)
            .set_num_values(self.pages.iter().map(|page| page.rows as i64).sum())
            .set_total_compressed_size(size as i64)
            .set_total_uncompressed_size(self.uncompressed_size as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(self.dictionary.len() as i64)
            .set_statistics(bounds.statistics(self.is_text()));
        let column_index = if bounds.has_nan() { None } else { Some(self.index.build()?) };
        let parts = [self.dictionary, self.data].into_iter().filter(|part| !part.is_empty());
        Ok(Chunk {
            parts: parts.map(Bytes::from).collect(),
            origin: 0,
            metadata: metadata.build()?,
            column_index,
            offset_index: Some(offsets.build()),
        })
    }

    /// How many pages there are of each kind and encoding.
    fn page_counts(&self) -> Vec<PageEncodingStats> {
        let with =
            |encoding| self.pages.iter().filter(|page| page.encoding == encoding).count() as i32;
        let counts = [
            (PageType::DICTIONARY_PAGE, Encoding::PLAIN, i32::from(!self.dictionary.is_empty())),
            (PageType::DATA_PAGE, Encoding::RLE_DICTIONARY, with(Encoding::RLE_DICTIONARY)),
            (PageType::DATA_PAGE, Encoding::PLAIN, with(Encoding::PLAIN)),
        ];
        let stats = |(page_type, encoding, count)| PageEncodingStats { page_type, encoding, count };
        counts.into_iter().map(stats).filter(|stats| stats.count > 0).collect()
    }

    fn is_text(&self) -> bool {
        self.leaf.converted_type() == ConvertedType::UTF8
    }
}

/// A `PageHeader` in Thrift's compact protocol: three numbers, then a struct of more numbers.
fn write_header(
    page: PageType,
    size: usize,
    compressed_size: usize,
    fields: &[usize],
    out: &mut Vec<u8>,
) -> Result<()> {
    const NEXT_FIELD_IS_I32: u8 = 0x15;
    const FIELD_5_IS_STRUCT: u8 = 0x2c;
    const FIELD_7_IS_STRUCT: u8 = 0x4c;
    if i32::try_from(size.max(compressed_size)).is_err() {
        return Err(ParquetError::General("a value is too large for a page of 2 GiB".into()));
    }
    let write_numbers = |numbers: &[usize], out: &mut Vec<u8>| {
        for &number in numbers {
            out.push(NEXT_FIELD_IS_I32);
            write_varint((number as u64) << 1, out);
        }
    };
    write_numbers(&[page as usize, size, compressed_size], out);
    out.push(if page == PageType::DATA_PAGE { FIELD_5_IS_STRUCT } else { FIELD_7_IS_STRUCT });
    write_numbers(fields, out);
    out.extend_from_slice(&[0, 0]);
    Ok(())
}
