//! Turns a commit into the tasks of its change feed.

use std::collections::HashMap;

use deltaic_protocol::{
    Action, CommitInfo, DataType, Field, LogPath, Remove, Result, TableConfig, Version, bail,
    columns, keys, same_name,
};

use crate::task::{Change, ChangeType, FileTask};

/// The tasks that give the changed rows of one commit: deletes first, then inserts.
pub fn change_tasks(
    version: Version,
    timestamp_ms: i64,
    actions: &[Action],
    config: &TableConfig,
) -> Result<Vec<FileTask>> {
    let change = |change_type, within| Some(Change { change_type, version, timestamp_ms, within });
    let (mut recorded, mut adds, mut removes) = (Vec::new(), Vec::new(), Vec::new());
    let mut only_copies = false;
    for action in actions {
        match action {
            Action::Cdc(cdc) => recorded.push(FileTask {
                path: cdc.path.clone(),
                size: Some(cdc.size),
                partition_values: cdc.partition_values.clone(),
                change: change(None, None),
                ..FileTask::default()
            }),
            Action::Add(add) if add.data_change => adds.push(FileTask::from(add)),
            Action::Remove(remove) if remove.data_change => removes.push(remove),
            Action::CommitInfo(info) => only_copies |= is_merge_without_changes(info),
            _ => {}
        }
    }
    if !recorded.is_empty() || only_copies {
        return Ok(recorded);
    }

    let key = |path: &LogPath| LogPath::canonical(path.as_uri()).into_owned();
    let added: HashMap<_, _> =
        adds.iter().enumerate().map(|(i, add)| (key(&add.path), i)).collect();
    let mut inserts: Vec<_> = (adds.iter())
        .map(|add| Some(FileTask { change: change(Some(ChangeType::Insert), None), ..add.clone() }))
        .collect();
    let mut tasks = Vec::new();
    for remove in removes {
        let Some(&place) = added.get(&key(&remove.path)) else {
            let removed = removed_file(remove, version, config)?;
            tasks.push(FileTask { change: change(Some(ChangeType::Delete), None), ..removed });
            continue;
        };
        // The file stays, with another deletion vector: the rows between the two have changed.
        let (file, before) = (&adds[place], &remove.deletion_vector);
        inserts[place] = before.clone().map(|before| FileTask {
            change: change(Some(ChangeType::Insert), Some(before)),
            ..file.clone()
        });
        tasks.extend(file.deletion_vector.clone().map(|after| FileTask {
            deletion_vector: before.clone(),
            change: change(Some(ChangeType::Delete), Some(after)),
            ..file.clone()
        }));
    }
    tasks.extend(inserts.into_iter().flatten());
    Ok(tasks)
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

fn removed_file(remove: &Remove, version: Version, config: &TableConfig) -> Result<FileTask> {
    if remove.partition_values.is_none() && !config.partition_columns().is_empty() {
        bail!(
            Unsupported,
            "version {version} removes {} without recording its partition values, so its changes \
             cannot be read; start after it",
            remove.path
        );
    }
    Ok(FileTask {
        path: remove.path.clone(),
        size: remove.size,
        partition_values: remove.partition_values.clone().unwrap_or_default(),
        deletion_vector: remove.deletion_vector.clone(),
        base_row_id: remove.base_row_id,
        default_row_commit_version: remove.default_row_commit_version,
        ..FileTask::default()
    })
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
