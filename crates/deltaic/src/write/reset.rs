//! [`WriteMode::Reset`](super::WriteMode::Reset): the new rows are stored before anything is deleted.

use deltaic_commit::{Reset, TableLog};
use deltaic_protocol::bail;
use deltaic_storage::TableStore;
use futures::TryStreamExt;

use super::replace::Removal;
use super::{Draft, Progress, Settings, WriteReport};
use crate::Result;
use crate::data::Source;

pub(super) async fn run(
    log: &TableLog,
    settings: &Settings,
    source: &mut Source,
    progress: &Progress,
) -> Result<WriteReport> {
    let reset = Reset::begin(log).await?;
    match &reset {
        Some(reset) => {
            if let Some(skipped) = progress.admit(reset.old())? {
                return Ok(WriteReport::nothing(&skipped));
            }
        }
        None => check_holds_nothing_else(log.store()).await?,
    }
    let draft = Draft::stage(log, settings, None, source).await?;
    let result = finish(log, reset, &draft, progress).await;
    draft.discard_unless_committed(log, result.as_ref().map(Some)).await;
    result
}

pub(super) async fn finish(
    log: &TableLog,
    reset: Option<Reset>,
    draft: &Draft,
    progress: &Progress,
) -> Result<WriteReport> {
    let (transaction, report) =
        draft.transaction(None, &draft.config, Removal::default(), progress)?;
    let outcome = match reset {
        Some(reset) => reset.finish(transaction).await?,
        None => log.commit(None, transaction).await?,
    };
    Ok(if outcome.is_committed() { report } else { WriteReport::nothing(&outcome) })
}

/// A folder with no log may hold only what a first write that died has left.
pub(super) async fn check_holds_nothing_else(store: &TableStore) -> Result<()> {
    let mut files = store.list_all("");
    while let Some(file) = files.try_next().await? {
        let name = file.key.rsplit('/').next().unwrap_or_default();
        let left_by_us =
            file.key.starts_with("data/") && name.starts_with("part-") && name.contains(".parquet");
        if !left_by_us && !file.key.starts_with("_delta_log/") {
            bail!(
                InvalidInput,
                "{store} is not a Delta table, and holds other files such as {}; reset only \
                 replaces a table or fills an empty folder",
                file.key
            );
        }
    }
    Ok(())
}
