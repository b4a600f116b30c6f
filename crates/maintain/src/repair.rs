//! Takes the files that a table has lost out of its log, so that the rest can be read again.

use std::collections::HashSet;

use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, TableLog, Transaction, existing, first_missing,
};
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, FileId, LogPath, Result};
use futures::TryStreamExt;

/// A file of the table whose rows cannot be read.
#[derive(Clone, Debug)]
pub struct Lost {
    /// Its entry in the log.
    pub file: Add,
    /// What is gone: the data file, or its deletion vector.
    pub missing: LogPath,
}

/// The live files of `snapshot` that are gone, or whose deletion vector is.
pub async fn find_lost(snapshot: &Snapshot) -> Result<Vec<Lost>> {
    let store = snapshot.store();
    let listed: HashSet<_> =
        store.list_all("").map_ok(|file| FileId::of_text(&file.key)).try_collect().await?;
    let mut lost = Vec::new();
    let mut files = snapshot.each_file();
    while let Some(file) = files.try_next().await? {
        // A listing passes over links and other folders, so only a request proves a loss.
        let mut unlisted = Vec::new();
        for path in file.paths()? {
            if store.key_of(&path)?.is_none_or(|key| !listed.contains(&FileId::of_text(&key))) {
                unlisted.push(path);
            }
        }
        if let Some(missing) = first_missing(store, unlisted).await? {
            lost.push(Lost { file, missing });
        }
    }
    Ok(lost)
}

/// Commits the removal of the lost files, and returns them.
pub async fn repair(log: &TableLog, landing: Landing) -> Result<(Outcome, Vec<Lost>)> {
    let mut repair = Repair { log, lost: Vec::new() };
    Ok((landing.run(log, &mut repair).await?, repair.lost))
}

struct Repair<'a> {
    log: &'a TableLog,
    lost: Vec<Lost>,
}

#[async_trait]
impl Operation for Repair<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        self.lost = find_lost(snapshot).await?;
        let now_ms = snapshot.store().context().now_ms();
        let mut transaction = Transaction::new("FSCK");
        transaction.metrics.insert("numRemovedFiles".into(), self.lost.len() as u64);
        let removes = self.lost.iter().map(|lost| lost.file.to_remove(now_ms, true));
        transaction.actions.extend(removes);
        Ok(transaction)
    }
}
