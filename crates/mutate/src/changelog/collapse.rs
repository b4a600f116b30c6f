//! Finds the last change of each key, in memory that the budget bounds.

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, Rows, SortField};
use deltaic_expr::normalize;
use deltaic_protocol::Result;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use roaring::RoaringTreemap;

use crate::search::hash_rows;

/// The last change so far of the keys in one share of all keys.
///
/// A source whose keys exceed the budget is read once for each share.
pub(super) struct LastChanges {
    share: u64,
    shares: u64,
    table: HashTable<Change>,
    /// Keys and ranks, encoded so that bytes compare as values do.
    bytes: Vec<u8>,
    rows_seen: u64,
}

struct Change {
    hash: u64,
    row: u64,
    key: (usize, usize),
    rank: (usize, usize),
}

impl LastChanges {
    /// The most memory that a key takes beside its own bytes.
    pub const BYTES_PER_KEY: u64 = 128;

    pub fn new(share: u64, shares: u64) -> Self {
        Self { share, shares, table: HashTable::new(), bytes: Vec::new(), rows_seen: 0 }
    }

    /// Takes the next rows. The change with the highest `rank` wins, and among equals the latest.
    pub fn add(&mut self, keys: &[ArrayRef], rank: &[ArrayRef]) -> Result<()> {
        let hashes = hash_rows(keys, keys[0].len());
        let (keys, ranks) =
            (encode(keys)?, if rank.is_empty() { None } else { Some(encode(rank)?) });
        let Self { table, bytes, .. } = self;
        for (at, &hash) in
            hashes.iter().enumerate().filter(|(_, hash)| (*hash >> 24) % self.shares == self.share)
        {
            let (key, rank) =
                (keys.row(at).data(), ranks.as_ref().map_or(&[][..], |ranks| ranks.row(at).data()));
            let row = self.rows_seen + at as u64;
            let same_key =
                |change: &Change| change.hash == hash && bytes[change.key.0..change.key.1] == *key;
            match table.entry(hash, same_key, |change| change.hash) {
                Entry::Vacant(entry) => {
                    entry.insert(Change {
                        hash,
                        row,
                        key: push(bytes, key),
                        rank: push(bytes, rank),
                    });
                }
                Entry::Occupied(mut entry) => {
                    let change = entry.get_mut();
                    let held = &mut bytes[change.rank.0..change.rank.1];
                    if *rank >= *held {
                        change.row = row;
                        if rank.len() == held.len() {
                            held.copy_from_slice(rank);
                        } else {
                            change.rank = push(bytes, rank);
                        }
                    }
                }
            }
        }
        self.rows_seen += hashes.len() as u64;
        Ok(())
    }

    /// The numbers of the rows that won.
    pub fn into_rows(self) -> RoaringTreemap {
        let mut rows: Vec<u64> = self.table.into_iter().map(|change| change.row).collect();
        rows.sort_unstable();
        rows.into_iter().collect()
    }
}

fn push(bytes: &mut Vec<u8>, value: &[u8]) -> (usize, usize) {
    bytes.extend_from_slice(value);
    (bytes.len() - value.len(), bytes.len())
}

fn encode(columns: &[ArrayRef]) -> Result<Rows> {
    let columns: Vec<_> = columns.iter().map(normalize).collect();
    let converter = RowConverter::new(
        columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
    )?;
    Ok(converter.convert_columns(&columns)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use arrow::array::{Int32Array, StringArray};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_highest_rank_wins_and_then_the_latest(
            changes in prop::collection::vec((prop::option::of(0..8i32), "[ab]{0,2}(c{40})?"), 1..60),
            shares in 1..4u64,
        ) {
            let mut expected = BTreeMap::new();
            for (row, (key, rank)) in (0u64..).zip(&changes) {
                let last = expected.entry(key).or_insert((rank, row));
                *last = (*last).max((rank, row));
            }
            let mut found = RoaringTreemap::new();
            for share in 0..shares {
                let mut last = LastChanges::new(share, shares);
                for batch in changes.chunks(7) {
                    let keys: Int32Array = batch.iter().map(|change| change.0).collect();
                    let ranks = StringArray::from_iter_values(batch.iter().map(|change| &change.1));
                    last.add(&[Arc::new(keys)], &[Arc::new(ranks)]).unwrap();
                }
                found |= last.into_rows();
            }
            prop_assert_eq!(found, expected.values().map(|last| last.1).collect::<RoaringTreemap>());
        }
    }
}
