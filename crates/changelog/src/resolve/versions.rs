//! Row history: each moment at which a key is set starts a version, and its next event ends it.

use super::cells::Cells;
use super::drafts::{Action, Draft};
use super::timeline::{Event, Timeline, What};
use crate::key::Strings;
use crate::position::moment;

struct Version {
    start: Event,
    end: Option<Event>,
    cells: Cells,
    /// The delete before it, which has blanked the cells that it lacks.
    after_delete: Option<u32>,
}

pub(super) struct Versions {
    all: Vec<Version>,
    /// For each key, its last so far.
    last: Vec<Option<u32>>,
}

impl Version {
    fn stored(&self) -> Option<u32> {
        if let What::Began(row) = self.start.what { Some(row) } else { None }
    }
}

impl Versions {
    pub fn new(keys: usize) -> Self {
        Self { all: Vec::new(), last: vec![None; keys] }
    }

    /// The stored version that starts at the moment of `event`.
    pub fn stored_at(&self, timeline: &Timeline, event: &Event) -> Option<u32> {
        self.all[self.started_at(timeline, event)?].stored()
    }

    /// Notes that `event` leaves its key with these cells.
    pub fn set(
        &mut self,
        timeline: &Timeline,
        event: Event,
        cells: Cells,
        after_delete: Option<u32>,
    ) {
        if let Some(same) = self.started_at(timeline, &event) {
            let version = &mut self.all[same];
            *version = Version { start: version.start, end: None, cells, after_delete };
            return;
        }
        self.end(event.key, event);
        self.last[event.key as usize] = Some(self.all.len() as u32);
        self.all.push(Version { start: event, end: None, cells, after_delete });
    }

    pub fn end(&mut self, key: u32, event: Event) {
        if let Some(last) = self.last[key as usize] {
            self.all[last as usize].end.get_or_insert(event);
        }
    }

    /// `ends` are the positions at which the stored versions end now.
    pub fn into_drafts(self, timeline: &Timeline, ends: &Strings) -> Vec<Draft> {
        let draft = |version: Version| {
            let stored = version.stored();
            let Version { start, end, cells, after_delete } = version;
            let end_moment = end.map(|end| timeline.moment(&end));
            let ends_alike = stored.is_some_and(|row| {
                moment(ends.get(row as usize)) == end_moment.unwrap_or_default()
            });
            let mut draft = Draft {
                may_repeat: ends_alike,
                start: Some(start.what),
                end: end.map(|end| end.what),
                causes: [end.and_then(|end| end.change()), after_delete],
                ..Draft::new(start.key, Action::Upsert, cells, stored)
            };
            if end_moment == Some(timeline.moment(&start)) {
                // It never held, so it is deleted if it is stored and otherwise not written.
                stored?;
                draft.action = Action::Delete;
            } else if ends_alike && draft.keeps_all() {
                draft.action = Action::Stay;
            }
            Some(draft)
        };
        self.all.into_iter().filter_map(draft).collect()
    }

    fn started_at(&self, timeline: &Timeline, event: &Event) -> Option<usize> {
        let last = self.last[event.key as usize]? as usize;
        (timeline.moment(&self.all[last].start) == timeline.moment(event)).then_some(last)
    }
}
