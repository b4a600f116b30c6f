//! A hash index of the source's keys, which target rows probe.

use arrow::buffer::NullBuffer;
use deltaic_protocol::Result;

/// Ends a chain.
const END: u32 = u32::MAX;
/// How many pairs are handed over at once, however many rows share a key.
const PAIRS_AT_ONCE: usize = 16_384;
const FILTER_BITS_PER_ROW: usize = 32;

/// Rows chained by the hash of their key.
pub(crate) struct KeyIndex {
    /// One bit per hash. Most probes miss, and this answers them from the processor's cache.
    filter: Vec<u64>,
    /// The first row of each slot's chain, and the row after each row.
    heads: Vec<u32>,
    next: Vec<u32>,
    hashes: Vec<u64>,
    /// Rows that were left out, each with the indexed row that stands for it.
    pub twins: Vec<(u32, u32)>,
}

/// Probing rows beside the indexed rows that hash like them, in the order of the former.
#[derive(Default)]
pub(crate) struct Pairs {
    pub probing: Vec<u32>,
    pub indexed: Vec<u32>,
}

impl KeyIndex {
    /// The most memory that the index takes for each row.
    pub const BYTES_PER_ROW: u64 = 28;

    /// Indexes the rows that `usable` marks valid, or all of them.
    ///
    /// Of rows that are `alike`, one stands for all, so that many times many pairs do not arise.
    pub fn new(
        hashes: Vec<u64>,
        usable: Option<&NullBuffer>,
        alike: &dyn Fn(usize, usize) -> bool,
    ) -> Self {
        let rows = hashes.len();
        let mut index = Self {
            filter: vec![0; (rows * FILTER_BITS_PER_ROW).div_ceil(64).next_power_of_two()],
            heads: vec![END; rows.next_power_of_two()],
            next: vec![END; rows],
            hashes,
            twins: Vec::new(),
        };
        for row in (0..rows).rev().filter(|&row| usable.is_none_or(|usable| usable.is_valid(row))) {
            let hash = index.hashes[row];
            let ((word, bit), slot) = (index.filter_bit(hash), index.slot(hash));
            if index.filter[word] & bit != 0
                && let Some(twin) =
                    index.first_with(hash).filter(|&other| alike(row, other as usize))
            {
                index.twins.push((row as u32, twin));
                continue;
            }
            index.filter[word] |= bit;
            index.next[row] = std::mem::replace(&mut index.heads[slot], row as u32);
        }
        index
    }

    /// Hands `found` every pair of a probing row and an indexed row with the same hash.
    pub fn probe(&self, hashes: &[u64], found: &mut dyn FnMut(Pairs) -> Result<()>) -> Result<()> {
        let mut pairs = Pairs::default();
        for row in self.filtered(hashes) {
            let hash = hashes[row as usize];
            let mut candidate = self.heads[self.slot(hash)];
            while candidate != END {
                if self.hashes[candidate as usize] == hash {
                    pairs.probing.push(row);
                    pairs.indexed.push(candidate);
                    if pairs.probing.len() == PAIRS_AT_ONCE {
                        found(std::mem::take(&mut pairs))?;
                    }
                }
                candidate = self.next[candidate as usize];
            }
        }
        if pairs.probing.is_empty() { Ok(()) } else { found(pairs) }
    }

    fn first_with(&self, hash: u64) -> Option<u32> {
        let link = |row: u32| (row != END).then_some(row);
        let mut chain = std::iter::successors(link(self.heads[self.slot(hash)]), |&row| {
            link(self.next[row as usize])
        });
        chain.find(|&row| self.hashes[row as usize] == hash)
    }

    /// The rows that pass the filter, found without a branch to mispredict.
    fn filtered(&self, hashes: &[u64]) -> Vec<u32> {
        let mut rows = vec![0; hashes.len()];
        let mut passed = 0;
        for (row, &hash) in hashes.iter().enumerate() {
            let (word, bit) = self.filter_bit(hash);
            rows[passed] = row as u32;
            passed += usize::from(self.filter[word] & bit != 0);
        }
        rows.truncate(passed);
        rows
    }

    /// The word of the filter and the bit in it. Slots use the other half of the hash.
    #[inline(always)]
    fn filter_bit(&self, hash: u64) -> (usize, u64) {
        ((hash >> 38) as usize & (self.filter.len() - 1), 1 << ((hash >> 32) & 63))
    }

    #[inline(always)]
    fn slot(&self, hash: u64) -> usize {
        hash as usize & (self.heads.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pairs(index: &KeyIndex, hashes: &[u64]) -> Vec<(u32, u32)> {
        let mut all = Vec::new();
        let mut collect = |pairs: Pairs| {
            assert!(pairs.probing.len() <= PAIRS_AT_ONCE);
            all.extend(pairs.probing.into_iter().zip(pairs.indexed));
            Ok(())
        };
        index.probe(hashes, &mut collect).unwrap();
        all
    }

    proptest! {
        #[test]
        fn finds_the_pairs_that_a_nested_loop_finds(
            indexed in prop::collection::vec((0..40u64, any::<bool>()), 0..60),
            probing in prop::collection::vec(0..40u64, 0..60),
        ) {
            let spread = |key: &u64| key.wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let usable: NullBuffer = indexed.iter().map(|row| row.1).collect();
            let index = KeyIndex::new(indexed.iter().map(|row| spread(&row.0)).collect(), Some(&usable), &|_, _| false);
            let mut expected = Vec::new();
            for (left, key) in (0..).zip(&probing) {
                expected.extend((0..).zip(&indexed).filter(|(_, row)| **row == (*key, true)).map(|(right, _)| (left, right)));
            }
            prop_assert_eq!(pairs(&index, &probing.iter().map(spread).collect::<Vec<_>>()), expected);
        }
    }

    #[test]
    fn one_of_several_rows_that_are_alike_is_paired() {
        let index = KeyIndex::new(vec![7, 9, 7, 7], None, &|_, _| true);
        assert_eq!(
            (pairs(&index, &[7, 9]), index.twins),
            (vec![(0, 3), (1, 1)], vec![(2, 3), (0, 3)])
        );
    }

    #[test]
    fn a_key_that_all_rows_share_is_handed_over_in_pieces() {
        assert_eq!(
            pairs(&KeyIndex::new(vec![7; 300], None, &|_, _| false), &[7; 200]).len(),
            60_000
        );
    }
}
