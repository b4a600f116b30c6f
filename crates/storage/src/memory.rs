//! The memory budget, which all work of one context reserves from.
//!
//! Each holder of rows or bytes has a [`Share`], which bounds it when it works alone. Beside other
//! work it also keeps to what is free, by spilling, flushing or reading less far ahead. Nothing waits
//! for memory, so nothing can deadlock on it: a holder always has a sixteenth of its share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const GUARANTEED_PART: usize = 16;

/// What memory is held for.
#[derive(Clone, Copy, Debug)]
pub enum Share {
    /// Commits of a snapshot that are kept as columns. The rest are read each time.
    KeptCommits,
    /// File actions of commits, which wait while the checkpoint is replayed.
    LogTail,
    /// Commits that are read ahead, by their size as JSON.
    CommitsAhead,
    /// Row groups that are fetched ahead.
    Fetched,
    /// Rows that are decoded ahead.
    Decoded,
    /// The part of a large row group that is fetched at once.
    Window,
    /// Batches that are being conformed and sorted by partition.
    Preparing,
    /// Rows that wait for their partition's turn.
    Partitions,
    /// The buffers of open data files.
    OpenFiles,
    /// The rows of one row group.
    RowGroup,
    /// Row groups that are being encoded or uploaded.
    Encoding,
    /// All readers of an operation that also writes.
    Reading,
    /// All writers of an operation that also reads.
    Writing,
    /// Rows that are being sorted.
    Sorting,
    /// The source rows of a merge or a changelog.
    Source,
    /// The index of a source's keys.
    Keys,
    /// Each of: matches that wait for their source rows, those rows, and the matched ones.
    Matches,
    /// The files that a statement looks at in one round.
    Candidates,
    /// The changes that are resolved at once. They are held about three times over.
    Changes,
    /// One batch of an ingest. It is held while the one before is written, and grows as it is parsed.
    Batch,
}

impl Share {
    fn fraction(self) -> (usize, usize) {
        match self {
            Self::Partitions | Self::Writing | Self::Sorting => (1, 2),
            Self::Encoding => (3, 8),
            Self::Reading => (1, 3),
            Self::LogTail | Self::Fetched | Self::Decoded | Self::OpenFiles => (1, 4),
            Self::Keys | Self::Candidates | Self::Batch => (1, 4),
            Self::KeptCommits => (1, 5),
            Self::Changes => (1, 6),
            Self::Preparing | Self::RowGroup | Self::Source => (1, 8),
            Self::CommitsAhead | Self::Matches => (1, 16),
            Self::Window => (1, 32),
        }
    }
}

/// A part of a memory budget. Clones, and parts of the part, reserve from the same budget.
#[derive(Clone, Debug)]
pub struct Memory {
    budget: Arc<Budget>,
    bytes: usize,
}

#[derive(Debug)]
struct Budget {
    bytes: usize,
    reserved: AtomicUsize,
}

/// Bytes that count as used until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    memory: Memory,
    bytes: usize,
}

impl Memory {
    /// A whole budget, of which nothing is reserved.
    pub fn new(bytes: usize) -> Self {
        Self { budget: Arc::new(Budget { bytes, reserved: AtomicUsize::new(0) }), bytes }
    }

    /// Its size, whatever other work holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The part of it for one purpose.
    pub fn share(&self, share: Share) -> Self {
        let (parts, of) = share.fraction();
        self.with_bytes(self.bytes / of * parts)
    }

    /// The part of it for each of several holders.
    pub fn split(&self, holders: usize) -> Self {
        self.with_bytes(self.bytes / holders.max(1))
    }

    /// How much of it a new holder may take now.
    pub fn available(&self) -> usize {
        self.limit_for(0)
    }

    /// Counts `bytes` as used, whether or not they were available.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        let mut reservation = Reservation { memory: self.clone(), bytes: 0 };
        reservation.resize(bytes);
        reservation
    }

    /// How much of the whole budget all work has reserved.
    pub fn reserved(&self) -> usize {
        self.budget.reserved.load(Ordering::Relaxed)
    }

    fn with_bytes(&self, bytes: usize) -> Self {
        Self { budget: self.budget.clone(), bytes: bytes.max(1) }
    }

    fn limit_for(&self, held: usize) -> usize {
        let others = self.reserved().saturating_sub(held);
        self.budget.bytes.saturating_sub(others).clamp(self.bytes / GUARANTEED_PART, self.bytes)
    }
}

impl Reservation {
    /// How much it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How much it may hold now.
    pub fn limit(&self) -> usize {
        self.memory.limit_for(self.bytes)
    }

    /// Whether its holder should let go of what it can.
    pub fn is_over_limit(&self) -> bool {
        self.bytes > self.limit()
    }

    /// Counts `bytes` as used, in place of those before.
    pub fn resize(&mut self, bytes: usize) {
        // The sum wraps, so this takes away where it shrinks.
        self.memory.budget.reserved.fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
        self.bytes = bytes;
    }

    /// Counts `bytes` more as used.
    pub fn grow(&mut self, bytes: usize) {
        self.resize(self.bytes.saturating_add(bytes));
    }

    /// Counts `bytes` fewer as used.
    pub fn shrink(&mut self, bytes: usize) {
        self.resize(self.bytes.saturating_sub(bytes));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_gets_its_share_or_what_others_leave_and_never_nothing() {
        let budget = Memory::new(3200);
        let half = budget.share(Share::Sorting);
        let first = half.reserve(1500);
        assert_eq!((first.limit(), half.available()), (1600, 1600));

        let mut second = half.reserve(1000);
        assert_eq!((first.limit(), half.available()), (1600, 700));
        second.grow(2000);
        assert_eq!((first.limit(), half.available()), (200, 100));
        assert!(first.is_over_limit());

        drop((first, second));
        assert_eq!((budget.reserved(), half.available()), (0, 1600));
    }
}
