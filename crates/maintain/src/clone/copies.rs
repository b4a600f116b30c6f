//! The files that a clone copies.
//!
//! A copy's name follows from its original's alone. So a later clone finds what an earlier one
//! copied, and so does a clone that was killed and is run again.

use std::collections::{BTreeMap, HashMap, HashSet};

use deltaic_land::{
    NewFiles, OWN_DIRECTORY, SHORTEST_SAFE_RETENTION, check_holds_nothing_else, safe_until_ms,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, DeletionVector, ErrorKind, FileId, LogPath, Result, ResultExt, bail};
use deltaic_storage::{FileMeta, TableStore};
use futures::{StreamExt, TryStreamExt, stream};
use twox_hash::XxHash3_128;
use uuid::Uuid;

const COPIES_IN_FLIGHT: usize = 8;

pub(super) struct Copies<'a> {
    source: &'a Snapshot,
    target: &'a TableStore,
    base: Option<&'a Snapshot>,
    /// The keys that the target's newest version needs.
    live: HashSet<FileId>,
    /// What the target's folder holds, by key.
    present: HashMap<FileId, Present>,
    /// By the key of each copy, its original and the size of that.
    wanted: BTreeMap<String, (LogPath, Option<u64>)>,
}

struct Present {
    size: u64,
    modified_ms: i64,
}

impl<'a> Copies<'a> {
    /// Refuses a folder that has no table and holds files of something else.
    pub async fn new(
        source: &'a Snapshot,
        target: &'a TableStore,
        base: Option<&'a Snapshot>,
    ) -> Result<Self> {
        if base.is_none() && target.head(&claim_key(source)).await?.is_none() {
            check_holds_nothing_else(target, "clone").await?;
        }
        let (live, present) = Default::default();
        Ok(Self { source, target, base, live, present, wanted: BTreeMap::new() })
    }

    /// Lists the target, so that a copy that was lost or cut short is made again.
    pub async fn look_at_target(&mut self) -> Result<()> {
        let mut files = self.target.list_all("");
        while let Some(FileMeta { key, size, modified_ms, .. }) = files.try_next().await? {
            self.present.insert(FileId::of_text(&key), Present { size, modified_ms });
        }
        Ok(())
    }

    pub fn note_live(&mut self, file: &Add) -> Result<()> {
        for path in file.paths()? {
            self.live.extend(self.target.key_of(&path)?.as_deref().map(FileId::of_text));
        }
        Ok(())
    }

    /// The file as the target names its copy.
    pub fn of(&mut self, mut file: Add) -> Result<Add> {
        file.path = LogPath::from_relative(&self.want(&file.path, Some(file.size))?);
        if let Some(vector) = &mut file.deletion_vector
            && let Some(path) = vector.path()?
        {
            if path.is_absolute() {
                let id = id_of(&path);
                let offset = vector.offset.unwrap_or(1);
                self.want_as(DeletionVector::file_key("", id), &path, None);
                let DeletionVector { size_in_bytes, cardinality, .. } = *vector;
                *vector = DeletionVector::relative("", id, offset, size_in_bytes, cardinality);
            } else {
                self.want(&path, None)?;
            }
        }
        Ok(file)
    }

    /// Notes that the target needs a file of the source, and returns the key of its copy.
    pub fn want(&mut self, path: &LogPath, size: Option<u64>) -> Result<String> {
        let key = self.source.store().key_of(path)?;
        let key = key.unwrap_or_else(|| format!("data/part-{}.parquet", id_of(path)));
        self.want_as(key.clone(), path, size);
        Ok(key)
    }

    fn want_as(&mut self, key: String, path: &LogPath, size: Option<u64>) {
        let is_live = self.live.contains(&FileId::of_text(&key));
        if !is_live || self.whole_copy(&key, size).is_none() {
            self.wanted.insert(key, (path.clone(), size));
        }
    }

    fn whole_copy(&self, key: &str, size: Option<u64>) -> Option<&Present> {
        let found = self.present.get(&FileId::of_text(key))?;
        size.is_none_or(|size| size == found.size).then_some(found)
    }

    /// Copies what is not there yet, and returns the sizes of the copies.
    ///
    /// They stay if the commit fails: an earlier version may need the same name.
    pub async fn make(mut self, new: &mut NewFiles) -> Result<Vec<u64>> {
        if self.wanted.is_empty() {
            return Ok(Vec::new());
        }
        let source = self.source.store();
        let target = self.target;
        let config = self.base.unwrap_or(self.source).config();
        let retention = config.properties().deleted_file_retention()?;
        let now_ms = target.context().now_ms();
        if self.base.is_none() {
            target.put(&claim_key(self.source), Default::default()).await?;
        }

        // A file that no version needs is of use only while vacuum is far from taking it.
        let is_young = |file: &Present| safe_until_ms(file.modified_ms, retention / 2) > now_ms;
        let mut wanted = std::mem::take(&mut self.wanted);
        wanted.retain(|key, (_, size)| !self.whole_copy(key, *size).is_some_and(is_young));
        if self.base.is_some() && retention >= SHORTEST_SAFE_RETENTION {
            new.borrow_until(Some(safe_until_ms(now_ms, retention / 2)));
        }

        let copy = |(key, (path, size)): (String, (LogPath, Option<u64>))| async move {
            match target.copy_from(&source.file(&path, size)?, &key).await {
                Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                    NotFound,
                    "the file {path} of {source} is gone, probably vacuumed; clone a later version"
                ),
                copied => copied.context(|| format!("cannot copy {path}")),
            }
        };
        stream::iter(wanted).map(copy).buffer_unordered(COPIES_IN_FLIGHT).try_collect().await
    }
}

/// Says that the files of a folder without a log are those of an unfinished clone.
fn claim_key(source: &Snapshot) -> String {
    format!("{OWN_DIRECTORY}/clone-{:032x}", XxHash3_128::oneshot(source.table_id().as_bytes()))
}

/// Takes back the claim on a folder that is now a table.
pub(super) async fn release(source: &Snapshot, target: &TableStore) {
    if let Err(error) = target.delete([claim_key(source)]).await {
        tracing::warn!("the clone is complete, but an empty file of it stays: {error}");
    }
}

fn id_of(path: &LogPath) -> Uuid {
    Uuid::from_u128(XxHash3_128::oneshot(path.as_uri().as_bytes()))
}
