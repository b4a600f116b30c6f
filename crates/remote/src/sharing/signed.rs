//! Ranged reads of signed URLs, which are renewed when they expire.
//!
//! These requests never carry the bearer token: the signature is all that the store needs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{Error, LogPath, Result, Version, bail, err};
use deltaic_storage::http::{MAX_REPLY_BYTES, Reply, Request, public_url};
use deltaic_storage::{FileSource, RangeReader, StoredFile, detached};
use tokio::sync::Mutex;

use super::{Manifest, Moment, Query, SharedTable};

/// A URL is renewed this long before its stated end.
const RENEW_EARLY_MS: i64 = 30_000;

/// How often one read may be refused and tried with a newer URL.
const MAX_RENEWALS: usize = 2;

/// The files of one manifest.
#[derive(Clone)]
pub(super) struct SignedFiles(Arc<Inner>);

struct Inner {
    table: SharedTable,
    query: Query,
    version: Version,
    /// The name of each file for messages, by key.
    names: HashMap<String, String>,
    current: Mutex<Arc<Urls>>,
}

/// The URLs of one answer.
struct Urls {
    /// By key, each with the time at which it expires.
    by_key: HashMap<String, (String, Option<i64>)>,
    refresh_token: Option<String>,
    received_ms: i64,
}

impl Urls {
    fn new(manifest: &Manifest, received_ms: i64) -> Arc<Self> {
        let mut by_key = HashMap::new();
        for file in &manifest.files {
            by_key.insert(file.key().as_uri().to_owned(), (file.url.clone(), file.expires_ms));
            if let (Some(vector), Some(url)) = (&file.deletion_vector, &file.deletion_vector_url) {
                by_key.insert(vector.path_or_inline_dv.clone(), (url.clone(), file.expires_ms));
            }
        }
        Arc::new(Self { by_key, refresh_token: manifest.refresh_token.clone(), received_ms })
    }
}

impl SignedFiles {
    /// `manifest` is the answer to `query`.
    pub fn new(table: SharedTable, query: Query, manifest: &Manifest) -> Self {
        let urls = Urls::new(manifest, table.client.http().context().now_ms());
        let names =
            urls.by_key.iter().map(|(key, (url, _))| (key.clone(), public_url(url))).collect();
        let current = Mutex::new(urls);
        Self(Arc::new(Inner { table, query, version: manifest.version, names, current }))
    }

    async fn get(&self, key: &str, range: Option<&Range<u64>>, max_bytes: usize) -> Result<Reply> {
        let http = self.0.table.client.http();
        let mut urls = detached(self.clone().urls(None)).await?;
        let mut renewals = 0;
        loop {
            let Some((url, expires_ms)) = urls.by_key.get(key) else {
                bail!(NotFound, "{}: the server no longer lists it; read again", self.0.names[key]);
            };
            let may_renew = renewals < MAX_RENEWALS;
            // If a URL was due when it came, the clocks differ, and a new one would be due too.
            let renew_at = expires_ms.map(|end| end.saturating_sub(RENEW_EARLY_MS));
            let is_due =
                renew_at.is_some_and(|at| urls.received_ms < at && at <= http.context().now_ms());
            if !(is_due && may_renew) {
                let mut request = Request::get(url).signed().max_reply_bytes(max_bytes);
                if let Some(Range { start, end }) = range {
                    request = request.header("range", format!("bytes={start}-{}", end - 1));
                }
                match http.fetch(&request).await {
                    // S3 and Azure answer an expired URL with 403; Google, and S3 at times, with 400.
                    Err(error) if may_renew && matches!(error.status(), Some(400 | 401 | 403)) => {}
                    answer => return answer,
                }
            }
            urls = detached(self.clone().urls(Some(urls))).await?;
            renewals += 1;
        }
    }

    /// The URLs, newer than `stale`. Of many reads that find them expired, one asks the server.
    async fn urls(self, stale: Option<Arc<Urls>>) -> Result<Arc<Urls>> {
        let mut current = self.0.current.lock().await;
        if let Some(stale) = stale.filter(|stale| Arc::ptr_eq(&current, stale)) {
            let manifest = self.ask_again(stale.refresh_token.clone()).await?;
            *current = Urls::new(&manifest, self.0.table.client.http().context().now_ms());
        }
        Ok(current.clone())
    }

    /// Asks by the refresh token, then by the version, then for the newest, until ours comes.
    ///
    /// A token may have expired with the URLs, or not hold its version. Without history sharing no
    /// version can be named, but the newest may still be ours.
    async fn ask_again(&self, refresh_token: Option<String>) -> Result<Manifest> {
        let Inner { table, query, version, .. } = &*self.0;
        let is_refusal = |error: &Error| matches!(error.status(), Some(400 | 403 | 404 | 410));
        if refresh_token.is_some() && query.changes_from.is_none() {
            match table.query(&Query { refresh_token, ..query.clone() }).await {
                Ok(manifest) if manifest.version == *version => return Ok(manifest),
                Err(error) if !is_refusal(&error) => return Err(error),
                _ => {}
            }
        }
        let manifest = if query.changes_from.is_some() {
            table.query(query).await?
        } else {
            let by_version = Query { at: Some(Moment::Version(*version)), ..query.clone() };
            match table.query(&by_version).await {
                Err(error) if query.at.is_none() && is_refusal(&error) => {
                    table.query(query).await?
                }
                answer => answer?,
            }
        };
        if manifest.version != *version {
            bail!(
                NotFound,
                "{}: the URLs of version {version} have expired, and the server now offers only \
                 version {}; read again",
                table.name(),
                manifest.version
            );
        }
        Ok(manifest)
    }
}

impl FileSource for SignedFiles {
    fn file(&self, path: &LogPath, size: Option<u64>) -> Result<StoredFile> {
        let name = self.0.names.get(path.as_uri());
        let name = name.ok_or_else(|| err!(Internal, "`{path}` is not in the manifest"))?;
        // A server that states no size leaves it at 0, which no Parquet file has.
        let size = size.filter(|size| *size > 0);
        let reader = SignedFile { files: self.clone(), key: path.as_uri().to_owned(), size };
        Ok(StoredFile::from_reader(name, Arc::new(reader), size))
    }
}

struct SignedFile {
    files: SignedFiles,
    key: String,
    size: Option<u64>,
}

impl SignedFile {
    fn name(&self) -> &str {
        &self.files.0.names[&self.key]
    }

    async fn get(&self, range: Option<&Range<u64>>) -> Result<Reply> {
        let largest = self.size.or(range.map(|range| range.end)).unwrap_or(0) as usize;
        self.files.get(&self.key, range, largest.max(MAX_REPLY_BYTES)).await
    }
}

#[async_trait]
impl RangeReader for SignedFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let reply = self.get(Some(&range)).await?;
        if reply.status != 206 {
            // The server ignores ranges, and sent the whole file.
            return reply.body.read(range).await;
        }
        let start = format!("bytes {}-", range.start);
        if reply.header("content-range").is_some_and(|stated| !stated.starts_with(&start)) {
            bail!(Corrupt, "{}: the reply holds other bytes than {range:?}", self.name());
        }
        Ok(reply.body)
    }

    /// A URL is signed for GET alone, so this cannot be a HEAD.
    async fn size(&self) -> Result<u64> {
        let reply = self.get(Some(&(0..1))).await?;
        let total = match reply.status {
            206 => reply.header("content-range").and_then(|r| r.rsplit('/').next()?.parse().ok()),
            _ => Some(reply.body.len() as u64),
        };
        total.ok_or_else(|| err!(Corrupt, "{}: the reply states no size", self.name()))
    }

    async fn read_all(&self) -> Result<Bytes> {
        Ok(self.get(None).await?.body)
    }
}
