//! Decides from a sample whether a dictionary pays for a column chunk.
//!
//! Building a dictionary of mostly distinct values and then abandoning it is the largest avoidable
//! cost of writing Parquet, and leaves the file larger too.

use std::collections::HashSet;
use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;
use foldhash::fast::FixedState;

/// With this few values the dictionary's own page costs more than it saves.
const TOO_FEW: usize = 16;

/// A sample of `4√n` values has about this many repeats when each value occurs three times.
const ENOUGH_REPEATS: usize = 16;

/// The values of each leaf column under `array`, in the order of Parquet's columns.
pub(super) fn leaves(array: &ArrayRef, found: &mut Vec<ArrayRef>) {
    let used = |values: &dyn Array, offsets: &[i32]| {
        values.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
    };
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().for_each(|it| leaves(it, found)),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            leaves(&used(list.values(), list.offsets()), found);
        }
        DataType::Map(..) => {
            leaves(&used(array.as_map().entries(), array.as_map().offsets()), found)
        }
        _ => found.push(array.clone()),
    }
}

/// Whether the values in `parts` repeat often enough for a dictionary.
pub(super) fn dictionary_pays(parts: &[ArrayRef]) -> bool {
    let total: usize = parts.iter().map(|part| part.len()).sum();
    if total < TOO_FEW {
        return false;
    }
    let Some(parts) = parts.iter().map(ValueBytes::new).collect::<Option<Vec<_>>>() else {
        return true;
    };
    // Nearly every value misses the cache. Fetching and hashing in separate passes lets the misses
    // overlap. Each value comes with the one before it.
    let sample: Vec<_> = places(&parts, total)
        .into_iter()
        .filter_map(|(part, index)| {
            Some((part.get(index)?, index.checked_sub(1).and_then(|index| part.get(index))))
        })
        .collect();
    let hasher = FixedState::default();
    let hashes: Vec<_> = sample.iter().map(|(value, _)| hasher.hash_one(value)).collect();
    let repeats = sample.len() - HashSet::<_, FixedState>::from_iter(hashes).len();
    // Sorted data repeats in runs that a strided sample steps over.
    let in_runs = || sample.iter().filter(|(value, previous)| Some(*value) == *previous).count();
    !sample.is_empty()
        && (repeats >= ENOUGH_REPEATS.min(sample.len().div_ceil(2)) || in_runs() * 2 > sample.len())
}

/// Where to sample: `4√total` evenly spread places.
fn places<'a>(parts: &'a [ValueBytes<'a>], total: usize) -> Vec<(&'a ValueBytes<'a>, usize)> {
    let size = (4 * total.isqrt()).min(total);
    let stride = total / size;
    let (mut part, mut part_start) = (0, 0);
    let place = |stratum: usize| {
        // The jitter keeps the stride from falling in step with periodic data.
        let jitter = (stratum as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        let position = stratum * stride + (jitter.wrapping_mul(jitter) >> 33) as usize % stride;
        while position >= part_start + parts[part].len {
            part_start += parts[part].len;
            part += 1;
        }
        (&parts[part], position - part_start)
    };
    (0..size).map(place).collect()
}

/// The values of a flat array as bytes, whatever their type.
struct ValueBytes<'a> {
    len: usize,
    nulls: Option<&'a NullBuffer>,
    buffers: Buffers<'a>,
}

enum Buffers<'a> {
    Fixed { bytes: Buffer, start: usize, width: usize },
    Variable { bytes: &'a [u8], offsets: &'a [i32] },
    Views(&'a StringViewArray),
}

impl<'a> ValueBytes<'a> {
    fn new(array: &'a ArrayRef) -> Option<Self> {
        let buffers = match array.data_type() {
            DataType::Utf8 => {
                let text = array.as_string::<i32>();
                Buffers::Variable { bytes: text.value_data(), offsets: text.value_offsets() }
            }
            DataType::Utf8View => Buffers::Views(array.as_string_view()),
            DataType::Binary => {
                let binary = array.as_binary::<i32>();
                Buffers::Variable { bytes: binary.value_data(), offsets: binary.value_offsets() }
            }
            other => {
                let width = other.primitive_width()?;
                let data = array.to_data();
                Buffers::Fixed { bytes: data.buffers()[0].clone(), start: data.offset(), width }
            }
        };
        Some(Self { len: array.len(), nulls: array.nulls(), buffers })
    }

    fn get(&self, index: usize) -> Option<&[u8]> {
        self.nulls.is_none_or(|nulls| nulls.is_valid(index)).then(|| match &self.buffers {
            Buffers::Fixed { bytes, start, width } => &bytes[(start + index) * width..][..*width],
            Buffers::Views(views) => views.value(index).as_bytes(),
            Buffers::Variable { bytes, offsets } => {
                &bytes[offsets[index] as usize..offsets[index + 1] as usize]
            }
        })
    }
}
