//! The files of a snapshot: a checkpoint and the runs of commits after it, read on demand.
//!
//! `columns` is the form that file actions are held in, `run` reads commits into it, `tail`
//! reconciles them, and `replay` streams the checkpoint against the result.

pub(crate) mod builder;
pub(crate) mod columns;
mod replay;
mod run;
mod tail;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, StructArray};
use deltaic_expr::Expr;
use deltaic_protocol::{Add, Remove, Result, Scalar, Version};
use deltaic_stats::Pruner;
use deltaic_storage::{Resources, Share, TableStore};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};

pub(crate) use self::replay::{Live, Request, replay};
pub(crate) use self::run::Run;
use crate::checkpoint::{Checkpoint, CheckpointReader};
use crate::checksum::Totals;
use crate::commit::{Commit, compute};
use crate::segment::{Segment, TailFile};
use crate::snapshot::Snapshot;

/// Actions take many times the room of their columns, so few are spelled out at once.
const ACTIONS_PER_BATCH: usize = 4096;

/// About how many bytes a file action takes, to judge whether work is worth another thread.
const BYTES_PER_ACTION: usize = 400;

/// Snapshots of one table share their checkpoint and earlier runs, and what was read of them.
#[derive(Clone, Default)]
pub(crate) struct Index {
    checkpoint: Option<CheckpointReader>,
    newest: Option<Arc<Link>>,
}

struct Link {
    run: Arc<Run>,
    earlier: Option<Arc<Link>>,
}

/// Unlinks in a loop, since a long tail would overflow the stack.
impl Drop for Link {
    fn drop(&mut self) {
        let mut next = self.earlier.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.earlier.take();
        }
    }
}

impl Index {
    pub fn new(store: &TableStore, segment: &Segment) -> Self {
        let base = segment.checkpoint.clone().map(|found| Self::of_checkpoint(store, found));
        base.unwrap_or_default().with_files(store, &segment.tail)
    }

    pub fn of_checkpoint(store: &TableStore, checkpoint: Checkpoint) -> Self {
        Self { checkpoint: Some(CheckpointReader::new(store, checkpoint)), newest: None }
    }

    pub fn with_files(&self, store: &TableStore, files: &[TailFile]) -> Self {
        let kept_bytes = store.context().memory().share(Share::KeptCommits).available() as u64;
        Run::of_files(files, kept_bytes).into_iter().fold(self.clone(), Self::with_run)
    }

    pub fn with_commit(&self, commit: &Commit) -> Self {
        Run::of_commit(commit).into_iter().fold(self.clone(), Self::with_run)
    }

    fn with_run(self, run: Run) -> Self {
        let link = Link { run: Arc::new(run), earlier: self.newest };
        Self { checkpoint: self.checkpoint, newest: Some(Arc::new(link)) }
    }

    pub fn checkpoint(&self) -> Option<&CheckpointReader> {
        self.checkpoint.as_ref()
    }

    /// The runs that reach `version` or beyond, oldest first.
    pub fn runs_from(&self, version: Version) -> Vec<Arc<Run>> {
        let links = std::iter::successors(self.newest.as_ref(), |link| link.earlier.as_ref());
        let wanted = links.take_while(|link| link.run.last_version() >= version);
        let mut runs: Vec<_> = wanted.map(|link| link.run.clone()).collect();
        runs.reverse();
        runs
    }
}

pub(crate) fn files(
    snapshot: &Snapshot,
    predicate: Option<&Expr>,
    skipped: Option<Arc<AtomicU64>>,
) -> BoxStream<'static, Result<Vec<Add>>> {
    let pruner = match predicate.map(|predicate| Pruner::new(predicate, snapshot.config())) {
        Some(Err(error)) => return stream::iter([Err(error)]).boxed(),
        pruner => pruner.and_then(Result::ok).map(Arc::new),
    };
    let request = Request { adds: true, removes: false, count: skipped.is_some(), pruner };
    let mut reported = 0;
    let pieces = replay(snapshot, request).inspect_ok(move |live| {
        if let Some(skipped) = &skipped {
            skipped.fetch_add(live.skipped.saturating_sub(reported), Ordering::Relaxed);
            reported = reported.max(live.skipped);
        }
    });
    materialize(snapshot, pieces.map_ok(|live| live.rows.adds).boxed(), columns::to_adds)
}

pub(crate) fn tombstones(snapshot: &Snapshot) -> BoxStream<'static, Result<Vec<Remove>>> {
    let request = Request { adds: false, removes: true, count: false, pruner: None };
    let pieces = replay(snapshot, request).map_ok(|live| live.rows.removes);
    materialize(snapshot, pieces.boxed(), columns::to_removes)
}

/// Counts the live files, reading neither statistics nor partition values.
pub(crate) async fn count(snapshot: &Snapshot) -> Result<Totals> {
    let nothing = Pruner::new(&Expr::literal(Scalar::Boolean(false)), snapshot.config())?;
    let request =
        Request { adds: true, removes: false, count: true, pruner: Some(Arc::new(nothing)) };
    replay(snapshot, request).try_fold(Totals::default(), |_, live| future::ok(live.totals)).await
}

fn materialize<T: Send + 'static>(
    snapshot: &Snapshot,
    pieces: BoxStream<'static, Result<StructArray>>,
    convert: fn(&StructArray) -> Result<Vec<T>>,
) -> BoxStream<'static, Result<Vec<T>>> {
    let store = snapshot.store().clone();
    let threads = store.context().threads();
    pieces
        .map_ok(|rows| stream::iter(columns::slices(rows, ACTIONS_PER_BATCH).map(Result::Ok)))
        .try_flatten()
        .map_ok(move |rows| {
            let (store, bytes) = (store.clone(), rows.len() * BYTES_PER_ACTION);
            async move { compute(&store, bytes, move || convert(&rows)).await }
        })
        .try_buffered(threads)
        .boxed()
}
