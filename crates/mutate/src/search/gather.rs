//! Sorts the source rows that update a target row out by that row's file.
//!
//! The source is read in order, however scattered the matches are, and each file's change later
//! reads only its own pieces.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::interleave_record_batch;
use deltaic_protocol::Result;
use deltaic_protocol::columns::ROW_INDEX;
use deltaic_storage::Share;

use super::probe::Pair;
use crate::budget::groups;
use crate::columns::{batch_of, named};
use crate::job::Job;
use crate::source::{Block, BlockWriter, Reach, SourceBlock};

/// Source rows, each beside the position of the target row that it updates, in the order of those.
pub(crate) struct Piece {
    pub first_position: i64,
    pub block: Block,
}

pub(super) struct Gather<'a> {
    job: &'a Job,
    columns: Vec<String>,
    writer: BlockWriter,
    /// Matches whose source rows are not fetched yet, with the number of their file.
    waiting: Vec<(usize, Vec<Pair>)>,
    waiting_bytes: u64,
    pieces: Vec<Vec<Piece>>,
}

impl<'a> Gather<'a> {
    pub fn new(job: &'a Job, files: usize) -> Self {
        Self {
            job,
            columns: job.program.update_uses.source(),
            writer: BlockWriter::new(&job.store, Reach::Process, job.budget.share(Share::Matches)),
            waiting: Vec::new(),
            waiting_bytes: 0,
            pieces: (0..files).map(|_| Vec::new()).collect(),
        }
    }

    pub fn add(&mut self, file: usize, mut pairs: Vec<Pair>) {
        if !pairs.is_empty() {
            pairs.sort_unstable();
            self.waiting_bytes += size_of_val(&pairs[..]) as u64;
            self.waiting.push((file, pairs));
        }
    }

    pub fn is_full(&self) -> bool {
        self.waiting_bytes > self.job.budget.matches()
    }

    /// Fetches the source rows of the waiting pairs, which count rows from the start of `blocks`.
    pub async fn flush(&mut self, blocks: &[SourceBlock]) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        let mut first_row = 0;
        let sizes = blocks.iter().map(|block| block.bytes(&self.columns));
        for group in groups(sizes, self.job.budget.matches()) {
            self.fetch(&waiting, &blocks[group.clone()], first_row).await?;
            first_row += blocks[group].iter().map(|block| block.rows as u32).sum::<u32>();
        }
        Ok(())
    }

    /// The pieces of each file.
    pub fn finish(self) -> Vec<Vec<Piece>> {
        self.pieces
    }

    async fn fetch(
        &mut self,
        waiting: &[(usize, Vec<Pair>)],
        blocks: &[SourceBlock],
        first_row: u32,
    ) -> Result<()> {
        let mut starts = vec![first_row];
        blocks.iter().for_each(|block| starts.push(starts[starts.len() - 1] + block.rows as u32));
        let held = first_row..starts[blocks.len()];
        if !waiting.iter().flat_map(|(_, pairs)| pairs).any(|(_, row)| held.contains(row)) {
            return Ok(());
        }
        let mut batches = Vec::with_capacity(blocks.len());
        for block in blocks {
            batches.push(block.read(&self.job.store, &self.columns).await?);
        }
        let batches = Arc::new(batches);
        let row_bytes =
            blocks.iter().map(|block| block.bytes(&self.columns)).sum::<u64>() / held.len() as u64;
        let piece_rows =
            (self.job.budget.piece() / (row_bytes + size_of::<i64>() as u64)).max(1) as usize;
        for (file, pairs) in waiting {
            let pairs: Vec<_> = pairs.iter().filter(|(_, row)| held.contains(row)).collect();
            for pairs in pairs.chunks(piece_rows) {
                let place = |row: u32| {
                    let block = starts.partition_point(|&start| start <= row) - 1;
                    (block, (row - starts[block]) as usize)
                };
                let (positions, places): (Vec<_>, Vec<_>) =
                    pairs.iter().map(|&&(position, row)| (position, place(row))).unzip();
                let first_position = positions[0];
                let batches = batches.clone();
                let piece = self.job.compute(move || piece(&batches, positions, &places)).await?;
                let block = self.writer.write(piece).await?;
                self.pieces[*file].push(Piece { first_position, block });
            }
        }
        Ok(())
    }
}

fn piece(
    batches: &[RecordBatch],
    positions: Vec<i64>,
    places: &[(usize, usize)],
) -> Result<RecordBatch> {
    let rows = interleave_record_batch(&batches.iter().collect::<Vec<_>>(), places)?;
    let positions: ArrayRef = Arc::new(Int64Array::from(positions));
    batch_of(named(&rows).chain([(ROW_INDEX.to_owned(), positions)]), places.len())
}
