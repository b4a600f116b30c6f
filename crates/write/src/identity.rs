//! Identity columns: hands out values above the high-water mark, and remembers the new mark.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use deltaic_protocol::{DataType, Identity, Result, bail};
use serde::{Deserialize, Serialize};

use crate::{Origin, cast_lossless};

/// The last value generated for each identity column, by the column's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdentityMarks(BTreeMap<String, HighWaterMark>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct HighWaterMark {
    value: i64,
    ascending: bool,
}

impl IdentityMarks {
    /// Whether no value was generated.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each column's name and new high-water mark.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, mark)| (name.as_str(), mark.value))
    }

    /// Keeps the furthest mark of each column.
    pub fn merge(&mut self, other: Self) {
        for (name, mark) in other.0 {
            let ours = self.0.entry(name).or_insert(mark);
            ours.value = if mark.ascending {
                ours.value.max(mark.value)
            } else {
                ours.value.min(mark.value)
            };
        }
    }
}

/// The values of one identity column for one writer.
pub(crate) struct Sequence {
    first: i128,
    step: i128,
    allow_explicit: bool,
    taken: AtomicU64,
}

impl Sequence {
    pub fn new(identity: &Identity) -> Result<Self> {
        let (start, step) = (i128::from(identity.start), i128::from(identity.step));
        if step == 0 {
            bail!(Corrupt, "the identity step is 0");
        }
        // The mark may lie off the grid, or before the start, after a SYNC IDENTITY.
        let steps =
            match identity.high_water_mark.map(|mark| (i128::from(mark) - start) * step.signum()) {
                Some(distance @ 0..) => distance / step.abs() + 1,
                _ => 0,
            };
        let allow_explicit = identity.allow_explicit_insert;
        Ok(Self { first: start + steps * step, step, allow_explicit, taken: AtomicU64::new(0) })
    }

    /// Keeps every `lanes`th value, beginning with the `lane`th.
    pub fn narrow(&mut self, lane: u32, lanes: u32) {
        self.first += i128::from(lane) * self.step;
        self.step *= i128::from(lanes);
    }

    /// The column for `rows` rows, of which the caller supplied the `given` values.
    pub fn fill(&self, given: Option<ArrayRef>, rows: usize, origin: Origin) -> Result<ArrayRef> {
        match given.map(|array| cast_lossless(&array, &DataType::Long)).transpose()? {
            None => Ok(Arc::new(Int64Array::from_iter_values(self.take(rows)?))),
            Some(given) if origin != Origin::New => Ok(given),
            // A record that leaves the column out arrives as a null when others have it.
            Some(given) if self.allow_explicit => {
                let mut fresh = self.take(given.null_count())?;
                let values = given.as_primitive::<Int64Type>().iter();
                let filled: Int64Array = values.map(|id| id.or_else(|| fresh.next())).collect();
                Ok(Arc::new(filled))
            }
            Some(_) => {
                bail!(InvalidData, "it is GENERATED ALWAYS AS IDENTITY; leave it out of the data")
            }
        }
    }

    pub fn record(&self, name: &str, marks: &mut IdentityMarks) {
        let last = self.taken.load(Ordering::Relaxed).checked_sub(1).and_then(|nth| self.nth(nth));
        if let Some(value) = last {
            marks.0.insert(name.to_owned(), HighWaterMark { value, ascending: self.step > 0 });
        }
    }

    fn take(&self, count: usize) -> Result<impl Iterator<Item = i64>> {
        let from = self.taken.fetch_add(count as u64, Ordering::Relaxed);
        if count > 0 && self.nth(from + count as u64 - 1).is_none() {
            bail!(LimitExceeded, "its identity values have reached the end of BIGINT");
        }
        Ok((from..from + count as u64).map(|nth| (self.first + i128::from(nth) * self.step) as i64))
    }

    fn nth(&self, nth: u64) -> Option<i64> {
        i128::from(nth).checked_mul(self.step)?.checked_add(self.first)?.try_into().ok()
    }
}
