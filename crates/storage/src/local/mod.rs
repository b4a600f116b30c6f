//! Tables on a file system.
//!
//! Each operation is one trip to a blocking thread, and no file stays open between two of them.
//! `read` and `publish` hold the blocking halves. The exception is `open`, for decoders.

mod error;
mod open;
mod publish;
mod read;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{Error, Result};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use self::error::failure;
pub use self::open::OpenFile;
use self::publish::Staged;
use crate::backend::{Backend, BackendFile, Chunks, Parts, PutMode};
use crate::context::Outcome;
use crate::{Context, FileMeta, StoredFile};

const PART_SIZE: usize = 1 << 20;
const COALESCE_GAP: u64 = 16 << 10;

pub(crate) struct LocalBackend {
    context: Context,
}

impl LocalBackend {
    pub fn new(context: Context) -> Self {
        Self { context }
    }

    async fn run<T: Send + 'static>(
        &self,
        verb: &'static str,
        path: &str,
        work: impl FnOnce(&str) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = path.to_owned();
        self.context.blocking(move || work(&path).map_err(|e| failure(verb, &path, e))).await
    }
}

impl StoredFile {
    /// A file on local disk that belongs to no table.
    pub fn local(path: &std::path::Path, context: &Context) -> Self {
        let name = path.to_string_lossy().into_owned();
        let backend = Arc::new(LocalBackend::new(context.clone()));
        let reader = BackendFile { backend, path: name.clone() };
        Self::from_reader(name, Arc::new(reader), None)
    }
}

#[async_trait]
impl Backend for LocalBackend {
    async fn get_with_meta(&self, path: &str) -> Result<(Bytes, FileMeta)> {
        self.run("read", path, read::whole).await
    }

    async fn get_many(&self, paths: Vec<String>) -> Result<Vec<Result<Bytes>>> {
        let get = |path: &String| Ok(read::whole(path).map_err(|e| failure("read", path, e))?.0);
        self.context.blocking(move || Ok(paths.iter().map(get).collect())).await
    }

    async fn get_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let ranges = ranges.to_vec();
        self.run("read", path, move |path| read::ranges(path, &ranges)).await
    }

    async fn open(&self, path: &str) -> Result<Option<OpenFile>> {
        let Some(permit) = self.context.try_hold_file() else { return Ok(None) };
        self.run("read", path, |path| OpenFile::new(path, permit)).await.map(Some)
    }

    fn coalesce_gap(&self) -> u64 {
        COALESCE_GAP
    }

    async fn head(&self, path: &str) -> Result<Option<FileMeta>> {
        self.run("read", path, read::head).await
    }

    async fn put(&self, path: &str, chunks: Vec<Bytes>, mode: PutMode) -> Result<bool> {
        self.run("write", path, move |path| publish::whole(path, [chunks], mode)).await
    }

    async fn create(&self, path: &str, chunks: Chunks) -> Result<bool> {
        let writes = chunks.map(|chunk| vec![chunk]);
        self.run("write", path, move |path| publish::whole(path, writes, PutMode::Create)).await
    }

    async fn list_dir_after(&self, dir: &str, offset: &str) -> Result<Vec<FileMeta>> {
        let offset = offset.to_owned();
        self.run("list", dir, move |dir| read::dir_after(dir, &offset)).await
    }

    fn list_all(&self, dir: &str) -> BoxStream<'static, Result<FileMeta>> {
        let context = self.context.clone();
        let pages = stream::try_unfold(read::FolderWalk::new(dir), move |mut walk| {
            let context = context.clone();
            let step = move || {
                let page = walk.next_page()?;
                Ok((!page.is_empty()).then(|| (stream::iter(page).map(Ok::<_, Error>), walk)))
            };
            async move { context.blocking(step).await }
        });
        pages.try_flatten().boxed()
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        self.context.blocking(move || publish::delete(&paths)).await
    }

    async fn remove_empty_dirs(&self, dir: &str) -> Result<()> {
        self.run("tidy", dir, publish::remove_empty_dirs).await
    }

    fn part_size(&self) -> usize {
        PART_SIZE
    }

    async fn start_parts(&self, path: &str) -> Result<Box<dyn Parts>> {
        let staged = self.run("write", path, |path| Ok(Staged::create(path)?.0)).await?;
        let context = self.context.clone();
        Ok(Box::new(LocalParts { context, staged: Arc::new(staged), in_flight: None }))
    }
}

struct LocalParts {
    context: Context,
    staged: Arc<Staged>,
    in_flight: Option<Outcome<()>>,
}

impl LocalParts {
    /// Starts `step` once the one before it is done.
    async fn start(
        &mut self,
        step: impl FnOnce(&Staged) -> io::Result<()> + Send + 'static,
    ) -> Result<()> {
        self.settle().await?;
        let staged = self.staged.clone();
        let step = move || step(&staged).map_err(|e| failure("write", &staged.target, e));
        self.in_flight = Some(self.context.start_blocking(step));
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        match self.in_flight.take() {
            Some(step) => step.await,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Parts for LocalParts {
    async fn write(&mut self, part: Vec<Bytes>) -> Result<()> {
        self.start(move |staged| staged.append(&part)).await
    }

    async fn finish(&mut self) -> Result<()> {
        self.start(Staged::finish).await?;
        self.settle().await
    }

    fn abort(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        // Dropping the staged file removes it.
        Box::pin(async move { drop(self.settle().await) })
    }
}
