//! What takes the files of one version to those of another. Of most files, only a hash is held.

use std::collections::HashMap;

use deltaic_log::{Snapshot, Totals};
use deltaic_protocol::{Actions, Add, Feature, FileId, LogPath, Result, TableConfig, bail, keys};
use futures::TryStreamExt;

use super::borrowed::check_present;
use crate::row_counts::with_row_counts;

pub(super) struct Difference {
    /// The removes, and then the adds.
    pub actions: Actions,
    /// The files of the target.
    pub after: Totals,
}

impl Difference {
    /// `config` is the table's once it is restored. It fails if a returning file is gone.
    pub async fn between(
        current: &Snapshot,
        target: &Snapshot,
        config: &TableConfig,
    ) -> Result<Self> {
        // For each live file that the target is not seen to have, whether it has row ids.
        let mut unmatched = HashMap::new();
        let mut batches = current.files(None);
        while let Some(files) = batches.try_next().await? {
            unmatched.extend(files.iter().map(|file| (file.id(), file.base_row_id.is_some())));
        }

        let mut returning = Returning { current, config, adds: Actions::default(), row_ids: None };
        let mut after = Totals::default();
        let mut batches = target.files(None);
        while let Some(files) = batches.try_next().await? {
            let mut gone = Vec::new();
            for file in files {
                after.count(file.size);
                match unmatched.remove(&file.id()) {
                    None => gone.push(Add { data_change: true, ..file }),
                    // The file lost its ids while row tracking was suspended.
                    Some(false) if config.is_active(Feature::RowTracking) => bail!(
                        InvalidInput,
                        "it tracks rows, and {} has no row ids now; set {} to true first",
                        file.path,
                        keys::ENABLE_ROW_TRACKING
                    ),
                    Some(_) => {}
                }
            }
            returning.extend(gone).await?;
        }

        let now_ms = current.store().context().now_ms();
        let mut actions = Actions::default();
        let mut batches = current.files(None);
        while actions.counts().removed < unmatched.len() as u64
            && let Some(files) = batches.try_next().await?
        {
            let leaving = files.iter().filter(|file| unmatched.contains_key(&file.id()));
            actions.extend(leaving.map(|file| file.to_remove(now_ms, true)));
        }
        actions.append(returning.adds);
        Ok(Self { actions, after })
    }
}

/// By path, a file's first row id and the version that gave it.
type RowIds = HashMap<FileId, (i64, Option<i64>)>;

/// The files that come back.
struct Returning<'a> {
    current: &'a Snapshot,
    config: &'a TableConfig,
    adds: Actions,
    /// Read only once a file needs them.
    row_ids: Option<RowIds>,
}

impl Returning<'_> {
    async fn extend(&mut self, mut files: Vec<Add>) -> Result<()> {
        check_present(self.current, &files).await?;
        if self.config.assigns_row_ids() && files.iter().any(|file| file.base_row_id.is_none()) {
            files = self.with_latest_row_ids(files).await?;
        }
        self.adds.extend(files);
        Ok(())
    }

    /// A file from before row tracking keeps any ids that its path was given since. The commit
    /// numbers the others.
    async fn with_latest_row_ids(&mut self, mut files: Vec<Add>) -> Result<Vec<Add>> {
        let row_ids = match &self.row_ids {
            Some(row_ids) => row_ids,
            None => self.row_ids.insert(latest_row_ids(self.current).await?),
        };
        for file in files.iter_mut().filter(|file| file.base_row_id.is_none()) {
            if let Some(&(first, version)) = row_ids.get(&path_id(&file.path)) {
                (file.base_row_id, file.default_row_commit_version) = (Some(first), version);
            }
        }
        with_row_counts(self.current, files).await
    }
}

async fn latest_row_ids(table: &Snapshot) -> Result<RowIds> {
    let mut row_ids = RowIds::new();
    let mut tombstones = table.each_tombstone();
    while let Some(gone) = tombstones.try_next().await? {
        if let Some(first) = gone.base_row_id {
            row_ids.insert(path_id(&gone.path), (first, gone.default_row_commit_version));
        }
    }
    let mut live = table.each_file();
    while let Some(file) = live.try_next().await? {
        match file.base_row_id {
            Some(first) => {
                row_ids.insert(path_id(&file.path), (first, file.default_row_commit_version))
            }
            None => row_ids.remove(&path_id(&file.path)),
        };
    }
    Ok(row_ids)
}

fn path_id(path: &LogPath) -> FileId {
    FileId::new(path.as_uri(), None)
}
