//! Whether the removed files that a restore brings back are there, and will stay.

use deltaic_land::{first_missing, safe_until_ms};
use deltaic_log::Snapshot;
use deltaic_protocol::{
    Action, Actions, Add, DeletionVector, FileId, LogPath, Result, bail, keys, remedy,
};
use deltaic_storage::TableStore;
use futures::TryStreamExt;

/// Fails if a data file or a deletion vector is gone.
pub(super) async fn check_present(table: &Snapshot, files: &[Add]) -> Result<()> {
    let mut paths = Vec::new();
    for file in files {
        paths.extend(file.paths()?);
    }
    paths.sort();
    paths.dedup();
    if let Some(path) = first_missing(table.store(), paths).await? {
        bail!(NotFound, "its file {path} is gone, probably vacuumed; choose a later version");
    }
    Ok(())
}

/// Fails if vacuum may take a file that `actions` add, and otherwise returns the time until which it
/// may not.
///
/// That a file is there proves nothing, as a vacuum may have chosen it already.
pub(super) async fn check_kept(table: &Snapshot, actions: &Actions) -> Result<Option<i64>> {
    let store = table.store();
    let unused = |key: String| LastUse { file: FileId::of_text(&key), time_ms: i64::MIN };
    let mut uses = Vec::with_capacity(actions.counts().added as usize);
    for key in added_keys(store, actions) {
        uses.push(unused(key?));
    }
    uses.sort_unstable_by_key(|last| last.file);
    uses.dedup_by_key(|last| last.file);
    if !uses.is_empty() {
        note_last_uses(table, &mut uses).await?;
    }
    let Some(oldest) = uses.iter().min_by_key(|last| last.time_ms) else { return Ok(None) };

    let until_ms =
        safe_until_ms(oldest.time_ms, table.config().properties().deleted_file_retention()?);
    if until_ms > store.context().now_ms() {
        return Ok(Some(until_ms));
    }
    let is_oldest = |key: &String| FileId::of_text(key) == oldest.file;
    bail!(
        InvalidInput,
        "its file {} left the table about as long ago as {} allows, or longer, so a vacuum may \
         delete it at any moment; make sure that none is running, then pass {}",
        added_keys(store, actions).flatten().find(is_oldest).unwrap_or_default(),
        keys::DELETED_FILE_RETENTION,
        remedy!(force(true))
    )
}

struct LastUse {
    file: FileId,
    time_ms: i64,
}

/// Finds the times of `uses`, which are in the order of their files.
async fn note_last_uses(table: &Snapshot, uses: &mut [LastUse]) -> Result<()> {
    let mut note_use = |path: &LogPath, vector: Option<&DeletionVector>, time_ms: i64| {
        for key in keys_of(table.store(), path, vector)? {
            if let Ok(place) = uses.binary_search_by_key(&FileId::of_text(&key), |last| last.file) {
                uses[place].time_ms = time_ms.max(uses[place].time_ms);
            }
        }
        Result::<()>::Ok(())
    };
    let mut live = table.each_file();
    while let Some(file) = live.try_next().await? {
        note_use(&file.path, file.deletion_vector.as_ref(), i64::MAX)?;
    }
    let mut tombstones = table.each_tombstone();
    while let Some(remove) = tombstones.try_next().await? {
        // Other engines take a removal without a time to have expired.
        let removed_ms = remove.deletion_timestamp.unwrap_or(i64::MIN);
        note_use(&remove.path, remove.deletion_vector.as_ref(), removed_ms)?;
    }
    Ok(())
}

fn added_keys(store: &TableStore, actions: &Actions) -> impl Iterator<Item = Result<String>> {
    actions.without_removes().flat_map(move |action| {
        let Action::Add(add) = &*action else { return Vec::new() };
        match keys_of(store, &add.path, add.deletion_vector.as_ref()) {
            Ok(keys) => keys.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    })
}

/// The keys of a data file and its deletion vector, where they are inside the table. Vacuum takes
/// no other.
fn keys_of(
    store: &TableStore,
    path: &LogPath,
    vector: Option<&DeletionVector>,
) -> Result<Vec<String>> {
    let vector = vector.map(DeletionVector::path).transpose()?.flatten();
    [path].into_iter().chain(&vector).filter_map(|path| store.key_of(path).transpose()).collect()
}
