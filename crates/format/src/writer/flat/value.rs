//! The five kinds of value that the flat encoder stores.

use std::hash::{Hash, Hasher};

use arrow::datatypes::ToByteSlice;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// Longer bounds are cut, so that a footer stays small whatever the values.
const MAX_BOUND_BYTES: usize = 64;

pub(super) trait Value: Copy + PartialOrd {
    /// What tells values apart in a dictionary.
    type Key: Copy + Hash + Eq;

    fn key(self) -> Self::Key;

    /// A cheap hash, which tells apart most values of a column that has few.
    fn slot(key: &Self::Key) -> usize;

    fn plain_size(self) -> usize {
        size_of::<Self>()
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>);

    /// The least and the greatest value; meaningless if there is a NaN.
    fn range(values: &[Self]) -> Option<(Self, Self)> {
        extremes(values)
    }

    /// `None` for a type that has no NaN.
    fn count_nans(_: &[Self]) -> Option<u64> {
        None
    }

    fn statistics(
        range: Option<(Self, Self)>,
        nulls: u64,
        nans: Option<u64>,
        is_text: bool,
    ) -> Statistics;
}

/// Twelve bits of Fibonacci hashing, which spreads any evenly spaced numbers evenly.
fn spread(bits: u64) -> usize {
    (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52) as usize
}

fn extremes<V: Copy + PartialOrd>(values: &[V]) -> Option<(V, V)> {
    let first = *values.first()?;
    Some(values.iter().fold((first, first), |(min, max), &value| {
        (if value < min { value } else { min }, if value > max { value } else { max })
    }))
}

macro_rules! number {
    ($type:ty, $bits:ty, $variant:ident $(, $is_nan:ident)?) => {
        impl Value for $type {
            type Key = $bits;

            fn key(self) -> Self::Key {
                <$bits>::from_ne_bytes(self.to_ne_bytes())
            }

            fn slot(key: &Self::Key) -> usize {
                spread(u64::from(*key))
            }

            fn write_plain(values: &[Self], out: &mut Vec<u8>) {
                if cfg!(target_endian = "little") {
                    out.extend_from_slice(values.to_byte_slice());
                } else {
                    out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
                }
            }

            $(fn count_nans(values: &[Self]) -> Option<u64> {
                Some(values.iter().filter(|value| value.$is_nan()).count() as u64)
            }

            /// A bound of zero gets a sign that occurs in `values`, since Spark answers `min` from it.
            fn range(values: &[Self]) -> Option<(Self, Self)> {
                let zero = |outer: Self| {
                    let is_there = values.iter().any(|value| value.to_bits() == outer.to_bits());
                    if is_there { outer } else { -outer }
                };
                let (min, max) = extremes(values)?;
                Some((if min == 0.0 { zero(-0.0) } else { min }, if max == 0.0 { zero(0.0) } else { max }))
            })?

            fn statistics(range: Option<(Self, Self)>, nulls: u64, nans: Option<u64>, _: bool) -> Statistics {
                let (min, max) = range.unzip();
                let values = ValueStatistics::new(min, max, None, Some(nulls), false);
                Statistics::$variant(values.with_nan_count(nans).with_backwards_compatible_min_max(true))
            }
        }
    };
}

number!(i32, u32, Int32);
number!(i64, u64, Int64);
number!(f32, u32, Float, is_nan);
number!(f64, u64, Double, is_nan);

/// Bytes as a dictionary's key. Short ones, the usual kind, are told apart without a call.
#[derive(Clone, Copy, Eq)]
pub(super) struct BytesKey<'a> {
    bytes: &'a [u8],
    /// The first and the last four bytes. With the length, they tell all of a value up to eight.
    ends: u64,
}

impl PartialEq for BytesKey<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.ends, self.bytes.len()) == (other.ends, other.bytes.len())
            && (self.bytes.len() <= 8 || self.bytes == other.bytes)
    }
}

impl Hash for BytesKey<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        if self.bytes.len() <= 8 { hasher.write_u64(self.ends) } else { hasher.write(self.bytes) }
    }
}

impl<'a> Value for &'a [u8] {
    type Key = BytesKey<'a>;

    fn key(self) -> Self::Key {
        let ends = match (self.first_chunk().zip(self.last_chunk()), self.len()) {
            (Some((first, last)), _) => {
                u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
            }
            (None, 0) => 0,
            (None, length) => {
                u32::from_le_bytes([self[0], self[length / 2], self[length - 1], 0]).into()
            }
        };
        BytesKey { bytes: self, ends }
    }

    fn slot(key: &Self::Key) -> usize {
        spread(key.ends ^ key.bytes.len() as u64)
    }

    fn plain_size(self) -> usize {
        4 + self.len()
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + values.iter().map(|value| value.plain_size()).sum::<usize>(), 0);
        let mut room = &mut out[start..];
        for value in values {
            let own;
            (own, room) = room.split_at_mut(value.plain_size());
            own[..4].copy_from_slice(&(value.len() as u32).to_le_bytes());
            copy_short(value, &mut own[4..]);
        }
    }

    fn range(values: &[Self]) -> Option<(Self, Self)> {
        let (mut min, mut max) = (*values.first()?, *values.first()?);
        let (mut low, mut high) = (prefix(min), prefix(max));
        for &value in values {
            // Most values are decided by their first eight bytes, without a call to compare them.
            let start = prefix(value);
            if start <= low && value < min {
                (min, low) = (value, start);
            }
            if start >= high && value > max {
                (max, high) = (value, start);
            }
        }
        Some((min, max))
    }

    fn statistics(
        range: Option<(Self, Self)>,
        nulls: u64,
        _: Option<u64>,
        is_text: bool,
    ) -> Statistics {
        let min = range.map(|(min, _)| ByteArray::from(cut(min, is_text).to_vec()));
        let max = range.map(|(_, max)| ByteArray::from(cut_upwards(max, is_text)));
        let min_is_exact = range.is_some_and(|(min, _)| min.len() <= MAX_BOUND_BYTES);
        let max_is_exact = range.is_some_and(|(_, max)| max.len() <= MAX_BOUND_BYTES);
        let values = ValueStatistics::new(min, max, None, Some(nulls), false);
        Statistics::ByteArray(
            values.with_min_is_exact(min_is_exact).with_max_is_exact(max_is_exact),
        )
    }
}

/// Copies a value of the usual lengths as two halves that overlap, which takes no call.
#[inline(always)]
fn copy_short(value: &[u8], to: &mut [u8]) {
    const HALF: usize = 16;
    if !(HALF..=2 * HALF).contains(&value.len()) {
        return to.copy_from_slice(value);
    }
    let last = value.len() - HALF;
    to[..HALF].copy_from_slice(&value[..HALF]);
    to[last..last + HALF].copy_from_slice(&value[last..]);
}

/// The first eight bytes as a number that sorts as they do.
fn prefix(value: &[u8]) -> u64 {
    match value.first_chunk() {
        Some(start) => u64::from_be_bytes(*start),
        None => value
            .iter()
            .zip((0..8).rev())
            .fold(0, |word, (&byte, place)| word | u64::from(byte) << (8 * place)),
    }
}

/// A prefix, which is a lower bound. Text is cut between characters.
fn cut(value: &[u8], is_text: bool) -> &[u8] {
    let mut end = value.len().min(MAX_BOUND_BYTES);
    while is_text && value.get(end).is_some_and(|byte| byte & 0xc0 == 0x80) {
        end -= 1;
    }
    &value[..end]
}

/// A short upper bound: a prefix with its last character raised. The whole value if there is none.
fn cut_upwards(value: &[u8], is_text: bool) -> Vec<u8> {
    if value.len() <= MAX_BOUND_BYTES {
        return value.to_vec();
    }
    let start = cut(value, is_text);
    let raised = match str::from_utf8(start) {
        Ok(text) if is_text => text.char_indices().rev().find_map(|(at, character)| {
            let next = (character..=char::MAX).nth(1)?;
            Some(format!("{}{next}", &text[..at]).into_bytes())
        }),
        _ => start
            .iter()
            .rposition(|&byte| byte < u8::MAX)
            .map(|at| [&start[..at], &[start[at] + 1]].concat()),
    };
    raised.unwrap_or_else(|| value.to_vec())
}
