//! Turns a commit into the tasks of its change feed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use deltaic_protocol::{
    Action, Actions, CommitInfo, DataType, DeletionVector, Field, FileId, LogPath, Remove, Result,
    TableConfig, Version, bail, columns, keys, same_name,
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
    let deletes = move |action| match action {
        Action::Remove(remove) if remove.data_change => match stays.get(&path_id(&remove.path)) {
            None => Some(FileTask {
                change: change(Some(ChangeType::Delete), None),
                ..removed_file(remove)
            }),
            Some(Staying { file, .. }) => Some(FileTask {
                deletion_vector: remove.deletion_vector,
                change: change(Some(ChangeType::Delete), Some(file.deletion_vector.clone()?)),
                ..file.clone()
            }),
        },
        _ => None,
    };
    let inserts = move |action| match action {
        Action::Add(add) if add.data_change => {
            let within = match staying.get(&path_id(&add.path)) {
                Some(Staying { before, .. }) => Some(before.clone()?),
                None => None,
            };
            Some(FileTask {
                change: change(Some(ChangeType::Insert), within),
                ..FileTask::from(&add)
            })
        }
        _ => None,
    };
    let deletes = actions.clone().into_iter().filter_map(deletes);
    Ok(Box::new(deletes.chain(actions.into_iter().filter_map(inserts))))
}

/// A file that stays, with another deletion vector: the rows between the two have changed.
struct Staying {
    file: FileTask,
    before: Option<DeletionVector>,
}

/// The files that a commit removes and adds, by their paths. It fails if any other removed one
/// cannot be read.
fn staying_files(
    actions: &Actions,
    version: Version,
    config: &TableConfig,
) -> Result<HashMap<FileId, Staying>> {
    let (mut removed, mut vectors, mut unplaced) = (HashSet::new(), HashMap::new(), Vec::new());
    for action in actions.files() {
        let Action::Remove(remove @ Remove { data_change: true, .. }) = &*action else { continue };
        let id = path_id(&remove.path);
        removed.insert(id);
        vectors.extend(remove.deletion_vector.clone().map(|vector| (id, vector)));
        if remove.partition_values.is_none() && !config.partition_columns().is_empty() {
            unplaced.push(remove.path.clone());
        }
    }
    let mut staying = HashMap::new();
    for action in actions.without_removes() {
        let Action::Add(add) = &*action else { continue };
        let id = path_id(&add.path);
        if add.data_change && removed.contains(&id) {
            staying.insert(id, Staying { file: FileTask::from(add), before: vectors.remove(&id) });
        }
    }
    if let Some(path) = unplaced.iter().find(|path| !staying.contains_key(&path_id(path))) {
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

/// Checks that `version`, whose configuration is `then`, recorded its changes, and that they can
/// be read with the schema of `end`, the last version of the range.
pub fn check_changes_readable(
    version: Version,
    then: &TableConfig,
    end: &TableConfig,
) -> Result<()> {
    if !then.properties().is_true(keys::ENABLE_CHANGE_DATA_FEED) {
        bail!(
            InvalidInput,
            "the change data feed was off at version {version}; read only versions at which \
             delta.enableChangeDataFeed was true"
        );
    }
    check_columns_kept(version, then, end)
}

/// Checks that the changes of `version` can be read with the schema of `end`.
pub fn check_columns_kept(version: Version, then: &TableConfig, end: &TableConfig) -> Result<()> {
    for name in [columns::CHANGE_TYPE, columns::COMMIT_VERSION, columns::COMMIT_TIMESTAMP] {
        if end.schema().field(name).is_some() {
            bail!(
                Unsupported,
                "the table has a column `{name}`, which the change feed needs; rename it"
            );
        }
    }
    let lost = match partitioning(then) == partitioning(end) {
        true => lost_field(&then.schema().fields, &end.schema().fields),
        false => Some("the partitioning".to_owned()),
    };
    if let Some(lost) = lost {
        bail!(
            Unsupported,
            "{lost} of version {version} is dropped or changed later in the range; read the \
             changes before and after that separately"
        );
    }
    Ok(())
}

/// Checks that the files which `version` removed, written under `before`, can be read with the schema
/// of `end`. A column that is gone is not asked for, so only those that stay matter.
pub fn check_removed_readable(
    version: Version,
    before: &TableConfig,
    end: &TableConfig,
) -> Result<()> {
    let lost = match partitioning(before) == partitioning(end) {
        true => narrowed_field(&before.schema().fields, &end.schema().fields),
        false => Some("the partitioning".to_owned()),
    };
    match lost {
        Some(lost) => bail!(
            Unsupported,
            "version {version} changes {lost}, so the rows that it removed do not fit its schema; \
             read that version whole, and the changes after it"
        ),
        None => Ok(()),
    }
}

fn partitioning(config: &TableConfig) -> Vec<String> {
    let mut names: Vec<_> =
        config.partition_fields().iter().map(|field| field.physical_name().to_owned()).collect();
    names.sort();
    names
}

/// The first of the `old` fields that is among the `new` ones with a type that cannot hold its values.
fn narrowed_field(old: &[Field], new: &[Field]) -> Option<String> {
    fn narrows(old: &DataType, new: &DataType) -> bool {
        match (old, new) {
            (DataType::Struct(old), DataType::Struct(new)) => {
                narrowed_field(&old.fields, &new.fields).is_some()
            }
            _ if old.is_nested() && std::mem::discriminant(old) == std::mem::discriminant(new) => {
                old.children().into_iter().zip(new.children()).any(|(old, new)| narrows(old, new))
            }
            _ => !holds(old, new),
        }
    }
    old.iter().find_map(|field| {
        let kept = new.iter().find(|new| same_name(new.physical_name(), field.physical_name()))?;
        narrows(&field.data_type, &kept.data_type).then(|| format!("the type of `{}`", field.name))
    })
}

/// The first of the `old` fields whose values the `new` ones cannot hold.
fn lost_field(old: &[Field], new: &[Field]) -> Option<String> {
    old.iter().find_map(|field| {
        let kept = new.iter().find(|new| same_name(new.physical_name(), field.physical_name()));
        let is_kept = kept.is_some_and(|new| {
            (new.nullable || !field.nullable) && holds(&field.data_type, &new.data_type)
        });
        (!is_kept).then(|| format!("the column `{}`", field.name))
    })
}

fn holds(old: &DataType, new: &DataType) -> bool {
    use DataType::*;
    match (old, new) {
        (Void, _) => true,
        (Struct(old), Struct(new)) => lost_field(&old.fields, &new.fields).is_none(),
        (Array { element: old, .. }, Array { element: new, .. }) => holds(old, new),
        (Map { key, value, .. }, Map { key: new_key, value: new_value, .. }) => {
            holds(key, new_key) && holds(value, new_value)
        }
        _ => old == new || old.widens_to(new),
    }
}
