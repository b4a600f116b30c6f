//! Carries out what the search found.
//!
//! A file in which rows change is marked with a deletion vector where the table allows that, and
//! otherwise streamed into a new file with the changes spliced in. Only the columns that the new
//! rows and the change feed need are read: an upsert into a table with deletion vectors reads none.

mod edit;
mod file;
mod insert;
mod output;
mod partners;
mod splice;

use std::sync::OnceLock;

use deltaic_commit::check_not_append_only;
use deltaic_protocol::{Add, Feature, Result};
use futures::{StreamExt, TryStreamExt, stream};

use self::file::{Changer, SMALL_FILE_BYTES};
pub(crate) use self::insert::insert_unmatched;
pub(crate) use self::output::{Changes, Output};
use crate::job::Job;
use crate::search::FileChanges;

pub(crate) async fn change_files(
    job: &Job,
    output: &Output,
    files: Vec<FileChanges>,
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    check_not_append_only(&job.program.config)?;
    let marks = job.program.config.is_active(Feature::DeletionVectors);
    let light = marks || files.iter().all(|changes| changes.file.size < SMALL_FILE_BYTES);
    let sizes = files.iter().map(|changes| changes.file.size);
    let at_once = if light { job.budget.files_like(sizes) } else { job.budget.rewrites() };
    let changer = &Changer::new(job, output, marks, at_once)?;
    // After a failure the files under way are finished, so that each one written is known and removed.
    let failed = &OnceLock::new();
    let change = |changes| async move {
        if failed.get().is_none()
            && let Err(error) = changer.change(changes).await
        {
            failed.get_or_init(|| error);
        }
    };
    stream::iter(files).for_each_concurrent(at_once, change).await;
    failed.get().cloned().map_or(Ok(()), Err)
}

/// Removes whole files. A commit that does only that needs no change files.
pub(crate) async fn remove_files(job: &Job, output: &Output, files: Vec<Add>) -> Result<()> {
    let count = |file: Add| async move { job.count_rows(&file).await.map(|rows| (file, rows)) };
    let mut counted = stream::iter(files).map(count).buffered(job.budget.files());
    while let Some((file, rows)) = counted.try_next().await? {
        output.count(|metrics| metrics.rows_deleted += rows.saturating_sub(file.deleted_records()));
        output.remove(&file);
    }
    Ok(())
}
