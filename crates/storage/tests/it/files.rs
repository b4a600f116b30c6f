//! Ranged reads against slices of the same bytes.

use deltaic_storage::StoredFile;
use futures::FutureExt;
use proptest::prelude::*;

const SIZE: u64 = 5 << 20;

#[test]
fn coalescing_never_changes_what_is_read() {
    let bytes = crate::pattern(SIZE as usize);
    let file = StoredFile::from_bytes("f", bytes.clone());
    proptest!(|(spans in prop::collection::vec((0..SIZE, prop_oneof![0..4u64, 0..SIZE]), 0..8))| {
        let ranges: Vec<_> = spans.iter().map(|(at, length)| *at..SIZE.min(at + length)).collect();
        let read = file.get_ranges(&ranges).now_or_never().unwrap().unwrap();
        prop_assert_eq!(read.len(), ranges.len());
        for (range, got) in ranges.iter().zip(read) {
            prop_assert!(got == bytes[range.start as usize..range.end as usize]);
        }
    });
}
