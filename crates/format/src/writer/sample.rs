//! Decides from a sample whether a dictionary pays for a column chunk.
//!
//! Building a dictionary of mostly distinct values and then abandoning it is the largest avoidable
//! cost of writing Parquet, and leaves the file larger too.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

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
        DataType::Struct(_) => array.as_struct().columns().iter().for_each(|c| leaves(c, found)),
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
    let Some(parts) = parts.iter().map(Values::new).collect::<Option<Vec<_>>>() else {
        return true;
    };
    let size = (4 * total.isqrt()).min(total);
    let stride = total / size;
    let mut seen = HashSet::with_capacity_and_hasher(size, foldhash::fast::FixedState::default());
    let (mut sampled, mut same_as_previous) = (0, 0);
    let (mut part, mut part_start) = (0, 0);
    for stratum in 0..size {
        // The jitter keeps the stride from falling in step with periodic data.
        let jitter = (stratum as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        let position = stratum * stride + (jitter.wrapping_mul(jitter) >> 33) as usize % stride;
        while position >= part_start + parts[part].array.len() {
            part_start += parts[part].array.len();
            part += 1;
        }
        let index = position - part_start;
        let Some(value) = parts[part].get(index) else { continue };
        sampled += 1;
        seen.insert(value);
        // Sorted data repeats in runs that a strided sample steps over.
        same_as_previous += usize::from(index > 0 && parts[part].get(index - 1) == Some(value));
    }
    let repeats = sampled - seen.len();
    sampled > 0
        && (repeats >= ENOUGH_REPEATS.min(sampled.div_ceil(2)) || same_as_previous * 2 > sampled)
}

/// The values of a flat array as bytes, whatever their type.
struct Values<'a> {
    array: &'a ArrayRef,
    layout: Layout<'a>,
}

enum Layout<'a> {
    Fixed { bytes: Buffer, start: usize, width: usize },
    Variable { bytes: &'a [u8], offsets: &'a [i32] },
    Views(&'a StringViewArray),
}

impl<'a> Values<'a> {
    fn new(array: &'a ArrayRef) -> Option<Self> {
        let layout = match array.data_type() {
            DataType::Utf8 => {
                let text = array.as_string::<i32>();
                Layout::Variable { bytes: text.value_data(), offsets: text.value_offsets() }
            }
            DataType::Utf8View => Layout::Views(array.as_string_view()),
            DataType::Binary => {
                let binary = array.as_binary::<i32>();
                Layout::Variable { bytes: binary.value_data(), offsets: binary.value_offsets() }
            }
            other => {
                let width = other.primitive_width()?;
                let data = array.to_data();
                Layout::Fixed { bytes: data.buffers()[0].clone(), start: data.offset(), width }
            }
        };
        Some(Self { array, layout })
    }

    fn get(&self, index: usize) -> Option<&[u8]> {
        self.array.is_valid(index).then(|| match &self.layout {
            Layout::Fixed { bytes, start, width } => &bytes[(start + index) * width..][..*width],
            Layout::Views(views) => views.value(index).as_bytes(),
            Layout::Variable { bytes, offsets } => {
                &bytes[offsets[index] as usize..offsets[index + 1] as usize]
            }
        })
    }
}
