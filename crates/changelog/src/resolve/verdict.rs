//! What becomes of each change: it is remembered, ignored or refused.

use std::sync::Arc;

use arrow::array::ArrayRef;
use deltaic_protocol::{Result, remedy};
use deltaic_records::Misfit;

use super::bounds;
use super::cells::CellOrigin;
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
        let order_columns = order_columns(timeline);
        // Several marks of one entry must be in order.
        let mut changes: Vec<u32> = (0..counts.len() as u32).collect();
        changes.sort_by_key(|&change| timeline.position(change));
        let mut last_ignored = None;
        for change in changes {
            let position = timeline.position(change);
            let ordinal = timeline.ordinal(change);
            let counts = counts[change as usize];
            if counts {
                self.check_age(ordinal, position);
            }
            let is_late = timeline.is_late(change);
            let is_ignored = is_late && !counts;
            if !is_ignored {
                self.has_news = true;
            } else if last_ignored != Some(ordinal) {
                // The two halves of a key change are one record.
                last_ignored = Some(ordinal);
                self.ignored += 1;
            }
            if position.is_empty() || is_ignored && timeline.effect(change).kind.sets() {
                continue;
            }
            encode_mark(replayed, change, &order_columns, &mut self.entry)?;
            let is_known = is_late && timeline.supersedes(&self.entry, position);
            if !is_known {
                self.marks.push(&self.entry, position)?;
            }
        }
        // Every share has all the truncates.
        if timeline.share.number == 0 { self.judge_truncates(timeline) } else { Ok(()) }
    }

    fn judge_truncates(&mut self, timeline: &Timeline) -> Result<()> {
        let all = &timeline.changes.summary.truncates;
        let new = timeline.new_truncates();
        self.ignored += (all.len() - new.len()) as u64;
        self.has_news |= !new.is_empty();
        for (event, ordinal) in new {
            let position = timeline.position(event.position);
            let What::Truncate(number) = event.what else { continue };
            if position.is_empty() {
                continue;
            }
            self.check_age(ordinal, position);
            let detail = &bounds::encode(&all[number as usize].bound, 0)?;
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
            if draft.action == Action::Delete {
                continue;
            }
            for origin in draft.cells.origins() {
                let mut next = match *origin {
                    CellOrigin::Change(change) => {
                        counts[change as usize] = true;
                        None
                    }
                    CellOrigin::Missing(need) => Some(need),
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

/// Replaces `entry` with the key of the entry that remembers a change.
fn encode_mark(
    replayed: &Replayed,
    change: u32,
    order_columns: &[ArrayRef],
    entry: &mut Vec<u8>,
) -> Result<()> {
    let timeline = &replayed.timeline;
    let changelog = &timeline.layout.changelog;
    let effect = timeline.effect(change);
    let set = Mark {
        deed: Deed::Set,
        key: timeline.keys.get(timeline.key_of[change as usize] as usize),
        detail: &effect.bits,
        position: timeline.position(change),
        is_dated: changelog.keep_history,
    };
    if !effect.kind.sets() {
        let mut bound = Vec::new();
        if changelog.keep_history {
            bound = bounds::encode(order_columns, change as usize)?;
        }
        let is_dated = changelog.keep_history || changelog.soft_delete.is_some();
        Mark { deed: Deed::Delete, detail: &bound, is_dated, ..set }.encode(entry);
    } else if let Some(columns) = replayed.inherited.get(&change) {
        let mut bits = effect.bits.clone();
        columns.iter().for_each(|&column| set_bit(&mut bits, timeline.layout.bits[column]));
        Mark { detail: &bits, ..set }.encode(entry);
    } else {
        set.encode(entry);
    }
    Ok(())
}

/// With row history, the values that a delete's mark keeps, as the changes have them.
fn order_columns(timeline: &Timeline) -> Vec<ArrayRef> {
    let changelog = &timeline.layout.changelog;
    let parts = if changelog.keep_history { changelog.order_by.len().max(1) } else { 0 };
    (0..parts).map(|number| timeline.order_column(number)).collect()
}
