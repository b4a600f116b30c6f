//! Encodes the commonest columns, top-level numbers and strings, straight from Arrow's buffers.
//!
//! The `parquet` crate's writer serves every type by way of levels and index lists, which costs
//! several times what compression does. A flat column needs neither: its validity bitmap already is
//! its definition levels. Whatever this module declines goes to that writer.

mod codec;
mod dictionary;
mod hybrid;
mod longs;
mod page;
mod value;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder, GenericByteArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    BinaryType, ByteArrayType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType, Utf8Type,
};
use parquet::basic::{Encoding, Type};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::sample::dictionary_pays;
use super::{Chunk, EncodeOptions};
use codec::Codec;
use dictionary::Dictionary;
use page::{Bounds, Pages};
use value::Value;

const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;

/// Encodes a row group's `pieces` of one column, or declines its type or the options.
pub(super) fn encode(
    leaf: ColumnDescPtr,
    pieces: &[ArrayRef],
    options: &EncodeOptions,
) -> Result<Option<Chunk>> {
    let encode: fn(Pages, &[ArrayRef]) -> Result<Chunk> = match pieces[0].data_type() {
        DataType::Int8 => |pages, pieces| numbers::<Int8Type, i32>(pages, pieces, i32::from),
        DataType::Int16 => |pages, pieces| numbers::<Int16Type, i32>(pages, pieces, i32::from),
        DataType::Int32 => as_they_are::<Int32Type>,
        DataType::Date32 => as_they_are::<Date32Type>,
        DataType::Int64 => as_they_are::<Int64Type>,
        DataType::Timestamp(TimeUnit::Microsecond, _) => as_they_are::<TimestampMicrosecondType>,
        DataType::Float32 => as_they_are::<Float32Type>,
        DataType::Float64 => as_they_are::<Float64Type>,
        // A decimal is stored as an integer only if its precision fits one, so the cast loses nothing.
        DataType::Decimal128(..) if leaf.physical_type() == Type::INT32 => {
            |pages, pieces| numbers::<Decimal128Type, i32>(pages, pieces, |value| value as i32)
        }
        DataType::Decimal128(..) if leaf.physical_type() == Type::INT64 => {
            |pages, pieces| numbers::<Decimal128Type, i64>(pages, pieces, |value| value as i64)
        }
        DataType::Utf8 => strings::<Utf8Type>,
        // Geometries have no order, and so no bounds.
        DataType::Binary if leaf.logical_type_ref().is_none() => strings::<BinaryType>,
        _ => return Ok(None),
    };
    let fits = leaf.max_def_level() > 0 || pieces.iter().all(|piece| piece.null_count() == 0);
    if options.page_v2 || !fits {
        return Ok(None);
    }
    let Some(codec) = Codec::new(options.compression)? else { return Ok(None) };
    let size = pieces.iter().map(|piece| super::weight::weight(piece, 0..piece.len())).sum();
    encode(Pages::new(leaf, codec, options.compression, size), pieces).map(Some)
}

fn as_they_are<T: ArrowPrimitiveType<Native: Value>>(
    pages: Pages,
    pieces: &[ArrayRef],
) -> Result<Chunk> {
    numbers::<T, _>(pages, pieces, |value| value)
}

fn numbers<T: ArrowPrimitiveType, V: Value>(
    pages: Pages,
    pieces: &[ArrayRef],
    stored: impl Fn(T::Native) -> V,
) -> Result<Chunk> {
    let mut writer = ChunkWriter::new(pages, pieces);
    for piece in pieces {
        let values = piece.as_primitive::<T>().values();
        let mut start = 0;
        while start < piece.len() {
            let end = piece.len().min(start + writer.free_rows());
            match writer.add_validity(piece, start, end) {
                None => writer.values.extend(values[start..end].iter().map(|value| stored(*value))),
                Some(valid) => {
                    writer.values.extend(valid.set_indices().map(|row| stored(values[start + row])))
                }
            }
            if writer.free_rows() == 0 {
                writer.end_page()?;
            }
            start = end;
        }
    }
    writer.finish()
}

fn strings<T: ByteArrayType<Offset = i32>>(pages: Pages, pieces: &[ArrayRef]) -> Result<Chunk> {
    let mut writer = ChunkWriter::new(pages, pieces);
    let mut page_bytes = 0;
    for piece in pieces {
        let array: &GenericByteArray<T> = piece.as_bytes();
        let (bytes, offsets) = (array.value_data(), array.value_offsets());
        let value = |ends: &[i32]| &bytes[ends[0] as usize..ends[1] as usize];
        let mut start = 0;
        while start < piece.len() {
            let candidates = &offsets[start..piece.len().min(start + writer.free_rows())];
            let begins_in_page =
                |offset: &i32| page_bytes + ((offset - offsets[start]) as usize) < PAGE_BYTES;
            let end = start + candidates.partition_point(begins_in_page);
            match writer.add_validity(piece, start, end) {
                None => writer.values.extend(offsets[start..=end].windows(2).map(value)),
                Some(valid) => writer
                    .values
                    .extend(valid.set_indices().map(|row| value(&offsets[start + row..]))),
            }
            page_bytes += (offsets[end] - offsets[start]) as usize;
            if writer.free_rows() == 0 || page_bytes >= PAGE_BYTES {
                writer.end_page()?;
                page_bytes = 0;
            }
            start = end;
        }
    }
    writer.finish()
}

struct ChunkWriter<V: Value> {
    pages: Pages,
    dictionary: Option<Dictionary<V>>,
    bounds: Bounds<V>,
    /// The page being filled: its non-null values and which of its rows have one.
    values: Vec<V>,
    validity: BooleanBufferBuilder,
    body: Vec<u8>,
    numbers: Vec<u32>,
}

impl<V: Value> ChunkWriter<V> {
    fn new(pages: Pages, pieces: &[ArrayRef]) -> Self {
        let rows = pieces.iter().map(|piece| piece.len()).sum::<usize>().min(PAGE_ROWS);
        Self {
            pages,
            dictionary: dictionary_pays(pieces).then(Dictionary::new),
            bounds: Bounds::default(),
            values: Vec::with_capacity(rows),
            validity: BooleanBufferBuilder::new(rows),
            body: Vec::new(),
            numbers: Vec::new(),
        }
    }

    fn free_rows(&self) -> usize {
        PAGE_ROWS - self.validity.len()
    }

    /// Records which of these rows are null, and returns that if any may be.
    fn add_validity(
        &mut self,
        piece: &dyn Array,
        start: usize,
        end: usize,
    ) -> Option<BooleanBuffer> {
        let nulls = piece.nulls().filter(|nulls| nulls.null_count() > 0);
        let valid = nulls.map(|nulls| nulls.inner().slice(start, end - start));
        match &valid {
            Some(valid) => self.validity.append_buffer(valid),
            None => self.validity.append_n(end - start, true),
        }
        valid
    }

    fn end_page(&mut self) -> Result<()> {
        let rows = self.validity.len();
        if rows == 0 {
            return Ok(());
        }
        self.body.clear();
        if self.pages.is_optional() {
            hybrid::write_levels(self.validity.as_slice(), rows, self.values.len(), &mut self.body);
        }
        let mut bounds = Bounds { nulls: (rows - self.values.len()) as u64, ..Bounds::default() };
        let encoding = match self.dictionary.as_mut().filter(|dictionary| dictionary.has_room()) {
            Some(dictionary) => {
                bounds.range = dictionary.number_page(&self.values, &mut self.numbers);
                hybrid::write_numbers(&self.numbers, dictionary.values.len(), &mut self.body);
                Encoding::RLE_DICTIONARY
            }
            None => {
                bounds.range = V::range(&self.values);
                V::write_plain(&self.values, &mut self.body);
                Encoding::PLAIN
            }
        };
        bounds.nans = V::count_nans(&self.values);
        self.pages.add_data_page(&self.body, rows, encoding, &bounds)?;
        self.bounds.merge(&bounds);
        self.values.clear();
        self.validity.truncate(0);
        Ok(())
    }

    fn finish(mut self) -> Result<Chunk> {
        self.end_page()?;
        if let Some(dictionary) = &self.dictionary {
            self.body.clear();
            V::write_plain(&dictionary.values, &mut self.body);
            self.pages.set_dictionary_page(&self.body, dictionary.values.len())?;
        }
        self.pages.finish(&self.bounds)
    }
}
