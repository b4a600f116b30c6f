//! Where a record is, for errors and rejects.

use std::fmt;
use std::sync::Arc;

/// The offsets of consecutive messages.
pub(crate) type Offsets = Arc<[i64]>;

#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub name: Option<Arc<str>>,
    /// What `number` counts.
    pub unit: &'static str,
    pub number: u64,
    /// Of messages from a queue. `number` is then a place among these, from 1.
    pub offsets: Option<Offsets>,
}

impl Location {
    pub fn offset(&self) -> Option<i64> {
        self.offsets.as_ref()?.get(self.number.checked_sub(1)? as usize).copied()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name}, ")?;
        }
        match self.offset() {
            Some(offset) => write!(f, "offset {offset}"),
            None => write!(f, "{} {}", self.unit, self.number),
        }
    }
}
