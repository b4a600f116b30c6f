//! Goes through a timeline in order, as the source database did.

use arrow::array::{Array, AsArray, RecordBatch};
use deltaic_protocol::Result;
use hashbrown::HashMap;

use super::cells::{CellOrigin, Cells};
use super::drafts::{Action, Draft};
use super::lookups::bound_positions;
use super::timeline::{Event, Timeline, What};
use super::versions::Versions;
use crate::columns::{END_AT, find};
use crate::header::DeletedRow;
use crate::layout::Says;
use crate::marks::has_bit;
use crate::read::Kind;
use crate::stored::Found;

/// A change that has no value to keep in a column.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub change: u32,
    pub column: usize,
    /// The need of the change before it, for the same cell.
    pub earlier: Option<u32>,
}

/// What a share's changes come to.
pub(super) struct Replayed {
    pub timeline: Timeline,
    pub found: Found,
    /// The row that the last change of the commit before deleted.
    pub carried: Option<RecordBatch>,
    pub drafts: Vec<Draft>,
    pub needs: Vec<Need>,
    /// The columns that changes have taken from the row of another key.
    pub inherited: HashMap<u32, Vec<usize>>,
    /// The row that the last change of this batch deletes.
    pub last_deleted: Option<Cells>,
}

/// One key, as far as the replay has got.
#[derive(Clone)]
struct Row {
    cells: Cells,
    stored: Option<u32>,
    /// What has deleted it, if that was its last event. Its cells stay until it is set again.
    death: Option<Death>,
    /// Its last insert or update, if that is a new change.
    last_set: Option<u32>,
    /// The new delete that has blanked its cells.
    after_delete: Option<u32>,
    truncates_seen: u32,
}

#[derive(Clone, Copy)]
enum Death {
    By(Event),
    /// The stored row is marked as deleted.
    Marked,
}

struct Replay<'a> {
    timeline: &'a Timeline,
    found: &'a Found,
    rows: Vec<Row>,
    /// Each key catches up with them at its next event.
    truncates: Vec<Event>,
    versions: Option<Versions>,
    /// The rows that deletes have left, by their links.
    left_behind: HashMap<i64, Cells>,
    needs: Vec<Need>,
    inherited: HashMap<u32, Vec<usize>>,
}

impl Replayed {
    pub fn of(timeline: Timeline, found: Found, deleted: Option<&DeletedRow>) -> Result<Self> {
        let summary = &timeline.changes.summary;
        let is_wanted = |row: &&DeletedRow| {
            summary.wanted_links.contains(&row.link) || summary.last_delete == Some(row.link)
        };
        let deleted = deleted.filter(is_wanted);
        let carried = deleted.map(DeletedRow::row).transpose()?;
        let mut replay = Replay::new(&timeline, &found);
        if let Some((deleted, row)) = deleted.zip(carried.as_ref()) {
            let origin = |name| {
                if find(row, name).is_some() { CellOrigin::Carried } else { CellOrigin::Kept }
            };
            let origins = timeline.layout.columns.iter().map(|field| origin(&field.name));
            replay.left_behind.insert(deleted.link, Cells::Each(origins.collect()));
        }
        timeline.events().into_iter().for_each(|event| replay.step(event));
        let drafts = replay.drafts()?;
        let Replay { mut left_behind, needs, inherited, .. } = replay;
        let last_deleted = summary.last_delete.and_then(|link| left_behind.remove(&link));
        Ok(Self { timeline, found, carried, drafts, needs, inherited, last_deleted })
    }
}

impl<'a> Replay<'a> {
    fn new(timeline: &'a Timeline, found: &'a Found) -> Self {
        let keeps_history = timeline.layout.bound.is_some();
        let unknown = Row {
            cells: Cells::All(if keeps_history { CellOrigin::Vacant } else { CellOrigin::Kept }),
            stored: None,
            death: None,
            last_set: None,
            after_delete: None,
            truncates_seen: 0,
        };
        let mut replay = Self {
            timeline,
            found,
            rows: vec![unknown; timeline.keys.len()],
            truncates: Vec::new(),
            versions: keeps_history.then(|| Versions::new(timeline.keys.len())),
            left_behind: HashMap::new(),
            needs: Vec::new(),
            inherited: HashMap::new(),
        };
        // Stored versions come in as events instead.
        if keeps_history {
            return replay;
        }
        for (stored, &key) in (0..).zip(&found.keys) {
            let is_dead = replay.is_marked(stored) && !timeline.has_past(key);
            let row = &mut replay.rows[key as usize];
            row.cells = Cells::All(CellOrigin::Stored(stored));
            row.stored = Some(stored);
            row.death = is_dead.then_some(Death::Marked);
        }
        replay
    }

    fn step(&mut self, event: Event) {
        if matches!(event.what, What::Truncate(_) | What::WasTruncated(_)) {
            return self.truncates.push(event);
        }
        self.catch_up(event.key);
        match event.what {
            What::Change(change) if self.timeline.effect(change).kind.sets() => {
                self.set(event, change)
            }
            What::Change(change) => self.delete(event, change),
            What::WasSet(bits) => self.remember(event, bits),
            What::Began(stored) => self.restore(event, CellOrigin::Stored(stored), |_| false),
            _ => self.kill(event.key, event),
        }
    }

    /// Of several truncates in a row, the first ends a version and the last decides the rest.
    fn catch_up(&mut self, key: u32) {
        let row = &mut self.rows[key as usize];
        let unseen = &self.truncates[row.truncates_seen as usize..];
        row.truncates_seen = self.truncates.len() as u32;
        if let Some((&first, &last)) = unseen.first().zip(unseen.last()) {
            self.kill(key, first);
            self.kill(key, last);
        }
    }

    fn kill(&mut self, key: u32, event: Event) {
        self.rows[key as usize].death = Some(Death::By(event));
        if let Some(versions) = &mut self.versions {
            versions.end(key, event);
        }
    }

    fn delete(&mut self, event: Event, change: u32) {
        let timeline = self.timeline;
        let row = &self.rows[event.key as usize];
        if let Some(Death::By(other)) = row.death
            && matches!(other.what, What::WasDeleted(_))
            && timeline.position(other.position) == timeline.position(change)
        {
            return;
        }
        if row.death.is_none()
            && let Some(link) = timeline.link(change)
        {
            let mut cells = row.cells.clone();
            // The stored row is then a later one.
            if self.versions.is_none() && timeline.is_late(change) {
                let known =
                    |_, own| if let CellOrigin::Stored(_) = own { CellOrigin::Kept } else { own };
                cells.update(timeline.layout.columns.len(), known);
            }
            self.left_behind.entry(link).or_insert(cells);
        }
        self.kill(event.key, event);
    }

    /// A row that is set after its delete starts with no cells.
    fn revive(&mut self, event: &Event) {
        let timeline = self.timeline;
        let row = &mut self.rows[event.key as usize];
        let is_preimage = |death: &Event| {
            death.change().is_some_and(|change| timeline.effect(change).kind == Kind::Preimage)
                && timeline.moment(death) == timeline.moment(event)
        };
        match row.death.take() {
            None => {}
            Some(Death::By(death)) if is_preimage(&death) => {}
            Some(Death::By(death)) if death.is_new() => {
                (row.cells, row.after_delete) = (Cells::All(CellOrigin::Blank), death.change());
            }
            Some(_) => (row.cells, row.after_delete) = (Cells::All(CellOrigin::Vacant), None),
        }
    }

    fn set(&mut self, event: Event, change: u32) {
        self.revive(&event);
        let effect = self.timeline.effect(change);
        let row = &mut self.rows[event.key as usize];
        row.last_set = Some(change);
        if effect.is_whole {
            (row.cells, row.after_delete) = (Cells::All(CellOrigin::Change(change)), None);
            return self.note_version(event);
        }
        let old_row = self.timeline.link(change).and_then(|link| self.left_behind.get(&link));
        row.cells.update(effect.cells.len(), |column, own| {
            let says = effect.cells[column];
            let origin = match old_row.map(|cells| cells.get(column)) {
                _ if says == Says::Value => CellOrigin::Change(change),
                None | Some(CellOrigin::Kept) => own,
                Some(origin) => {
                    self.inherited.entry(change).or_default().push(column);
                    origin
                }
            };
            let earlier = match origin {
                _ if says == Says::Nothing => return origin,
                CellOrigin::Change(_) | CellOrigin::Stored(_) | CellOrigin::Carried => {
                    return origin;
                }
                CellOrigin::Missing(earlier) => Some(earlier),
                CellOrigin::Kept | CellOrigin::Blank | CellOrigin::Vacant => None,
            };
            self.needs.push(Need { change, column, earlier });
            CellOrigin::Missing(self.needs.len() as u32 - 1)
        });
        self.note_version(event);
    }

    fn remember(&mut self, event: Event, bits: Option<u32>) {
        let timeline = self.timeline;
        let own = match &self.versions {
            Some(versions) => match versions.stored_at(timeline, &event) {
                Some(stored) => CellOrigin::Stored(stored),
                None => return,
            },
            None => {
                self.rows[event.key as usize].stored.map_or(CellOrigin::Kept, CellOrigin::Stored)
            }
        };
        let bits = bits.map(|number| timeline.bits.get(number as usize));
        self.restore(event, own, |at| {
            bits.is_none_or(|bits| has_bit(bits, timeline.layout.bits[at]))
        });
    }

    /// Takes in that an earlier commit has set the columns that `covers` to those of `own`.
    fn restore(&mut self, event: Event, own: CellOrigin, covers: impl Fn(usize) -> bool) {
        self.revive(&event);
        let row = &mut self.rows[event.key as usize];
        row.cells.remember(self.timeline.layout.columns.len(), own, covers);
        row.last_set = None;
        if !row.cells.origins().contains(&CellOrigin::Blank) {
            row.after_delete = None;
        }
        self.note_version(event);
    }

    fn note_version(&mut self, event: Event) {
        if let Some(versions) = &mut self.versions {
            let row = &self.rows[event.key as usize];
            versions.set(self.timeline, event, row.cells.clone(), row.after_delete);
        }
    }

    fn drafts(&mut self) -> Result<Vec<Draft>> {
        (0..self.rows.len() as u32).for_each(|key| self.catch_up(key));
        if let Some(versions) = self.versions.take() {
            return Ok(versions.into_drafts(self.timeline, &bound_positions(self.found, END_AT)?));
        }
        let rows = (0..).zip(std::mem::take(&mut self.rows));
        Ok(rows.filter_map(|(key, row)| self.draft(key, row)).collect())
    }

    /// None for a row that is not there and stays away, or that a new truncate takes.
    fn draft(&self, key: u32, row: Row) -> Option<Draft> {
        let Row { cells, stored, death, last_set, after_delete, .. } = row;
        let mut draft = Draft::new(key, Action::Upsert, cells, stored);
        let new_death = match death {
            Some(Death::By(event)) if event.is_new() => Some(event),
            _ => None,
        };
        let is_soft = self.timeline.layout.changelog.soft_delete.is_some();
        // A row that was removed by other means than a change stays away.
        let has_new_cells = last_set.is_some() || stored.is_some() && !draft.keeps_all();
        // A row that is only marked as deleted still takes its last values.
        let is_written = has_new_cells && (death.is_none() || is_soft);
        if !is_written {
            match new_death.map(|event| event.what) {
                Some(What::Change(delete)) => {
                    draft.action = Action::Delete;
                    draft.causes = [Some(delete), None];
                }
                None if stored.is_some() => draft.action = Action::Stay,
                _ => return None,
            }
            return Some(draft);
        }
        let was_marked = stored.map(|stored| self.is_marked(stored));
        draft.is_deleted = if new_death.is_some() {
            true
        } else if death.is_none() && last_set.is_some() {
            false
        } else {
            // Its last event is of an earlier commit, which the stored row shows.
            was_marked.unwrap_or(death.is_some())
        };
        let is_late = last_set.is_none_or(|change| self.timeline.is_late(change));
        draft.may_repeat = is_late && was_marked == Some(draft.is_deleted);
        draft.causes = [new_death.and_then(|event| event.change()), after_delete];
        Some(draft)
    }

    /// Whether a stored row is marked as deleted.
    fn is_marked(&self, stored: u32) -> bool {
        let flag = self.timeline.layout.changelog.soft_delete.as_ref();
        let flags = flag.and_then(|flag| find(&self.found.rows, flag)?.as_boolean_opt());
        flags.is_some_and(|flags| flags.is_valid(stored as usize) && flags.value(stored as usize))
    }
}
