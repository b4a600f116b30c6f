//! The `ObjectStore` plumbing that the wrappers share: every request passes one hook.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result, UploadPart,
};

/// What goes wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It fails without effect.
    Fail,
    /// It takes effect, and then fails.
    LoseReply,
    /// It takes effect and answers "exists", as when a client retries its own conditional put.
    StoreThenExists,
    /// It answers "exists" without effect, like S3's 409.
    FalseExists,
    /// It is refused for lack of permission.
    Deny,
}

/// A kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A read of a whole file or a range.
    Get,
    /// A look at a file's size and time.
    Head,
    /// An unconditional write of a whole file.
    Put,
    /// A conditional write, as of a commit.
    PutIfAbsent,
    /// The start of an upload in parts.
    StartUpload,
    /// One part of an upload.
    Part,
    /// The end of an upload in parts.
    CompleteUpload,
    /// The abandonment of an upload in parts.
    AbortUpload,
    /// A listing, however many pages it has.
    List,
    /// The deletion of one file.
    Delete,
    /// A copy.
    Copy,
}

/// One request to a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Its kind.
    pub op: Op,
    /// The path in the store, including the table's root. For a listing from an offset, the offset.
    pub path: String,
    /// The bytes sent, or for a finished `Get` the bytes received.
    pub bytes: u64,
}

pub(super) trait Hook: Send + Sync + 'static {
    /// The delay and the fault for a request that is about to be made.
    fn before(&self, _request: &Request) -> (Duration, Option<Fault>) {
        (Duration::ZERO, None)
    }

    fn after(&self, _request: Request) {}
}

#[derive(Clone)]
pub(super) struct Intercepted {
    pub inner: Arc<dyn ObjectStore>,
    pub hook: Arc<dyn Hook>,
}

impl Intercepted {
    async fn call<T>(
        &self,
        op: Op,
        path: &Path,
        bytes: usize,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.call_sized(op, path, bytes, request, |_| 0).await
    }

    async fn call_sized<T>(
        &self,
        op: Op,
        path: &Path,
        bytes: usize,
        request: impl Future<Output = Result<T>>,
        received: fn(&T) -> u64,
    ) -> Result<T> {
        let mut record = Request { op, path: path.to_string(), bytes: bytes as u64 };
        let (delay, fault) = self.hook.before(&record);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let result = match fault {
            None => request.await,
            Some(fault) => {
                if matches!(fault, Fault::LoseReply | Fault::StoreThenExists) {
                    let _ = request.await;
                }
                Err(injected(fault, path))
            }
        };
        record.bytes += result.as_ref().map_or(0, received);
        self.hook.after(record);
        result
    }

    fn listing(
        &self,
        prefix: Option<&Path>,
        offset: Option<Path>,
        list: impl FnOnce(&dyn ObjectStore, &Path) -> BoxStream<'static, Result<ObjectMeta>>
        + Send
        + 'static,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let this = self.clone();
        let prefix = prefix.cloned().unwrap_or_default();
        let listed = async move {
            let start = offset.as_ref().unwrap_or(&prefix);
            this.call(Op::List, start, 0, async { Ok(list(&*this.inner, &prefix)) }).await
        };
        stream::once(listed).try_flatten().boxed()
    }
}

fn injected(fault: Fault, path: &Path) -> Error {
    let path = path.to_string();
    let source = format!("injected {fault:?}").into();
    match fault {
        Fault::StoreThenExists | Fault::FalseExists => Error::AlreadyExists { path, source },
        Fault::Deny => Error::PermissionDenied { path, source },
        _ => Error::Generic { store: "faulty", source },
    }
}

#[async_trait]
impl ObjectStore for Intercepted {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let op = if opts.mode == PutMode::Create { Op::PutIfAbsent } else { Op::Put };
        self.call(op, path, data.content_length(), self.inner.put_opts(path, data, opts)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let started = self.inner.put_multipart_opts(path, opts);
        let inner = self.call(Op::StartUpload, path, 0, started).await?;
        Ok(Box::new(InterceptedUpload { inner, store: self.clone(), path: path.clone() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if options.head {
            return self.call(Op::Head, path, 0, self.inner.get_opts(path, options)).await;
        }
        let received = |reply: &GetResult| reply.range.end - reply.range.start;
        self.call_sized(Op::Get, path, 0, self.inner.get_opts(path, options), received).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let this = this.clone();
            async move {
                this.call(Op::Delete, &path, 0, this.inner.delete(&path)).await?;
                Ok(path)
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listing(prefix, None, |store, prefix| store.list(Some(prefix)))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let offset = offset.clone();
        self.listing(prefix, Some(offset.clone()), move |store, prefix| {
            store.list_with_offset(Some(prefix), &offset)
        })
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let path = prefix.cloned().unwrap_or_default();
        self.call(Op::List, &path, 0, self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call(Op::Copy, to, 0, self.inner.copy_opts(from, to, options)).await
    }
}

impl fmt::Debug for Intercepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Intercepted({})", self.inner)
    }
}

impl fmt::Display for Intercepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Debug)]
struct InterceptedUpload {
    inner: Box<dyn MultipartUpload>,
    store: Intercepted,
    path: Path,
}

#[async_trait]
impl MultipartUpload for InterceptedUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let store = self.store.clone();
        let path = self.path.clone();
        let bytes = data.content_length();
        let part = self.inner.put_part(data);
        Box::pin(async move { store.call(Op::Part, &path, bytes, part).await })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.store.call(Op::CompleteUpload, &self.path, 0, self.inner.complete()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.store.call(Op::AbortUpload, &self.path, 0, self.inner.abort()).await
    }
}

/// Implements `ObjectStore` and `Display` for a wrapper whose field `store` is [`Intercepted`].
macro_rules! delegate_to_intercepted {
    ($wrapper:ty) => {
        const _: () = {
            use futures::stream::BoxStream;
            use object_store::path::Path;
            use object_store::*;

            impl std::fmt::Display for $wrapper {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    write!(f, "{}({})", stringify!($wrapper), self.store.inner)
                }
            }

            #[async_trait::async_trait]
            impl ObjectStore for $wrapper {
                async fn put_opts(
                    &self,
                    p: &Path,
                    d: PutPayload,
                    o: PutOptions,
                ) -> Result<PutResult> {
                    self.store.put_opts(p, d, o).await
                }

                async fn put_multipart_opts(
                    &self,
                    path: &Path,
                    options: PutMultipartOptions,
                ) -> Result<Box<dyn MultipartUpload>> {
                    self.store.put_multipart_opts(path, options).await
                }

                async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
                    self.store.get_opts(path, options).await
                }

                fn delete_stream(
                    &self,
                    paths: BoxStream<'static, Result<Path>>,
                ) -> BoxStream<'static, Result<Path>> {
                    self.store.delete_stream(paths)
                }

                fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
                    self.store.list(prefix)
                }

                fn list_with_offset(
                    &self,
                    prefix: Option<&Path>,
                    offset: &Path,
                ) -> BoxStream<'static, Result<ObjectMeta>> {
                    self.store.list_with_offset(prefix, offset)
                }

                async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
                    self.store.list_with_delimiter(prefix).await
                }

                async fn copy_opts(&self, from: &Path, to: &Path, o: CopyOptions) -> Result<()> {
                    self.store.copy_opts(from, to, o).await
                }
            }
        };
    };
}
pub(super) use delegate_to_intercepted;
