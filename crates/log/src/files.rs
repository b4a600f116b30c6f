//! A snapshot's files and tombstones as actions, made from the columns of a replay.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, StructArray};
use deltaic_expr::Expr;
use deltaic_protocol::{Add, Remove, Result, Scalar};
use deltaic_stats::Pruner;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};

use crate::checkpoint::selection::Request;
use crate::checksum::Totals;
use crate::commit::compute;
use crate::index::{BYTES_PER_ACTION, columns};
use crate::replay::replay;
use crate::snapshot::Snapshot;

/// Actions take many times the room of their columns, so few are spelled out at once.
const ACTIONS_PER_BATCH: usize = 4096;

impl Snapshot {
    /// The live files that may hold a row matching `predicate`, roughly oldest first.
    pub fn files(&self, predicate: Option<&Expr>) -> BoxStream<'static, Result<Vec<Add>>> {
        live_files(self, predicate, None)
    }

    /// Like [`files`](Self::files), adding the number of live files ruled out to `skipped`.
    pub fn files_counting(
        &self,
        predicate: Option<&Expr>,
        skipped: Arc<AtomicU64>,
    ) -> BoxStream<'static, Result<Vec<Add>>> {
        live_files(self, predicate, Some(skipped))
    }

    /// The `remove` of each file that has left the table, back to the last checkpoint's retention.
    pub fn tombstones(&self) -> BoxStream<'static, Result<Vec<Remove>>> {
        let request = Request { adds: false, removes: true, count: false, pruner: None };
        let pieces = replay(self, request).map_ok(|live| live.rows.removes);
        materialize(self, pieces.boxed(), columns::to_removes)
    }

    /// Every live file, one at a time.
    pub fn each_file(&self) -> BoxStream<'static, Result<Add>> {
        one_by_one(self.files(None))
    }

    /// Every [tombstone](Self::tombstones), one at a time.
    pub fn each_tombstone(&self) -> BoxStream<'static, Result<Remove>> {
        one_by_one(self.tombstones())
    }

    /// The number and size of its files: from its checksum, or else counted.
    pub async fn count(&self) -> Result<Totals> {
        if let Some(totals) = self.totals() {
            return Ok(totals);
        }
        // As no file is wanted, neither statistics nor partition values are read.
        let nothing = Pruner::new(&Expr::literal(Scalar::Boolean(false)), self.config())?;
        let request =
            Request { adds: true, removes: false, count: true, pruner: Some(Arc::new(nothing)) };
        replay(self, request).try_fold(Totals::default(), |_, live| future::ok(live.totals)).await
    }
}

fn live_files(
    snapshot: &Snapshot,
    predicate: Option<&Expr>,
    skipped: Option<Arc<AtomicU64>>,
) -> BoxStream<'static, Result<Vec<Add>>> {
    let pruner = match predicate.map(|predicate| Pruner::new(predicate, snapshot.config())) {
        None => None,
        Some(Ok(pruner)) => Some(Arc::new(pruner)),
        Some(Err(error)) => return stream::iter([Err(error)]).boxed(),
    };
    let request = Request { adds: true, removes: false, count: skipped.is_some(), pruner };
    // A replay tells the count so far, and counts anew after going round a broken checkpoint.
    let mut reported = 0;
    let pieces = replay(snapshot, request).inspect_ok(move |live| {
        if let Some(skipped) = &skipped {
            skipped.fetch_add(live.skipped.saturating_sub(reported), Ordering::Relaxed);
            reported = reported.max(live.skipped);
        }
    });
    materialize(snapshot, pieces.map_ok(|live| live.rows.adds).boxed(), columns::to_adds)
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
            let store = store.clone();
            let bytes = rows.len() * BYTES_PER_ACTION;
            async move { compute(&store, bytes, move || convert(&rows)).await }
        })
        .try_buffered(threads)
        .boxed()
}

fn one_by_one<T: Send + 'static>(
    batches: BoxStream<'static, Result<Vec<T>>>,
) -> BoxStream<'static, Result<T>> {
    batches.map_ok(|batch| stream::iter(batch).map(Ok)).try_flatten().boxed()
}
