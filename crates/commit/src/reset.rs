//! Replaces a table, history and all, by one whose first version is given.
//!
//! No store deletes many files at once, so a [`Fence`] covers the time in between. In order:
//!
//! 1. the fence takes the next version, which stops every reader and writer of the old table;
//! 2. the files that the old log names are deleted;
//! 3. a marker retires the old table's id, so that nothing which carries it is ever read again;
//! 4. the old log is deleted, all but the fence;
//! 5. the new version 0 is stored, and the fence removed like any other stray.
//!
//! Stopped anywhere, this leaves the old table, an error or the new table, and can be run again.

use std::collections::BTreeSet;

use bytes::Bytes;
use deltaic_log::{
    LOG_DIRECTORY, Listing, LoadOptions, Snapshot, commit_key, find_strays, is_retirement_key,
    retirement_key,
};
use deltaic_protocol::{Error, ErrorKind, Result, Version, bail, remedy};
use deltaic_storage::{FileMeta, Resources, TableStore};
use futures::TryStreamExt;

use crate::attempt::Won;
use crate::fence::{Fence, is_unreadable};
use crate::named::named_files;
use crate::put::{Verdict, put};
use crate::stamp::stamp;
use crate::strays::{OWN_DIRECTORY, remove_strays};
use crate::table_log::TableLog;
use crate::transaction::{Transaction, check_not_append_only};

/// A later reset drops a marker of this age: no request of its table is still on its way.
const MARKER_LIFE_MS: i64 = 30 * 24 * 3_600_000;

/// A table that is about to be replaced.
#[derive(Debug)]
pub struct Reset {
    log: TableLog,
    old: OldTable,
}

#[derive(Debug)]
enum OldTable {
    Standing(Snapshot),
    Damaged {
        last_version: Version,
    },
    /// An earlier reset was interrupted.
    Fenced(Vec<Fence>),
}

impl Reset {
    /// Looks at what is there, and refuses what may not be deleted. `None` if there is no log.
    pub async fn begin(log: &TableLog) -> Result<Option<Self>> {
        if log.catalog_tail().await?.is_some() {
            bail!(
                Unsupported,
                "a catalog-managed table cannot be reset; pass {} instead",
                remedy!(mode(WriteMode::Overwrite))
            );
        }
        let Some(old) = find_old_table(log.store()).await? else { return Ok(None) };
        if let OldTable::Standing(old) = &old {
            old.config().check_writable()?;
            check_not_append_only(old.config())?;
        }
        Ok(Some(Self { log: log.clone(), old }))
    }

    /// The table as it stands, unless it is damaged or an earlier reset was interrupted.
    pub fn old(&self) -> Option<&Snapshot> {
        match &self.old {
            OldTable::Standing(snapshot) => Some(snapshot),
            OldTable::Damaged { .. } | OldTable::Fenced(_) => None,
        }
    }

    /// Refuses credentials that may write the fence but not delete, which would leave no usable table.
    pub async fn check_may_delete(&self) -> Result<()> {
        let store = self.log.store();
        let name = format!("_delete-probe-{}", store.context().random_uuid());
        let in_log = format!("{LOG_DIRECTORY}/{name}");
        let probe = async {
            // Delete first: an object store refuses that even for a missing file, so no probe stays.
            store.delete([&in_log, &format!("data/{name}")]).await?;
            store.put(&in_log, Bytes::new()).await?;
            store.delete([&in_log]).await
        };
        probe.await.map_err(|error| {
            error.context(format_args!(
                "a reset must be able to delete the files of {store}, which is left as it was \
                 (an overwrite deletes none)"
            ))
        })
    }

    /// Deletes the old table, sparing the keys in `kept`, and commits `first` as version 0.
    ///
    /// `None` if another commit came first: begin again. After an error of kind `CommitUnknown`,
    /// the files of `first` must stay.
    pub async fn attempt(
        self,
        first: &Transaction,
        kept: &BTreeSet<String>,
    ) -> Result<Option<Won>> {
        let store = self.log.store();
        let (proposal, snapshot) = stamp(store, first, None, None).await?;
        let Some(fences) = self.raise_fence().await? else { return Ok(None) };
        let replace = async {
            if !delete_old_table(store, &fences, kept).await? {
                return Ok(false);
            }
            if put(&self.log, &proposal, None).await? != Verdict::Won {
                return Ok(false);
            }
            // A fence that names no table is not seen as a stray, so nobody else would remove it.
            let nameless = fences.iter().filter(|fence| fence.table_id.is_none());
            store.delete(nameless.map(|fence| commit_key(fence.version))).await?;
            Ok(true)
        };
        let is_replaced = replace.await.map_err(|error: Error| {
            let stopped =
                format!("the reset of {store} stopped half-way; run it again to finish it");
            error.context(stopped).with_kind(ErrorKind::CommitUnknown)
        })?;
        if !is_replaced {
            return Ok(None);
        }
        remove_strays(&snapshot).await;
        // An empty directory does no harm.
        let _ = store.remove_empty_dirs("").await;
        self.log.start_over(&snapshot);
        Ok(Some(Won { proposal, snapshot, has_checksum: false }))
    }

    /// The fences that stop the old table. `None` if another commit has taken the version.
    async fn raise_fence(&self) -> Result<Option<Vec<Fence>>> {
        let fence = match &self.old {
            OldTable::Fenced(fences) => return Ok(Some(fences.clone())),
            OldTable::Damaged { last_version } => {
                Fence { version: last_version + 1, table_id: None }
            }
            OldTable::Standing(old) => Fence {
                version: first_free_version(old).await?,
                table_id: Some(old.table_id().to_owned()),
            },
        };
        let verdict = put(&self.log, &fence.proposal(self.log.store())?, None).await?;
        Ok(if verdict == Verdict::Won { Some(vec![fence]) } else { None })
    }
}

async fn find_old_table(store: &TableStore) -> Result<Option<OldTable>> {
    let error = match Snapshot::load(store.clone(), LoadOptions::default()).await {
        Ok(snapshot) => return Ok(Some(OldTable::Standing(snapshot))),
        Err(error) if is_unreadable(&error) => error,
        Err(error) => return Err(error),
    };
    let listing = Listing::read(store, 0, None).await?;
    let Some(last_version) = listing.latest() else { return Ok(None) };
    let fences = Fence::find(store, &listing).await?;
    if !fences.is_empty() {
        return Ok(Some(OldTable::Fenced(fences)));
    }
    if error.kind() == ErrorKind::Unsupported {
        return Err(error);
    }
    Ok(Some(OldTable::Damaged { last_version }))
}

/// A stray stops writers just as the fence does, so the fence may stand behind it.
async fn first_free_version(old: &Snapshot) -> Result<Version> {
    let mut version = old.version() + 1;
    if old.has_strays() {
        let strays = find_strays(old.store()).await?;
        while strays.contains(&commit_key(version)) {
            version += 1;
        }
    }
    Ok(version)
}

/// False if a table turns out to stand here: another reset has finished, or the fence took a
/// version that clean-up had freed.
async fn delete_old_table(
    store: &TableStore,
    fences: &[Fence],
    kept: &BTreeSet<String>,
) -> Result<bool> {
    // Everything is listed before the fence is checked, so that none of it can be a new table's.
    let old_log = doomed_log_files(store, fences).await?;
    let mut old_files = named_files(store, &Listing::read(store, 0, None).await?).await?;
    old_files.extend(list(store, OWN_DIRECTORY).await?.into_iter().map(|file| file.key));
    if !is_fenced(store).await? {
        return Ok(false);
    }
    match store.delete(old_files.difference(kept)).await {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            tracing::warn!("some files of the old table stay in {store}: {error}");
        }
        deleted => deleted?,
    }
    for table_id in fences.iter().filter_map(|fence| fence.table_id.as_deref()) {
        store.put(&retirement_key(table_id), Bytes::from(table_id.to_owned())).await?;
    }
    if !is_fenced(store).await? {
        return Ok(false);
    }
    store.delete(old_log).await?;
    Ok(true)
}

async fn is_fenced(store: &TableStore) -> Result<bool> {
    Ok(matches!(find_old_table(store).await?, Some(OldTable::Fenced(_))))
}

/// Everything in the log but the fences and the markers that still matter.
async fn doomed_log_files(store: &TableStore, fences: &[Fence]) -> Result<Vec<String>> {
    let mut spared: Vec<_> = fences.iter().map(|fence| commit_key(fence.version)).collect();
    spared.extend(fences.iter().filter_map(|fence| fence.table_id.as_deref()).map(retirement_key));
    let now_ms = store.context().now_ms();
    let mut doomed = Vec::new();
    for FileMeta { key, modified_ms, .. } in list(store, LOG_DIRECTORY).await? {
        let is_recent_marker = is_retirement_key(&key) && now_ms - modified_ms < MARKER_LIFE_MS;
        if !is_recent_marker && !spared.contains(&key) {
            doomed.push(key);
        }
    }
    Ok(doomed)
}

async fn list(store: &TableStore, directory: &str) -> Result<Vec<FileMeta>> {
    store.list_all(directory).try_collect().await
}
