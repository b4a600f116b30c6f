//! Which files of a folder hold its rows.

use std::collections::HashSet;
use std::path::Path;

use deltaic_log::{LOG_DIRECTORY, file_name};
use deltaic_protocol::{LogPath, Result, bail, err};
use deltaic_storage::{FileMeta, TableStore};
use futures::TryStreamExt;
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

/// Where a stream of Spark's names the files that it has committed. Others are of failed tasks.
const STREAM_LOG: &str = "_spark_metadata/";

/// The files that Spark would read, sorted by key. There is at least one.
pub(super) async fn data_files(store: &TableStore) -> Result<Vec<FileMeta>> {
    check_has_no_linked_folder(store).await?;
    let mut files = Vec::new();
    let mut stream_log = Vec::new();
    let mut listed = store.list_all("");
    while let Some(file) = listed.try_next().await? {
        check_is_no_table(store, &file.key)?;
        if file.key.strip_prefix(STREAM_LOG).is_some_and(|name| !name.starts_with('.')) {
            stream_log.push(file.key);
        } else if may_hold_rows(&file) {
            files.push(file);
        }
    }
    if !stream_log.is_empty() {
        let committed = committed_names(store, &stream_log).await?;
        files.retain(|file| committed.contains(file_name(&file.key)));
    }
    if files.is_empty() {
        bail!(NotFound, "{store} holds no Parquet file; to make an empty table, create it");
    }
    // In a bucket, an empty object may stand for a folder, whatever its name.
    let folders = files.iter().flat_map(|file| Path::new(&file.key).ancestors().skip(1));
    let folders: HashSet<_> = folders.map(Path::to_owned).collect();
    files.retain(|file| file.size > 0 || !folders.contains(Path::new(&file.key)));
    files.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(files)
}

/// An empty Parquet file is an export that failed, and so is refused when it is read.
fn may_hold_rows(file: &FileMeta) -> bool {
    (file.size > 0 || file.key.ends_with(".parquet")) && !file.key.split('/').any(is_hidden)
}

/// A table's listing does not follow such a link, so its rows would be left out.
async fn check_has_no_linked_folder(store: &TableStore) -> Result<()> {
    if !store.is_local() {
        return Ok(());
    }
    let Ok(root) = store.url().to_file_path() else { return Ok(()) };
    let look = move || {
        let is_shown = |entry: &DirEntry| !is_hidden(&entry.file_name().to_string_lossy());
        for entry in WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_shown).flatten() {
            if entry.path_is_symlink() && entry.path().is_dir() {
                bail!(
                    InvalidInput,
                    "{} is a link to a folder, which a table cannot hold; move that folder here, \
                     or write the rows to a new table",
                    entry.path().display()
                );
            }
        }
        Ok(())
    };
    store.context().blocking(look).await
}

/// A partition's column may begin with an underscore.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// The files of a table may hold rows that it has deleted.
fn check_is_no_table(store: &TableStore, key: &str) -> Result<()> {
    let kind = if key.contains(&format!("/{LOG_DIRECTORY}/")) {
        "Delta"
    } else if key.split('/').any(|name| name == ".hoodie") {
        "Hudi"
    } else if key.ends_with(".metadata.json") {
        "Iceberg"
    } else {
        return Ok(());
    };
    bail!(
        InvalidInput,
        "{store} holds a table of {kind} ({key}), whose files may have rows that it has deleted; \
         move it away, or read it with its own engine and write the rows"
    )
}

async fn committed_names(store: &TableStore, keys: &[String]) -> Result<HashSet<String>> {
    #[derive(Deserialize)]
    struct Entry {
        path: String,
    }
    let mut names = HashSet::new();
    for key in keys {
        let batch = store.get(key).await?;
        // The first line is the format's version.
        for line in batch.split(|byte| *byte == b'\n').skip(1).filter(|line| !line.is_empty()) {
            let entry: Entry = serde_json::from_slice(line).map_err(|cause| {
                err!(Corrupt, "{store}/{key} is not the log of a Spark stream: {cause}")
            })?;
            names.insert(file_name(&LogPath::canonical(&entry.path)).to_owned());
        }
    }
    Ok(names)
}
