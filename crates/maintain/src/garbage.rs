//! The files in a table's folder that nothing is known to need, and their deletion.
//!
//! All expired files begin as garbage, and each look at the log spares some.
//!
//! A folder may hold more than its table. A file that the log does not name goes only if a Delta
//! writer may have left it: it is of such a kind, and named as ours are or younger than the table.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use deltaic_land::{TableLog, is_named_as_ours, is_of_delta_kind, is_state_file, live_state_files};
use deltaic_log::{LOG_DIRECTORY, Listing, Snapshot, read_commit};
use deltaic_protocol::{
    Action, DeletionVector, LogPath, Result, TableConfig, Version, bail, partition_directory,
};
use deltaic_storage::{FileMeta, TableStore};
use futures::TryStreamExt;

/// How many files go into one round of deletes, between two looks at the log.
const DELETE_BATCH: usize = 10_000;

/// Refuses a table that may need files which look unused.
pub(crate) fn check_may_delete(snapshot: &Snapshot) -> Result<()> {
    // An unknown feature may, and so may the metadata of another format, which lags behind.
    snapshot.config().check_writable()?;
    snapshot.config().check_properties()?;
    if snapshot.is_catalog_managed() {
        let store = snapshot.store();
        bail!(Unsupported, "a catalog manages {store}, so only the catalog may vacuum it");
    }
    Ok(())
}

pub(crate) struct Garbage {
    store: TableStore,
    /// What was removed or written up to this time has expired.
    cutoff_ms: i64,
    /// The time of the newest expired file.
    newest_ms: Option<i64>,
    /// Every file listed, with its size for as long as it may be deleted.
    listed: HashMap<String, Option<u64>>,
    /// The names of needed files that were not found where the log says. Such a path may be another
    /// spelling of a listed file, through a link, a mount or another scheme.
    unplaced: HashSet<String>,
    /// The expired files that may be someone else's, for as long as the log is not seen to name them.
    doubtful: HashSet<String>,
    /// The hidden files in which Hadoop keeps checksums on a file system.
    checksums: HashSet<String>,
}

impl Garbage {
    pub async fn list(table: &Snapshot, cutoff_ms: i64) -> Result<Self> {
        let mut garbage = Self {
            store: table.store().clone(),
            cutoff_ms,
            newest_ms: None,
            listed: HashMap::new(),
            unplaced: HashSet::new(),
            doubtful: HashSet::new(),
            checksums: HashSet::new(),
        };
        // Where the table does not say when it was made, no file counts as younger.
        let created_ms = table.config().metadata().created_time.unwrap_or(i64::MAX);
        let partition_prefixes = partition_prefixes(table.config());
        let inner_log = format!("/{LOG_DIRECTORY}/");
        let mut inner_tables = HashSet::new();

        let mut files = table.store().list_all("");
        while let Some(file) = files.try_next().await? {
            if let Some((inner_table, _)) = file.key.split_once(&inner_log) {
                inner_tables.insert(inner_table.to_owned());
            } else if is_state_file(&file.key) || !is_hidden(&file.key, &partition_prefixes) {
                garbage.note(file, created_ms);
            } else if file.key.ends_with(".crc") && !file.key.starts_with(LOG_DIRECTORY) {
                garbage.checksums.insert(file.key);
            }
        }
        let is_in_inner_table =
            |key: &str| key.match_indices('/').any(|(end, _)| inner_tables.contains(&key[..end]));
        garbage.listed.retain(|key, _| !is_in_inner_table(key));
        Ok(garbage)
    }

    fn note(&mut self, FileMeta { key, size, modified_ms, .. }: FileMeta, created_ms: i64) {
        if modified_ms > self.cutoff_ms {
            self.listed.insert(key, None);
            return;
        }
        let is_of_a_writer =
            is_named_as_ours(&key) || (is_of_delta_kind(&key) && modified_ms >= created_ms);
        if !is_of_a_writer {
            self.doubtful.insert(key.clone());
        }
        self.newest_ms = self.newest_ms.max(Some(modified_ms));
        self.listed.insert(key, Some(size));
    }

    pub fn is_empty(&self) -> bool {
        self.listed.values().all(Option::is_none)
    }

    /// By the store's clock, the time of the newest file that may be deleted.
    pub fn newest_ms(&self) -> Option<i64> {
        self.newest_ms
    }

    /// The keys and sizes of the files that have not been spared, sorted.
    pub fn doomed(&self) -> Vec<(String, u64)> {
        let doomed = self.listed.keys().filter_map(|key| Some((key.clone(), self.size_of(key)?)));
        let mut doomed: Vec<_> = doomed.collect();
        doomed.sort_unstable();
        doomed
    }

    /// Deletes the files that have not been spared and that no version after `seen` names, and
    /// returns them.
    pub async fn delete(mut self, log: &TableLog, mut seen: Version) -> Result<Vec<(String, u64)>> {
        let mut deleted = Vec::new();
        for batch in self.doomed().chunks(DELETE_BATCH) {
            // A restore may have brought files back.
            let newest = log.latest().await?;
            newest.config().check_writable()?;
            self.spare_named_in(&newest, seen + 1..=newest.version()).await?;
            seen = newest.version();

            let doomed: Vec<_> =
                batch.iter().filter(|(key, _)| self.size_of(key).is_some()).collect();
            let mut keys: Vec<_> = doomed.iter().map(|(key, _)| key.clone()).collect();
            keys.extend(
                doomed.iter().filter_map(|(key, _)| self.checksums.take(&checksum_key(key))),
            );
            self.store.delete(keys).await?;
            deleted.extend(doomed.into_iter().cloned());
        }
        if !deleted.is_empty()
            && let Err(error) = self.store.remove_empty_dirs("").await
        {
            tracing::warn!("the files are deleted, but empty directories remain: {error}");
        }
        Ok(deleted)
    }

    /// Spares what `snapshot` and its tombstones within the retention need, and what is not the table's.
    pub async fn spare_needed(&mut self, snapshot: &Snapshot) -> Result<()> {
        let mut live = snapshot.files(None);
        while let Some(files) = live.try_next().await? {
            for file in files {
                self.spare(&file.path, file.deletion_vector.as_ref())?;
            }
        }
        let mut tombstones = snapshot.tombstones();
        while let Some(removes) = tombstones.try_next().await? {
            for remove in removes {
                // A file whose removal has no time is kept for as long as the log remembers it.
                if remove.deletion_timestamp.unwrap_or(i64::MAX) <= self.cutoff_ms {
                    self.recognise(&remove.path)?;
                } else {
                    self.spare(&remove.path, remove.deletion_vector.as_ref())?;
                }
            }
        }
        self.spare_state(snapshot).await?;
        self.spare_foreign(snapshot).await
    }

    /// Spares what the commits within the retention name that the checkpoint of `snapshot` covers.
    pub async fn spare_checkpointed(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Some(checkpoint) = snapshot.checkpoint_version() else { return Ok(()) };
        // When no version is that old, all of them count.
        let first = match snapshot.version_at(self.cutoff_ms).await {
            Ok(version) => version,
            Err(_) => *snapshot.versions().await?.start(),
        };
        self.spare_named_in(snapshot, first + 1..=checkpoint).await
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
            let listing = Listing::read(&self.store, 0, None).await?;
            for (&version, _) in listing.commits.range(..=snapshot.version()) {
                let commit = read_commit(&self.store, version).await?;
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

/// How the folders of the partition columns begin, such as `_day=`.
fn partition_prefixes(config: &TableConfig) -> Vec<String> {
    let fields = config.partition_fields().into_iter();
    let names = fields.flat_map(|field| [&field.name, field.physical_name()]);
    let prefix =
        |name| partition_directory([(name, Some("v"))]).trim_end_matches(['v', '/']).into();
    names.map(prefix).collect()
}

fn is_hidden(key: &str, partition_prefixes: &[String]) -> bool {
    key.split('/').any(|name| {
        name.starts_with(['_', '.'])
            && name != "_change_data"
            && !partition_prefixes.iter().any(|prefix| name.starts_with(prefix))
    })
}

fn checksum_key(key: &str) -> String {
    let name = file_name(key);
    format!("{}.{name}.crc", &key[..key.len() - name.len()])
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
