//! Gathers the values that drafts name into the source rows of a merge.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int8Array, RecordBatch, make_comparator, new_null_array,
};
use arrow::compute::{SortOptions, interleave};
use deltaic_protocol::{DataType, Field, Result, Schema};

use super::bounds;
use super::cells::CellOrigin;
use super::drafts::{Action, Draft};
use super::replay::Replayed;
use super::timeline::What;
use crate::columns::{self, ACTION, END_AT, START_AT, batch_of, find, values_for};
use crate::header::DeletedRow;
use crate::layout::Layout;

/// Why a source row has no value for a cell.
#[derive(Clone, Copy)]
pub(crate) enum Hold {
    /// The cell stays as it is.
    Kept = 1,
    /// The cell takes its default.
    Blank = 2,
}

/// What the source rows do with a column.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub is_given: bool,
    pub is_kept: bool,
    pub is_blank: bool,
}

/// The places of a column's arrays in [`Values`].
const CHANGES: usize = 0;
const LOADED: usize = 1;
const CARRIED: usize = 2;
const FOUND: usize = 3;
const NULL: (usize, usize) = (4, 0);

/// The columns of the source.
pub(super) fn schema(layout: &Layout) -> Schema {
    let field = |name: &str, data_type: &DataType| Field::new(name, data_type.clone(), true);
    let mut fields = vec![field(ACTION, &DataType::Byte)];
    for (number, column) in layout.columns.iter().enumerate() {
        fields.push(field(&column.name, &column.data_type));
        fields.push(field(&columns::hold(number), &DataType::Byte));
    }
    fields.extend(layout.changelog.soft_delete.iter().map(|flag| field(flag, &DataType::Boolean)));
    fields.extend(
        layout.bound.iter().flat_map(|bound| [field(START_AT, bound), field(END_AT, bound)]),
    );
    Schema::new(fields)
}

/// The stored rows whose values are needed, in ascending order, and the columns of those.
pub(super) fn to_load(replayed: &Replayed) -> (Vec<u32>, Vec<String>) {
    let columns = &replayed.timeline.layout.columns;
    if replayed.found.keys.is_empty() {
        return (Vec::new(), Vec::new());
    }
    let mut rows = Vec::new();
    let mut is_needed = vec![false; columns.len()];
    for draft in replayed.drafts.iter().filter(|draft| draft.action == Action::Upsert) {
        for (column, is_needed) in is_needed.iter_mut().enumerate() {
            let origin = draft.cells.get(column);
            if draft.keeps(origin) {
                continue;
            }
            let source = if let CellOrigin::Stored(row) = origin { Some(row) } else { None };
            let compared = if draft.may_repeat { draft.stored } else { None };
            for row in source.into_iter().chain(compared) {
                *is_needed = true;
                if rows.last() != Some(&row) {
                    rows.push(row);
                }
            }
        }
    }
    for origin in replayed.last_deleted.iter().flat_map(|cells| cells.origins()) {
        if let CellOrigin::Stored(row) = origin {
            rows.push(*row);
            is_needed.fill(true);
        }
    }
    rows.sort_unstable();
    rows.dedup();
    let needed = columns.iter().zip(is_needed).filter(|(_, is_needed)| *is_needed);
    (rows, needed.map(|(field, _)| field.name.clone()).collect())
}

/// For each of the layout's columns, all arrays that its cells can come from.
pub(super) struct Values {
    columns: Vec<[ArrayRef; 5]>,
    /// The stored rows that were loaded.
    loaded: Vec<u32>,
}

impl Values {
    pub fn new(replayed: &Replayed, loaded_values: &RecordBatch, loaded: Vec<u32>) -> Result<Self> {
        let arrays = |field: &Field| {
            let null = new_null_array(&field.data_type.to_arrow(), 1);
            let stored = |batch| find(batch, &field.name).unwrap_or(&null).clone();
            let carried =
                replayed.carried.as_ref().map(|row| values_for(row, field)).transpose()?;
            let changes = values_for(&replayed.timeline.batch, field)?;
            let loaded = stored(loaded_values);
            let found = stored(&replayed.found.rows);
            Ok([changes, loaded, carried.unwrap_or_else(|| null.clone()), found, null])
        };
        let columns = replayed.timeline.layout.columns.iter().map(arrays).collect::<Result<_>>()?;
        Ok(Self { columns, loaded })
    }

    /// Leaves alone the rows that late changes would set to what they are.
    pub fn drop_repeats(&self, replayed: &mut Replayed) -> Result<()> {
        let is_suspect = |draft: &&mut Draft| draft.action == Action::Upsert && draft.may_repeat;
        let mut suspects: Vec<_> = replayed.drafts.iter_mut().filter(is_suspect).collect();
        for (column, field) in replayed.timeline.layout.columns.iter().enumerate() {
            let changed = suspects.iter().enumerate();
            let changed = changed.filter(|(_, draft)| !draft.keeps(draft.cells.get(column)));
            let (mut numbers, mut new, mut old) = (Vec::new(), Vec::new(), Vec::new());
            for (number, draft) in changed {
                numbers.push(number);
                new.push(self.place(draft.cells.get(column)));
                old.push(draft.stored.map_or(NULL, |row| self.place(CellOrigin::Stored(row))));
            }
            let (new_values, old_values) = (self.gather(column, &new)?, self.gather(column, &old)?);
            let compare = make_comparator(&new_values, &old_values, SortOptions::default())?;
            for (at, number) in numbers.into_iter().enumerate() {
                let takes_default = new[at] == NULL && field.default_expression().is_some();
                suspects[number].may_repeat &= compare(at, at).is_eq() && !takes_default;
            }
        }
        for draft in suspects.into_iter().filter(|draft| draft.may_repeat) {
            draft.action = Action::Stay;
        }
        Ok(())
    }

    /// The source rows. A column of holds is left out if it has none.
    pub fn rows(&self, replayed: &Replayed, usage: &mut [Usage]) -> Result<RecordBatch> {
        let timeline = &replayed.timeline;
        let layout = &replayed.timeline.layout;
        let counts = |draft: &&Draft| draft.action != Action::Stay || timeline.truncates();
        let drafts: Vec<_> = replayed.drafts.iter().filter(counts).collect();
        let actions = Int8Array::from_iter_values(drafts.iter().map(|draft| draft.action as i8));
        let mut columns: Vec<(String, ArrayRef)> = vec![(ACTION.to_owned(), Arc::new(actions))];
        for (column, (field, usage)) in layout.columns.iter().zip(usage).enumerate() {
            let is_key = layout.is_key(column);
            let mut places = Vec::with_capacity(drafts.len());
            let mut holds = Vec::new();
            for (row, draft) in drafts.iter().enumerate() {
                let is_upsert = draft.action == Action::Upsert;
                let origin = draft.cells.get(column);
                let (place, hold) = match draft.stored {
                    Some(stored) if is_key => ((FOUND, stored as usize), None),
                    None if is_key => {
                        ((CHANGES, timeline.examples[draft.key as usize] as usize), None)
                    }
                    _ if !is_upsert => (NULL, None),
                    _ if draft.keeps(origin) => (NULL, Some(Hold::Kept)),
                    _ if self.place(origin) == NULL => (NULL, Some(Hold::Blank)),
                    _ => (self.place(origin), None),
                };
                places.push(place);
                match hold {
                    None => usage.is_given |= is_upsert,
                    Some(Hold::Kept) => usage.is_kept = true,
                    Some(Hold::Blank) => usage.is_blank = true,
                }
                if let Some(hold) = hold {
                    holds.resize(drafts.len(), 0);
                    holds[row] = hold as i8;
                }
            }
            columns.push((field.name.clone(), self.gather(column, &places)?));
            if !holds.is_empty() {
                columns.push((columns::hold(column), Arc::new(Int8Array::from(holds))));
            }
        }
        if let Some(flag) = &layout.changelog.soft_delete {
            let flags: BooleanArray = drafts.iter().map(|draft| Some(draft.is_deleted)).collect();
            columns.push((flag.clone(), Arc::new(flags)));
        }
        if let Some(bound) = &layout.bound {
            columns.extend(starts_and_ends(replayed, bound, &drafts)?);
        }
        batch_of(columns, drafts.len())
    }

    /// The values of the row that the batch's last change deletes, as far as they are known.
    pub fn last_deleted(&self, replayed: &Replayed) -> Result<Option<DeletedRow>> {
        let link = replayed.timeline.changes.summary.last_delete;
        let (Some(link), Some(cells)) = (link, &replayed.last_deleted) else { return Ok(None) };
        let mut columns = Vec::new();
        for (column, field) in replayed.timeline.layout.columns.iter().enumerate() {
            let place = self.place(cells.get(column));
            if place != NULL {
                columns.push((field.name.clone(), self.gather(column, &[place])?));
            }
        }
        if columns.is_empty() {
            return Ok(None);
        }
        DeletedRow::new(link, &batch_of(columns, 1)?).map(Some)
    }

    fn place(&self, origin: CellOrigin) -> (usize, usize) {
        match origin {
            CellOrigin::Change(change) => (CHANGES, change as usize),
            CellOrigin::Stored(row) => {
                self.loaded.binary_search(&row).map_or(NULL, |at| (LOADED, at))
            }
            CellOrigin::Carried => (CARRIED, 0),
            CellOrigin::Kept | CellOrigin::Blank | CellOrigin::Vacant | CellOrigin::Missing(_) => {
                NULL
            }
        }
    }

    fn gather(&self, column: usize, places: &[(usize, usize)]) -> Result<ArrayRef> {
        gather(&self.columns[column], places)
    }
}

fn starts_and_ends(
    replayed: &Replayed,
    bound: &DataType,
    drafts: &[&Draft],
) -> Result<[(String, ArrayRef); 2]> {
    let timeline = &replayed.timeline;
    let null = new_null_array(&bound.to_arrow(), 1);
    let stored = |name| find(&replayed.found.rows, name).unwrap_or(&null).clone();
    let others = match &timeline.bounds[..] {
        [] => null.clone(),
        all => bounds::join(bound, bounds::columns_of(all, &timeline.layout.bound_parts())?)?,
    };
    let changes = bounds::join(bound, timeline.bound_columns()?)?;
    let arrays = [changes, stored(START_AT), stored(END_AT), others, null];
    let place = |event: Option<What>| match event {
        Some(What::Change(change)) => (0, change as usize),
        Some(What::Began(row)) => (1, row as usize),
        Some(What::Ended(row)) => (2, row as usize),
        Some(What::Truncate(own) | What::WasDeleted(own) | What::WasTruncated(own)) => {
            (3, own as usize)
        }
        Some(What::WasSet(_)) | None => NULL,
    };
    let (starts, ends): (Vec<_>, Vec<_>) =
        drafts.iter().map(|own| (place(own.start), place(own.end))).unzip();
    Ok([
        (START_AT.to_owned(), gather(&arrays, &starts)?),
        (END_AT.to_owned(), gather(&arrays, &ends)?),
    ])
}

fn gather(arrays: &[ArrayRef; 5], places: &[(usize, usize)]) -> Result<ArrayRef> {
    let arrays: [&dyn Array; 5] = arrays.each_ref().map(AsRef::as_ref);
    Ok(interleave(&arrays, places)?)
}
