//! What a kind of store has to provide. Paths here are decoded and include the table's root.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{Result, err};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};

use crate::{OpenFile, RangeReader};

const GETS_IN_FLIGHT: usize = 64;

/// What a store knows of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileMeta {
    /// The decoded path below the table's root.
    pub key: String,
    /// The length in bytes.
    pub size: u64,
    /// When it was written, in milliseconds since 1970. Some stores round this to seconds in
    /// `head` but not in listings, so compare files with [`FileMeta::is_same_object`].
    pub modified_ms: i64,
    /// Differs between two files that had this key, if the store can tell.
    pub tag: Option<String>,
}

impl FileMeta {
    /// Whether two looks at one key saw the same file, rather than a file and its replacement.
    pub fn is_same_object(&self, other: &FileMeta) -> bool {
        self.size == other.size
            && match (&self.tag, &other.tag) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.modified_ms / 1000 == other.modified_ms / 1000,
            }
    }
}

/// The bytes of a file, made as they are needed.
pub(crate) type Chunks = Box<dyn Iterator<Item = Bytes> + Send>;

/// How a whole file is published. Every mode is atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PutMode {
    /// Only if the path is free.
    Create,
    Replace,
    /// Like `Replace`, but a power failure may lose or empty the file.
    Hint,
    /// Like `Create`, with the same risk.
    CreateHint,
}

impl PutMode {
    pub fn keeps_existing(self) -> bool {
        matches!(self, Self::Create | Self::CreateHint)
    }

    pub fn is_durable(self) -> bool {
        matches!(self, Self::Create | Self::Replace)
    }
}

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn get_with_meta(&self, path: &str) -> Result<(Bytes, FileMeta)>;

    async fn get(&self, path: &str) -> Result<Bytes> {
        Ok(self.get_with_meta(path).await?.0)
    }

    /// Reads whole files, each with an outcome of its own.
    async fn get_many(&self, paths: Vec<String>) -> Result<Vec<Result<Bytes>>> {
        let gets: Vec<_> = paths.iter().map(|path| self.get(path)).collect();
        Ok(stream::iter(gets).buffered(GETS_IN_FLIGHT).collect().await)
    }

    /// Reads ranges that are not empty. A range may come back short at the end of the file.
    async fn get_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    /// Does early what the first conditional put beside this path would do first.
    async fn prepare_to_create(&self, _beside: &str) -> Result<()> {
        Ok(())
    }

    /// Opens a file, on a store that is read without requests.
    async fn open(&self, _path: &str) -> Result<Option<OpenFile>> {
        Ok(None)
    }

    /// The widest gap between two ranges that is cheaper to read than to skip.
    fn coalesce_gap(&self) -> u64 {
        crate::file::REMOTE_COALESCE_GAP
    }

    async fn head(&self, path: &str) -> Result<Option<FileMeta>>;

    /// False when `mode` is `Create` and the store says that the path is taken.
    async fn put(&self, path: &str, chunks: Vec<Bytes>, mode: PutMode) -> Result<bool>;

    /// A `put` in the mode `Create`. A store that can take the chunks in turn need not hold them.
    async fn create(&self, path: &str, chunks: Chunks) -> Result<bool> {
        self.put(path, chunks.collect(), PutMode::Create).await
    }

    /// The files directly in `dir` (which ends in `/`, or is empty) with a name after `offset`.
    async fn list_dir_after(&self, dir: &str, offset: &str) -> Result<Vec<FileMeta>>;

    /// Every file at any depth below `dir` (which ends in `/`, or is empty).
    fn list_all(&self, dir: &str) -> BoxStream<'static, Result<FileMeta>>;

    /// A missing file is not an error.
    async fn delete(&self, paths: Vec<String>) -> Result<()>;

    /// Removes the directories below `dir` that hold no file, on stores that have directories.
    async fn remove_empty_dirs(&self, _dir: &str) -> Result<()> {
        Ok(())
    }

    /// The size of every part of an upload but the last.
    fn part_size(&self) -> usize;

    async fn start_parts(&self, path: &str) -> Result<Box<dyn Parts>>;
}

/// One file of a backend, as a [`StoredFile`](crate::StoredFile) reads it.
pub(crate) struct BackendFile {
    pub backend: Arc<dyn Backend>,
    pub path: String,
}

#[async_trait]
impl RangeReader for BackendFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range]).await?.pop().unwrap_or_default())
    }

    async fn size(&self) -> Result<u64> {
        let meta = self.backend.head(&self.path).await?;
        Ok(meta.ok_or_else(|| err!(NotFound, "the file {} does not exist", self.path))?.size)
    }

    async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.backend.get_ranges(&self.path, ranges).await
    }

    async fn open(&self) -> Result<Option<OpenFile>> {
        self.backend.open(&self.path).await
    }

    async fn read_all(&self) -> Result<Bytes> {
        self.backend.get(&self.path).await
    }

    fn coalesce_gap(&self) -> u64 {
        self.backend.coalesce_gap()
    }
}

/// A file that is being written in parts, and that nobody sees until it is finished.
#[async_trait]
pub(crate) trait Parts: Send + Sync {
    /// Starts writing the next part, waiting only while too many are in flight.
    async fn write(&mut self, part: Vec<Bytes>) -> Result<()>;

    async fn finish(&mut self) -> Result<()>;

    /// Removes what was written.
    fn abort(self: Box<Self>) -> BoxFuture<'static, ()>;
}

/// Whether this is the temporary name `name#digits` of a file that is still being written.
pub(crate) fn is_staged(name: &str) -> bool {
    name.rsplit_once('#')
        .is_some_and(|(_, digits)| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()))
}
