//! The files in a table's folder that nothing is known to need, and their deletion.
//!
//! All expired files begin as garbage, and each look at the log spares some.
//!
//! A folder may hold more than its table. A file that the log does not name goes only if a Delta
//! writer may have left it: it is of such a kind, and named as ours are or younger than the table.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use deltaic_land::{
    TableLog, is_named_as_ours, is_of_delta_kind, is_state_file, is_unfinished_log_file,
    live_state_files,
};
use deltaic_log::{Commit, LOG_DIRECTORY, Listing, Snapshot, file_name, if_found};
use deltaic_protocol::{
    Action, DeletionVector, FileId, LogPath, Result, TableConfig, Version, bail,
    partition_directory,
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
    /// Every file listed, by key.
    listed: Vec<ListedFile>,
    /// The names of needed files that were not found where the log says. Such a path may be another
    /// spelling of a listed file, through a link, a mount or another scheme.
    unplaced: HashSet<FileId>,
    /// The hidden files in which Hadoop keeps checksums on a file system.
    checksums: HashSet<FileId>,
}

struct ListedFile {
    key: Box<str>,
    size: u64,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Doomed,
    /// It has expired, but may be someone else's, for as long as the log is not seen to name it.
    Doubtful,
    Spared,
}

impl Garbage {
    pub async fn list(table: &Snapshot, cutoff_ms: i64) -> Result<Self> {
        let mut garbage = Self {
            store: table.store().clone(),
            cutoff_ms,
            newest_ms: None,
            listed: Vec::new(),
            unplaced: HashSet::new(),
            checksums: HashSet::new(),
        };
        // Where the table does not say when it was made, no file counts as younger.
        let created_ms = table.config().metadata().created_time.unwrap_or(i64::MAX);
        let partition_prefixes = partition_prefixes(table.config());
        let is_partition =
            |name: &str| partition_prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_ours = |key: &str| is_state_file(key) || is_unfinished_log_file(key);
        let inner_log = format!("/{LOG_DIRECTORY}/");
        let mut inner_tables = HashSet::new();

        let mut files = table.store().list_all("");
        while let Some(file) = files.try_next().await? {
            if let Some((inner_table, _)) = file.key.split_once(&inner_log) {
                inner_tables.insert(inner_table.to_owned());
            } else if is_ours(&file.key) || !is_hidden(&file.key, is_partition) {
                garbage.note(file, created_ms);
            } else if !is_hidden(&file.key, looks_like_partition) {
                // The table may have been partitioned so, but the folder may also be someone else's.
                garbage.note(file, i64::MAX);
            } else if file.key.ends_with(".crc") && !file.key.starts_with(LOG_DIRECTORY) {
                garbage.checksums.insert(FileId::of_text(&file.key));
            }
        }
        let is_in_inner_table =
            |key: &str| key.match_indices('/').any(|(end, _)| inner_tables.contains(&key[..end]));
        garbage.listed.retain(|file| !is_in_inner_table(&file.key));
        garbage.listed.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        // A listing may give a key twice. If the two disagree, the file stays.
        garbage.listed.dedup_by(|later, earlier| {
            let is_same = later.key == earlier.key;
            if is_same && later.fate != earlier.fate {
                earlier.fate = Fate::Spared;
            }
            is_same
        });
        Ok(garbage)
    }

    fn note(&mut self, FileMeta { key, size, modified_ms, .. }: FileMeta, created_ms: i64) {
        let fate = if modified_ms > self.cutoff_ms {
            Fate::Spared
        } else if is_named_as_ours(&key)
            || is_unfinished_log_file(&key)
            || (is_of_delta_kind(&key) && modified_ms >= created_ms)
        {
            Fate::Doomed
        } else {
            Fate::Doubtful
        };
        if fate != Fate::Spared {
            self.newest_ms = self.newest_ms.max(Some(modified_ms));
        }
        self.listed.push(ListedFile { key: key.as_str().into(), size, fate });
    }

    pub fn is_empty(&self) -> bool {
        self.listed.iter().all(|file| file.fate == Fate::Spared)
    }

    /// By the store's clock, the time of the newest file that may be deleted.
    pub fn newest_ms(&self) -> Option<i64> {
        self.newest_ms
    }

    /// The keys and sizes of the files that have not been spared, sorted.
    pub fn doomed(mut self) -> Vec<(String, u64)> {
        let listed = std::mem::take(&mut self.listed);
        let doomed = listed.into_iter().filter(|file| self.is_doomed(file));
        doomed.map(|file| (file.key.into(), file.size)).collect()
    }

    /// Deletes the files that have not been spared and that no version after `seen` names, and
    /// returns them.
    pub async fn delete(mut self, log: &TableLog, mut seen: Version) -> Result<Vec<(String, u64)>> {
        let doomed: Vec<_> =
            (0..self.listed.len()).filter(|at| self.is_doomed(&self.listed[*at])).collect();
        let mut deleted = Vec::new();
        for batch in doomed.chunks(DELETE_BATCH) {
            // A restore may have brought files back.
            let newest = log.latest().await?;
            newest.config().check_writable()?;
            self.spare_named_in(&newest, seen + 1..=newest.version()).await?;
            seen = newest.version();

            let mut keys = Vec::new();
            for &at in batch.iter().filter(|at| self.is_doomed(&self.listed[**at])) {
                let key = &self.listed[at].key;
                let checksum = checksum_key(key);
                keys.push(key.to_string());
                if self.checksums.contains(&FileId::of_text(&checksum)) {
                    keys.push(checksum);
                }
                deleted.push(at);
            }
            self.store.delete(keys).await?;
        }
        if !deleted.is_empty()
            && let Err(error) = self.store.remove_empty_dirs("").await
        {
            tracing::warn!("the files are deleted, but empty directories remain: {error}");
        }
        let take =
            |at: usize| (std::mem::take(&mut self.listed[at].key).into(), self.listed[at].size);
        Ok(deleted.into_iter().map(take).collect())
    }

    /// Spares what `snapshot` and its tombstones within the retention need, and what is not the table's.
    pub async fn spare_needed(&mut self, snapshot: &Snapshot) -> Result<()> {
        let mut live = snapshot.each_file();
        while let Some(file) = live.try_next().await? {
            self.spare(&file.path, file.deletion_vector.as_ref())?;
        }
        let mut tombstones = snapshot.each_tombstone();
        while let Some(remove) = tombstones.try_next().await? {
            // A file whose removal has no time is kept for as long as the log remembers it.
            if remove.deletion_timestamp.unwrap_or(i64::MAX) <= self.cutoff_ms {
                self.recognise(&remove.path)?;
            } else {
                self.spare(&remove.path, remove.deletion_vector.as_ref())?;
            }
        }
        self.spare_state(snapshot).await?;
        self.recognise_in_commits(snapshot).await
    }

    /// Spares the files of the commits that are within the retention and up to the checkpoint of
    /// `snapshot`, which may have dropped their tombstones.
    pub async fn spare_checkpointed(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Some(checkpoint) = snapshot.checkpoint_version() else { return Ok(()) };
        // When no version is that old, all of them count.
        let first = match snapshot.version_at(self.cutoff_ms).await {
            Ok(version) => version,
            Err(_) => *snapshot.versions().await?.start(),
        };
        self.spare_named_in(snapshot, first + 1..=checkpoint).await
    }

    fn is_doomed(&self, file: &ListedFile) -> bool {
        file.fate == Fate::Doomed && !self.unplaced.contains(&FileId::of_text(file_name(&file.key)))
    }

    fn find(&mut self, key: &str) -> Option<&mut ListedFile> {
        let at = self.listed.binary_search_by(|file| (*file.key).cmp(key)).ok()?;
        Some(&mut self.listed[at])
    }

    fn spare(&mut self, path: &LogPath, vector: Option<&DeletionVector>) -> Result<()> {
        let vector = vector.map(DeletionVector::path).transpose()?.flatten();
        for path in [path].into_iter().chain(&vector) {
            match self.store.key_of(path)?.and_then(|key| self.find(&key)) {
                Some(file) => file.fate = Fate::Spared,
                None => {
                    let spellings = [path.as_uri(), &LogPath::canonical(path.as_uri())]
                        .map(|path| FileId::of_text(file_name(path)));
                    self.unplaced.extend(spellings);
                }
            }
        }
        Ok(())
    }

    /// Spares the live files of writer state. A later commit adds a young file, and needs no other old one.
    async fn spare_state(&mut self, snapshot: &Snapshot) -> Result<()> {
        if self.listed.iter().any(|file| file.fate != Fate::Spared && is_state_file(&file.key)) {
            for key in live_state_files(snapshot).await? {
                if let Some(file) = self.find(&key) {
                    file.fate = Fate::Spared;
                }
            }
        }
        Ok(())
    }

    /// Dooms the doubtful files that a commit still in the log has named. The others stay.
    async fn recognise_in_commits(&mut self, snapshot: &Snapshot) -> Result<()> {
        let may_be_named =
            |file: &ListedFile| file.fate == Fate::Doubtful && is_of_delta_kind(&file.key);
        if !self.listed.iter().any(may_be_named) {
            return Ok(());
        }
        let listing = Listing::read(&self.store, 0, None).await?;
        for (&version, file) in listing.commits.range(..=snapshot.version()) {
            // A clean-up may have taken it since the listing.
            let Some(commit) = if_found(Commit::read(&self.store, version, file).await)? else {
                continue;
            };
            for action in commit.actions {
                match action {
                    Action::Remove(remove) => self.recognise(&remove.path)?,
                    Action::Cdc(cdc) => self.recognise(&cdc.path)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Notes that a file has been the table's.
    fn recognise(&mut self, path: &LogPath) -> Result<()> {
        let listed = self.store.key_of(path)?.and_then(|key| self.find(&key));
        if let Some(file) = listed.filter(|file| file.fate == Fate::Doubtful) {
            file.fate = Fate::Doomed;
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
            for action in commit.actions {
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
    // The folder of some value, without that value, is the name as it is escaped.
    let prefix =
        |name| partition_directory([(name, Some("v"))]).trim_end_matches(['v', '/']).into();
    names.map(prefix).collect()
}

fn is_hidden(key: &str, is_partition: impl Fn(&str) -> bool) -> bool {
    key.split('/')
        .any(|name| name.starts_with(['_', '.']) && name != "_change_data" && !is_partition(name))
}

fn looks_like_partition(name: &str) -> bool {
    name.starts_with('_') && name.contains('=')
}

fn checksum_key(key: &str) -> String {
    let name = file_name(key);
    format!("{}.{name}.crc", &key[..key.len() - name.len()])
}
