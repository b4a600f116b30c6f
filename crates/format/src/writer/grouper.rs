//! Cuts a stream of batches into row groups, without copying.

use arrow::array::RecordBatch;

use super::weight::{rows_weight, rows_within};

/// The rows of one row group, not yet encoded.
#[derive(Default)]
pub struct Rows {
    /// The rows, in order.
    pub batches: Vec<RecordBatch>,
    /// How many there are.
    pub count: usize,
    /// Their size in memory.
    pub bytes: usize,
}

/// Collects batches until they fill a row group.
pub struct Grouper {
    max_bytes: usize,
    max_rows: usize,
    boundary: Option<u64>,
    seen: u64,
    pending: Rows,
}

impl Grouper {
    /// Groups hold at most `max_rows` and `max_bytes` (or a single heavier row). With a `boundary`,
    /// a group also ends after every so many rows, so that files can end there.
    pub fn new(max_bytes: usize, max_rows: usize, boundary: Option<u64>) -> Self {
        let boundary = boundary.map(|rows| rows.max(1));
        Self { max_bytes, max_rows: max_rows.max(1), boundary, seen: 0, pending: Rows::default() }
    }

    /// Adds a batch and returns the groups that it completes.
    pub fn push(&mut self, batch: RecordBatch) -> Vec<Rows> {
        let mut complete = Vec::new();
        let mut start = 0;
        while start < batch.num_rows() {
            let to_boundary = self.boundary.map_or(u64::MAX, |every| every - self.seen % every);
            let room = to_boundary.min((self.max_rows - self.pending.count) as u64) as usize;
            let free_bytes = self.max_bytes.saturating_sub(self.pending.bytes);
            let mut rows = rows_within(&batch, start, room, free_bytes);
            if self.pending.count == 0 {
                rows = rows.max(1);
            }
            if rows > 0 {
                self.pending.bytes += rows_weight(&batch, start..start + rows);
                self.pending.count += rows;
                self.pending.batches.push(batch.slice(start, rows));
                self.seen += rows as u64;
                start += rows;
            }
            if rows == room || start < batch.num_rows() {
                complete.extend(self.flush());
            }
        }
        complete
    }

    /// The size of the rows that are not in a complete group yet.
    pub fn pending_bytes(&self) -> usize {
        self.pending.bytes
    }

    /// Ends the current group early. `None` if it is empty.
    pub fn flush(&mut self) -> Option<Rows> {
        (self.pending.count > 0).then(|| std::mem::take(&mut self.pending))
    }
}
