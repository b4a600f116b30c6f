//! Turns a commit into the tasks of its change feed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use deltaic_protocol::{
    Action, Actions, Add, CommitInfo, DeletionVector, FileId, LogPath, Remove, Result, TableConfig,
    Version, bail,
};

use crate::task::{Change, ChangeType, FileTask};

/// The tasks of a commit, each made when it is asked for.
pub type ChangeTasks = Box<dyn Iterator<Item = FileTask> + Send>;

/// The tasks that give the changed rows of one commit: deletes first, then inserts.
pub fn change_tasks(
    version: Version,
    timestamp_ms: i64,
    actions: Actions,
    config: &TableConfig,
) -> Result<ChangeTasks> {
    let change =
        move |change_type, within| Some(Change { change_type, version, timestamp_ms, within });
    let only_copies = actions.header.iter().any(|action| match action {
        Action::CommitInfo(info) => is_merge_without_changes(info),
        _ => false,
    });
    if actions.counts().change_files > 0 || only_copies {
        let recorded = move |action| match action {
            Action::Cdc(cdc) => Some(FileTask {
                path: cdc.path,
                size: Some(cdc.size),
                partition_values: cdc.partition_values,
                change: change(None, None),
                ..FileTask::default()
            }),
            _ => None,
        };
        return Ok(Box::new(actions.into_iter().filter_map(recorded)));
    }

    let staying = Arc::new(staying_files(&actions, version, config)?);
    let stays = staying.clone();
    let deletes = move |action| {
        let Action::Remove(remove @ Remove { data_change: true, .. }) = action else { return None };
        let Some(Staying { file, .. }) = stays.get(&path_id(&remove.path)) else {
            let change = change(Some(ChangeType::Delete), None);
            return Some(FileTask { change, ..removed_file(remove) });
        };
        // The deleted rows are in the new vector and not in the old. Without a new one, none are.
        let change = change(Some(ChangeType::Delete), Some(file.deletion_vector.clone()?));
        Some(FileTask { change, deletion_vector: remove.deletion_vector, ..file.clone() })
    };
    let inserts = move |action| {
        let Action::Add(add @ Add { data_change: true, .. }) = action else { return None };
        let within = match staying.get(&path_id(&add.path)) {
            // Only rows of the old vector can come back. Without one, none do.
            Some(Staying { old_vector, .. }) => Some(old_vector.clone()?),
            None => None,
        };
        Some(FileTask { change: change(Some(ChangeType::Insert), within), ..FileTask::from(&add) })
    };
    let deletes = actions.clone().into_iter().filter_map(deletes);
    Ok(Box::new(deletes.chain(actions.into_iter().filter_map(inserts))))
}

/// A file that stays, with another deletion vector: the rows between the two have changed.
struct Staying {
    file: FileTask,
    old_vector: Option<DeletionVector>,
}

/// The files that a commit removes and adds, by their paths. It fails if any other removed one
/// cannot be read.
fn staying_files(
    actions: &Actions,
    version: Version,
    config: &TableConfig,
) -> Result<HashMap<FileId, Staying>> {
    let mut removed = HashSet::new();
    let mut vectors = HashMap::new();
    let mut without_partition = Vec::new();
    for action in actions.files() {
        let Action::Remove(remove @ Remove { data_change: true, .. }) = &*action else { continue };
        let id = path_id(&remove.path);
        removed.insert(id);
        vectors.extend(remove.deletion_vector.clone().map(|vector| (id, vector)));
        if remove.partition_values.is_none() && !config.partition_columns().is_empty() {
            without_partition.push(remove.path.clone());
        }
    }
    let mut staying = HashMap::new();
    for action in actions.without_removes() {
        let Action::Add(add) = &*action else { continue };
        let id = path_id(&add.path);
        if add.data_change && removed.contains(&id) {
            staying
                .insert(id, Staying { file: FileTask::from(add), old_vector: vectors.remove(&id) });
        }
    }
    if let Some(path) = without_partition.iter().find(|path| !staying.contains_key(&path_id(path)))
    {
        bail!(
            Unsupported,
            "version {version} removes {path} without recording its partition values, so its \
             changes cannot be read; start after it"
        );
    }
    Ok(staying)
}

fn path_id(path: &LogPath) -> FileId {
    FileId::new(path.as_uri(), None)
}

/// Spark may rewrite files in a merge that changes no row, and then writes no change file. Only the
/// metrics tell such a commit from an overwrite.
fn is_merge_without_changes(info: &CommitInfo) -> bool {
    let metric = |name| info.get("operationMetrics")?.get(name)?.as_str();
    info.operation() == Some("MERGE")
        && ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"]
            .into_iter()
            .all(|name| metric(name) == Some("0"))
}

fn removed_file(remove: Remove) -> FileTask {
    FileTask {
        path: remove.path,
        size: remove.size,
        partition_values: remove.partition_values.unwrap_or_default(),
        deletion_vector: remove.deletion_vector,
        base_row_id: remove.base_row_id,
        default_row_commit_version: remove.default_row_commit_version,
        ..FileTask::default()
    }
}
