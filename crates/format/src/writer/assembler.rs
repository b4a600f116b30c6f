//! Lines encoded row groups up as one file, and writes its footer.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use deltaic_protocol::Result;
use parquet::errors::ParquetError;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaDataBuilder, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;

use super::Encoder;
use super::chunk::{Chunk, RowGroup, encoding_failed};

const MAGIC: &[u8] = b"PAR1";

/// Java readers ignore string statistics unless this parses as `name version X (build Y)`.
const CREATED_BY: &str = concat!("deltaic version ", env!("CARGO_PKG_VERSION"), " (build rust)");

/// Spark 3 refuses dates before 1582, and times before 1900, unless the footer names a release of it
/// that uses the proleptic Gregorian calendar, as we do. It knows no other way to say so.
const CALENDAR: (&str, &str) = ("org.apache.spark.version", "3.1.0");

/// A Parquet file in the making. It holds the footer's contents, never the data.
pub struct Assembler {
    encoder: Encoder,
    size: u64,
    groups: Vec<RowGroupMetaData>,
    indexes: Vec<(Option<ColumnIndexMetaData>, Option<OffsetIndexMetaData>)>,
}

impl Assembler {
    /// An empty file for the row groups of `encoder`.
    pub fn new(encoder: &Encoder) -> Self {
        Self { encoder: encoder.clone(), size: 0, groups: Vec::new(), indexes: Vec::new() }
    }

    /// The bytes handed out so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds a row group and returns the next parts of the file.
    pub fn append(&mut self, group: RowGroup) -> Result<Vec<Bytes>> {
        self.place(group).map_err(encoding_failed)
    }

    /// Returns the last part of the file: page indexes and footer.
    pub fn finish(self) -> Result<Bytes> {
        self.footer().map_err(encoding_failed)
    }

    fn place(&mut self, group: RowGroup) -> Result<Vec<Bytes>, ParquetError> {
        let mut parts = Vec::with_capacity(group.chunks.len() + 1);
        if self.size == 0 {
            parts.push(Bytes::from_static(MAGIC));
            self.size = MAGIC.len() as u64;
        }
        let start = self.size as i64;
        let mut columns = Vec::with_capacity(group.chunks.len());
        for Chunk { parts: pages, origin, metadata, column_index, mut offset_index } in group.chunks
        {
            let shift = self.size as i64 - origin;
            for page in offset_index.iter_mut().flat_map(|index| &mut index.page_locations) {
                page.offset += shift;
            }
            let data = metadata.data_page_offset() + shift;
            let dictionary = metadata.dictionary_page_offset().map(|offset| offset + shift);
            let moved = metadata
                .into_builder()
                .set_data_page_offset(data)
                .set_dictionary_page_offset(dictionary);
            columns.push(moved.build()?);
            self.indexes.push((column_index, offset_index));
            self.size += pages.iter().map(|part| part.len() as u64).sum::<u64>();
            parts.extend(pages);
        }
        let metadata = RowGroupMetaData::builder(self.encoder.schema().clone())
            .set_num_rows(group.rows as i64)
            .set_total_byte_size(columns.iter().map(|column| column.uncompressed_size()).sum())
            .set_column_metadata(columns)
            .set_file_offset(start);
        self.groups.push(metadata.build()?);
        Ok(parts)
    }

    fn footer(self) -> Result<Bytes, ParquetError> {
        let schema = self.encoder.schema().clone();
        let leaves = schema.num_columns();
        let rows = self.groups.iter().map(RowGroupMetaData::num_rows).sum();
        let version = if self.encoder.options().page_v2 { 2 } else { 1 };
        let keys = vec![KeyValue::new(CALENDAR.0.to_owned(), CALENDAR.1.to_owned())];
        let file =
            FileMetaData::new(version, rows, Some(CREATED_BY.into()), Some(keys), schema, None);
        let mut metadata = ParquetMetaDataBuilder::new(file);

        // With one page a chunk, an index says nothing that the chunk's statistics do not.
        let mut offsets = self.indexes.iter().map(|(_, offsets)| offsets.as_ref());
        if offsets.clone().all(|index| index.is_some())
            && offsets.any(|index| index.is_some_and(|index| index.page_locations.len() > 1))
        {
            let mut pages = PageIndexBuilder::try_new(self.groups.len(), leaves)?;
            for (at, (bounds, offsets)) in self.indexes.into_iter().enumerate() {
                if let Some(bounds) = bounds {
                    pages.try_put_column_index(bounds, at / leaves, at % leaves)?;
                }
                if let Some(offsets) = offsets {
                    pages.try_put_offset_index(offsets, at / leaves, at % leaves)?;
                }
            }
            metadata = metadata.set_page_index(Some(Arc::new(pages.build())));
        }
        let metadata = metadata.set_row_groups(self.groups).build();

        let mut tail = Tail { skip: self.size, bytes: Vec::new() };
        if self.size == 0 {
            tail.bytes.extend_from_slice(MAGIC);
        }
        let mut sink = TrackedWrite::new(&mut tail);
        advance(&mut sink, self.size)?;
        ParquetMetaDataWriter::new_with_tracked(sink, &metadata).finish()?;
        declare_classic_order(&mut tail.bytes, leaves)?;
        Ok(tail.bytes.into())
    }
}

/// Keeps what is written after the first `skip` bytes.
struct Tail {
    skip: u64,
    bytes: Vec<u8>,
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skipped = self.skip.min(bytes.len() as u64);
        self.skip -= skipped;
        self.bytes.extend_from_slice(&bytes[skipped as usize..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The footer's writer takes offsets from its sink's count, which only writing can move.
fn advance(sink: &mut impl Write, mut bytes: u64) -> io::Result<()> {
    static FILLER: [u8; 16 << 10] = [0; 16 << 10];
    while bytes > 0 {
        let step = bytes.min(FILLER.len() as u64);
        sink.write_all(&FILLER[..step as usize])?;
        bytes -= step;
    }
    Ok(())
}

/// Replaces the IEEE 754 total order, which `parquet` gives every float column and Polars 1.35
/// cannot parse, with the type-defined order.
///
/// The orders are the footer's last field: three Thrift bytes a leaf, of which the first names the
/// order. After them come the struct's end, the footer's length and the magic.
fn declare_classic_order(footer: &mut [u8], leaves: usize) -> Result<(), ParquetError> {
    const TYPE_DEFINED: u8 = 0x1c;
    const TOTAL_ORDER: u8 = 0x2c;
    let end = footer.len() - (1 + 4 + MAGIC.len());
    for order in footer[end - 3 * leaves..end].chunks_exact_mut(3) {
        if !matches!(order, [TYPE_DEFINED | TOTAL_ORDER, 0, 0]) {
            return Err(ParquetError::General("the footer does not end in column orders".into()));
        }
        order[0] = TYPE_DEFINED;
    }
    Ok(())
}
