//! The row counts of files, which row tracking cannot do without and a rewrite must keep.

use deltaic_log::Snapshot;
use deltaic_protocol::{Add, Result, bail, remedy};
use deltaic_scan::FileTask;
use futures::{StreamExt, TryStreamExt, stream};

use crate::scanning::scanner;

/// How many small requests are in flight at once.
const CONCURRENT_REQUESTS: usize = 32;

/// Gives each file that has no `numRecords` the count from its footer.
pub(crate) async fn with_row_counts(snapshot: &Snapshot, files: Vec<Add>) -> Result<Vec<Add>> {
    let store = snapshot.store();
    let scanner = &scanner(store, store.context(), snapshot.config(), None)?;
    let count = |mut file: Add| async move {
        if file.num_records().is_none() {
            let rows = scanner.physical_rows(&FileTask::from(&file)).await?;
            file.stats = Some(format!(r#"{{"numRecords":{rows}}}"#));
        }
        Ok(file)
    };
    stream::iter(files).map(count).buffered(CONCURRENT_REQUESTS).try_collect().await
}

/// A rewrite must hold exactly the rows that the log says its files have.
pub(crate) fn check_rewritten_rows(files: &[Add], written: u64) -> Result<()> {
    let live = |file: &Add| file.num_records()?.checked_sub(file.deleted_records());
    match files.iter().map(live).sum::<Option<u64>>() {
        Some(logged) if logged != written => bail!(
            Corrupt,
            "{} and {} more files hold {written} rows where the log says {logged}; nothing was \
             changed, and verifying the table with {} shows which file is at fault",
            files[0].path,
            files.len() - 1,
            remedy!(data(true))
        ),
        _ => Ok(()),
    }
}
