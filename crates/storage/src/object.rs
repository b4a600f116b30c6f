//! Tables in any [`ObjectStore`].

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{Result, bail, err};
use futures::future::{BoxFuture, ready};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    Error as StoreError, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload,
};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use url::Url;

use crate::backend::{Backend, Parts, PutMode};
use crate::file::read_concurrently;
use crate::object_error::{Operation, Reporter};
use crate::{Context, FileMeta, Resources};

const PART_SIZE: usize = 8 << 20;

/// S3 takes no more parts than this, which makes the largest file 78 GiB.
const MAX_PARTS: usize = 10_000;

const PARTS_IN_FLIGHT: usize = 4;

const DELETES_IN_FLIGHT: usize = 64;

/// Deletes in place of a store's bulk request. A missing file is not an error.
#[async_trait]
pub(crate) trait DeleteOne: Send + Sync {
    async fn delete(&self, path: &Path) -> object_store::Result<()>;
}

pub(crate) struct ObjectBackend {
    store: Arc<dyn ObjectStore>,
    /// The same store, if it can list from an offset without descending into directories. Then
    /// staged commits and sidecars do not slow a look at the log.
    pub pages: Option<Arc<dyn PaginatedListStore>>,
    pub deleter: Option<Box<dyn DeleteOne>>,
    pub reporter: Reporter,
    /// Set if the store has to prove that it honours conditional puts.
    probe: Option<(Context, OnceCell<()>)>,
}

impl ObjectBackend {
    pub fn new(store: Arc<dyn ObjectStore>, url: &Url) -> Self {
        Self { store, pages: None, deleter: None, reporter: Reporter::new(url), probe: None }
    }

    /// Tests the store before the first conditional put, since some ignore the condition.
    pub fn distrusted(self, context: &Context) -> Self {
        Self { probe: Some((context.clone(), OnceCell::new())), ..self }
    }

    async fn send(&self, path: &str, payload: PutPayload, mode: PutMode) -> Result<bool> {
        let create = mode.keeps_existing();
        let mode = if create { object_store::PutMode::Create } else { Default::default() };
        match self.store.put_opts(&parse(path)?, payload, mode.into()).await {
            Ok(_) => Ok(true),
            Err(StoreError::AlreadyExists { .. } | StoreError::Precondition { .. }) if create => {
                Ok(false)
            }
            Err(error) => {
                let operation = if create { Operation::Create } else { Operation::Write };
                Err(self.reporter.report(operation, path, &error))
            }
        }
    }

    async fn check_conditional_put(&self, beside: &str, context: &Context) -> Result<()> {
        let dir = &beside[..beside.rfind('/').map_or(0, |slash| slash + 1)];
        let probe = format!("{dir}.conditional-put-{}", context.random_uuid());
        self.send(&probe, "1".into(), PutMode::Replace).await?;
        let overwritten = self.send(&probe, "2".into(), PutMode::Create).await;
        // A writer need not be allowed to delete, and readers ignore the file.
        if let Err(error) = self.delete(vec![probe]).await {
            tracing::debug!("a scratch file is left: {error}");
        }
        if overwritten? {
            bail!(
                Unsupported,
                "the store behind {} ignores conditional puts, so one commit could overwrite \
                 another: upgrade it to a version that honours `If-None-Match`. Nothing was committed",
                self.reporter.bucket
            );
        }
        Ok(())
    }

    fn describe_all(
        &self,
        dir: &str,
        listing: BoxStream<'static, object_store::Result<ObjectMeta>>,
    ) -> BoxStream<'static, Result<FileMeta>> {
        let (reporter, dir, prefix) = (self.reporter.clone(), dir.to_owned(), dir.to_owned());
        listing
            .map_ok(describe)
            // The marker of a folder lists under the folder's own name.
            .try_filter(move |file| ready(file.key.starts_with(&prefix)))
            .map_err(move |error| reporter.report(Operation::List, &dir, &error))
            .boxed()
    }
}

#[async_trait]
impl Backend for ObjectBackend {
    async fn get_with_meta(&self, path: &str) -> Result<(Bytes, FileMeta)> {
        let report = |error| self.reporter.report(Operation::Read, path, &error);
        let reply = self.store.get(&parse(path)?).await.map_err(report)?;
        let meta = describe(reply.meta.clone());
        Ok((reply.bytes().await.map_err(report)?, meta))
    }

    async fn get_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let location = &parse(path)?;
        let read = |range: &Range<u64>| {
            let range = range.clone();
            async move {
                let error = match self.store.get_range(location, range.clone()).await {
                    Ok(bytes) => return Ok(bytes),
                    Err(error) => error,
                };
                // Stores have no common error for a range that starts past the end.
                if matches!(error, StoreError::Generic { .. })
                    && error.to_string().to_ascii_lowercase().contains("range")
                    && self.store.head(location).await.is_ok_and(|meta| meta.size <= range.start)
                {
                    return Ok(Bytes::new());
                }
                Err(self.reporter.report(Operation::Read, path, &error))
            }
            .boxed()
        };
        read_concurrently(ranges.iter().map(read).collect()).await
    }

    async fn head(&self, path: &str) -> Result<Option<FileMeta>> {
        match self.store.head(&parse(path)?).await {
            Ok(meta) => Ok(Some(describe(meta))),
            Err(StoreError::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.reporter.report(Operation::Read, path, &error)),
        }
    }

    async fn put(&self, path: &str, chunks: Vec<Bytes>, mode: PutMode) -> Result<bool> {
        if mode == PutMode::Create {
            self.prepare_to_create(path).await?;
        }
        self.send(path, payload(chunks), mode).await
    }

    async fn prepare_to_create(&self, beside: &str) -> Result<()> {
        let Some((context, passed)) = &self.probe else { return Ok(()) };
        passed.get_or_try_init(|| self.check_conditional_put(beside, context)).await.copied()
    }

    async fn list_dir_after(&self, dir: &str, offset: &str) -> Result<Vec<FileMeta>> {
        let prefix = parse(dir)?;
        let listing = match (offset, &self.pages) {
            ("", _) => {
                let listed = self.store.list_with_delimiter(Some(&prefix)).await;
                as_stream(listed.map(|listed| listed.objects))
            }
            (_, Some(pages)) => as_stream(list_pages(&**pages, dir, offset).await),
            _ => self.store.list_with_offset(Some(&prefix), &parse(&[dir, offset].concat())?),
        };
        // Some stores ignore the offset, and some descend into directories.
        let wanted = |file: &FileMeta| {
            let name = &file.key[dir.len()..];
            ready(name > offset && !name.contains('/'))
        };
        self.describe_all(dir, listing).try_filter(wanted).boxed().try_collect().await
    }

    fn list_all(&self, dir: &str) -> BoxStream<'static, Result<FileMeta>> {
        match parse(dir) {
            Ok(prefix) => self.describe_all(dir, self.store.list(Some(&prefix))),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let locations = paths.iter().map(|path| parse(path)).collect::<Result<Vec<_>>>()?;
        let locations = stream::iter(locations);
        let mut results = match self.deleter.as_deref() {
            Some(deleter) => locations
                .map(move |path| async move { deleter.delete(&path).await.map(|()| path) })
                .buffer_unordered(DELETES_IN_FLIGHT)
                .boxed(),
            None => self.store.delete_stream(locations.map(Ok).boxed()),
        };
        while let Some(result) = results.next().await {
            match result {
                Ok(_) | Err(StoreError::NotFound { .. }) => {}
                Err(error) => {
                    let what = match &paths[..] {
                        [first, _, ..] => format!("{first} and {} more", paths.len() - 1),
                        only => only.concat(),
                    };
                    return Err(self.reporter.report(Operation::Delete, &what, &error));
                }
            }
        }
        Ok(())
    }

    fn part_size(&self) -> usize {
        PART_SIZE
    }

    async fn start_parts(&self, path: &str) -> Result<Box<dyn Parts>> {
        let upload = self.store.put_multipart(&parse(path)?).await;
        let upload = upload.map_err(|e| self.reporter.report(Operation::Upload, path, &e))?;
        Ok(Box::new(ObjectParts {
            upload: Mutex::new(upload),
            in_flight: JoinSet::new(),
            count: 0,
            path: path.to_owned(),
            reporter: self.reporter.clone(),
        }))
    }
}

struct ObjectParts {
    /// Never locked: the mutex only makes an upload `Sync`.
    upload: Mutex<Box<dyn MultipartUpload>>,
    in_flight: JoinSet<object_store::Result<()>>,
    count: usize,
    path: String,
    reporter: Reporter,
}

impl ObjectParts {
    fn upload(&mut self) -> &mut Box<dyn MultipartUpload> {
        self.upload.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    async fn wait_until_at_most(&mut self, parts: usize) -> Result<()> {
        while self.in_flight.len() > parts
            && let Some(joined) = self.in_flight.join_next().await
        {
            joined
                .map_err(|cause| err!(Internal, "a part of {} was not sent: {cause}", self.path))?
                .map_err(|error| self.reporter.report(Operation::Upload, &self.path, &error))?;
        }
        Ok(())
    }
}

#[async_trait]
impl Parts for ObjectParts {
    async fn write(&mut self, part: Vec<Bytes>) -> Result<()> {
        self.count += 1;
        if self.count > MAX_PARTS {
            bail!(LimitExceeded, "{} is over 78 GiB: set a smaller target file size", self.path);
        }
        self.wait_until_at_most(PARTS_IN_FLIGHT - 1).await?;
        let sent = self.upload().put_part(payload(part));
        self.in_flight.spawn(sent);
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.wait_until_at_most(0).await?;
        let completed = self.upload().complete().await;
        completed.map(drop).map_err(|e| self.reporter.report(Operation::Upload, &self.path, &e))
    }

    fn abort(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.in_flight.shutdown().await;
            if let Err(error) = self.upload().abort().await {
                tracing::warn!("{}", self.reporter.report(Operation::Abort, &self.path, &error));
            }
        })
    }
}

async fn list_pages(
    store: &dyn PaginatedListStore,
    dir: &str,
    offset: &str,
) -> object_store::Result<Vec<ObjectMeta>> {
    let mut objects = Vec::new();
    let mut page_token = None;
    loop {
        let offset = Some([dir, offset].concat());
        let delimiter = Some("/".into());
        let options = PaginatedListOptions { offset, delimiter, page_token, ..Default::default() };
        let page = store.list_paginated(Some(dir), options).await?;
        objects.extend(page.result.objects);
        page_token = page.page_token.filter(|token| !token.is_empty());
        if page_token.is_none() {
            return Ok(objects);
        }
    }
}

fn as_stream(
    listed: object_store::Result<Vec<ObjectMeta>>,
) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
    stream::iter([listed.map(|objects| stream::iter(objects).map(Ok))]).try_flatten().boxed()
}

/// `Path::from` would encode the text a second time.
fn parse(path: &str) -> Result<Path> {
    Path::parse(path).map_err(|cause| err!(InvalidInput, "a store cannot hold this name: {cause}"))
}

fn payload(chunks: Vec<Bytes>) -> PutPayload {
    chunks.into_iter().filter(|chunk| !chunk.is_empty()).collect()
}

fn describe(meta: ObjectMeta) -> FileMeta {
    FileMeta {
        key: meta.location.into(),
        size: meta.size,
        modified_ms: meta.last_modified.timestamp_millis(),
        // Azure quotes the tag in a header and not in a listing.
        tag: meta.e_tag.map(|tag| tag.trim_matches('"').to_owned()),
    }
}
