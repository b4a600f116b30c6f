//! What is remembered of a change: its key, what it did, and its position.
//!
//! A mark is an entry of the writer state whose value is the position. The entry's key is a tag,
//! the length of the row's key in four bytes, that key and a detail. So a later mark of the same
//! deed supersedes an earlier one, unless it is *dated*: its key then ends in the position too.
//! These bytes are stored, so they never change.

use arrow::array::{BinaryArray, BinaryBuilder};
use deltaic_protocol::{Result, bail, err, remedy};

const DATED: u8 = 0x80;

/// Arrow counts the bytes of an array in 32 bits.
const MAX_BYTES: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    /// The detail has a bit for each column that it set.
    Set = 1,
    /// With row history, the detail has the values of the ordering columns.
    Delete = 2,
    /// The same, for all keys.
    Truncate = 3,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark<'a> {
    pub deed: Deed,
    pub key: &'a [u8],
    pub detail: &'a [u8],
    pub position: &'a [u8],
    pub is_dated: bool,
}

impl<'a> Mark<'a> {
    pub fn decode(entry: &'a [u8], position: &'a [u8]) -> Result<Self> {
        let decoded = || {
            let (&tag, rest) = entry.split_first()?;
            let deeds = [Deed::Set, Deed::Delete, Deed::Truncate];
            let deed = deeds.into_iter().find(|deed| *deed as u8 == tag & !DATED)?;
            let (length, rest) = rest.split_first_chunk()?;
            let (key, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            let is_dated = tag & DATED != 0;
            let detail = if is_dated { rest.strip_suffix(position)? } else { rest };
            Some(Self { deed, key, detail, position, is_dated })
        };
        decoded().ok_or_else(|| err!(Corrupt, "an entry of the changes' writer state is damaged"))
    }

    /// Replaces `entry` with the key of this mark's entry.
    pub fn encode(&self, entry: &mut Vec<u8>) {
        entry.clear();
        entry.push(self.deed as u8 | if self.is_dated { DATED } else { 0 });
        entry.extend((self.key.len() as u32).to_be_bytes());
        entry.extend(self.key);
        entry.extend(self.detail);
        if self.is_dated {
            entry.extend(self.position);
        }
    }
}

pub(crate) fn set_bit(bits: &mut Vec<u8>, bit: usize) {
    bits.resize(bits.len().max(bit / 8 + 1), 0);
    bits[bit / 8] |= 1 << (bit % 8);
}

pub(crate) fn has_bit(bits: &[u8], bit: usize) -> bool {
    bits.get(bit / 8).is_some_and(|byte| byte & (1 << (bit % 8)) != 0)
}

/// The marks of one commit.
#[derive(Default)]
pub(crate) struct NewMarks {
    entries: BinaryBuilder,
    positions: BinaryBuilder,
}

impl NewMarks {
    pub fn push(&mut self, entry: &[u8], position: &[u8]) -> Result<()> {
        let held = self.entries.values_slice().len() + self.positions.values_slice().len();
        if held + entry.len() + position.len() > MAX_BYTES {
            bail!(
                InvalidInput,
                "the keys and positions of one commit's changes exceed 2 GiB; ingest them, with a \
                 smaller {}",
                remedy!(rows_per_commit(..))
            );
        }
        self.entries.append_value(entry);
        self.positions.append_value(position);
        Ok(())
    }

    pub fn finish(mut self) -> (BinaryArray, BinaryArray) {
        (self.entries.finish(), self.positions.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_bytes_stay_as_they_are() {
        let set =
            Mark { deed: Deed::Set, key: b"k", detail: &[5], position: b"p", is_dated: false };
        let dated = Mark { deed: Deed::Delete, detail: b"", is_dated: true, ..set };
        for (mark, stored) in [(set, b"\x01\0\0\0\x01k\x05"), (dated, b"\x82\0\0\0\x01kp")] {
            let mut entry = Vec::new();
            mark.encode(&mut entry);
            assert_eq!((&entry[..], Mark::decode(stored, b"p").unwrap()), (&stored[..], mark));
        }
        assert!(Mark::decode(b"\x01\0\0\0\x09k", b"p").is_err());
    }
}
