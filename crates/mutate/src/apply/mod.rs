//! Carries out what the search found.
//!
//! A file in which rows change is marked with a deletion vector where the table allows that, and
//! otherwise streamed into a new file with the changes spliced in. Only the columns that the new
//! rows and the change feed need are read: an upsert into a table with deletion vectors reads none.

mod edit;
mod insert;
mod output;
mod partners;
mod splice;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use deltaic_commit::check_not_append_only;
use deltaic_protocol::columns::{ROW_ID, ROW_INDEX};
use deltaic_protocol::{Add, Feature, Result};
use deltaic_scan::{FileTask, Scanner};
use deltaic_storage::BatchStream;
use deltaic_write::Writer;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use self::edit::Editor;
pub(crate) use self::insert::insert_unmatched;
pub(crate) use self::output::{Changes, Output};
use self::partners::{Partners, in_order};
use crate::columns::{batch_of, positions};
use crate::job::Job;
use crate::search::FileChanges;

/// Files below this size cost more in waiting for the store than in memory.
const SMALL_FILE_BYTES: u64 = 4 << 20;
const POSITIONS_PER_BATCH: usize = 16_384;

pub(crate) async fn change_files(
    job: &Job,
    output: &Output,
    files: Vec<FileChanges>,
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    check_not_append_only(&job.program.config)?;
    let changer = &Changer::new(job, output)?;
    let light = changer.marks || files.iter().all(|changes| changes.file.size < SMALL_FILE_BYTES);
    let at_once = if light { job.budget.files() } else { job.budget.rewrites() };
    // After a failure the files under way are finished, so that each one written is known and removed.
    let failed = &std::sync::OnceLock::new();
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

struct Changer<'a> {
    job: &'a Job,
    output: &'a Output,
    /// Whether the table takes new deletion vectors.
    marks: bool,
    whole_rows: Scanner,
    /// Reads what is needed of the rows that change, unless that is nothing.
    changed_rows: Option<Scanner>,
}

impl<'a> Changer<'a> {
    fn new(job: &'a Job, output: &'a Output) -> Result<Self> {
        let program = &job.program;
        let scanner = |columns: Vec<String>| {
            job.scanner(columns.into_iter().chain([ROW_INDEX.to_owned()]).collect(), None)
        };
        let mut needed =
            if program.feeds { program.table_columns() } else { program.update_uses.target() };
        needed.extend(program.tracks_rows.then(|| ROW_ID.to_owned()));
        Ok(Self {
            job,
            output,
            marks: program.config.is_active(Feature::DeletionVectors),
            whole_rows: scanner(program.stored_columns())?,
            changed_rows: (!needed.is_empty()).then(|| scanner(needed)).transpose()?,
        })
    }

    async fn change(&self, FileChanges { file, by_clause, partners }: FileChanges) -> Result<()> {
        let program = &self.job.program;
        let (mut changed, mut updated) = (RoaringTreemap::new(), RoaringTreemap::new());
        for (number, (clause, rows)) in program.changes().zip(&by_clause).enumerate() {
            changed |= rows;
            let (updates, deletes) =
                if clause.projection.is_some() { (rows.len(), 0) } else { (0, rows.len()) };
            if updates > 0 {
                updated |= rows;
            }
            self.output.count(|metrics| {
                metrics.rows_updated += updates;
                metrics.rows_deleted += deletes;
                if number >= program.matched.len() {
                    metrics.unmatched_rows_updated += updates;
                    metrics.unmatched_rows_deleted += deletes;
                }
            });
        }
        let rows = self.job.count_rows(&file).await?;
        let staying = rows.saturating_sub(file.deleted_records() + changed.len());
        let copies = staying > 0 && !self.marks;
        let editor = Arc::new(Editor { program: program.clone(), by_clause, copies });
        let partners = Partners::new(partners);

        if copies {
            // A writer of its own keeps the file's rows together, and so its statistics narrow.
            let mut writer = self.output.writer(false)?;
            let edited = self
                .edit(
                    self.whole_rows.read_file(file.clone().into()),
                    editor,
                    partners,
                    Some(&mut writer),
                )
                .await;
            self.output.close(writer, edited).await?;
            self.output.count(|metrics| metrics.rows_copied += staying);
        } else {
            let wanted = if program.feeds { changed.clone() } else { updated };
            self.edit(self.read_changed(&file, wanted), editor, partners, None).await?;
        }
        if staying > 0 && self.marks {
            return self.output.mark(file, rows, changed).await;
        }
        self.output.remove(&file);
        Ok(())
    }

    fn read_changed(&self, file: &Add, wanted: RoaringTreemap) -> BatchStream {
        match &self.changed_rows {
            Some(scanner) if !wanted.is_empty() => {
                scanner.read_file(FileTask::from(file.clone()).with_rows(wanted))
            }
            _ => {
                let mut wanted = wanted.into_iter().map(|position| position as i64);
                let batch = move || {
                    let positions: ArrayRef = Arc::new(Int64Array::from(
                        wanted.by_ref().take(POSITIONS_PER_BATCH).collect::<Vec<_>>(),
                    ));
                    let rows = positions.len();
                    (rows > 0).then(|| batch_of([(ROW_INDEX.to_owned(), positions)], rows))
                };
                stream::iter(std::iter::from_fn(batch)).boxed()
            }
        }
    }

    /// Stores the edited rows with `own` writer, or else with the one that all files share.
    async fn edit(
        &self,
        mut old: BatchStream,
        editor: Arc<Editor>,
        mut partners: Partners,
        mut own: Option<&mut Writer>,
    ) -> Result<()> {
        while let Some(batch) = old.try_next().await? {
            let Some(&last) = positions(&batch)?.last() else { continue };
            let (due, editor) = (partners.up_to(&self.job.store, last).await?, editor.clone());
            let mut edited =
                self.job.compute(move || editor.edit(&batch, in_order(&due)?.as_ref())).await?;
            if let Some(writer) = &mut own {
                for rows in edited.stored.drain(..) {
                    writer.write(rows).await?;
                }
            }
            self.output.write(edited).await?;
        }
        Ok(())
    }
}
