//! All that happens to the keys of one share: new changes, and what is known of earlier ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, Int64Array, RecordBatch};
use arrow::datatypes::{Int32Type, Int64Type};
use deltaic_protocol::{Result, Scalar};

use super::bounds;
use super::shares::Share;
use crate::columns::{KEY, LINK, ORDINAL, POSITION, SHAPE, require};
use crate::key::{Distinct, Strings};
use crate::layout::{Effect, Layout};
use crate::marks::{Deed, Mark};
use crate::position::moment;
use crate::read::Changes;

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    /// Its number among the timeline's positions.
    pub position: u32,
    /// The number of its key, unless it is a truncate.
    pub key: u32,
    pub what: What,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum What {
    /// A new change, by its row in the batch.
    Change(u32),
    /// A new truncate, by its number in the summary, which is also that of its bound.
    Truncate(u32),
    /// The mark of an insert or update, by the number of its bits. None stands for all columns.
    WasSet(Option<u32>),
    /// The mark of a delete, with the number of its bound.
    WasDeleted(u32),
    /// The mark of a truncate, likewise.
    WasTruncated(u32),
    /// The start of a stored version, by its number among those that were found.
    Began(u32),
    /// The end of one that no other follows.
    Ended(u32),
}

/// A truncate, for the rows that have no event of their own.
pub(crate) struct Wipe {
    /// With row history, where it ends their versions.
    pub at: Vec<Scalar>,
    /// The truncate of an earlier commit that has ended them so far, if one has.
    pub next: Option<Vec<Scalar>>,
}

pub(super) struct Timeline {
    pub share: Share,
    pub layout: Arc<Layout>,
    pub changes: Arc<Changes>,
    pub batch: RecordBatch,
    pub keys: Arc<Distinct>,
    /// For each change, the number of its key.
    pub key_of: Vec<u32>,
    /// For each key that has one, a change that has its values.
    pub examples: Vec<u32>,
    /// Those of the changes come first, then those of the new truncates.
    pub positions: Strings,
    /// The events of earlier commits.
    pub earlier: Vec<Event>,
    /// For each key, the position of the last of those.
    newest: Vec<Option<u32>>,
    newest_truncate: Option<u32>,
    pub bits: Distinct,
    /// The bounds of truncates and marks. They have no values without row history.
    pub bounds: Vec<Vec<Scalar>>,
    /// The entries of the marks, and the position that each has.
    entries: Distinct,
    entry_positions: Vec<u32>,
    shapes: Int32Array,
    links: Int64Array,
    ordinals: Int64Array,
}

impl Event {
    pub fn is_new(&self) -> bool {
        matches!(self.what, What::Change(_) | What::Truncate(_))
    }

    pub fn change(&self) -> Option<u32> {
        if let What::Change(change) = self.what { Some(change) } else { None }
    }
}

impl Timeline {
    pub fn new(
        share: Share,
        batch: RecordBatch,
        layout: Arc<Layout>,
        changes: Arc<Changes>,
    ) -> Result<Self> {
        let mut keys = Distinct::default();
        let mut key_of = Vec::new();
        let mut examples = Vec::new();
        for (change, key) in (0..).zip(require(&batch, KEY)?.as_binary::<i32>().iter().flatten()) {
            let number = keys.number(key);
            if number == examples.len() {
                examples.push(change);
            }
            key_of.push(number as u32);
        }
        let mut positions = Strings::default();
        for position in require(&batch, POSITION)?.as_binary::<i32>().iter().flatten() {
            positions.push(position);
        }
        let mut all_bounds = Vec::new();
        for truncate in &changes.summary.truncates {
            positions.push(&truncate.position);
            let fit = |(value, part): (&ArrayRef, _)| {
                Scalar::from_array(&bounds::fitted(value, part)?, 0)
            };
            let bound = truncate.bound.iter().zip(layout.bound_parts()).map(fit);
            all_bounds.push(bound.collect::<Result<_>>()?);
        }
        let integers =
            |name| Result::<_>::Ok(require(&batch, name)?.as_primitive::<Int64Type>().clone());
        Ok(Self {
            shapes: require(&batch, SHAPE)?.as_primitive::<Int32Type>().clone(),
            links: integers(LINK)?,
            ordinals: integers(ORDINAL)?,
            newest: vec![None; keys.len()],
            newest_truncate: None,
            keys: Arc::new(keys),
            earlier: Vec::new(),
            bits: Distinct::default(),
            bounds: all_bounds,
            entries: Distinct::default(),
            entry_positions: Vec::new(),
            share,
            layout,
            changes,
            batch,
            key_of,
            examples,
            positions,
        })
    }

    /// Takes in the marks of its keys. A truncate bears on every key.
    pub fn remember(&mut self, entries: &BinaryArray, positions: &BinaryArray) -> Result<()> {
        for (entry, position) in entries.iter().flatten().zip(positions.iter().flatten()) {
            let mark = Mark::decode(entry, position)?;
            let key = match self.keys.find(mark.key) {
                _ if mark.deed == Deed::Truncate => 0,
                Some(key) => key,
                None if self.truncates() && self.share.has(mark.key) => {
                    self.newest.push(None);
                    Arc::make_mut(&mut self.keys).number(mark.key)
                }
                None => continue,
            };
            let what = match mark.deed {
                Deed::Set => What::WasSet(Some(self.bits.number(mark.detail) as u32)),
                Deed::Delete => What::WasDeleted(self.push_bound(mark.detail)?),
                Deed::Truncate => What::WasTruncated(self.push_bound(mark.detail)?),
            };
            let position = self.add(key as u32, position, what);
            let number = self.entries.number(entry);
            match self.entry_positions.get(number) {
                Some(&other) => self.entry_positions[number] = self.later(Some(other), position),
                None => self.entry_positions.push(position),
            }
        }
        Ok(())
    }

    /// Adds an event of an earlier commit, and returns the number of its position.
    pub fn add(&mut self, key: u32, position: &[u8], what: What) -> u32 {
        let position = self.positions.push(position) as u32;
        if let What::WasTruncated(_) = what {
            self.newest_truncate = Some(self.later(self.newest_truncate, position));
        } else {
            self.newest[key as usize] = Some(self.later(self.newest[key as usize], position));
        }
        self.earlier.push(Event { position, key, what });
        position
    }

    /// All events in order. At one position, those of earlier commits come first.
    pub fn events(&self) -> Vec<Event> {
        let mut events = self.earlier.clone();
        // Marks do not say which of two came first. Whether their row is stored does.
        events.sort_by_key(|event| {
            (!matches!(event.what, What::Began(_)), matches!(event.what, What::WasSet(_)))
        });
        let mut truncates = self.new_truncates().into_iter().peekable();
        for (change, &key) in (0..).zip(&self.key_of) {
            let ordinal = self.ordinal(change);
            while let Some((event, _)) = truncates.next_if(|(_, own)| *own < ordinal) {
                events.push(event);
            }
            events.push(Event { position: change, key, what: What::Change(change) });
        }
        events.extend(truncates.map(|(event, _)| event));
        events.sort_by_key(|event| self.position(event.position));
        events
    }

    /// The truncates of the batch that earlier commits have not made needless, with their ordinals.
    pub fn new_truncates(&self) -> Vec<(Event, u64)> {
        let earlier = self.earlier_truncates().map(|event| self.position(event.position));
        let earlier: BTreeSet<_> = earlier.collect();
        let keeps_history = self.layout.bound.is_some();
        let event = |number: u32| Event {
            position: self.key_of.len() as u32 + number,
            key: 0,
            what: What::Truncate(number),
        };
        let truncates = (0..).zip(&self.changes.summary.truncates);
        let truncates =
            truncates.filter(|(_, own)| !is_needless(&own.position, &earlier, keeps_history));
        truncates.map(|(number, truncate)| (event(number), truncate.ordinal)).collect()
    }

    /// The first new truncate before each earlier one, and the first after them all.
    pub fn wipes(&self) -> Vec<Wipe> {
        let mut events: Vec<_> = self.earlier_truncates().copied().collect();
        events.extend(self.new_truncates().into_iter().map(|(event, _)| event));
        events.sort_by_key(|event| self.position(event.position));
        let mut wipes: Vec<Wipe> = Vec::new();
        for event in events {
            let open = wipes.last_mut().filter(|wipe| wipe.next.is_none());
            match (event.what, open) {
                (What::Truncate(bound), None) => {
                    wipes.push(Wipe { at: self.bounds[bound as usize].clone(), next: None });
                }
                (What::WasTruncated(bound), Some(wipe)) => {
                    wipe.next = Some(self.bounds[bound as usize].clone());
                }
                _ => {}
            }
        }
        wipes
    }

    /// Whether the batch has a truncate.
    pub fn truncates(&self) -> bool {
        !self.changes.summary.truncates.is_empty()
    }

    /// The position of the last event of an earlier commit that is this key's own.
    pub fn newest_of(&self, key: u32) -> Option<&[u8]> {
        self.newest[key as usize].map(|position| self.position(position))
    }

    /// Whether any event of an earlier commit bears on this key.
    pub fn has_past(&self, key: u32) -> bool {
        self.newest[key as usize].or(self.newest_truncate).is_some()
    }

    /// Whether an earlier commit has got as far as this change, or further.
    pub fn is_late(&self, change: u32) -> bool {
        let newest = [self.newest[self.key_of[change as usize] as usize], self.newest_truncate];
        newest.into_iter().flatten().any(|other| self.position(other) >= self.position(change))
    }

    /// Whether the state has this entry already, at this position or a later one.
    pub fn supersedes(&self, entry: &[u8], position: &[u8]) -> bool {
        let known = self.entries.find(entry).map(|number| self.entry_positions[number]);
        known.is_some_and(|known| self.position(known) >= position)
    }

    pub fn position(&self, number: u32) -> &[u8] {
        self.positions.get(number as usize)
    }

    pub fn moment(&self, event: &Event) -> &[u8] {
        moment(self.position(event.position))
    }

    pub fn effect(&self, change: u32) -> &Effect {
        &self.layout.effects[self.shapes.value(change as usize) as usize]
    }

    pub fn ordinal(&self, change: u32) -> u64 {
        self.ordinals.value(change as usize) as u64
    }

    /// The change's link, if cells may move along it.
    pub fn link(&self, change: u32) -> Option<i64> {
        let link =
            self.links.is_valid(change as usize).then(|| self.links.value(change as usize))?;
        let summary = &self.changes.summary;
        (summary.last_delete == Some(link) || summary.wanted_links.contains(&link)).then_some(link)
    }

    /// With row history, the values of each ordering column in the changes.
    pub fn bound_columns(&self) -> Result<Vec<ArrayRef>> {
        let parts = self.layout.bound_parts().into_iter().enumerate();
        let fitted = |(number, part)| bounds::fitted(&self.order_column(number), part);
        parts.map(fitted).collect()
    }

    pub fn order_column(&self, number: usize) -> ArrayRef {
        let values = self.batch.column_by_name(&crate::columns::order(number)).cloned();
        values.unwrap_or_else(|| Arc::new(arrow::array::NullArray::new(self.batch.num_rows())))
    }

    fn earlier_truncates(&self) -> impl Iterator<Item = &Event> {
        let events = if self.newest_truncate.is_some() { &self.earlier[..] } else { &[] };
        events.iter().filter(|event| matches!(event.what, What::WasTruncated(_)))
    }

    fn later(&self, one: Option<u32>, other: u32) -> u32 {
        one.filter(|&one| self.position(one) > self.position(other)).unwrap_or(other)
    }

    fn push_bound(&mut self, detail: &[u8]) -> Result<u32> {
        let parts = self.layout.bound_parts();
        self.bounds.push(if parts.is_empty() {
            Vec::new()
        } else {
            bounds::decode(detail, &parts)?
        });
        Ok(self.bounds.len() as u32 - 1)
    }
}

/// Whether the truncates at the `earlier` positions have done what the one at `position` would.
fn is_needless(position: &[u8], earlier: &BTreeSet<&[u8]>, keeps_history: bool) -> bool {
    if keeps_history {
        earlier.contains(position)
    } else {
        earlier.last().is_some_and(|newest| *newest >= position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_truncate_counts_only_in_row_history() {
        let earlier = BTreeSet::from([&[2u8][..], &[4]]);
        let needless = |history| [2, 3, 4, 5].map(|at| is_needless(&[at], &earlier, history));
        assert_eq!(needless(false), [true, true, true, false]);
        assert_eq!(needless(true), [true, false, true, false]);
    }
}
