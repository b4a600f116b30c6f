//! What lies in a table's folder without being the table's, as far as names can tell.

use deltaic_log::{LOG_DIRECTORY, file_name};
use deltaic_protocol::{Result, bail};
use deltaic_storage::TableStore;
use futures::{StreamExt, TryStreamExt, future};
use uuid::Uuid;

use crate::state_name::is_state_file;

/// Where a distributed merge keeps its source. It is not hidden by a leading `_`, so that any
/// engine's vacuum clears what a crashed job left.
pub const STAGING_DIRECTORY: &str = "deltaic-staging";

/// How many files of a folder without a table are looked at for the sake of a warning.
const FILES_LOOKED_AT: usize = 1000;

/// Whether `key` is of a kind that a Delta writer makes, or is an interrupted write of one.
pub fn is_of_delta_kind(key: &str) -> bool {
    is_named_as_ours(key) || final_name(key).ends_with(".parquet")
}

/// Whether `key` is named as only deltaic, or for deletion vectors any Delta writer, names a file.
pub fn is_named_as_ours(key: &str) -> bool {
    let name = final_name(key);
    let is_named = |prefix: &str, extension: &str| {
        let id = name.strip_prefix(prefix).and_then(|rest| rest.split('.').next());
        name.ends_with(extension) && id.is_some_and(|id| Uuid::try_parse(id).is_ok())
    };
    let is_parquet_of_ours = match key.split('/').next() {
        Some("data") => is_named("part-", ".parquet"),
        Some("_change_data") => is_named("cdc-", ".parquet"),
        _ => false,
    };
    is_parquet_of_ours
        || is_named("deletion_vector_", ".bin")
        || is_state_file(key)
        || key.split_once('/').is_some_and(|(directory, _)| directory == STAGING_DIRECTORY)
}

/// Whether `key` is what a writer that was killed has left of a file of the log.
pub fn is_unfinished_log_file(key: &str) -> bool {
    key.split('/').next() == Some(LOG_DIRECTORY) && final_name(key) != file_name(key)
}

/// The file's name, without the `#<number>` that it has on a file system until it is whole.
fn final_name(key: &str) -> &str {
    let name = file_name(key);
    match name.rsplit_once('#') {
        Some((whole, number)) if number.parse::<u64>().is_ok() => whole,
        _ => name,
    }
}

/// A first write that died is no obstacle to the next.
fn is_foreign(key: &str) -> bool {
    !is_named_as_ours(key) && key.split('/').next() != Some(LOG_DIRECTORY)
}

/// Says so if a table is about to be made among data files, whose rows it will not have.
pub(crate) async fn warn_of_data_files(store: &TableStore) {
    let mut files = store.list_all("").take(FILES_LOOKED_AT);
    // The write may be allowed where listing is not, so a failure just ends the look.
    while let Some(Ok(file)) = files.next().await {
        if is_foreign(&file.key) && is_of_delta_kind(&file.key) {
            tracing::warn!(
                "{store} already holds data files, such as {}. They stay, but the new table does not \
                 have their rows; to make a table of them, use convert in place of this write",
                file.key
            );
            return;
        }
    }
}

/// Refuses to `verb` a folder that has files and no log.
pub async fn check_holds_nothing_else(store: &TableStore, verb: &str) -> Result<()> {
    let mut foreign = store.list_all("").try_filter(|file| future::ready(is_foreign(&file.key)));
    if let Some(file) = foreign.try_next().await? {
        bail!(
            InvalidInput,
            "{store} is not a Delta table, and holds other files such as {}; {verb} only replaces \
             a table or fills an empty folder",
            file.key
        );
    }
    Ok(())
}
