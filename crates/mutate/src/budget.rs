//! How the context's memory budget is shared out. About half is left to reading and writing files.

use std::ops::Range;

use deltaic_storage::Context;

const MEGABYTE: u64 = 1 << 20;

/// How many times its stored size a file may take once it is decoded and encoded again.
const DECODED_TIMES: u64 = 64;
const MAX_FILES: u64 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    bytes: u64,
    threads: usize,
}

impl Budget {
    pub fn of(ctx: &Context) -> Self {
        Self { bytes: ctx.memory_budget() as u64, threads: ctx.threads().max(1) }
    }

    /// Source rows that stay in memory.
    pub fn source(self) -> u64 {
        self.bytes / 8
    }

    /// The size at which the source is cut into blocks.
    pub fn block(self) -> u64 {
        (self.bytes / 128).clamp(1, 16 * MEGABYTE)
    }

    /// Source keys that are indexed at once. Arrow's 32-bit offsets set the ceiling.
    pub fn keys(self) -> u64 {
        (self.bytes / 4).clamp(1, 1024 * MEGABYTE)
    }

    /// Each of: matches waiting for their source rows, source rows read back for them, and the
    /// matched source rows that stay in memory.
    pub fn matches(self) -> u64 {
        (self.bytes / 16).max(1)
    }

    /// The size at which the source rows that matched one file are cut into pieces.
    pub fn piece(self) -> u64 {
        (self.bytes / 2048).clamp(1, 4 * MEGABYTE)
    }

    /// Files that are searched or marked at once: more than the threads, to cover the store's latency.
    pub fn files(self) -> usize {
        (self.threads * 2).min((self.bytes / (32 * MEGABYTE)) as usize).max(1)
    }

    /// The same for files of these sizes. Small ones hold little, and mostly wait for the store.
    pub fn files_like(self, sizes: impl IntoIterator<Item = u64>) -> usize {
        let decoded =
            sizes.into_iter().max().unwrap_or(0).saturating_mul(DECODED_TIMES).max(MEGABYTE);
        self.files().max((self.bytes / 4 / decoded).min(MAX_FILES) as usize)
    }

    /// Files that are rewritten at once, each holding a row group that is read and one that is written.
    pub fn rewrites(self) -> usize {
        self.threads.min((self.bytes / (256 * MEGABYTE)) as usize).max(1)
    }

    /// The budget of each of `at_once` readers, which hold about half of theirs.
    pub fn reader(self, at_once: usize) -> usize {
        (self.bytes / 3) as usize / at_once
    }

    /// The budget of each of the writers that run at once. With less, row groups come out small.
    pub fn writer(self) -> usize {
        (self.bytes / 2) as usize / self.rewrites()
    }
}

/// Cuts a list into consecutive groups whose `sizes` add up to at most `limit`, or that have one item.
pub(crate) fn groups(sizes: impl IntoIterator<Item = u64>, limit: u64) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut held = 0;
    for (at, size) in sizes.into_iter().enumerate() {
        held += size;
        match groups.last_mut() {
            Some(group) if held <= limit => group.end += 1,
            _ => {
                groups.push(at..at + 1);
                held = size;
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_over_the_limit_is_a_group_of_its_own() {
        assert_eq!(groups([4, 6, 1, 30, 2, 2], 10), [0..2, 2..3, 3..4, 4..6]);
    }
}
