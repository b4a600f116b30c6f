//! Deleting the files that no version within the retention needs.
//!
//! The store is listed first and the log is read afterwards, so a file that a commit names while
//! the listing runs is safe. Nothing is committed.
//!
//! A folder may hold more than its table. A file that the log does not name goes only if a Delta
//! writer may have left it: it is of such a kind, and named as ours are or younger than the table.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use deltaic_land::{TableLog, is_named_as_ours, is_of_delta_kind, is_state_file, live_state_files};
use deltaic_log::{LOG_DIRECTORY, Listing, Snapshot, read_commit};
use deltaic_protocol::{
    Action, DeletionVector, LogPath, Result, TableConfig, Version, bail, keys, partition_directory,
    remedy,
};
use deltaic_storage::{FileMeta, TableStore};
use futures::TryStreamExt;

/// How many files go into one round of deletes, between two looks at the log.
const DELETE_BATCH: usize = 10_000;

/// How to vacuum.
#[derive(Debug, Clone, Copy, Default)]
pub struct VacuumOptions {
    /// How long removed files stay; the table's own retention when `None`.
    pub retain: Option<Duration>,
    /// Accept a retention below the table's.
    pub force: bool,
    /// Find the files, and delete none.
    pub dry_run: bool,
}

/// What a vacuum deleted, or in a dry run would delete.
#[derive(Debug, Clone, Default)]
pub struct Vacuumed {
    /// The retention that applied.
    pub retention: Duration,
    /// The files, by key, with their sizes.
    pub files: Vec<(String, u64)>,
}

/// Deletes removed files, change files and files that were never committed, once they have been
/// unused for the retention.
pub async fn vacuum(log: &TableLog, options: VacuumOptions) -> Result<Vacuumed> {
    let store = log.store();
    let first = log.latest().await?;
    let retention = retention(&first, options)?;
    let cutoff_ms = ago(store, retention);
    let mut garbage = Garbage::list(store, first.config(), cutoff_ms, created_ms(&first)).await?;
    if garbage.is_empty() {
        return Ok(Vacuumed { retention, files: Vec::new() });
    }
    let mut snapshot = log.latest().await?;
    if self::retention(&snapshot, options)? > retention {
        bail!(
            Conflict,
            "the table's retention grew while its files were listed; nothing was deleted, so run it again"
        );
    }
    garbage.spare_needed(&snapshot, retention).await?;
    garbage.spare_state(&snapshot).await?;
    garbage.spare_foreign(&snapshot).await?;

    let (mut files, mut pending) = (Vec::new(), garbage.keys());
    pending.sort_unstable();
    for batch in pending.chunks(DELETE_BATCH) {
        // A restore may have brought files back.
        let newest = log.latest().await?;
        newest.config().check_writable()?;
        garbage.spare_named_in(&newest, snapshot.version() + 1..=newest.version()).await?;
        snapshot = newest;
        let doomed: Vec<_> =
            batch.iter().filter_map(|key| Some((key.clone(), garbage.size_of(key)?))).collect();
        if !options.dry_run {
            store.delete(doomed.iter().map(|(key, _)| key)).await?;
        }
        files.extend(doomed);
    }
    if !options.dry_run
        && !files.is_empty()
        && let Err(error) = store.remove_empty_dirs("").await
    {
        tracing::warn!("the files are deleted, but empty directories remain: {error}");
    }
    Ok(Vacuumed { retention, files })
}

/// Where the table does not say when it was made, no file counts as younger.
fn created_ms(snapshot: &Snapshot) -> i64 {
    snapshot.config().metadata().created_time.unwrap_or(i64::MAX)
}

fn ago(store: &TableStore, duration: Duration) -> i64 {
    store.context().now_ms().saturating_sub(duration.as_millis().try_into().unwrap_or(i64::MAX))
}

/// The retention to apply, if the table may be vacuumed with it.
fn retention(snapshot: &Snapshot, options: VacuumOptions) -> Result<Duration> {
    // An unknown feature may need files that look unused.
    snapshot.config().check_writable()?;
    // So may the metadata of another format, which is converted some time after each commit.
    snapshot.config().check_properties()?;
    if snapshot.is_catalog_managed() {
        bail!(
            Unsupported,
            "a catalog manages {}, so only the catalog may vacuum it",
            snapshot.store()
        );
    }
    let own = snapshot.config().properties().deleted_file_retention()?;
    let chosen = options.retain.unwrap_or(own);
    if chosen < own && !options.force {
        let hours = |duration: Duration| (duration.as_secs_f64() / 36.0).round() / 100.0;
        bail!(
            InvalidInput,
            "a retention of {} hours is below the table's {} hours, and could delete files that running readers and \
             writers need; lower {}, or pass {} when nothing else uses the table",
            hours(chosen),
            hours(own),
            keys::DELETED_FILE_RETENTION,
            remedy!(force(true))
        );
    }
    Ok(chosen)
}

/// The files that nothing is yet known to need.
struct Garbage<'a> {
    store: &'a TableStore,
    /// What was removed or written up to this time has expired.
    cutoff_ms: i64,
    /// Every file listed, with its size for as long as it may be deleted.
    listed: HashMap<String, Option<u64>>,
    /// The names of needed files that were not found where the log says. Such a path may be another
    /// spelling of a listed file, through a link, a mount or another scheme.
    unplaced: HashSet<String>,
    /// The expired files that may be someone else's, for as long as the log is not seen to name them.
    doubtful: HashSet<String>,
}

impl<'a> Garbage<'a> {
    async fn list(
        store: &'a TableStore,
        config: &TableConfig,
        cutoff_ms: i64,
        created_ms: i64,
    ) -> Result<Self> {
        let partition_prefix =
            |name| partition_directory([(name, Some("v"))]).trim_end_matches(['v', '/']).to_owned();
        let names = config
            .partition_fields()
            .into_iter()
            .flat_map(|field| [&field.name, field.physical_name()]);
        let partitions: Vec<_> = names.map(partition_prefix).collect();
        let is_hidden = |name: &str| {
            name.starts_with(['_', '.'])
                && name != "_change_data"
                && !partitions.iter().any(|prefix| name.starts_with(prefix))
        };
        let mut foreign = HashSet::new();
        let (mut listed, mut files, inner_log) =
            (HashMap::new(), store.list_all(""), format!("/{LOG_DIRECTORY}/"));
        let mut doubtful = HashSet::new();
        while let Some(FileMeta { key, size, modified_ms, .. }) = files.try_next().await? {
            if let Some((other_table, _)) = key.split_once(&inner_log) {
                foreign.insert(other_table.to_owned());
            } else if is_state_file(&key) || !key.split('/').any(is_hidden) {
                let has_expired = modified_ms <= cutoff_ms;
                let is_a_writer_s =
                    is_named_as_ours(&key) || (is_of_delta_kind(&key) && modified_ms >= created_ms);
                if has_expired && !is_a_writer_s {
                    doubtful.insert(key.clone());
                }
                listed.insert(key, has_expired.then_some(size));
            }
        }
        listed
            .retain(|key, _| !key.match_indices('/').any(|(end, _)| foreign.contains(&key[..end])));
        Ok(Self { store, cutoff_ms, listed, unplaced: HashSet::new(), doubtful })
    }

    fn is_empty(&self) -> bool {
        self.listed.values().all(Option::is_none)
    }

    fn keys(&self) -> Vec<String> {
        self.listed.keys().filter(|key| self.size_of(key).is_some()).cloned().collect()
    }

    /// `None` if the file is needed.
    fn size_of(&self, key: &str) -> Option<u64> {
        self.listed.get(key).copied()?.filter(|_| !self.unplaced.contains(file_name(key)))
    }

    fn spare(&mut self, path: &LogPath, vector: Option<&DeletionVector>) -> Result<()> {
        let vector = vector.map(DeletionVector::path).transpose()?.flatten();
        for path in [path].into_iter().chain(&vector) {
            match self.store.key_of(path)?.and_then(|key| self.listed.get_mut(&key)) {
                Some(size) => *size = None,
                None => {
                    let spellings = [path.as_uri(), &LogPath::canonical(path.as_uri())]
                        .map(|path| file_name(path).to_owned());
                    self.unplaced.extend(spellings);
                }
            }
        }
        Ok(())
    }

    /// A file whose removal has no time is kept for as long as the log remembers it.
    fn has_expired(&self, removed_ms: Option<i64>) -> bool {
        removed_ms.is_some_and(|removed_ms| removed_ms <= self.cutoff_ms)
    }

    async fn spare_needed(&mut self, snapshot: &Snapshot, retention: Duration) -> Result<()> {
        let mut live = snapshot.files(None);
        while let Some(files) = live.try_next().await? {
            files
                .iter()
                .try_for_each(|file| self.spare(&file.path, file.deletion_vector.as_ref()))?;
        }
        let mut tombstones = snapshot.tombstones();
        while let Some(removes) = tombstones.try_next().await? {
            for remove in removes {
                if self.has_expired(remove.deletion_timestamp) {
                    self.recognise(&remove.path)?;
                } else {
                    self.spare(&remove.path, remove.deletion_vector.as_ref())?;
                }
            }
        }
        // Checkpoints drop tombstones by the table's retention; for a longer one, the commits have them.
        if let Some(checkpoint) = snapshot.checkpoint_version()
            && retention > snapshot.config().properties().deleted_file_retention()?
        {
            // When no version is that old, all of them count.
            let first = match snapshot.version_at(self.cutoff_ms).await {
                Ok(version) => version,
                Err(_) => *snapshot.versions().await?.start(),
            };
            self.spare_named_in(snapshot, first + 1..=checkpoint).await?;
        }
        Ok(())
    }

    /// A commit that follows adds a young file, and keeps no old one but these.
    async fn spare_state(&mut self, snapshot: &Snapshot) -> Result<()> {
        if self.listed.iter().any(|(key, size)| size.is_some() && is_state_file(key)) {
            for key in live_state_files(snapshot).await? {
                self.listed.insert(key, None);
            }
        }
        Ok(())
    }

    /// Spares the doubtful files, but for those that a commit still in the log has named.
    async fn spare_foreign(&mut self, snapshot: &Snapshot) -> Result<()> {
        let may_be_named = |key: &String| is_of_delta_kind(key) && self.size_of(key).is_some();
        if self.doubtful.iter().any(may_be_named) {
            let listing = Listing::read(self.store, 0, None).await?;
            for &version in listing.commits.keys().filter(|version| **version <= snapshot.version())
            {
                let commit = read_commit(self.store, version).await?;
                for action in commit.iter().flat_map(|commit| &commit.actions) {
                    match action {
                        Action::Remove(remove) => self.recognise(&remove.path)?,
                        Action::Cdc(cdc) => self.recognise(&cdc.path)?,
                        _ => {}
                    }
                }
            }
        }
        for key in self.doubtful.drain() {
            self.listed.insert(key, None);
        }
        Ok(())
    }

    /// Notes that a file has been the table's.
    fn recognise(&mut self, path: &LogPath) -> Result<()> {
        if !self.doubtful.is_empty()
            && let Some(key) = self.store.key_of(path)?
        {
            self.doubtful.remove(&key);
        }
        Ok(())
    }

    /// Spares what some commits, all within the retention, added or removed.
    async fn spare_named_in(
        &mut self,
        snapshot: &Snapshot,
        versions: RangeInclusive<Version>,
    ) -> Result<()> {
        if versions.is_empty() {
            return Ok(());
        }
        let mut commits = snapshot.commits(versions);
        while let Some(commit) = commits.try_next().await? {
            for action in &commit.actions {
                match action {
                    Action::Add(add) => self.spare(&add.path, add.deletion_vector.as_ref())?,
                    Action::Remove(remove) => {
                        self.spare(&remove.path, remove.deletion_vector.as_ref())?
                    }
                    Action::Cdc(cdc) => self.spare(&cdc.path, None)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
