//! A row's place on a space-filling curve, along which rows with like values lie close together.
//!
//! Each column counts by its value's rank in a sample, so that skew and units make no difference.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::nullif;
use arrow::row::{RowConverter, Rows, SortField};
use deltaic_protocol::{ColumnPath, Result, err};
use serde::{Deserialize, Serialize};

/// A key has 64 bits, and this leaves four to each column.
pub(super) const MAX_ORDER_COLUMNS: usize = 16;

/// A sample has between this many values and twice as many.
const SAMPLE_SIZE: usize = 16 << 10;

/// Strings are ranked by about this many bytes, which is more than statistics keep.
const MAX_VALUE_BYTES: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Curve {
    ZOrder,
    Hilbert,
}

/// An even sample of each ordering column, as bytes that sort like the values.
pub(super) struct Sample {
    columns: Vec<(ColumnPath, Vec<Box<[u8]>>)>,
    /// One row in `2^thinning` is in the sample.
    thinning: u32,
    /// For each sampled row, the most thinning that it survives.
    levels: Vec<u32>,
    rows_seen: u64,
}

impl Sample {
    pub fn new(columns: &[ColumnPath]) -> Self {
        let columns = columns.iter().map(|path| (path.clone(), Vec::new())).collect();
        Self { columns, thinning: 0, levels: Vec::new(), rows_seen: 0 }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        // A hash of the row's number, since a stride could fall in step with the data.
        let level = |row: usize| {
            (self.rows_seen + row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).leading_zeros()
        };
        let chosen: Vec<_> =
            (0..batch.num_rows()).filter(|&row| level(row) >= self.thinning).collect();
        self.levels.extend(chosen.iter().map(|&row| level(row)));
        self.rows_seen += batch.num_rows() as u64;
        for (path, values) in &mut self.columns {
            let rows = sortable(batch, path)?;
            values.extend(chosen.iter().map(|&row| Box::from(value(&rows, row))));
        }
        while self.levels.len() > 2 * SAMPLE_SIZE {
            self.thinning += 1;
            for (_, values) in &mut self.columns {
                let mut levels = self.levels.iter();
                values.retain(|_| levels.next().is_some_and(|level| *level >= self.thinning));
            }
            self.levels.retain(|level| *level >= self.thinning);
        }
        Ok(())
    }

    pub fn into_ranking(mut self, curve: Curve) -> Ranking {
        self.columns.iter_mut().for_each(|(_, values)| values.sort_unstable());
        Ranking { curve, columns: self.columns }
    }
}

/// Gives rows their keys on a curve.
pub(super) struct Ranking {
    curve: Curve,
    columns: Vec<(ColumnPath, Vec<Box<[u8]>>)>,
}

impl Ranking {
    pub fn keys(&self, batch: &RecordBatch) -> Result<Vec<u64>> {
        let dimensions = self.columns.len();
        let bits = (64 / dimensions as u32).min(16);
        let mut points = vec![0u32; batch.num_rows() * dimensions];
        for (dimension, (path, sample)) in self.columns.iter().enumerate() {
            let rows = sortable(batch, path)?;
            for (row, point) in points.chunks_exact_mut(dimensions).enumerate() {
                let value = value(&rows, row);
                let rank = sample.partition_point(|sampled| **sampled < *value) as u64;
                let size = sample.len().max(1) as u64;
                point[dimension] = ((rank.min(size - 1) << bits) / size) as u32;
            }
        }
        Ok(points.chunks_exact_mut(dimensions).map(|point| self.curve.key(point, bits)).collect())
    }
}

impl Curve {
    /// Spark's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ZOrder => "zorder",
            Self::Hilbert => "hilbert",
        }
    }

    fn key(self, point: &mut [u32], bits: u32) -> u64 {
        if self == Self::Hilbert && point.len() > 1 {
            hilbert_transpose(point, bits);
        }
        let digits = (0..bits).rev().flat_map(|bit| point.iter().map(move |axis| axis >> bit & 1));
        digits.fold(0, |key, digit| key << 1 | u64::from(digit))
    }
}

/// Turns a point into the one whose interleaved bits are its Hilbert index (Skilling, 2004).
fn hilbert_transpose(point: &mut [u32], bits: u32) {
    let high_bits = || (1..bits).rev().map(|bit| 1u32 << bit);
    for bit in high_bits() {
        for axis in 0..point.len() {
            if point[axis] & bit != 0 {
                point[0] ^= bit - 1;
            } else {
                let differing = (point[0] ^ point[axis]) & (bit - 1);
                point[0] ^= differing;
                point[axis] ^= differing;
            }
        }
    }
    for axis in 1..point.len() {
        point[axis] ^= point[axis - 1];
    }
    let last = point[point.len() - 1];
    let gray = high_bits().filter(|bit| last & bit != 0).fold(0, |gray, bit| gray ^ (bit - 1));
    point.iter_mut().for_each(|axis| *axis ^= gray);
}

fn value(rows: &Rows, row: usize) -> &[u8] {
    let bytes = rows.row(row).data();
    &bytes[..bytes.len().min(MAX_VALUE_BYTES)]
}

fn sortable(batch: &RecordBatch, path: &ColumnPath) -> Result<Rows> {
    let missing = || err!(Internal, "the rows to order lack the column {path}");
    let (first, rest) = path.parts().split_first().ok_or_else(missing)?;
    let mut column: ArrayRef = batch.column_by_name(first).ok_or_else(missing)?.clone();
    for name in rest {
        let child = column
            .as_struct_opt()
            .and_then(|parent| parent.column_by_name(name))
            .ok_or_else(missing)?;
        column = match column.nulls() {
            Some(nulls) => nullif(child, &BooleanArray::new(!nulls.inner(), None))?,
            None => child.clone(),
        };
    }
    Ok(RowConverter::new(vec![SortField::new(column.data_type().clone())])?
        .convert_columns(&[column])?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn z_order_interleaves_bits() {
        assert_eq!(Curve::ZOrder.key(&mut [0b101, 0b011], 3), 0b10_01_11);
    }

    #[test]
    fn the_hilbert_curve_visits_every_cell_and_never_jumps() {
        for dimensions in 1..=4 {
            let cell = |number: u32| {
                (0..dimensions).map(|axis| number >> (3 * axis) & 7).collect::<Vec<_>>()
            };
            let mut path: Vec<_> = (0..8u32.pow(dimensions))
                .map(|n| (Curve::Hilbert.key(&mut cell(n), 3), cell(n)))
                .collect();
            path.sort();
            for pair in path.windows(2) {
                let distance: u32 =
                    pair[0].1.iter().zip(&pair[1].1).map(|(a, b)| a.abs_diff(*b)).sum();
                assert_eq!((pair[1].0 - pair[0].0, distance), (1, 1));
            }
        }
    }
}
