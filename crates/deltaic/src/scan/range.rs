//! A range of a table's versions.

use std::ops::{Bound, RangeBounds};

use deltaic_protocol::bail;

use crate::{Result, Version};

/// Versions from `first` up to, but not including, `end`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct VersionRange {
    first: Version,
    end: Option<Version>,
}

impl VersionRange {
    pub fn new(versions: impl RangeBounds<Version>) -> Self {
        let first = match versions.start_bound() {
            Bound::Included(first) => *first,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match versions.end_bound() {
            Bound::Included(last) => last.checked_add(1),
            Bound::Excluded(end) => Some(*end),
            Bound::Unbounded => None,
        };
        Self { first, end }
    }

    /// The first version, and the last if there is one.
    pub fn inclusive(self) -> Result<(Version, Option<Version>)> {
        if self.end.is_some_and(|end| end <= self.first) {
            bail!(InvalidInput, "the range of versions ends before its start, {}", self.first);
        }
        Ok((self.first, self.end.map(|end| end - 1)))
    }
}
