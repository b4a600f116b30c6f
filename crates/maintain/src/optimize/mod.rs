//! Optimize: rewrites data files into fewer, better ordered ones without changing any row.
//!
//! [`Plan::new`] chooses the files and cuts the work into [`Task`]s, which can run anywhere;
//! [`Plan::commit`] swaps their [`Output`]s in. [`optimize`] does all three here, and
//! [`compact_if_due`] does a little of it after every so many commits.

mod commit;
mod curve;
mod input;
mod job;
mod plan;
mod report;
mod select;
mod task;

use deltaic_land::{Landing, Start, TableLog};
use deltaic_log::Snapshot;
use deltaic_protocol::{ErrorKind, Result};
use futures::future::BoxFuture;

use self::commit::{Optimization, WorkSource};
pub use self::plan::{Options, Plan};
pub use self::report::OptimizeReport;
pub use self::task::{Output, Task};

/// The commits between looks for small files. A prime, so that writers that take turns all get one.
const COMPACTION_INTERVAL: u64 = 17;

/// Optimizes the newest version. Work that other writers' commits undo is done again.
pub async fn optimize(
    log: &TableLog,
    options: &Options,
    landing: Landing,
) -> Result<OptimizeReport> {
    Optimization::new(log, WorkSource::Asked(options)).land(landing).await
}

/// Follows a commit that changed rows: [`compact_if_due`], if the table's properties ask for that.
pub fn auto_compact(log: &TableLog) -> BoxFuture<'_, ()> {
    match log.known().filter(|table| table.config().properties().auto_compacts()) {
        Some(table) => Box::pin(async move { _ = compact_if_due(log, &table).await }),
        None => Box::pin(async {}),
    }
}

/// Whether [`compact_if_due`] would look for small files after this version.
pub fn is_compaction_due(committed: &Snapshot) -> bool {
    (committed.version() + 1).is_multiple_of(COMPACTION_INTERVAL) && !committed.is_catalog_managed()
}

/// Compacts small files if the version just `committed` is one after which that is due.
///
/// Otherwise it makes no request. Only files of like size are joined, so a row is rewritten a few
/// times in all. A failure is only logged: the caller's commit stands, and the next look mends it.
pub async fn compact_if_due(log: &TableLog, committed: &Snapshot) -> Option<OptimizeReport> {
    if !is_compaction_due(committed) {
        return None;
    }
    let landing = Landing { start: Start::Known, ..Landing::default() };
    match Optimization::new(log, WorkSource::AsYouGo).land(landing).await {
        Ok(report) => report.committed.then_some(report),
        Err(error) if error.kind() == ErrorKind::Conflict => None,
        Err(error) => {
            tracing::warn!("small files of {} were not compacted: {error}", log.store());
            None
        }
    }
}
