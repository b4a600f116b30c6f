//! Builds an array from the values of pages and dictionaries.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, BinaryArray, StringArray, StringViewArray, StringViewBuilder,
    UInt32Array, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType};
use bytes::{Buf, Bytes};
use deltaic_protocol::{Error, Result, bail};

use crate::reader::damaged;

/// The pick of a row that has no value.
pub(super) const NULL: u32 = u32::MAX;

pub(super) trait Values: Send {
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()>;

    /// The number of its values, which is also the key that stands for null.
    fn dictionary_size(&self) -> usize;

    /// Prepares for an array of so many rows.
    fn reserve(&mut self, rows: usize);

    fn add_keys(&mut self, keys: &[u32]) -> Result<()>;

    /// Takes `count` values off the front of `page`, and adds those that `picks` name, or all.
    fn add_plain(&mut self, page: &mut Bytes, count: usize, picks: Option<&[u32]>) -> Result<()>;

    /// What was added since the last call.
    fn finish(&mut self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

pub(super) fn cut_short() -> Error {
    damaged("a page has fewer values than it claims")
}

/// Numbers that are stored in `WIDTH` bytes each.
pub(super) struct Numbers<const WIDTH: usize, T, F> {
    parse: F,
    /// With a zero for null at its end.
    dictionary: Vec<T>,
    values: Vec<T>,
}

impl<const WIDTH: usize, T, F> Numbers<WIDTH, T, F>
where
    T: ArrowNativeType,
    F: Fn([u8; WIDTH]) -> T + Send + 'static,
{
    pub fn boxed(parse: F) -> Box<dyn Values> {
        Box::new(Self { parse, dictionary: vec![T::default()], values: Vec::new() })
    }
}

impl<const WIDTH: usize, T, F> Values for Numbers<WIDTH, T, F>
where
    T: ArrowNativeType,
    F: Fn([u8; WIDTH]) -> T + Send,
{
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()> {
        let stored = page.as_chunks().0.get(..count).ok_or_else(cut_short)?;
        self.dictionary = stored.iter().copied().map(&self.parse).chain([T::default()]).collect();
        Ok(())
    }

    fn dictionary_size(&self) -> usize {
        self.dictionary.len() - 1
    }

    fn reserve(&mut self, rows: usize) {
        self.values.reserve_exact(rows);
    }

    fn add_keys(&mut self, keys: &[u32]) -> Result<()> {
        let dictionary = &self.dictionary[..];
        self.values.extend(keys.iter().map(|key| dictionary[*key as usize]));
        Ok(())
    }

    fn add_plain(&mut self, page: &mut Bytes, count: usize, picks: Option<&[u32]>) -> Result<()> {
        let stored = page.as_chunks().0.get(..count).ok_or_else(cut_short)?;
        let picked = |pick: &u32| stored.get(*pick as usize).copied().unwrap_or([0; WIDTH]);
        match picks {
            None => self.values.extend(stored.iter().copied().map(&self.parse)),
            Some(picks) => self.values.extend(picks.iter().map(picked).map(&self.parse)),
        }
        page.advance(count * WIDTH);
        Ok(())
    }

    fn finish(&mut self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let values = std::mem::take(&mut self.values);
        let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
    }
}

/// A shorter string is copied as this many bytes, with whatever follows it: a copy of a fixed size
/// is several times as fast. The next string overwrites the excess.
const SHORT: usize = 48;

/// No more room than this is made for values that have not been seen.
const MAX_GUESSED_BYTES: usize = 4 << 20;

/// Strings or bytes, one after another.
#[derive(Default)]
pub(super) struct Strings {
    /// The dictionary's page, with padding.
    words: Vec<u8>,
    /// Where each of its values is, and an empty one for null.
    word_places: Vec<Range<u32>>,
    /// Where the values of one step are in their page.
    places: Vec<Range<u32>>,
    bytes: Vec<u8>,
    offsets: Vec<i32>,
}

impl Values for Strings {
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()> {
        find_places(page, count, &mut self.word_places)?;
        self.word_places.push(0..0);
        self.words = [&page[..], &[0; SHORT]].concat();
        Ok(())
    }

    fn dictionary_size(&self) -> usize {
        self.word_places.len().saturating_sub(1)
    }

    fn reserve(&mut self, rows: usize) {
        self.offsets.reserve_exact(rows + 1);
        self.offsets.push(0);
    }

    fn add_keys(&mut self, keys: &[u32]) -> Result<()> {
        let places = keys.iter().map(|key| place_at(&self.word_places, *key));
        copy(&self.words, places, &mut self.bytes, &mut self.offsets)
    }

    fn add_plain(&mut self, page: &mut Bytes, count: usize, picks: Option<&[u32]>) -> Result<()> {
        let end = find_places(page, count, &mut self.places)?;
        let (bytes, offsets) = (&mut self.bytes, &mut self.offsets);
        match picks {
            None => copy(page, self.places.iter().cloned(), bytes, offsets)?,
            Some(picks) => {
                copy(page, picks.iter().map(|pick| place_at(&self.places, *pick)), bytes, offsets)?;
            }
        }
        page.advance(end);
        Ok(())
    }

    fn finish(&mut self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::new(std::mem::take(&mut self.offsets).into());
        let bytes = std::mem::take(&mut self.bytes).into();
        Ok(match data_type {
            DataType::Utf8 => {
                Arc::new(StringArray::try_new(offsets, bytes, nulls).map_err(damaged)?)
            }
            _ => Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?),
        })
    }
}

fn place_at(places: &[Range<u32>], index: u32) -> Range<u32> {
    places.get(index as usize).cloned().unwrap_or(0..0)
}

/// Finds the first `count` values of a page, each of which follows its length. Returns their end.
fn find_places(page: &[u8], count: usize, places: &mut Vec<Range<u32>>) -> Result<usize> {
    if count > page.len() / 4 {
        return Err(cut_short());
    }
    places.resize(count, 0..0);
    let mut end = 0;
    for place in places {
        let length = page.get(end..).and_then(<[u8]>::first_chunk).ok_or_else(cut_short)?;
        let start = end + 4;
        end = start + u32::from_le_bytes(*length) as usize;
        *place = start as u32..end as u32;
    }
    if end > page.len() { Err(cut_short()) } else { Ok(end) }
}

/// Appends the values at `places` of `source`.
fn copy(
    source: &[u8],
    places: impl ExactSizeIterator<Item = Range<u32>> + Clone,
    bytes: &mut Vec<u8>,
    offsets: &mut Vec<i32>,
) -> Result<()> {
    let mut end = bytes.len();
    let first = offsets.len() - 1;
    offsets.extend(places.clone().map(|place| {
        end += place.len();
        end as i32
    }));
    if i32::try_from(end).is_err() {
        bail!(LimitExceeded, "{} rows of a column hold more than 2 GiB of text", offsets.len() - 1);
    }
    if bytes.capacity() < end + SHORT {
        // The rows that are still to come are taken to be like those so far.
        let expected = end.saturating_mul(offsets.capacity()) / offsets.len();
        let expected = expected.min(2 * end + MAX_GUESSED_BYTES);
        bytes.reserve_exact(expected + expected / 16 + SHORT - bytes.len());
    }
    bytes.resize(end + SHORT, 0);
    for (place, start) in places.zip(&offsets[first..]) {
        let value = &source[place.start as usize..];
        let room = &mut bytes[*start as usize..];
        match (value.first_chunk::<SHORT>(), room.first_chunk_mut()) {
            (Some(value), Some(room)) if place.len() <= SHORT => *room = *value,
            _ => room[..place.len()].copy_from_slice(&value[..place.len()]),
        }
    }
    bytes.truncate(end);
    Ok(())
}

/// Views of the strings of a dictionary.
#[derive(Default)]
pub(super) struct Views {
    /// With an empty string for null at its end.
    dictionary: Option<StringViewArray>,
    keys: Vec<u32>,
}

impl Values for Views {
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()> {
        let mut places = Vec::new();
        find_places(page, count, &mut places)?;
        let mut views = StringViewBuilder::with_capacity(count + 1);
        let block = views.append_block(page.clone().into());
        for place in places {
            views.try_append_view(block, place.start, place.end - place.start).map_err(damaged)?;
        }
        views.append_value("");
        self.dictionary = Some(views.finish());
        Ok(())
    }

    fn dictionary_size(&self) -> usize {
        self.dictionary.as_ref().map_or(0, |dictionary| dictionary.len() - 1)
    }

    fn reserve(&mut self, rows: usize) {
        self.keys.reserve_exact(rows);
    }

    fn add_keys(&mut self, keys: &[u32]) -> Result<()> {
        self.keys.extend_from_slice(keys);
        Ok(())
    }

    fn add_plain(&mut self, _: &mut Bytes, _: usize, _: Option<&[u32]>) -> Result<()> {
        Err(damaged("a page is PLAIN, and its column is not"))
    }

    fn finish(&mut self, _: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let keys = UInt32Array::try_new(std::mem::take(&mut self.keys).into(), nulls)?;
        let dictionary = self.dictionary.get_or_insert_with(|| vec![""].into());
        Ok(take(dictionary, &keys, None)?)
    }
}
