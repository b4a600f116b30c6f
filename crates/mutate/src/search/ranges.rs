//! A few ranges that cover all values of a key, for skipping the files that lie between them.

use arrow::array::{Array, ArrayRef};
use arrow::compute::sort;
use arrow::datatypes::DataType;
use arrow::row::{OwnedRow, Row, RowConverter, SortField};
use deltaic_protocol::Result;

/// Closed ranges of values. When there would be too many, the nearest neighbours are joined.
pub(crate) struct KeyRanges {
    converter: RowConverter,
    limit: usize,
    ranges: Vec<(OwnedRow, OwnedRow)>,
    pub has_null: bool,
}

impl KeyRanges {
    /// Whether statistics can be trusted to order values of this type as we do.
    pub fn supports(data_type: &DataType) -> bool {
        use DataType::{Boolean, Date32, Decimal128, Timestamp, Utf8};
        data_type.is_integer()
            || matches!(data_type, Boolean | Date32 | Decimal128(..) | Timestamp(..) | Utf8)
    }

    pub fn new(data_type: DataType, limit: usize) -> Result<Self> {
        Ok(Self {
            converter: RowConverter::new(vec![SortField::new(data_type)])?,
            limit,
            ranges: Vec::new(),
            has_null: false,
        })
    }

    pub fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let nulls = values.null_count();
        self.has_null |= nulls > 0;
        let sorted = sort(values, None)?.slice(nulls, values.len() - nulls);
        let rows = self.converter.convert_columns(&[sorted])?;
        self.include(coarsen(rows.iter().map(|row| (row, row)), self.limit));
        Ok(())
    }

    /// Adds the range between the one value of `low` and that of `high`.
    pub fn add_range(&mut self, low: ArrayRef, high: ArrayRef) -> Result<()> {
        let low = self.converter.convert_columns(&[low])?;
        let high = self.converter.convert_columns(&[high])?;
        self.include(vec![(low.row(0), high.row(0))]);
        Ok(())
    }

    fn include(&mut self, new: Vec<(Row, Row)>) {
        let mut ranges: Vec<_> =
            self.ranges.iter().map(|(low, high)| (low.row(), high.row())).chain(new).collect();
        ranges.sort();
        let ranges = coarsen(ranges.into_iter(), self.limit);
        self.ranges = ranges.iter().map(|(low, high)| (low.owned(), high.owned())).collect();
    }

    /// The lower and the upper ends, in order.
    pub fn ends(&self) -> Result<(ArrayRef, ArrayRef)> {
        let lows = self.converter.convert_rows(self.ranges.iter().map(|range| range.0.row()))?;
        let highs = self.converter.convert_rows(self.ranges.iter().map(|range| range.1.row()))?;
        Ok((lows[0].clone(), highs[0].clone()))
    }
}

/// Joins ranges, given in the order of their lower ends, across all but the widest gaps.
fn coarsen<'a>(
    sorted: impl Iterator<Item = (Row<'a>, Row<'a>)>,
    limit: usize,
) -> Vec<(Row<'a>, Row<'a>)> {
    let mut apart: Vec<(Row, Row)> = Vec::new();
    for (low, high) in sorted {
        match apart.last_mut() {
            Some(last) if low <= last.1 => last.1 = last.1.max(high),
            _ => apart.push((low, high)),
        }
    }
    if apart.len() <= limit {
        return apart;
    }
    let (first, last) = (apart[0].0.data(), apart[apart.len() - 1].1.data());
    let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
    // Encoded rows order as their values do. The eight bytes after those that all share, read as a
    // number, tell roughly how far apart two are.
    let place = |row: Row| {
        let telling = row.data().get(shared..).unwrap_or_default();
        (0..8).fold(0u64, |place, byte| {
            place << 8 | u64::from(telling.get(byte).copied().unwrap_or(0))
        })
    };
    let mut gaps: Vec<_> =
        (1..apart.len()).map(|at| (place(apart[at].0) - place(apart[at - 1].1), at)).collect();
    gaps.select_nth_unstable_by(limit - 1, |a, b| b.cmp(a));
    let mut cuts: Vec<_> =
        gaps[..limit - 1].iter().map(|gap| gap.1).chain([0, apart.len()]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|cut| (apart[cut[0]].0, apart[cut[1] - 1].1)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{AsArray, Int64Array, StringArray};
    use arrow::datatypes::Int64Type;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_widest_gaps_stay_open() {
        let mut ranges = KeyRanges::new(DataType::Int64, 3).unwrap();
        let values = Int64Array::from(vec![Some(900), Some(-5), None, Some(3), Some(1)]);
        ranges.add(&(Arc::new(values) as _)).unwrap();
        ranges.add(&(Arc::new(Int64Array::from(vec![905, 5000, 3])) as _)).unwrap();
        let (lows, highs) = ranges.ends().unwrap();
        assert_eq!(lows.as_primitive::<Int64Type>().values(), &[-5, 900, 5000]);
        assert_eq!(highs.as_primitive::<Int64Type>().values(), &[3, 905, 5000]);
        assert!(ranges.has_null);
    }

    proptest! {
        #[test]
        fn every_value_is_covered(
            batches in prop::collection::vec(prop::collection::vec("(a{12})?[ab\u{0}é]{0,3}", 0..20), 1..4),
            limit in 1..6usize,
        ) {
            let mut ranges = KeyRanges::new(DataType::Utf8, limit).unwrap();
            for batch in &batches {
                ranges.add(&(Arc::new(StringArray::from(batch.clone())) as _)).unwrap();
            }
            let (lows, highs) = ranges.ends().unwrap();
            let (lows, highs) = (lows.as_string::<i32>(), highs.as_string::<i32>());
            prop_assert!(lows.len() <= limit);
            for value in batches.iter().flatten() {
                prop_assert!((0..lows.len()).any(|at| (lows.value(at)..=highs.value(at)).contains(&value.as_str())));
            }
        }
    }
}
