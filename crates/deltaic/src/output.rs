//! A file outside any table, on disk or in a store, that appears whole or not at all.

use std::fmt;
use std::path::Path;

use deltaic_protocol::bail;
use deltaic_storage::{TableStore, Upload};
use futures::StreamExt;

use crate::{Context, Result, StorageOptions};

/// A file that is being written. If it is dropped before [`finish`](Self::finish), nothing is left,
/// and a file of that name stays as it was.
pub struct OutputFile(Upload);

impl OutputFile {
    /// Starts the file at a path or URL. It replaces no file in the folder of a table.
    pub async fn create(
        location: &str,
        options: &StorageOptions,
        context: &Context,
    ) -> Result<Self> {
        let (path, query) = match location.split_once('?') {
            Some((path, query)) if location.contains("://") => (path, format!("?{query}")),
            _ => (location, String::new()),
        };
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let is_special = Path::new(location).metadata().is_ok_and(|found| !found.is_file());
        if name.is_empty() || folder.ends_with("://") || is_special {
            bail!(InvalidInput, "{path} is not the name of a file; name one, such as rows.parquet");
        }
        if folder.split('/').any(|part| part == deltaic_log::LOG_DIRECTORY) {
            bail!(InvalidInput, "{path} is in the log of a table; choose another place");
        }
        let folder = if folder.is_empty() { "." } else { folder };
        let store = TableStore::open(&format!("{folder}{query}"), options, context)?;
        // Credentials that may only write cannot tell, and so are not held up.
        if let Ok(Some(_)) = store.head(name).await
            && let Some(table) = table_around(&store, &query, options).await
        {
            bail!(
                InvalidInput,
                "{path} may be a file of the table {table}, which replacing it would break; choose \
                 another name"
            );
        }
        Ok(Self(store.upload(name)))
    }

    /// Adds bytes to its end.
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.0.write(bytes.into()).await
    }

    /// Makes it appear, in place of any file of its name, and returns its size.
    pub async fn finish(self) -> Result<u64> {
        self.0.finish().await
    }

    /// Gives it up, and waits until what was stored of it is gone.
    pub async fn abort(self) {
        self.0.abort().await;
    }
}

/// The table in `folder`, or in the nearest folder above it that has one.
async fn table_around(
    folder: &TableStore,
    query: &str,
    options: &StorageOptions,
) -> Option<TableStore> {
    let mut store = folder.clone();
    loop {
        if let Some(Ok(_)) = store.list_all(deltaic_log::LOG_DIRECTORY).next().await {
            return Some(store);
        }
        let parent = store.url().join("..").ok()?;
        if parent.path() == store.url().path() {
            return None;
        }
        store = TableStore::open(&format!("{parent}{query}"), options, store.context()).ok()?;
    }
}

impl fmt::Debug for OutputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputFile").field("size", &self.0.size()).finish()
    }
}
