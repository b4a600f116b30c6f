//! Makes sure that a commit names no file that is gone, or that vacuum is about to take.
//!
//! Vacuum deletes a file that no version names once it is as old as the table's retention, and it
//! may have decided so a while ago. Seeing such a file proves nothing, so the commit names a copy.
//! The same goes for a file that was there when a purge began.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use deltaic_commit::{LONGEST_REQUEST, Transaction};
use deltaic_log::{Snapshot, if_found};
use deltaic_protocol::{Action, DeletionVector, Error, LogPath, Result, bail, err};
use deltaic_storage::{FileMeta, Resources, TableStore};
use futures::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use crate::files::{NewFiles, UNKNOWN_TIME, key_of, vector_key_of};
use crate::state_name::{self, state_file_named_by};

const LOOKS_IN_FLIGHT: usize = 32;

/// How far the clocks of a writer and of a purge may differ.
const PURGE_CLOCK_SKEW_MS: i64 = 60 * 60 * 1000;

/// A table that keeps files for less than this has given up on vacuum beside writers: a copy would
/// be no safer than its original.
pub const SHORTEST_SAFE_RETENTION: Duration = Duration::from_mins(1);

/// The last time at which a commit may be sent that names a file which has been unused since
/// `unused_since_ms`. It leaves time for the request to land.
pub fn safe_until_ms(unused_since_ms: i64, retention: Duration) -> i64 {
    let safe_for = retention - LONGEST_REQUEST.min(retention / 4);
    unused_since_ms.saturating_add(safe_for.as_millis().try_into().unwrap_or(i64::MAX))
}

/// One of `paths` whose file does not exist, if there is one.
pub async fn first_missing(store: &TableStore, paths: Vec<LogPath>) -> Result<Option<LogPath>> {
    let look = |path: LogPath| async move {
        let size = if_found(store.file(&path, None)?.size().await)?;
        Result::<_>::Ok(size.is_none().then_some(path))
    };
    let mut looks = stream::iter(paths).map(look).buffered(LOOKS_IN_FLIGHT);
    while let Some(missing) = looks.try_next().await? {
        if missing.is_some() {
            return Ok(missing);
        }
    }
    Ok(None)
}

/// Checks the new files of `transaction` if they may have waited for over half the retention of
/// `table`, and has it name copies of those that are about to expire.
///
/// Returns the time by which it must be sent.
pub(crate) async fn secure(
    store: &TableStore,
    table: Option<&Snapshot>,
    transaction: &mut Transaction,
    files: &mut NewFiles,
) -> Result<Option<i64>> {
    let now_ms = store.context().now_ms();
    if files.borrowed_until_ms.is_some_and(|until_ms| now_ms > until_ms) {
        bail!(
            Conflict,
            "a file that the change brings back has come within vacuum's reach meanwhile; nothing \
             was committed"
        );
    }
    // Where there is no table, or its retention cannot be read, there is no vacuum.
    let retention =
        table.and_then(|table| table.config().properties().deleted_file_retention().ok());
    let safe_retention = retention.filter(|retention| *retention >= SHORTEST_SAFE_RETENTION);
    let purged_ms = table.and_then(Snapshot::purged_until_ms);
    let mut oldest_ms = files.seen_since_ms.or(files.since_ms).unwrap_or(now_ms);

    let age = Duration::from_millis(now_ms.saturating_sub(oldest_ms).max(0) as u64);
    let may_be_old =
        oldest_ms == UNKNOWN_TIME || retention.is_some_and(|retention| age >= retention / 2);
    let may_be_purged = purged_ms.is_some_and(|time_ms| oldest_ms <= time_ms + PURGE_CLOCK_SKEW_MS);
    if may_be_old || may_be_purged {
        let is_expiring = |file: &FileMeta| {
            let is_purged = purged_ms.is_some_and(|time_ms| file.modified_ms <= time_ms);
            let until_ms =
                safe_retention.map(|retention| safe_until_ms(file.modified_ms, retention));
            is_purged || until_ms.is_some_and(|until_ms| until_ms <= now_ms)
        };
        let found = look_at(store, files.named_by(&transaction.actions)).await?;
        let (expiring, safe): (Vec<_>, Vec<_>) = found.into_iter().partition(is_expiring);
        oldest_ms = safe.iter().map(|file| file.modified_ms).fold(now_ms, i64::min);
        Box::pin(name_copies(store, expiring, transaction, files)).await?;
        files.seen_since_ms = Some(oldest_ms);
    }
    let new_until_ms = safe_retention.map(|retention| safe_until_ms(oldest_ms, retention));
    Ok(new_until_ms.into_iter().chain(files.borrowed_until_ms).min())
}

async fn look_at(store: &TableStore, keys: BTreeSet<String>) -> Result<Vec<FileMeta>> {
    let look =
        |key: String| async move { store.head(&key).await?.ok_or_else(|| gone(store, &key)) };
    stream::iter(keys).map(look).buffered(LOOKS_IN_FLIGHT).try_collect().await
}

fn gone(store: &TableStore, key: &str) -> Error {
    err!(
        NotFound,
        "{store}/{key} was written for this commit and is gone, perhaps vacuumed or purged; nothing was \
         committed, so write the rows again"
    )
}

async fn name_copies(
    store: &TableStore,
    originals: Vec<FileMeta>,
    transaction: &mut Transaction,
    files: &mut NewFiles,
) -> Result<()> {
    if originals.is_empty() {
        return Ok(());
    }
    let ids: BTreeMap<&str, Uuid> =
        originals.iter().map(|file| (&*file.key, store.context().random_uuid())).collect();
    let mut copy_keys = BTreeMap::new();
    transaction.actions = transaction.actions.changed(|action| {
        copy_keys.extend(rename(action, &ids));
        Ok(())
    })?;
    files.add_keys(copy_keys.values().cloned());
    for original in &originals {
        let Some(key) = copy_keys.get(&original.key) else { continue };
        let file = store.file_at(&original.key, Some(original.size))?;
        if_found(store.copy_from(&file, key).await)?.ok_or_else(|| gone(store, &original.key))?;
    }
    Ok(())
}

/// If the new file of `action` has an entry in `ids`, has the action name a file with that id.
/// Returns the old key and the new.
fn rename(action: &mut Action, ids: &BTreeMap<&str, Uuid>) -> Option<(String, String)> {
    let rename_parquet = |path: &mut LogPath| {
        let old = key_of(path)?;
        let new = parquet_key_beside(&old, *ids.get(&*old)?);
        *path = LogPath::from_relative(&new);
        Some((old, new))
    };
    match action {
        Action::Add(add) if add.deletion_vector.is_some() => {
            let old = vector_key_of(add)?;
            let id = *ids.get(&*old)?;
            let vector = add.deletion_vector.as_mut()?;
            let directory = old.rsplit_once('/').map_or("", |(directory, _)| directory);
            let DeletionVector { offset, size_in_bytes, cardinality, .. } = *vector;
            *vector = DeletionVector::relative(directory, id, offset?, size_in_bytes, cardinality);
            let new = DeletionVector::file_key(directory, id);
            Some((old, new))
        }
        Action::Add(add) => rename_parquet(&mut add.path),
        Action::Cdc(cdc) => rename_parquet(&mut cdc.path),
        Action::Txn(txn) => {
            let old = state_file_named_by(txn)?;
            txn.version = state_name::file_number(ids.get(&*old)?.as_u64_pair().1);
            Some((old, state_name::file_key(txn.version)))
        }
        _ => None,
    }
}

/// Our Parquet files are named `<kind>-<id>.<extensions>`.
fn parquet_key_beside(key: &str, id: Uuid) -> String {
    let (directory, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
    let kind = name.split('-').next().unwrap_or_default();
    let extensions = name.split_once('.').map_or("parquet", |(_, extensions)| extensions);
    format!("{directory}{kind}-{id}.{extensions}")
}
