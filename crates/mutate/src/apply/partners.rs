//! Hands out the source rows that update a file, in step with the reading of that file.

use std::cmp::Reverse;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, sort_to_indices};
use deltaic_protocol::Result;
use deltaic_protocol::columns::ROW_INDEX;
use deltaic_storage::TableStore;

use crate::columns::{column, positions, take_rows};
use crate::search::Piece;

/// Holds only the pieces that overlap the rows at hand.
pub(super) struct Partners {
    /// The next to be needed comes last.
    unread: Vec<Piece>,
    open: Vec<RecordBatch>,
}

impl Partners {
    pub fn new(mut pieces: Vec<Piece>) -> Self {
        pieces.sort_by_key(|piece| Reverse(piece.first_position));
        Self { unread: pieces, open: Vec::new() }
    }

    /// The rows for positions up to and including `last` that were not yet handed out.
    pub async fn up_to(&mut self, store: &TableStore, last: i64) -> Result<Vec<RecordBatch>> {
        while let Some(piece) = self.unread.pop_if(|piece| piece.first_position <= last) {
            self.open.push(piece.block.read(store).await?);
        }
        let mut due = Vec::new();
        for open in &mut self.open {
            let rows = positions(open)?.partition_point(|&position| position <= last);
            due.extend((rows > 0).then(|| open.slice(0, rows)));
            *open = open.slice(rows, open.num_rows() - rows);
        }
        self.open.retain(|open| open.num_rows() > 0);
        Ok(due)
    }
}

/// Several pieces as one, in the order of positions.
pub(super) fn in_order(pieces: &[RecordBatch]) -> Result<Option<RecordBatch>> {
    let [first, _, ..] = pieces else { return Ok(pieces.first().cloned()) };
    let all = concat_batches(&first.schema(), pieces)?;
    if positions(&all)?.is_sorted() {
        return Ok(Some(all));
    }
    take_rows(&all, &sort_to_indices(column(&all, ROW_INDEX)?, None, None)?).map(Some)
}
