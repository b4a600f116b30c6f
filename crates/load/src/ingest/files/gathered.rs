//! The records of the next commit, from any number of files.

use std::time::Duration;

use deltaic_records::{Chunk, Data, Position};

use crate::ingest::run::Run;

#[derive(Default)]
pub(super) struct Gathered {
    pub data: Data,
    pub records: u64,
    bytes: usize,
    since_ms: i64,
    /// In the file that they last came from.
    pub position: Option<Position>,
}

impl Gathered {
    pub fn add(&mut self, chunk: Chunk, run: &Run) {
        if self.records == 0 {
            self.since_ms = run.context().now_ms();
        }
        self.data = std::mem::take(&mut self.data).chain(chunk.data);
        self.records += chunk.records;
        self.bytes += chunk.bytes;
        self.position = Some(chunk.position);
    }

    /// How many more records and bytes it takes.
    pub fn room(&self, run: &Run) -> (usize, usize) {
        let records = run.max_records().saturating_sub(self.records as usize);
        (records, run.max_bytes().saturating_sub(self.bytes))
    }

    /// How much longer its first record may wait. An empty one may wait for ever.
    pub fn time_left(&self, run: &Run) -> Duration {
        let waited_ms = (run.context().now_ms() - self.since_ms).max(0).cast_unsigned();
        match self.records {
            0 => Duration::MAX,
            _ => run.interval().saturating_sub(Duration::from_millis(waited_ms)),
        }
    }

    pub fn is_due(&self, run: &Run) -> bool {
        let (records, bytes) = self.room(run);
        self.records > 0 && (records == 0 || bytes == 0 || self.time_left(run).is_zero())
    }
}
