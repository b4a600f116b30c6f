//! Decodes the commonest columns, top-level numbers and strings, straight into Arrow's buffers.
//!
//! The `parquet` crate's reader spells out every row, and then drops those that were not selected.
//! Here a row that is not selected costs only its key. Whatever this module declines goes to that
//! reader, which also finds and decompresses the pages.

mod hybrid;
mod page;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use deltaic_protocol::Result;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use self::page::DataPage;
use self::values::{Numbers, Strings, Values, Views};
use super::chunk_facts::has_only_dictionary_pages;
use super::chunks::Chunks;
use super::damaged;

/// Decodes one column chunk, from its first row on.
pub(super) struct FlatColumn {
    pages: SerializedPageReader<Chunks>,
    is_optional: bool,
    data_type: DataType,
    values: Box<dyn Values>,
    page: Option<DataPage>,
    /// The row of the row group that comes next.
    next_row: usize,
}

impl FlatColumn {
    /// A decoder of `chunk` as `data_type`, or `None` if the crate's reader must do it.
    pub fn new(
        chunks: &Chunks,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        locations: Option<Vec<PageLocation>>,
        data_type: &DataType,
    ) -> Result<Option<Self>> {
        if !has_classic_encodings(chunk) {
            return Ok(None);
        }
        let Some(values) = values_for(chunk, data_type) else { return Ok(None) };
        let pages = SerializedPageReader::new(Arc::new(chunks.clone()), chunk, rows, locations);
        Ok(Some(Self {
            pages: pages.map_err(damaged)?,
            is_optional: chunk.column_descr().max_def_level() > 0,
            data_type: data_type.clone(),
            values,
            page: None,
            next_row: 0,
        }))
    }

    /// The `count` rows before `end` that are `selected` and have not been given yet.
    pub fn read(
        &mut self,
        end: usize,
        selected: Option<&BooleanBuffer>,
        count: usize,
    ) -> Result<ArrayRef> {
        self.values.reserve(count);
        let mut nulls = NullBufferBuilder::new(count);
        while self.next_row < end {
            let Some(page) = self.page.as_mut().filter(|page| page.rows_left > 0) else {
                self.turn_page(selected)?;
                continue;
            };
            let rows = page.rows_left.min(end - self.next_row);
            let selected = selected.map(|selected| selected.slice(self.next_row, rows));
            page.read(rows, selected, self.values.as_mut(), &mut nulls)?;
            self.next_row += rows;
        }
        self.values.finish(&self.data_type, nulls.finish())
    }

    /// Takes in the next page, or passes over it if none of its rows is selected.
    fn turn_page(&mut self, selected: Option<&BooleanBuffer>) -> Result<()> {
        self.page = None;
        if let Some(selected) = selected
            && let Some(next) = self.pages.peek_next_page().map_err(damaged)?
            && !next.is_dict
            && let Some(rows) = next.num_rows.or(next.num_levels)
            && rows <= selected.len() - self.next_row
            && selected.slice(self.next_row, rows).count_set_bits() == 0
        {
            self.next_row += rows;
            return self.pages.skip_next_page().map_err(damaged);
        }
        match self.pages.get_next_page().map_err(damaged)? {
            Some(Page::DictionaryPage { buf, num_values, .. }) => {
                self.values.set_dictionary(&buf, num_values as usize)?;
            }
            Some(page) => self.page = Some(DataPage::new(page, self.is_optional)?),
            None => return Err(damaged("a column has other rows than the footer says")),
        }
        Ok(())
    }
}

fn values_for(chunk: &ColumnChunkMetaData, data_type: &DataType) -> Option<Box<dyn Values>> {
    use DataType::{
        Binary, Date32, Decimal128, Float32, Float64, Int32, Int64, Timestamp, Utf8, Utf8View,
    };
    // Only the width of a number matters, so floats pass as integers.
    Some(match (chunk.column_type(), data_type) {
        (Type::INT32, Int32 | Date32) | (Type::FLOAT, Float32) => {
            Numbers::boxed(i32::from_le_bytes)
        }
        (Type::INT64, Int64 | Timestamp(..)) | (Type::DOUBLE, Float64) => {
            Numbers::boxed(i64::from_le_bytes)
        }
        (Type::INT32, Decimal128(..)) => {
            Numbers::boxed(|bytes| i128::from(i32::from_le_bytes(bytes)))
        }
        (Type::INT64, Decimal128(..)) => {
            Numbers::boxed(|bytes| i128::from(i64::from_le_bytes(bytes)))
        }
        (Type::BYTE_ARRAY, Utf8 | Binary) => Box::<Strings>::default(),
        // The crate's views of other pages copy nothing either.
        (Type::BYTE_ARRAY, Utf8View) if has_only_dictionary_pages(chunk) => Box::<Views>::default(),
        _ => return None,
    })
}

/// Writers also list the long obsolete `BIT_PACKED`, for the levels that a flat column lacks.
#[expect(deprecated)]
fn has_classic_encodings(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::{BIT_PACKED, PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
    let has = |wanted| chunk.encodings().any(|encoding| encoding == wanted);
    let is_classic =
        |encoding| matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED);
    chunk.encodings().all(is_classic)
        && [PLAIN, PLAIN_DICTIONARY, RLE_DICTIONARY].into_iter().any(has)
        && (has(RLE) || !has(BIT_PACKED))
}
