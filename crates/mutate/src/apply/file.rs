//! Changes one file: marks its changed rows, or rewrites it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use deltaic_format::reader::ParquetFile;
use deltaic_format::writer::batch_weight;
use deltaic_protocol::columns::{ROW_ID, ROW_INDEX};
use deltaic_protocol::{Add, PartitionValues, Result};
use deltaic_scan::{FileTask, Scanner};
use deltaic_storage::BatchStream;
use deltaic_write::Writer;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use super::edit::{Edited, Editor};
use super::output::Output;
use super::partners::{Partners, in_order};
use crate::columns::{batch_of, positions};
use crate::job::{Job, with_positions};
use crate::search::FileChanges;

/// Files below this size cost more in waiting for the store than in memory or decoding.
pub(super) const SMALL_FILE_BYTES: u64 = 4 << 20;

const POSITIONS_PER_BATCH: usize = 16_384;

/// New values may be far larger than the old. So only a few rows are changed at first, and then
/// as many at a time as make about this many bytes.
const EDITED_BYTES: usize = 4 << 20;
const FIRST_STEP: usize = 64;
const STEP_GROWTH: usize = 16;

/// What the changes of all files of a task share.
pub(super) struct Changer<'a> {
    job: &'a Job,
    output: &'a Output,
    /// Whether the table takes new deletion vectors.
    marks: bool,
    whole_rows: Scanner,
    /// Reads what is needed of the rows that change, unless that is nothing.
    changed_rows: Option<Scanner>,
}

/// One file's changes while they are carried out, in the order of its rows.
struct Editing {
    editor: Arc<Editor>,
    partners: Partners,
    partition: PartitionValues,
    changed: RoaringTreemap,
    /// How many rows to change at a time.
    step: usize,
}

impl Editing {
    /// Takes from the start of `batch` the rows up to the last of the next step.
    fn next_slice(&self, batch: &mut RecordBatch) -> Result<RecordBatch> {
        let positions = positions(batch)?;
        let mut changed = self.changed.iter();
        changed.advance_to(positions.first().map_or(0, |first| first.cast_unsigned()));
        let end = changed.nth(self.step).unwrap_or(u64::MAX);
        let rows = positions.partition_point(|position| position.cast_unsigned() < end);
        let slice = batch.slice(0, rows);
        *batch = batch.slice(rows, batch.num_rows() - rows);
        Ok(slice)
    }

    fn adapt_step(&mut self, old_bytes: usize, edited: &Edited) {
        let new_bytes: usize = edited.stored.iter().map(batch_weight).sum();
        let bytes_per_row = (new_bytes.saturating_sub(old_bytes) / self.step).max(1);
        self.step = (EDITED_BYTES / bytes_per_row).clamp(1, self.step * STEP_GROWTH);
    }
}

impl<'a> Changer<'a> {
    pub fn new(job: &'a Job, output: &'a Output, marks: bool, at_once: usize) -> Result<Self> {
        let program = &job.program;
        let scanner = |columns| job.scanner(with_positions(columns), at_once);
        let mut needed =
            if program.feeds { program.table_columns() } else { program.update_uses.target() };
        if program.tracks_rows {
            needed.push(ROW_ID.to_owned());
        }
        let changed_rows = if needed.is_empty() { None } else { Some(scanner(needed)?) };
        let whole_rows = scanner(program.stored_columns())?;
        Ok(Self { job, output, marks, whole_rows, changed_rows })
    }

    pub async fn change(&self, changes: FileChanges) -> Result<()> {
        let FileChanges { file, by_clause, partners } = changes;
        let (changed, updated) = self.count(&by_clause);
        let leaving = file.deleted_records() + changed.len();
        let mut rows = self.job.count_rows(&file).await?;
        if rows <= leaving {
            // A file is not dropped on the word of its statistics.
            rows = self.job.open(&file).await?.num_rows();
        }
        let staying = rows.saturating_sub(leaving);
        let copies = staying > 0 && !self.marks;
        let mut editing = Editing {
            editor: Arc::new(Editor { program: self.job.program.clone(), by_clause, copies }),
            partners: Partners::new(partners),
            partition: file.partition_values.clone(),
            changed: changed.clone(),
            step: FIRST_STEP,
        };

        if copies {
            // A writer of its own keeps the file's rows together, and so its statistics narrow.
            let mut writer = self.output.writer(false)?;
            writer.set_source(Some(&file.partition_values))?;
            let rewritten = self.rewrite(&file, &mut editing, &mut writer).await;
            self.output.close(writer, rewritten).await?;
            self.output.count(|metrics| metrics.rows_copied += staying);
        } else {
            let wanted = if self.job.program.feeds { changed.clone() } else { updated };
            self.edit(self.read_changed(&file, wanted), &mut editing, None).await?;
        }
        if staying > 0 && self.marks {
            return self.output.mark(file, rows, changed).await;
        }
        self.output.remove(&file);
        Ok(())
    }

    /// Adds the file's rows to the metrics. Returns all that change, and those that are updated.
    fn count(&self, by_clause: &[RoaringTreemap]) -> (RoaringTreemap, RoaringTreemap) {
        let program = &self.job.program;
        let (mut changed, mut updated) = (RoaringTreemap::new(), RoaringTreemap::new());
        for (number, (clause, rows)) in program.changes().zip(by_clause).enumerate() {
            changed |= rows;
            let unmatched = if number < program.matched.len() { 0 } else { rows.len() };
            self.output.count(|metrics| {
                if clause.projection.is_some() {
                    updated |= rows;
                    metrics.rows_updated += rows.len();
                    metrics.unmatched_rows_updated += unmatched;
                } else {
                    metrics.rows_deleted += rows.len();
                    metrics.unmatched_rows_deleted += unmatched;
                }
            });
        }
        (changed, updated)
    }

    /// Row groups in which nothing changes are copied undecoded, if the writer can take them so.
    async fn rewrite(&self, file: &Add, editing: &mut Editing, writer: &mut Writer) -> Result<()> {
        let task = FileTask::from(file);
        if file.size >= SMALL_FILE_BYTES && file.deletion_vector.is_none() {
            let stored = self.job.open(file).await?;
            let stretches = stretches(&stored, &editing.changed);
            if stretches.len() > 1 && writer.can_copy(&stored)? {
                for Stretch { row_groups, changes } in stretches {
                    if changes {
                        let task = task.clone().with_rows(rows_in(&stored, row_groups));
                        self.edit(self.whole_rows.read_file(task), editing, Some(writer)).await?;
                    } else {
                        writer.copy(&stored, row_groups, &file.partition_values).await?;
                    }
                }
                return Ok(());
            }
        }
        self.edit(self.whole_rows.read_file(task), editing, Some(writer)).await
    }

    /// The `wanted` rows. If none of their columns is needed, the file is not read.
    fn read_changed(&self, file: &Add, wanted: RoaringTreemap) -> BatchStream {
        if let Some(scanner) = &self.changed_rows
            && !wanted.is_empty()
        {
            return scanner.read_file(FileTask::from(file).with_rows(wanted));
        }
        let mut wanted = wanted.into_iter().map(|position| position as i64);
        let batch = move || {
            let positions: Vec<_> = wanted.by_ref().take(POSITIONS_PER_BATCH).collect();
            let rows = positions.len();
            let positions: ArrayRef = Arc::new(Int64Array::from(positions));
            (rows > 0).then(|| batch_of([(ROW_INDEX.to_owned(), positions)], rows))
        };
        stream::iter(std::iter::from_fn(batch)).boxed()
    }

    /// Stores the edited rows with the file's `own` writer, or else with the one that all files share.
    async fn edit(
        &self,
        mut old: BatchStream,
        editing: &mut Editing,
        mut own: Option<&mut Writer>,
    ) -> Result<()> {
        while let Some(mut rest) = old.try_next().await? {
            while rest.num_rows() > 0 {
                let batch = editing.next_slice(&mut rest)?;
                let Some(&last) = positions(&batch)?.last() else { break };
                let due = editing.partners.up_to(&self.job.store, last).await?;
                let old_bytes = batch_weight(&batch);
                let editor = editing.editor.clone();
                let edit = move || editor.edit(&batch, in_order(&due)?.as_ref());
                let mut edited = self.job.compute(edit).await?;
                // The end of a batch may have had fewer rows to change than a step.
                if rest.num_rows() > 0 {
                    editing.adapt_step(old_bytes, &edited);
                }
                if let Some(writer) = &mut own {
                    for rows in edited.stored.drain(..) {
                        writer.write(rows).await?;
                    }
                }
                self.output.write(edited, Some(&editing.partition)).await?;
            }
        }
        Ok(())
    }
}

/// Consecutive row groups. A row changes in each of them, or in none.
struct Stretch {
    row_groups: Range<usize>,
    changes: bool,
}

fn stretches(file: &ParquetFile, changed: &RoaringTreemap) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for row_group in 0..file.num_row_groups() {
        let changes = changed.range_cardinality(file.row_range(row_group)) > 0;
        match stretches.last_mut() {
            Some(last) if last.changes == changes => last.row_groups.end += 1,
            _ => stretches.push(Stretch { row_groups: row_group..row_group + 1, changes }),
        }
    }
    stretches
}

fn rows_in(file: &ParquetFile, row_groups: Range<usize>) -> RoaringTreemap {
    let mut rows = RoaringTreemap::new();
    rows.insert_range(
        file.row_range(row_groups.start).start..file.row_range(row_groups.end - 1).end,
    );
    rows
}
