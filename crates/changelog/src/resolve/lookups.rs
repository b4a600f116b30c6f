//! What must be read from the table before the changes of a share can be replayed.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use deltaic_expr::{Comparison, Expr};
use deltaic_protocol::{ColumnPath, DataType, Result, Scalar};
use deltaic_write::cast_lossless;
use hashbrown::HashSet;

use super::bounds;
use super::timeline::{Timeline, What};
use crate::columns::{END_AT, START_AT, require, values_for};
use crate::key::Strings;
use crate::position::{Moments, Tie, moment, push_tie};
use crate::stored::{Found, Search, Stored};

/// The rows or versions that the replay needs. What they tell of the past joins the timeline.
pub(super) async fn find(timeline: &mut Timeline, stored: &mut Stored<'_>) -> Result<Found> {
    if timeline.layout.bound.is_some() {
        return find_versions(timeline, stored).await;
    }
    add_stored_positions(timeline, stored).await?;
    let flag = timeline.layout.changelog.soft_delete.clone();
    let keys = 0..timeline.keys.len() as u32;
    let mut is_wanted: Vec<_> = keys.map(|key| timeline.newest_of(key).is_some()).collect();
    for (change, &key) in (0..).zip(&timeline.key_of) {
        let effect = timeline.effect(change);
        let gives_cells = !effect.kind.sets() && timeline.link(change).is_some();
        let may_revive = flag.is_some() && !effect.is_whole;
        is_wanted[key as usize] |= effect.needs_row || gives_cells || may_revive;
    }
    stored.find(search(timeline, is_wanted, None, flag.into_iter().collect())?).await
}

/// A row that has the ordering columns says itself how far it has got, whoever wrote it.
async fn add_stored_positions(timeline: &mut Timeline, stored: &mut Stored<'_>) -> Result<()> {
    let layout = timeline.layout.clone();
    let names = &layout.changelog.order_by;
    let is_stored = timeline.changes.orders_by_row && names.iter().all(|name| stored.has(name));
    if !is_stored {
        return Ok(());
    }
    let first = names.first().and_then(|name| layout.config.schema().field(name));
    let Some(first) = first else { return Ok(()) };
    let condition = not_before_changes(timeline, ColumnPath::new([&first.name]), &first.data_type);
    let is_wanted = (0..timeline.keys.len()).map(|key| key < timeline.examples.len()).collect();
    let others = names.iter().filter(|name| layout.changelog.key_number(name).is_none());
    let found =
        stored.find(search(timeline, is_wanted, condition, others.cloned().collect())?).await?;
    if found.keys.is_empty() {
        return Ok(());
    }
    let columns = names.iter().map(|name| require(&found.rows, name).cloned());
    let positions = positions_of(&columns.collect::<Result<Vec<_>>>()?)?;
    for (row, &key) in found.keys.iter().enumerate() {
        let position = positions.get(row);
        if moment(position) > timeline.newest_of(key).map(moment).unwrap_or_default() {
            timeline.add(key, position, What::WasSet(None));
        }
    }
    Ok(())
}

/// The versions that have not ended before the first change.
async fn find_versions(timeline: &mut Timeline, stored: &mut Stored<'_>) -> Result<Found> {
    let layout = timeline.layout.clone();
    let end = ColumnPath::new([END_AT]);
    let first_part = match &layout.bound {
        Some(DataType::Struct(parts)) => end.child(&parts.fields[0].name),
        _ => end.clone(),
    };
    let mut condition = None;
    if stored.has(END_AT) && !timeline.truncates() {
        let ends_later = not_before_changes(timeline, first_part, layout.bound_parts()[0]);
        condition = ends_later.map(|ends_later| Expr::column(end).is_null().or(ends_later));
    }
    let columns = vec![START_AT.to_owned(), END_AT.to_owned()];
    let is_wanted = vec![true; timeline.keys.len()];
    let found = stored.find(search(timeline, is_wanted, condition, columns)?).await?;
    if found.keys.is_empty() {
        return Ok(found);
    }
    let (starts, ends) = (bound_positions(&found, START_AT)?, bound_positions(&found, END_AT)?);
    let versions = || found.keys.iter().copied().enumerate();
    let begun: HashSet<_> = versions().map(|(row, key)| (key, starts.get(row))).collect();
    let sets = timeline.earlier.iter().filter(|event| matches!(event.what, What::WasSet(_)));
    let marked: HashSet<_> =
        sets.map(|event| (event.key, timeline.moment(event).to_vec())).collect();
    for (row, key) in versions() {
        let (start, end) = (starts.get(row), ends.get(row));
        timeline.add(key, start, What::Began(row as u32));
        if marked.is_empty() || !marked.contains(&(key, moment(start).to_vec())) {
            timeline.add(key, start, What::WasSet(None));
        }
        if !moment(end).is_empty() && !begun.contains(&(key, end)) {
            timeline.add(key, end, What::Ended(row as u32));
        }
    }
    Ok(found)
}

/// The position of each found version's start or end. A null has an empty moment.
pub(super) fn bound_positions(found: &Found, column: &str) -> Result<Strings> {
    if found.keys.is_empty() {
        return Ok(Strings::default());
    }
    positions_of(&bounds::split(require(&found.rows, column)?)?)
}

/// A stored value does not have the tie-break of its change, so it gives way to any other.
fn positions_of(columns: &[ArrayRef]) -> Result<Strings> {
    let moments = Moments::new(columns)?;
    let mut positions = Strings::default();
    let mut position = Vec::new();
    for row in 0..columns[0].len() {
        position.clear();
        if moments.has(row) {
            moments.push(row, &mut position);
        }
        push_tie(Tie::First, None, &mut position);
        positions.push(&position);
    }
    Ok(positions)
}

/// True where a column that holds the first ordering value is no less than that of every change.
/// There is none for text, which SQL orders in another way.
fn not_before_changes(
    timeline: &Timeline,
    column: ColumnPath,
    data_type: &DataType,
) -> Option<Expr> {
    if matches!(data_type, DataType::String | DataType::Binary) {
        return None;
    }
    let first =
        (0..timeline.key_of.len() as u32).min_by_key(|&change| timeline.position(change))?;
    let value = timeline.order_column(0).slice(first as usize, 1);
    let value =
        cast_lossless(&value, data_type).or_else(|_| bounds::fitted(&value, data_type)).ok()?;
    let least = Expr::literal(Scalar::from_array(&value, 0).ok()?);
    Some(Expr::column(column).compare(Comparison::GtEq, least))
}

fn search(
    timeline: &Timeline,
    is_wanted: Vec<bool>,
    condition: Option<Expr>,
    columns: Vec<String>,
) -> Result<Search> {
    let wanted = (0..is_wanted.len()).filter(|&key| is_wanted[key]);
    let examples: Option<Vec<u32>> =
        wanted.map(|key| timeline.examples.get(key).copied()).collect();
    let values = examples.map(UInt32Array::from).map(|examples| {
        let of = |key| Ok(take(&values_for(&timeline.batch, key)?, &examples, None)?);
        timeline.layout.keys.iter().map(of).collect::<Result<Vec<_>>>()
    });
    let keys = timeline.keys.clone();
    Ok(Search { keys, is_wanted, values: values.transpose()?, condition, columns })
}
