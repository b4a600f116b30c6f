//! What becomes of each change: it is remembered, ignored or refused.

use std::sync::Arc;

use arrow::array::ArrayRef;
use deltaic_protocol::{Result, Scalar, remedy};
use deltaic_records::Misfit;

use super::bounds;
use super::cells::Origin;
use super::drafts::Action;
use super::replay::{Need, Replayed};
use super::timeline::{Timeline, What};
use crate::layout::Says;
use crate::marks::{Deed, Mark, NewMarks, set_bit};
use crate::read::Refused;

const FORGOTTEN: &str = concat!(
    "the change is older than the positions that are still remembered, so it may undo a newer \
     one. Leave it out, or apply it in a new stream of changes with ",
    remedy!(stream(..)),
    "; to remember positions for longer, set ",
    remedy!(order_retention(..))
);

const NOTHING_TO_KEEP: &str = "the change leaves this large value as it was, but the table has \
    none for its key. Apply the row's earlier changes first, or set the source table's REPLICA \
    IDENTITY to FULL";

const REQUIRED: &str = "the change makes a new row and lacks this column, which is NOT NULL";

pub(super) struct Verdict {
    pub marks: NewMarks,
    pub ignored: u64,
    pub refused: Refused,
    /// Whether any change was not ignored.
    pub has_news: bool,
    /// No position that has been forgotten is greater.
    forgotten: Vec<u8>,
    entry: Vec<u8>,
}

impl Verdict {
    pub fn new(forgotten: Option<&[u8]>) -> Self {
        Self {
            marks: NewMarks::default(),
            ignored: 0,
            refused: Refused::new(),
            has_news: false,
            forgotten: forgotten.unwrap_or_default().to_vec(),
            entry: Vec::new(),
        }
    }

    pub fn judge(&mut self, replayed: &Replayed) -> Result<()> {
        let timeline = &replayed.timeline;
        let counts = self.changes_that_count(replayed);
        let changelog = &timeline.layout.changelog;
        let bound_columns = bound_columns(timeline);
        // Several marks of one entry must be in order.
        let mut changes: Vec<u32> = (0..counts.len() as u32).collect();
        changes.sort_by_key(|&change| timeline.position(change));
        let mut last_ignored = None;
        for change in changes {
            let (position, effect) = (timeline.position(change), timeline.effect(change));
            let (counts, is_late) = (counts[change as usize], timeline.is_late(change));
            if counts {
                self.check_age(timeline.ordinal(change), position);
            }
            let is_ignored = is_late && !counts;
            self.has_news |= !is_ignored;
            // The two halves of a key change are one record.
            if is_ignored
                && last_ignored.replace(timeline.ordinal(change)) != Some(timeline.ordinal(change))
            {
                self.ignored += 1;
            }
            if position.is_empty() || is_ignored && effect.kind.sets() {
                continue;
            }
            let key = timeline.keys.get(timeline.key_of[change as usize] as usize);
            let is_dated = changelog.keep_history;
            let mut mark = Mark { deed: Deed::Set, key, detail: &effect.bits, position, is_dated };
            let detail;
            if !effect.kind.sets() {
                let value = |values: &ArrayRef| Scalar::from_array(values, change as usize);
                let bound = bound_columns.iter().map(value).collect::<Result<Vec<_>>>()?;
                detail = if bound.is_empty() { Vec::new() } else { bounds::encode(&bound)? };
                let is_dated = is_dated || changelog.soft_delete.is_some();
                mark = Mark { deed: Deed::Delete, detail: &detail, is_dated, ..mark };
            } else if let Some(columns) = replayed.inherited.get(&change) {
                let mut bits = effect.bits.clone();
                columns.iter().for_each(|&column| set_bit(&mut bits, timeline.layout.bits[column]));
                detail = bits;
                mark.detail = &detail;
            }
            mark.encode(&mut self.entry);
            if !(is_late && timeline.supersedes(&self.entry, position)) {
                self.marks.push(&self.entry, position)?;
            }
        }
        if timeline.share.number == 0 { self.judge_truncates(timeline) } else { Ok(()) }
    }

    fn judge_truncates(&mut self, timeline: &Timeline) -> Result<()> {
        let (all, new) = (&timeline.changes.summary.truncates, timeline.new_truncates());
        self.ignored += (all.len() - new.len()) as u64;
        self.has_news |= !new.is_empty();
        for (event, ordinal) in new {
            let position = timeline.position(event.position);
            let (What::Truncate(number), false) = (event.what, position.is_empty()) else {
                continue;
            };
            self.check_age(ordinal, position);
            let values =
                all[number as usize].bound.iter().map(|values| Scalar::from_array(values, 0));
            let detail = &bounds::encode(&values.collect::<Result<Vec<_>>>()?)?;
            Mark { deed: Deed::Truncate, key: &[], detail, position, is_dated: true }
                .encode(&mut self.entry);
            self.marks.push(&self.entry, position)?;
        }
        Ok(())
    }

    /// Whether each change shows in the table. Refuses those that need a value and have none.
    fn changes_that_count(&mut self, replayed: &Replayed) -> Vec<bool> {
        let mut counts = vec![false; replayed.timeline.key_of.len()];
        let mut is_refused = vec![false; replayed.needs.len()];
        for draft in replayed.drafts.iter().filter(|draft| draft.action != Action::Stay) {
            draft.causes.iter().flatten().for_each(|&change| counts[change as usize] = true);
            for origin in draft.cells.origins().iter().filter(|_| draft.action == Action::Upsert) {
                let mut next = match *origin {
                    Origin::Change(change) => {
                        counts[change as usize] = true;
                        None
                    }
                    Origin::Missing(need) => Some(need),
                    _ => None,
                };
                while let Some(need) = next.filter(|&need| !is_refused[need as usize]) {
                    is_refused[need as usize] = true;
                    self.refuse_need(&replayed.timeline, replayed.needs[need as usize]);
                    next = replayed.needs[need as usize].earlier;
                }
            }
        }
        counts
    }

    fn refuse_need(&mut self, timeline: &Timeline, Need { change, column, .. }: Need) {
        let is_large = timeline.effect(change).cells[column] == Says::Unchanged;
        let reason = if is_large { NOTHING_TO_KEEP } else { REQUIRED }.to_owned();
        let column = Some(timeline.layout.columns[column].name.clone());
        self.refused.entry(timeline.ordinal(change)).or_insert(Arc::new(Misfit { column, reason }));
    }

    fn check_age(&mut self, ordinal: u64, position: &[u8]) {
        if !position.is_empty() && position < &self.forgotten[..] {
            self.refused
                .insert(ordinal, Arc::new(Misfit { column: None, reason: FORGOTTEN.to_owned() }));
        }
    }
}

/// With row history, the values that a delete's mark keeps, as the changes have them.
fn bound_columns(timeline: &Timeline) -> Vec<ArrayRef> {
    let changelog = &timeline.layout.changelog;
    let parts = if changelog.keep_history { changelog.order_by.len().max(1) } else { 0 };
    (0..parts).map(|number| timeline.order_column(number)).collect()
}
