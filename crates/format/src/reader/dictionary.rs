//! Spells out strings that come from a dictionary, such as codes, names and categories.
//!
//! The decoder copies each by its length, and that call costs several times a copy of fixed size.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Int32Type};
use deltaic_protocol::{Result, bail};

use super::damaged;

/// A string of up to this many bytes is copied together with whatever follows it.
const SHORT: usize = 16;

/// A dictionary up to this size is padded for each batch, so that its last strings can be too.
const PADDED_BYTES: usize = 4 << 10;

/// What the decoder is asked for.
pub(super) fn data_type() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

pub(super) fn expand(array: &DictionaryArray<Int32Type>) -> Result<ArrayRef> {
    let words = array.values().as_string::<i32>();
    // The decoder checks the keys only against a dictionary that has something in it.
    if words.is_empty() && array.null_count() < array.len() {
        return Err(damaged("a column refers to an empty dictionary"));
    }
    let (starts, mut text) = (words.value_offsets(), Cow::from(words.value_data()));
    if text.len() <= PADDED_BYTES {
        text = [&text[..], &[0; SHORT]].concat().into();
    }
    // The key of a null may be any number.
    let place = |key: i32| match starts.get(key as u32 as usize..) {
        Some([start, end, ..]) => (*start as usize, (end - start) as usize),
        _ => (0, 0),
    };

    let keys = array.keys().values();
    let (mut offsets, mut total) = (Vec::with_capacity(keys.len() + 1), 0u64);
    let mut end_after = |length: usize| {
        total += length as u64;
        total as i32
    };
    offsets.push(0);
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => offsets.extend(keys.iter().map(|key| end_after(place(*key).1))),
        Some(nulls) => offsets.extend(
            keys.iter()
                .zip(nulls)
                .map(|(key, valid)| end_after(place(*key).1 * usize::from(valid))),
        ),
    }
    if i32::try_from(total).is_err() {
        bail!(LimitExceeded, "{} rows of a column hold more than 2 GiB of text", keys.len());
    }

    let mut bytes = vec![0; total as usize + SHORT];
    for (key, ends) in keys.iter().zip(offsets.windows(2)) {
        let (word, length) = (&text[place(*key).0..], (ends[1] - ends[0]) as usize);
        let room = &mut bytes[ends[0] as usize..];
        match (word.first_chunk::<SHORT>(), room.first_chunk_mut()) {
            (Some(word), Some(room)) if length <= SHORT => *room = *word,
            _ => room[..length].copy_from_slice(&word[..length]),
        }
    }
    bytes.truncate(total as usize);
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), array.nulls().cloned())?))
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;

    use super::*;

    #[test]
    fn strings_of_any_length_and_nulls_come_out_as_they_went_in() {
        for (longest, null_every) in [(0, 7), (1, 7), (8, 999), (9, 2), (200, 7), (200, 999)] {
            let word = |row: usize| {
                (row % null_every != null_every - 1).then(|| "é".repeat(row % (longest + 1)))
            };
            let words: Vec<_> = (0..500).rev().map(word).collect();
            let encoded: DictionaryArray<Int32Type> = words.iter().map(Option::as_deref).collect();
            assert_eq!(expand(&encoded).unwrap().as_string(), &StringArray::from(words));
        }
    }

    #[test]
    fn the_key_of_a_null_is_not_looked_up() {
        let keys =
            Int32Array::new(vec![-1, 0, 1, 0].into(), Some(vec![false, true, false, false].into()));
        let encoded = DictionaryArray::new(keys, Arc::new(StringArray::from(vec!["a"])));
        let expected = StringArray::from(vec![None, Some("a"), None, None]);
        assert_eq!(expand(&encoded).unwrap().as_string(), &expected);
    }

    #[test]
    fn more_text_than_an_array_holds_is_refused() {
        let word = StringArray::from(vec!["a".repeat(1 << 20)]);
        let encoded = DictionaryArray::new(Int32Array::from(vec![0; 2048]), Arc::new(word));
        let error = expand(&encoded).unwrap_err();
        assert!(error.to_string().contains("more than 2 GiB"), "{error}");
    }
}
