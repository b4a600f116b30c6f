//! The statistics of row groups and pages, in the types that the reader asked for.
//!
//! Whatever is doubtful is reported as unknown: a wrong bound loses rows, a missing one only time.

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, UInt64Array};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, Float64Type};
use deltaic_protocol::{Result, ResultExt};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, Type as PhysicalType};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::page_index::index_reader::decode_column_index;

use super::convert::convert_primitive;
use super::row_group::page_locations;
use super::{Leaf, ParquetFile, damaged, guarded};

/// What is known of one column in each of several row groups or pages. Null means unknown.
#[derive(Clone, Debug)]
pub struct LeafBounds {
    /// No value is smaller.
    pub min: Option<ArrayRef>,
    /// No value is larger, except a NaN.
    pub max: Option<ArrayRef>,
    /// How many rows are null.
    pub null_counts: Int64Array,
    /// How many rows there are.
    pub row_counts: Int64Array,
    /// Whether there may be a NaN that the bounds leave out.
    pub may_hide_nan: bool,
}

impl ParquetFile {
    /// The bounds of a column in each row group.
    pub fn row_group_bounds(&self, leaf: &Leaf) -> Option<LeafBounds> {
        let groups = self.metadata().row_groups();
        let field = Field::new("", leaf.stored.clone(), true);
        guarded(|| {
            let converter = self.converter(leaf, &field)?;
            // Old writers compared strings and decimals as signed bytes.
            let is_bytes = matches!(
                self.physical_type(leaf),
                PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY
            );
            let is_doubtful = is_bytes || leaf.stored.is_unsigned_integer();
            let is_unusable = |group: &RowGroupMetaData| {
                let stats = group.column(leaf.index).statistics();
                Some(is_doubtful && stats.is_none_or(|stats| stats.is_min_max_deprecated()))
            };
            let doubtful: BooleanArray = groups.iter().map(is_unusable).collect();
            let bound = |stored: parquet::errors::Result<ArrayRef>| {
                self.wanted_bound(leaf, nullif(&stored.ok()?, &doubtful).ok()?)
            };
            Ok(LeafBounds {
                min: bound(converter.row_group_mins(groups)),
                max: bound(converter.row_group_maxes(groups)),
                null_counts: signed(converter.row_group_null_counts(groups).map_err(damaged)?),
                row_counts: groups.iter().map(|group| group.num_rows()).collect(),
                may_hide_nan: may_hide_nan(leaf, converter.row_group_nan_counts(groups).ok()),
            })
        })
        .ok()
    }

    /// The bounds of each of `leaves` in each page of a row group, where the file has a page index.
    pub async fn page_bounds(
        &self,
        row_group: usize,
        leaves: &[Leaf],
    ) -> Result<Vec<Option<LeafBounds>>> {
        let group = self.metadata().row_group(row_group);
        let places = leaves.iter().flat_map(|leaf| {
            let chunk = group.column(leaf.index);
            match (chunk.column_index_range(), chunk.offset_index_range()) {
                (Some(bounds), Some(offsets)) => [bounds, offsets],
                _ => [0..0, 0..0],
            }
        });
        let encoded = self.get_ranges(&places.collect::<Vec<_>>()).await?;
        let decode = |(leaf, pair): (&Leaf, &[bytes::Bytes])| match pair {
            [bounds, offsets] if !bounds.is_empty() => {
                guarded(|| self.decode_page_bounds(leaf, bounds, offsets, group.num_rows()))
                    .map(Some)
            }
            _ => Ok(None),
        };
        leaves.iter().zip(encoded.chunks(2)).map(decode).collect::<Result<_>>().context(|| self)
    }

    fn decode_page_bounds(
        &self,
        leaf: &Leaf,
        bounds: &[u8],
        offsets: &[u8],
        rows: i64,
    ) -> Result<LeafBounds> {
        let bounds = decode_column_index(bounds, self.physical_type(leaf)).map_err(damaged)?;
        let offsets = page_locations(offsets, rows)?;
        let starts = offsets.page_locations().iter().map(|page| page.first_row_index);
        let ends = starts.clone().skip(1).chain([rows]);
        let row_counts: Int64Array = ends.zip(starts).map(|(end, start)| end - start).collect();
        if bounds.num_pages() != row_counts.len() as u64 {
            return Err(damaged("the two parts of a page index count different pages"));
        }
        let mut index = PageIndexBuilder::new(1, leaf.index + 1);
        index.try_put_column_index(bounds, 0, leaf.index).map_err(damaged)?;
        index.try_put_offset_index(offsets, 0, leaf.index).map_err(damaged)?;
        let index = index.build();
        let field = Field::new("", leaf.stored.clone(), true);
        let converter = self.converter(leaf, &field)?;
        let bound =
            |stored: parquet::errors::Result<ArrayRef>| self.wanted_bound(leaf, stored.ok()?);
        let null_counts = converter.data_page_null_counts(&index, &[0]).map_err(damaged)?;
        Ok(LeafBounds {
            min: bound(converter.data_page_mins(&index, &[0])),
            max: bound(converter.data_page_maxes(&index, &[0])),
            null_counts: signed(null_counts),
            row_counts,
            may_hide_nan: may_hide_nan(leaf, converter.data_page_nan_counts(&index, &[0]).ok()),
        })
    }

    fn converter<'a>(&'a self, leaf: &Leaf, field: &'a Field) -> Result<StatisticsConverter<'a>> {
        let schema = self.metadata().file_metadata().schema_descr();
        let converter = StatisticsConverter::from_column_index(leaf.index, field, schema);
        Ok(converter.map_err(damaged)?.with_missing_null_counts_as_zero(false))
    }

    fn physical_type(&self, leaf: &Leaf) -> PhysicalType {
        self.metadata().file_metadata().schema_descr().column(leaf.index).physical_type()
    }

    fn wanted_bound(&self, leaf: &Leaf, stored: ArrayRef) -> Option<ArrayRef> {
        let order = self.metadata().file_metadata().column_order(leaf.index);
        if order == ColumnOrder::UNKNOWN || self.physical_type(leaf) == PhysicalType::INT96 {
            return None;
        }
        // Outside UTC, rebasing swaps the order of some instants around the start of 1900.
        let is_instant = matches!(leaf.stored, DataType::Timestamp(..));
        if is_instant && leaf.hybrid_calendar.is_some_and(|zone| !zone.is_utc()) {
            return None;
        }
        let bound = convert_primitive(&stored, &leaf.wanted, leaf.hybrid_calendar).ok()?;
        if !leaf.wanted.is_floating() {
            return Some(bound);
        }
        // Old writers let a NaN into a bound, which then says nothing of the other values.
        let doubles = cast(&bound, &DataType::Float64).ok()?;
        let is_nan = BooleanArray::from_unary(doubles.as_primitive::<Float64Type>(), f64::is_nan);
        nullif(&bound, &is_nan).ok()
    }
}

fn may_hide_nan(leaf: &Leaf, nan_counts: Option<UInt64Array>) -> bool {
    leaf.stored.is_floating()
        && !nan_counts.is_some_and(|counts| counts.iter().all(|n| n == Some(0)))
}

fn signed(counts: UInt64Array) -> Int64Array {
    counts.unary_opt(|count| i64::try_from(count).ok())
}
