//! Spells out short strings that come from a small dictionary, such as codes and categories.
//!
//! The decoder copies each by its length, and that call costs several times a copy of fixed size.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type};
use deltaic_protocol::Result;

const SHORT: usize = 16;

/// A larger dictionary page has too many values to prepare for every batch.
pub(super) const MAX_PAGE_BYTES: u64 = 16 << 10;

/// What the decoder is asked for.
pub(super) fn data_type() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

pub(super) fn expand(array: &DictionaryArray<Int32Type>) -> Result<ArrayRef> {
    let words = array.values().as_string::<i32>();
    if words.len() > array.len() || words.offsets().lengths().any(|length| length > SHORT) {
        return Ok(cast(array, &DataType::Utf8)?);
    }
    let pad = |word: &str| {
        let mut padded = [0; SHORT];
        padded[..word.len()].copy_from_slice(word.as_bytes());
        (padded, word.len())
    };
    let words: Vec<_> = words.iter().map(|word| pad(word.unwrap_or_default())).collect();
    let longest = words.iter().map(|(_, length)| *length).max().unwrap_or(0);

    let is_valid = |row| array.nulls().is_none_or(|nulls| nulls.is_valid(row));
    let (mut bytes, mut end) = (vec![0; array.len() * longest + SHORT], 0);
    let mut offsets = vec![0; array.len() + 1];
    for (row, (key, offset)) in array.keys().values().iter().zip(&mut offsets[1..]).enumerate() {
        if let Some((word, length)) = words.get(*key as usize).filter(|_| is_valid(row)) {
            bytes[end..end + SHORT].copy_from_slice(word);
            end += length;
        }
        *offset = end as i32;
    }
    bytes.truncate(end);
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), array.nulls().cloned())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_any_length_and_nulls_come_out_as_they_went_in() {
        for longest in [0, 1, 7, 8, 9] {
            let word = |row: usize| (row % 7 != 3).then(|| "é".repeat(row % (longest + 1)));
            let words: Vec<_> = (0..100).map(word).collect();
            let encoded: DictionaryArray<Int32Type> = words.iter().map(Option::as_deref).collect();
            assert_eq!(expand(&encoded).unwrap().as_string(), &StringArray::from(words));
        }
    }
}
