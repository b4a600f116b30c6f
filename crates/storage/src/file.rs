//! Reading one file by ranges, wherever it is.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{LogPath, Result, bail, err};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use crate::OpenFile;

pub(crate) const REMOTE_COALESCE_GAP: u64 = 1 << 20;

/// Ranges are not merged past this size, since several requests at once are faster than one.
const MAX_COALESCED_BYTES: u64 = 16 << 20;

const CONCURRENT_RANGES: usize = 8;

/// Finds the files that a log or a manifest names.
pub trait FileSource: Send + Sync {
    /// A handle on `path`, made without I/O. Giving the size saves a request.
    fn file(&self, path: &LogPath, size: Option<u64>) -> Result<StoredFile>;
}

/// The bytes behind a [`StoredFile`].
#[async_trait]
pub trait RangeReader: Send + Sync {
    /// Reads a range that is not empty. It may come back short at the end of the file.
    async fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// Asks for the file's length.
    async fn size(&self) -> Result<u64>;

    /// Reads several ranges, already coalesced.
    async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        read_concurrently(ranges.iter().map(|range| self.read(range.clone())).collect()).await
    }

    /// Reads the whole file, whose length is not known.
    async fn read_all(&self) -> Result<Bytes> {
        match self.size().await? {
            0 => Ok(Bytes::new()),
            size => self.read(0..size).await,
        }
    }

    /// Opens the file, if it is on a local disk.
    async fn open(&self) -> Result<Option<OpenFile>> {
        Ok(None)
    }

    /// The widest gap between two ranges that is cheaper to read than to skip.
    fn coalesce_gap(&self) -> u64 {
        REMOTE_COALESCE_GAP
    }
}

pub(crate) async fn read_concurrently(
    reads: Vec<BoxFuture<'_, Result<Bytes>>>,
) -> Result<Vec<Bytes>> {
    stream::iter(reads).buffered(CONCURRENT_RANGES).boxed().try_collect().await
}

#[async_trait]
impl RangeReader for Bytes {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let clamp = |offset: u64| offset.min(self.len() as u64) as usize;
        Ok(self.slice(clamp(range.start)..clamp(range.end)))
    }

    async fn size(&self) -> Result<u64> {
        Ok(self.len() as u64)
    }
}

/// A file that can be read by ranges. It holds nothing open, and clones are cheap.
#[derive(Clone)]
pub struct StoredFile(Arc<Inner>);

struct Inner {
    name: String,
    reader: Arc<dyn RangeReader>,
    size: OnceLock<u64>,
}

impl StoredFile {
    /// Wraps `reader`. The `name` appears in errors, so it must hold no secret.
    pub fn from_reader(
        name: impl Into<String>,
        reader: Arc<dyn RangeReader>,
        size: Option<u64>,
    ) -> Self {
        let size = size.map_or_else(OnceLock::new, OnceLock::from);
        Self(Arc::new(Inner { name: name.into(), reader, size }))
    }

    /// A file that is already in memory.
    pub fn from_bytes(name: impl Into<String>, bytes: Bytes) -> Self {
        let size = bytes.len() as u64;
        Self::from_reader(name, Arc::new(bytes), Some(size))
    }

    fn known_size(&self) -> Option<u64> {
        self.0.size.get().copied()
    }

    /// The length, which costs one request the first time unless it was given.
    pub async fn size(&self) -> Result<u64> {
        match self.known_size() {
            Some(size) => Ok(size),
            None => self.0.reader.size().await.map(|size| *self.0.size.get_or_init(|| size)),
        }
    }

    /// Reads the whole file.
    pub async fn get_all(&self) -> Result<Bytes> {
        match self.known_size() {
            Some(size) => self.get_range(0..size).await,
            None => self.0.reader.read_all().await,
        }
    }

    /// Opens the file, if it is on a local disk, where many small reads cost no more than a large one.
    pub async fn open(&self) -> Result<Option<OpenFile>> {
        self.0.reader.open().await
    }

    /// Reads exactly `range`. A file that ends sooner is `Corrupt`.
    pub async fn get_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.get_ranges(&[range]).await?.swap_remove(0))
    }

    /// Reads exactly `ranges`, in their order. Those that lie close together share a request.
    pub async fn get_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let size = self.known_size().unwrap_or(u64::MAX);
        if let Some(range) = ranges.iter().find(|r| r.start > r.end || r.end > size) {
            bail!(Corrupt, "{self} has no bytes {range:?}: the file or its log entry is damaged");
        }
        let merged = coalesce(ranges, self.0.reader.coalesce_gap());
        if merged.is_empty() {
            return Ok(vec![Bytes::new(); ranges.len()]);
        }
        let blocks = self.0.reader.read_ranges(&merged).await?;
        let slice = |range: &Range<u64>| {
            if range.is_empty() {
                return Ok(Bytes::new());
            }
            let index = merged.partition_point(|block| block.start <= range.start) - 1;
            let start = merged[index].start;
            match blocks.get(index) {
                Some(block) if range.end - start <= block.len() as u64 => {
                    Ok(block.slice((range.start - start) as usize..(range.end - start) as usize))
                }
                _ => Err(err!(Corrupt, "{self} ends before byte {}: it was cut short", range.end)),
            }
        };
        ranges.iter().map(slice).collect()
    }
}

/// Sorted, disjoint ranges, each of `ranges` lying within one of them.
fn coalesce(ranges: &[Range<u64>], gap: u64) -> Vec<Range<u64>> {
    let mut sorted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    sorted.sort_unstable_by_key(|range| range.start);
    sorted.dedup_by(|next, block| {
        let overlaps = next.start < block.end;
        let joins = overlaps
            || (next.start - block.end <= gap && next.end - block.start <= MAX_COALESCED_BYTES);
        if joins {
            block.end = block.end.max(next.end);
        }
        joins
    });
    sorted
}

impl fmt::Display for StoredFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl fmt::Debug for StoredFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredFile({self})")
    }
}
