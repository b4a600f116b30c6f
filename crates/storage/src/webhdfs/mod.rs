//! Tables in HDFS, through its REST interface.
//!
//! HDFS shows a file while it is being written, so `publish` writes under a temporary name and
//! renames. A plain rename never replaces, which makes it the atomic commit.

mod client;
mod publish;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{Error, Result, err};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::Deserialize;
use url::Url;

use self::client::{Call, Client, FileStatus, InStatus, if_present};
use self::publish::Staged;
use crate::backend::{Backend, Parts, PutMode, is_staged};
use crate::file::read_concurrently;
use crate::http::Method;
use crate::settings::Settings;
use crate::{Context, FileMeta};

const PART_SIZE: usize = 8 << 20;
const CONCURRENT_DELETES: usize = 16;

#[derive(Clone)]
pub(crate) struct WebHdfs(Arc<Client>);

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "FileStatuses")]
    statuses: InStatus<Vec<FileStatus>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListingPage {
    partial_listing: Listing,
    remaining_entries: u64,
}

#[derive(Deserialize)]
struct InPage {
    #[serde(rename = "DirectoryListing")]
    page: ListingPage,
}

impl WebHdfs {
    pub fn open(url: &Url, settings: &Settings, context: &Context) -> Result<Self> {
        Ok(Self(Arc::new(Client::new(url, settings, context)?)))
    }

    /// The entries of `dir` after `offset`, through every page.
    async fn entries(&self, dir: &str, offset: &str) -> Result<Vec<FileStatus>> {
        let mut entries: Vec<FileStatus> = Vec::new();
        loop {
            let after = entries.last().map_or(offset, |last| &last.path_suffix);
            let parameters = if after.is_empty() { &[][..] } else { &[("startAfter", after)] };
            let reply = self.0.json(Call::new(Method::GET, "LISTSTATUS_BATCH", dir, parameters));
            let Some(InPage { page }) = if_present(reply.await)? else { return Ok(entries) };
            // A file lists as itself, with no name.
            let mut found = page.partial_listing.statuses.inner;
            found.retain(|entry| entry.path_suffix.as_str() > after);
            if page.remaining_entries > 0 && found.is_empty() {
                return Err(err!(Storage, "the listing of {} does not advance", self.0.name(dir)));
            }
            entries.append(&mut found);
            if page.remaining_entries == 0 {
                return Ok(entries);
            }
        }
    }

    /// The files in `dir`. Its directories are added to `dirs`.
    async fn descend(&self, dir: &str, dirs: &mut Vec<String>) -> Result<Vec<FileMeta>> {
        let mut files = Vec::new();
        for entry in self.entries(dir, "").await? {
            let path = [dir, &entry.path_suffix].concat();
            match entry.kind.as_str() {
                "DIRECTORY" => dirs.push(path + "/"),
                _ => files.extend(entry.file(path)),
            }
        }
        Ok(files)
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let offset = range.start.to_string();
        let length = (range.end - range.start).to_string();
        let parameters = [("offset", offset.as_str()), ("length", length.as_str())];
        // How a name node, and how HttpFS, refuse an offset past the end.
        let is_past_end =
            |text: String| text.contains("out of the range") || text.contains("EOFException");
        match self.0.call(Call::new(Method::GET, "OPEN", path, &parameters)).await {
            Err(error) if is_past_end(error.to_string()) => Ok(Bytes::new()),
            result => result,
        }
    }
}

#[async_trait]
impl Backend for WebHdfs {
    async fn get_with_meta(&self, path: &str) -> Result<(Bytes, FileMeta)> {
        let missing = || err!(NotFound, "the file {} does not exist", self.0.name(path));
        let meta = self.head(path).await?.ok_or_else(missing)?;
        Ok((self.get(path).await?, meta))
    }

    async fn get(&self, path: &str) -> Result<Bytes> {
        self.0.call(Call::new(Method::GET, "OPEN", path, &[])).await
    }

    async fn get_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = |range: &Range<u64>| self.read_range(path, range.clone()).boxed();
        read_concurrently(ranges.iter().map(read).collect()).await
    }

    async fn head(&self, path: &str) -> Result<Option<FileMeta>> {
        self.0.head(path).await
    }

    async fn put(&self, path: &str, chunks: Vec<Bytes>, mode: PutMode) -> Result<bool> {
        let mut staged = Staged::new(&self.0, path);
        let published = async {
            staged.append(chunks).await?;
            staged.publish(mode).await
        }
        .await;
        if !matches!(published, Ok(true)) {
            staged.discard().await;
        }
        published
    }

    async fn list_dir_after(&self, dir: &str, offset: &str) -> Result<Vec<FileMeta>> {
        let entries = self.entries(dir, offset).await?.into_iter();
        let file = |entry: FileStatus| {
            let path = [dir, &entry.path_suffix].concat();
            entry.file(path)
        };
        Ok(entries.filter(|entry| !is_staged(&entry.path_suffix)).filter_map(file).collect())
    }

    fn list_all(&self, dir: &str) -> BoxStream<'static, Result<FileMeta>> {
        let walk =
            stream::try_unfold((self.clone(), vec![dir.to_owned()]), |(this, mut dirs)| async {
                let Some(dir) = dirs.pop() else { return Ok::<_, Error>(None) };
                let files = this.descend(&dir, &mut dirs).await?;
                Ok(Some((stream::iter(files).map(Ok), (this, dirs))))
            });
        walk.try_flatten().boxed()
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let remove = |path: String| async move { self.0.remove(&path).await };
        stream::iter(paths).map(Ok).try_for_each_concurrent(CONCURRENT_DELETES, remove).await
    }

    async fn remove_empty_dirs(&self, dir: &str) -> Result<()> {
        let (mut waiting, mut without_files) = (Vec::new(), Vec::new());
        self.descend(dir, &mut waiting).await?;
        while let Some(dir) = waiting.pop() {
            if self.descend(&dir, &mut waiting).await?.is_empty() {
                without_files.push(dir);
            }
        }
        for dir in without_files.iter().rev() {
            let _ = self.0.remove(dir).await;
        }
        Ok(())
    }

    fn part_size(&self) -> usize {
        PART_SIZE
    }

    async fn start_parts(&self, path: &str) -> Result<Box<dyn Parts>> {
        Ok(Box::new(Staged::new(&self.0, path)))
    }
}
