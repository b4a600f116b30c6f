//! Symlink manifests: for each partition a text file that lists its data files, by which Athena,
//! Redshift and Presto read a table without its log.
//!
//! A commit rewrites those of the partitions that it touched. That is enough only if they were all
//! right before, so a marker names the version that they show; if it is not the one before, because
//! a writer died or was another engine, all are written anew.

use std::collections::{BTreeMap, BTreeSet};

use deltaic_protocol::{
    Action, Add, LogPath, PartitionValues, Result, TableConfig, bail, keys,
    whole_partition_directory,
};
use deltaic_storage::TableStore;
use futures::{StreamExt, TryStreamExt, stream};

use crate::commit::{Commit, if_found, read_commit};
use crate::snapshot::Snapshot;

const DIRECTORY: &str = "_symlink_format_manifest";
const FILE_NAME: &str = "manifest";

/// Hive's readers pass over names that start with an underscore.
const MARKER: &str = "_symlink_format_manifest/_version";

const CONCURRENT_PUTS: usize = 16;

/// How often a writer starts again because others have committed, before it leaves the rest to them.
const MAX_ROUNDS: usize = 8;

/// Brings the manifests up to `snapshot`, which `commit` made, if the table asks for them.
pub(crate) async fn update(snapshot: &Snapshot, commit: &Commit) -> Result<()> {
    if !are_wanted(snapshot) {
        return Ok(());
    }
    let store = snapshot.store();
    let shown = if_found(store.get(MARKER).await)?;
    let expected = snapshot.version().checked_sub(1).map(|before| marker(snapshot, before));
    let follows = shown.zip(expected).is_some_and(|(shown, expected)| shown == expected);
    let mut touched = if follows { touched_by(commit, snapshot.config()) } else { None };
    let mut snapshot = snapshot.clone();
    for _ in 0..MAX_ROUNDS {
        write(&snapshot, touched.as_ref()).await?;
        store.put(MARKER, marker(&snapshot, snapshot.version()).into()).await?;
        // A later writer may have been quicker, and then we have just undone its work.
        let written = snapshot.version();
        while let Some(later) = read_commit(store, snapshot.version() + 1).await? {
            snapshot = snapshot.advance(&later)?;
            let more = touched_by(&later, snapshot.config());
            touched = touched.zip(more).map(|(ours, more)| &ours | &more);
        }
        if snapshot.version() == written || !are_wanted(&snapshot) {
            return Ok(());
        }
    }
    store.delete([MARKER]).await?;
    bail!(Conflict, "other writers kept committing; the next commit writes all of them anew")
}

pub(crate) fn are_wanted(snapshot: &Snapshot) -> bool {
    snapshot.config().properties().is_true(keys::SYMLINK_MANIFEST)
}

fn marker(snapshot: &Snapshot, version: u64) -> String {
    format!("{} {version}\n", snapshot.table_id())
}

/// The keys of the manifests that a commit changes, if it tells.
fn touched_by(commit: &Commit, config: &TableConfig) -> Option<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    for action in commit.actions.iter() {
        match &*action {
            Action::Add(add) => keys.insert(key_of(&add.partition_values, config)),
            Action::Remove(remove) => {
                keys.insert(key_of(remove.partition_values.as_ref()?, config))
            }
            Action::Metadata(_) => return None,
            _ => continue,
        };
    }
    Some(keys)
}

fn key_of(values: &PartitionValues, config: &TableConfig) -> String {
    let names = config.partition_columns().iter().map(String::as_str);
    let values = names.map(|name| (name, TableConfig::partition_text(name, values)));
    match whole_partition_directory(values).as_str() {
        "" => format!("{DIRECTORY}/{FILE_NAME}"),
        partition => format!("{DIRECTORY}/{partition}/{FILE_NAME}"),
    }
}

/// Writes the `chosen` manifests, or else all, and deletes those of partitions that have no files.
async fn write(snapshot: &Snapshot, chosen: Option<&BTreeSet<String>>) -> Result<()> {
    let (store, config) = (snapshot.store(), snapshot.config());
    let mut manifests = BTreeMap::new();
    let mut files = snapshot.each_file();
    while let Some(file) = files.try_next().await? {
        let key = key_of(&file.partition_values, config);
        if chosen.is_none_or(|chosen| chosen.contains(&key)) {
            let text: &mut String = manifests.entry(key).or_default();
            text.push_str(&location(store, &file)?);
            text.push('\n');
        }
    }
    // Its reader needs the one manifest of a table without partitions, even if that is empty.
    if config.partition_columns().is_empty() && chosen.is_none_or(|chosen| !chosen.is_empty()) {
        manifests.entry(key_of(&PartitionValues::new(), config)).or_default();
    }

    let mut stale: Vec<String> = match chosen {
        Some(chosen) => chosen.iter().cloned().collect(),
        None => store.list_all(DIRECTORY).map_ok(|file| file.key).try_collect().await?,
    };
    stale.retain(|key| key.ends_with(&format!("/{FILE_NAME}")) && !manifests.contains_key(key));
    let put = |(key, text): (String, String)| async move { store.put(&key, text.into()).await };
    stream::iter(manifests).map(put).buffer_unordered(CONCURRENT_PUTS).try_collect::<()>().await?;
    store.delete(stale).await
}

/// A file's place as Hadoop spells it: absolute, and not encoded.
fn location(store: &TableStore, file: &Add) -> Result<String> {
    if file.deletion_vector.is_some() {
        bail!(
            Unsupported,
            "{} has a deletion vector, which a manifest cannot express; optimize the table",
            file.path
        );
    }
    let root = if file.path.is_absolute() { "" } else { store.url().as_str() };
    let uri = format!("{root}{}", file.path.as_uri());
    let decoded = LogPath::canonical(&uri);
    let scheme = if decoded.starts_with('/') { "file:" } else { "" };
    Ok(format!("{scheme}{decoded}"))
}
