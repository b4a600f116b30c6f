//! Finds the one thing that is to happen to each row.
//!
//! The changes are taken in `shares` that fit in memory. Those of a share go on a `timeline`, with
//! the marks of earlier commits that are no older. `replay` goes through it and notes where the
//! value of each cell comes from, and `versions` what that means for row history. `drafts` are the
//! result, of which `rows` makes the source of a merge and `verdict` the marks and the refusals.

mod bounds;
mod cells;
mod drafts;
mod lookups;
mod replay;
mod rows;
mod shares;
mod timeline;
mod verdict;
mod versions;

use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_land::{ReadSet, State};
use deltaic_mutate::{Reach, Source, SourceWriter};
use deltaic_protocol::Result;
use deltaic_storage::{Context, TableStore};
use futures::TryStreamExt;

pub(crate) use self::drafts::Action;
use self::replay::Replayed;
use self::rows::Values;
pub(crate) use self::rows::{Hold, Usage};
use self::shares::{Share, Shares};
use self::timeline::Timeline;
pub(crate) use self::timeline::Wipe;
use self::verdict::Verdict;
use crate::header::{DeletedRow, StateHeader};
use crate::layout::Layout;
use crate::marks::NewMarks;
use crate::position::is_snapshot;
use crate::read::{Changes, Refused};
use crate::stored::Stored;

/// What a batch of changes comes to.
pub(crate) struct Resolved {
    /// One for each row or version that changes.
    pub rows: Source,
    /// How they use each of the layout's columns.
    pub usage: Vec<Usage>,
    /// What truncates do to all other rows.
    pub wipes: Vec<Wipe>,
    pub marks: NewMarks,
    pub reads: ReadSet,
    pub ignored: u64,
}

/// Resolves all changes, or names those that must be refused first.
pub(crate) async fn resolve(
    store: &TableStore,
    layout: &Arc<Layout>,
    changes: &Arc<Changes>,
    state: &State,
    header: &mut StateHeader,
    mut stored: Stored<'_>,
) -> Result<Result<Resolved, Refused>> {
    let context = store.context();
    let mut writer = SourceWriter::new(store, rows::schema(layout), Reach::Process);
    let mut usage = vec![Usage::default(); layout.columns.len()];
    let mut verdict = Verdict::new(state.greatest_forgotten());
    let mut wipes = Vec::new();
    let mut last_deleted = None;

    let mut shares = Shares::of(store, layout, changes).await?;
    while let Some((share, batch)) = shares.next().await? {
        let mut timeline = recall(context, share, batch, layout, changes, state).await?;
        let found = lookups::find(&mut timeline, &mut stored).await?;
        let carried = header.last_deleted.clone();
        let replay = move || Replayed::of(timeline, found, carried.as_ref());
        let replayed = context.cpu(replay).await??;
        let (wanted, columns) = rows::to_load(&replayed);
        let loaded = stored.load(&replayed.found, &wanted, columns).await?;

        let finish = move || {
            let mut replayed = replayed;
            let values = Values::new(&replayed, &loaded, wanted)?;
            values.drop_repeats(&mut replayed)?;
            verdict.judge(&replayed)?;
            let rows = values.rows(&replayed, &mut usage)?;
            let deleted = values.last_deleted(&replayed)?;
            let wipes = replayed.timeline.wipes();
            Result::<_>::Ok((rows, deleted, wipes, verdict, usage))
        };
        let (rows, deleted): (_, Option<DeletedRow>);
        (rows, deleted, wipes, verdict, usage) = context.cpu(finish).await??;
        last_deleted = last_deleted.or(deleted);
        writer.write(rows).await?;
    }
    let Verdict { marks, ignored, refused, has_news, .. } = verdict;
    if !refused.is_empty() {
        return Ok(Err(refused));
    }
    if has_news {
        header.last_deleted = last_deleted;
    }
    let rows = if layout.keys.is_empty() { Source::none() } else { writer.finish().await? };
    Ok(Ok(Resolved { rows, usage, wipes, marks, reads: stored.reads, ignored }))
}

/// The changes of a share, among the marks that can bear on them.
async fn recall(
    context: &Context,
    share: Share,
    batch: RecordBatch,
    layout: &Arc<Layout>,
    changes: &Arc<Changes>,
    state: &State,
) -> Result<Timeline> {
    let (own_layout, own_changes) = (layout.clone(), changes.clone());
    let begin = move || Timeline::new(share, batch, own_layout, own_changes);
    let mut timeline = context.cpu(begin).await??;
    let (Some(least), Some(greatest)) = (&changes.summary.least, state.greatest_value()) else {
        return Ok(timeline);
    };
    // All rows of a snapshot have one position, and none of them has to know of the others.
    if greatest < &least[..] || greatest == &least[..] && is_snapshot(least) {
        return Ok(timeline);
    }
    // A row that is marked as deleted keeps the cells of its last life, whenever that began.
    let needs_all = layout.changelog.soft_delete.is_some() && layout.has_partial_changes();
    let from = if needs_all { &[][..] } else { least };
    let mut entries = state.entries(from);
    while let Some((keys, positions)) = entries.try_next().await? {
        let add = move || timeline.remember(&keys, &positions).map(|()| timeline);
        timeline = context.cpu(add).await??;
    }
    Ok(timeline)
}
