//! Lists the files of a range of the change feed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use deltaic_commit::TableLog;
use deltaic_log::Snapshot;
use deltaic_protocol::{Action, Actions, ErrorKind, TableConfig, bail};
use deltaic_scan::{
    ChangeTasks, FileTask, change_tasks, check_changes_readable, check_removed_readable,
};
use futures::TryStreamExt;

use super::range::VersionRange;
use crate::{Result, Version};

/// The last version of the range, and the tasks of all its commits. Every commit is checked
/// before any row is read, so that no caller acts on a part of the answer.
pub(super) async fn list(
    log: &TableLog,
    versions: VersionRange,
) -> Result<(Snapshot, Vec<ChangeTasks>)> {
    let (first, last) = versions.inclusive()?;
    let (end, start) = futures::join!(log.latest(), log.at(first));
    let mut end = end?;
    if first > end.version() {
        bail!(NotFound, "there is no version {first}: the newest is {}", end.version());
    }
    if let Some(last) = last.filter(|last| *last < end.version()) {
        end = log.at(last).await?;
    }
    let start = match start {
        Ok(start) if start.table_id() == end.table_id() => start,
        // The version may have been made, or the table reset, between the two looks.
        _ => log.at(first).await?,
    };
    let mut config = start.config().clone();
    check_changes_readable(first, &config, end.config())?;

    let mut tasks = Vec::new();
    let mut commits = end.commits(first..=end.version());
    while let Some(commit) = commits.try_next().await? {
        if let Some(changed) = changed_config(&config, &commit.actions.header)? {
            config = Arc::new(changed);
            check_changes_readable(commit.version, &config, end.config())?;
            if commit.version == first && deletes_by_removal(&commit.actions) {
                match log.at(first.saturating_sub(1)).await {
                    Ok(before) => check_removed_readable(first, before.config(), end.config())?,
                    Err(cleaned_up) if cleaned_up.kind() == ErrorKind::NotFound => {}
                    Err(error) => return Err(error),
                }
            }
        }
        tasks.push(change_tasks(commit.version, commit.timestamp_ms, commit.actions, &config)?);
    }
    Ok((end, tasks))
}

/// The last of `versions`, and the files that they added.
pub(super) async fn list_appends(
    log: &TableLog,
    versions: RangeInclusive<Version>,
) -> Result<(Snapshot, Vec<ChangeTasks>)> {
    let last = log.at(*versions.end()).await?;
    let mut tasks = Vec::new();
    let mut commits = last.commits(versions);
    while let Some(commit) = commits.try_next().await? {
        let added = commit.actions.into_iter().filter_map(|action| match action {
            Action::Add(add) if add.data_change => Some(FileTask::from(&add)),
            _ => None,
        });
        tasks.push(Box::new(added) as ChangeTasks);
    }
    Ok((last, tasks))
}

/// Whether the commit's deleted rows are read from the files that it removed.
fn deletes_by_removal(actions: &Actions) -> bool {
    actions.counts().removing_rows > 0 && actions.counts().change_files == 0
}

/// The configuration after a commit's `actions`, if they change it.
pub(crate) fn changed_config(
    before: &TableConfig,
    actions: &[Action],
) -> Result<Option<TableConfig>> {
    let (mut protocol, mut metadata) = (None, None);
    for action in actions {
        match action {
            Action::Protocol(new) => protocol = Some(new),
            Action::Metadata(new) => metadata = Some(new),
            _ => {}
        }
    }
    if protocol.is_none() && metadata.is_none() {
        return Ok(None);
    }
    let protocol = protocol.unwrap_or(before.protocol()).clone();
    TableConfig::new(protocol, metadata.unwrap_or(before.metadata()).clone()).map(Some)
}
