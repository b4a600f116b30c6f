//! Places that a URL names.

use std::path::Path;
use std::sync::Arc;

use deltaic_protocol::{Result, ResultExt, bail};
use deltaic_storage::{Context, FileMeta, StorageOptions, TableStore};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use percent_encoding::percent_decode_str;

use super::choice::{self, Choice};
use super::file::{InputFile, Root, Site};
use super::local;

const FILES_AT_ONCE: usize = 1000;

pub(super) async fn open(
    url: &str,
    options: &StorageOptions,
    ctx: &Context,
) -> Result<(Root, Choice)> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    if let Some(path) = url.strip_prefix("file://").filter(|path| path.starts_with('/')) {
        return local::open(Path::new(&*decoded(path)));
    }
    if url.split_once('?').is_some_and(|(_, query)| query.contains('=')) {
        bail!(InvalidInput, "an input's URL takes no query: pass credentials as storage options");
    }
    let open = |url: &str| TableStore::open(url, options, ctx).context(|| "the input's URL");
    let host = url.find("://").map_or(0, |at| at + 3);
    let (bucket, path) = url.split_at(url[host..].find('/').map_or(url.len(), |at| host + at));
    if let Some((folder, pattern)) = choice::split_glob(path) {
        return Ok((root(open(&[bucket, folder].concat())?), Choice::glob(&decoded(pattern))?));
    }
    let whole = open(url)?;
    let Some((folder, name)) = path.rsplit_once('/').filter(|(_, name)| !name.is_empty()) else {
        return Ok((root(whole), Choice::All));
    };
    let parent = open(&[bucket, folder].concat())?;
    let name = decoded(name);
    let is_object = match parent.head(&name).await? {
        // Some stores answer for a folder as for an empty object.
        Some(meta) if meta.size == 0 => whole.list_all("").try_next().await?.is_none(),
        found => found.is_some(),
    };
    if is_object {
        return Ok((root(parent), Choice::One(name.into())));
    }
    Ok((root(whole), Choice::All))
}

fn root(store: TableStore) -> Root {
    Root { id: store.canonical_root(), site: Site::Store(store) }
}

pub(super) fn list(root: Arc<Root>, choice: Choice) -> BoxStream<'static, Result<Vec<InputFile>>> {
    let Site::Store(store) = &root.site else { return stream::empty().boxed() };
    if let Choice::One(name) = choice {
        let store = store.clone();
        let look = async move {
            let found = store.head(&name).await?;
            Ok(found.map(|meta| InputFile::of_object(&root, meta)).into_iter().collect())
        };
        return stream::once(look).boxed();
    }
    let pages = store.list_all("").ready_chunks(FILES_AT_ONCE);
    let choose = move |page: Vec<Result<FileMeta>>| {
        let mut files = Vec::new();
        for meta in page {
            let meta = meta?;
            if choice.takes(&meta.key, meta.size).context(|| &root.id)? {
                files.push(InputFile::of_object(&root, meta));
            }
        }
        Ok(files)
    };
    pages.map(choose).boxed()
}
