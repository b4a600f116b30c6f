//! How many files a statement works on at once, and with how much memory.

use std::ops::Range;

use deltaic_storage::{Context, Memory, Resources, Share};

const MEGABYTE: usize = 1 << 20;

/// How many times its stored size a file may take once it is decoded and encoded again.
const DECODED_TIMES: usize = 64;
const MAX_FILES: usize = 64;

/// The memory that allows one more file of any size to be searched at once, or rewritten.
const BYTES_PER_SEARCH: usize = 32 * MEGABYTE;
const BYTES_PER_REWRITE: usize = 256 * MEGABYTE;

/// About what a file's entry in the log and the notes on it take while it is searched.
const BYTES_PER_CANDIDATE: usize = 4 << 10;

pub(crate) struct Budget {
    memory: Memory,
    threads: usize,
}

impl Budget {
    pub fn of(context: &Context) -> Self {
        Self { memory: context.memory().clone(), threads: context.threads() }
    }

    pub fn share(&self, share: Share) -> Memory {
        self.memory.share(share)
    }

    /// The size at which the source is cut into blocks.
    pub fn block(&self) -> u64 {
        self.share(Share::Source).split(16).bytes().min(16 * MEGABYTE) as u64
    }

    /// Source keys that are indexed at once. Arrow's 32-bit offsets set the ceiling.
    pub fn keys(&self) -> u64 {
        self.share(Share::Keys).available().min(1024 * MEGABYTE) as u64
    }

    /// Matches that wait for their source rows, and also the source rows that are read back for them.
    pub fn matches(&self) -> u64 {
        self.share(Share::Matches).available() as u64
    }

    /// The size at which the source rows that matched one file are cut into pieces.
    pub fn piece(&self) -> u64 {
        self.share(Share::Matches).split(128).bytes().min(4 * MEGABYTE) as u64
    }

    /// Files that are taken from the log before any is searched.
    pub fn candidates(&self) -> usize {
        self.share(Share::Candidates).bytes() / BYTES_PER_CANDIDATE
    }

    /// Files that are searched or marked at once: more than the threads, to cover the store's latency.
    pub fn files(&self) -> usize {
        (self.threads * 2).min(self.memory.available() / BYTES_PER_SEARCH).max(1)
    }

    /// The same for files of these sizes. Small ones hold little, and mostly wait for the store.
    pub fn files_like(&self, sizes: impl IntoIterator<Item = u64>) -> usize {
        let largest = sizes.into_iter().max().unwrap_or(0) as usize;
        let decoded = largest.saturating_mul(DECODED_TIMES).max(MEGABYTE);
        self.files().max((self.share(Share::Decoded).available() / decoded).min(MAX_FILES))
    }

    /// Files that are rewritten at once, each holding a row group that is read and one that is written.
    pub fn rewrites(&self) -> usize {
        self.threads.min(self.memory.bytes() / BYTES_PER_REWRITE).max(1)
    }

    /// The memory of each of the writers that run at once. With less, row groups come out small.
    pub fn writer(&self) -> Memory {
        self.share(Share::Writing).split(self.rewrites())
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
