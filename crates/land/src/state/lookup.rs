//! A look for some keys, through the files of a state from the newest to the oldest.

use arrow::array::{Array, BinaryArray};

use super::entries::Entries;

pub(super) struct Lookup {
    keys: BinaryArray,
    /// The rows of `keys` that had no value after the last file, sorted by key.
    open: Vec<usize>,
    values: Vec<Option<Vec<u8>>>,
}

impl Lookup {
    pub fn new(keys: BinaryArray) -> Self {
        let mut open: Vec<_> = (0..keys.len()).collect();
        open.sort_unstable_by_key(|row| keys.value(*row));
        Self { values: vec![None; keys.len()], keys, open }
    }

    /// Whether a key that is still looked for lies within these bounds.
    pub fn wants_any_of(&self, least: &[u8], greatest: &[u8]) -> bool {
        !self.open_within(least, greatest).is_empty()
    }

    pub fn search(&mut self, entries: &Entries) {
        let Some(last_key) = entries.last_key() else { return };
        for index in self.open_within(entries.keys().value(0), last_key) {
            let row = self.open[index];
            self.values[row] = entries.value_of(self.keys.value(row)).map(<[u8]>::to_vec);
        }
    }

    /// Older files have nothing to say of the keys that were found.
    pub fn end_file(&mut self) {
        self.open.retain(|row| self.values[*row].is_none());
    }

    pub fn finish(self) -> BinaryArray {
        self.values.into_iter().collect()
    }

    fn open_within(&self, least: &[u8], greatest: &[u8]) -> std::ops::Range<usize> {
        let start = self.open.partition_point(|row| self.keys.value(*row) < least);
        let end = self.open.partition_point(|row| self.keys.value(*row) <= greatest);
        start..end
    }
}
