//! The files below one table's root.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use deltaic_protocol::{ErrorKind, LogPath, Resolved, Result, bail, err};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use url::Url;

use crate::backend::{Backend, BackendFile, PutMode};
use crate::mount::Mount;
use crate::object::ObjectBackend;
use crate::{Context, FileMeta, FileSource, StorageOptions, StoredFile, Upload, location};

const COPY_CHUNK_BYTES: u64 = 8 << 20;

/// The files of one table. Keys are decoded paths relative to its root. Clones are cheap.
///
/// Every write is atomic, and all but [`TableStore::put_hint`] are durable when they return.
#[derive(Clone)]
pub struct TableStore(Arc<Inner>);

struct Inner {
    url: Url,
    /// The root within the backend: empty, or ending in a separator.
    root: String,
    home: Mount,
    options: StorageOptions,
    context: Context,
    /// The other buckets that absolute paths in the log have named.
    others: Mutex<HashMap<String, Mount>>,
}

impl TableStore {
    /// Finds the store for a path or URL. Nothing is read or created.
    pub fn open(location: &str, options: &StorageOptions, context: &Context) -> Result<Self> {
        let url = location::parse(location)?;
        let options = crate::names::checked(&url, options)?;
        let home = Mount::open(&url, &url, &options, context)?;
        Self::new(url, home, options, context)
    }

    /// Uses the caller's store, in which the path of `url` is the table's root.
    pub fn from_store(store: Arc<dyn ObjectStore>, url: Url, context: &Context) -> Result<Self> {
        let url = location::as_root(url)?;
        let mut backend = ObjectBackend::new(store, &url);
        if !matches!(url.scheme(), "memory" | "file") {
            backend = backend.distrusted(context);
        }
        let home = Mount { backend: Arc::new(backend), path_of: location::object_path };
        Self::new(url, home, StorageOptions::new(), context)
    }

    /// The table `memory:///table` in `store`, for tests.
    pub fn in_store(store: Arc<dyn ObjectStore>, context: &Context) -> Self {
        let url = Url::parse("memory:///table/").expect("the URL is valid");
        Self::from_store(store, url, context).expect("the URL is a root")
    }

    /// An empty table in memory, for tests.
    pub fn in_memory(context: &Context) -> Self {
        Self::in_store(Arc::new(object_store::memory::InMemory::new()), context)
    }

    fn new(url: Url, home: Mount, options: StorageOptions, context: &Context) -> Result<Self> {
        let root = (home.path_of)(&url)?;
        let context = context.clone();
        Ok(Self(Arc::new(Inner { url, root, home, options, context, others: Mutex::default() })))
    }

    /// The table's root, ending in `/`. It holds no secret.
    pub fn url(&self) -> &Url {
        &self.0.url
    }

    /// The decoded root, ending in `/`, which is the same for all spellings of its URL.
    pub fn canonical_root(&self) -> String {
        format!("{}/{}", location::bucket(self.url()), self.0.root.trim_start_matches('/'))
    }

    /// The context that work on this table runs in.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Whether the table is on a file system, where requests are cheap.
    pub fn is_local(&self) -> bool {
        self.0.url.scheme() == "file"
    }

    /// Reads a whole file. A missing one is `NotFound`.
    pub async fn get(&self, key: &str) -> Result<Bytes> {
        self.backend().get(&self.path(key)?).await
    }

    /// Reads many small files at less cost than one by one. Each has an outcome of its own.
    pub async fn get_many(&self, keys: &[&str]) -> Result<Vec<Result<Bytes>>> {
        let paths = keys.iter().map(|key| self.path(key)).collect::<Result<Vec<_>>>()?;
        if paths.is_empty() { Ok(Vec::new()) } else { self.backend().get_many(paths).await }
    }

    /// Reads a whole file and its details in one request, if it exists.
    pub async fn get_with_meta(&self, key: &str) -> Result<Option<(Bytes, FileMeta)>> {
        match self.backend().get_with_meta(&self.path(key)?).await {
            Ok((bytes, meta)) => Ok(Some((bytes, FileMeta { key: key.to_owned(), ..meta }))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A file's details, if it exists.
    pub async fn head(&self, key: &str) -> Result<Option<FileMeta>> {
        let meta = self.backend().head(&self.path(key)?).await?;
        Ok(meta.map(|meta| FileMeta { key: key.to_owned(), ..meta }))
    }

    /// Writes a whole file, replacing any that is there.
    pub async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.backend().put(&self.path(key)?, vec![bytes], PutMode::Replace).await.map(drop)
    }

    /// Like `put` without waiting for the disk, for a file that readers can do without: after a
    /// power failure it may be old, missing or empty.
    pub async fn put_hint(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.backend().put(&self.path(key)?, vec![bytes], PutMode::Hint).await.map(drop)
    }

    /// Like `put_hint`, but only if the key is free, which the answer tells.
    pub async fn put_hint_if_absent(&self, key: &str, bytes: Bytes) -> Result<bool> {
        self.backend().put(&self.path(key)?, vec![bytes], PutMode::CreateHint).await
    }

    /// Writes a file only if the key is free, and gives the store's raw answer.
    ///
    /// Neither `false` nor a `Storage` error proves that the file is not ours: read it back.
    /// `Unsupported` means that the store cannot do this atomically, and nothing was written.
    pub async fn put_if_absent(&self, key: &str, bytes: Bytes) -> Result<bool> {
        self.backend().put(&self.path(key)?, vec![bytes], PutMode::Create).await
    }

    /// Like `put_if_absent`. A file system takes the chunks in turn, and any other store at once.
    pub async fn put_chunks_if_absent(
        &self,
        key: &str,
        chunks: impl Iterator<Item = Bytes> + Send + 'static,
    ) -> Result<bool> {
        self.backend().create(&self.path(key)?, Box::new(chunks)).await
    }

    /// Runs `work`, and beside it the test that a store gets before its first conditional put
    /// into `dir`. If that fails, the put makes it again and says why.
    pub async fn while_preparing<T>(&self, dir: &str, work: impl Future<Output = T>) -> T {
        let prepare = async { self.backend().prepare_to_create(&self.dir(dir)?).await };
        futures::join!(work, prepare).0
    }

    /// The files directly in `dir` whose name sorts after `offset`, sorted.
    ///
    /// `offset` is a name or a key, and empty for all files. A missing directory is empty.
    pub async fn list_dir_after(&self, dir: &str, offset: &str) -> Result<Vec<FileMeta>> {
        let offset = offset.rsplit('/').next().unwrap_or(offset);
        let mut files = self.backend().list_dir_after(&self.dir(dir)?, offset).await?;
        files.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(files.into_iter().map(|file| self.relative(file)).collect())
    }

    /// Every file at any depth below the directory `dir` (empty for the root), in no order.
    ///
    /// The leavings of interrupted writes are included. Symbolic links are not followed.
    pub fn list_all(&self, dir: &str) -> BoxStream<'static, Result<FileMeta>> {
        let store = self.clone();
        match self.dir(dir) {
            Ok(dir) => self.backend().list_all(&dir).map_ok(move |it| store.relative(it)).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    /// Deletes files in no order, in bulk where the store can. A missing one is not an error.
    pub fn delete<I>(&self, keys: I) -> futures::future::BoxFuture<'static, Result<()>>
    where
        I: IntoIterator<Item: AsRef<str>>,
    {
        let paths: Result<Vec<_>> = keys.into_iter().map(|key| self.path(key.as_ref())).collect();
        let backend = self.backend().clone();
        Box::pin(async move {
            match paths? {
                paths if paths.is_empty() => Ok(()),
                paths => backend.delete(paths).await,
            }
        })
    }

    /// Removes the directories below `dir` that hold no file. Safe beside running writers.
    pub async fn remove_empty_dirs(&self, dir: &str) -> Result<()> {
        self.backend().remove_empty_dirs(&self.dir(dir)?).await
    }

    /// Starts a file that is written in pieces. A small one takes a single request.
    pub fn upload(&self, key: &str) -> Upload {
        Upload::new(self.path(key).map(|path| (self.backend().clone(), path)))
    }

    /// Stores the bytes of `source`, which may be in another store, at `key`. Returns their number.
    pub async fn copy_from(&self, source: &StoredFile, key: &str) -> Result<u64> {
        let size = source.size().await?;
        let mut upload = self.upload(key);
        let fill = async {
            for start in (0..size).step_by(COPY_CHUNK_BYTES as usize) {
                let end = size.min(start + COPY_CHUNK_BYTES);
                upload.write(source.get_range(start..end).await?).await?;
            }
            Ok(())
        };
        if let Err(error) = fill.await {
            upload.abort().await;
            return Err(error);
        }
        upload.finish().await
    }

    /// How the log of another table names the file that this one calls `path`.
    pub fn absolute(&self, path: &LogPath) -> Result<LogPath> {
        let uri: String = match self.resolve(path)? {
            Resolved::Relative(key) => {
                let root = location::unsigned(self.url());
                format!("{}/{}", root.trim_end_matches('/'), LogPath::from_relative(&key).as_uri())
            }
            Resolved::Absolute(url) => url.into(),
        };
        // Spark changes rows only in local files that are spelt as Hadoop spells them.
        Ok(LogPath::from_uri(match uri.strip_prefix("file:///") {
            Some(local) => format!("file:/{local}"),
            None => uri,
        }))
    }

    /// A handle on the file that the log calls `path`, which may lie outside the table.
    pub fn file(&self, path: &LogPath, size: Option<u64>) -> Result<StoredFile> {
        let url = match self.resolve(path)? {
            Resolved::Relative(key) => return self.file_at(&key, size),
            Resolved::Absolute(url) => url,
        };
        let mount = self.mount(&url)?;
        let reader = BackendFile { path: (mount.path_of)(&url)?, backend: mount.backend };
        Ok(StoredFile::from_reader(location::unsigned(&url), Arc::new(reader), size))
    }

    /// A handle on the file at `key`.
    pub fn file_at(&self, key: &str, size: Option<u64>) -> Result<StoredFile> {
        let reader = BackendFile { backend: self.backend().clone(), path: self.path(key)? };
        Ok(StoredFile::from_reader(format!("{self}/{key}"), Arc::new(reader), size))
    }

    /// The key of the file that the log calls `path`, or `None` if it lies outside the table.
    pub fn key_of(&self, path: &LogPath) -> Result<Option<String>> {
        Ok(match self.resolve(path)? {
            Resolved::Relative(key) => Some(key),
            Resolved::Absolute(url) if location::bucket(&url) == location::bucket(self.url()) => {
                (self.0.home.path_of)(&url)?.strip_prefix(&self.0.root).map(str::to_owned)
            }
            Resolved::Absolute(_) => None,
        })
    }

    /// Like [`LogPath::resolve`], but `/a` is in the table's own store, and `..` is followed.
    fn resolve(&self, path: &LogPath) -> Result<Resolved> {
        match path.resolve()? {
            Resolved::Relative(key) if is_below_root(&key) => Ok(Resolved::Relative(key)),
            Resolved::Absolute(url) if !path.as_uri().starts_with('/') => {
                Ok(Resolved::Absolute(url))
            }
            _ => self.url().join(path.as_uri()).map(Resolved::Absolute).map_err(|cause| {
                err!(Corrupt, "the path `{path}` in the log is not a valid URI: {cause}")
            }),
        }
    }

    fn mount(&self, url: &Url) -> Result<Mount> {
        let bucket = location::bucket(url);
        if bucket == location::bucket(self.url()) {
            return Ok(self.0.home.clone());
        }
        if url.scheme() == "file" && !self.is_local() {
            bail!(
                Unsupported,
                "the log of {self} names the local file {}, and a remote table may not do that",
                url.path()
            );
        }
        let mut others = self.0.others.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(mount) = others.get(&bucket) {
            return Ok(mount.clone());
        }
        let mount = Mount::open(url, self.url(), &self.0.options, self.context())
            .map_err(|error| error.context(location::unsigned(url)))?;
        Ok(others.entry(bucket).or_insert(mount).clone())
    }

    fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.home.backend
    }

    fn path(&self, key: &str) -> Result<String> {
        if !is_below_root(key) {
            bail!(InvalidInput, "`{key}` does not name a file inside the table {self}");
        }
        Ok([&self.0.root, key].concat())
    }

    fn dir(&self, key: &str) -> Result<String> {
        match key.trim_end_matches('/') {
            "" => Ok(self.0.root.clone()),
            key => Ok(self.path(key)? + "/"),
        }
    }

    fn relative(&self, mut file: FileMeta) -> FileMeta {
        file.key.drain(..self.0.root.len());
        file
    }
}

fn is_below_root(key: &str) -> bool {
    key.split(std::path::is_separator).all(|part| !matches!(part, "" | "." | ".."))
}

impl FileSource for TableStore {
    fn file(&self, path: &LogPath, size: Option<u64>) -> Result<StoredFile> {
        TableStore::file(self, path, size)
    }
}

/// The root as a user would type it: a path for a local table, a URL otherwise.
impl fmt::Display for TableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_path = self.is_local() && std::path::Path::new(&self.0.root).is_absolute();
        let root = if is_path { &self.0.root } else { self.0.url.as_str() };
        f.write_str(root.strip_suffix(std::path::is_separator).unwrap_or(root))
    }
}

impl fmt::Debug for TableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TableStore({self})")
    }
}
