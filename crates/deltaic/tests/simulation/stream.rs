//! An ingest of a few small batches, each committed while the one before is being checked.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use deltaic::{Data, Delivery, IngestEvent, Result, Run, Source, Table};

use super::history::Rows;
use super::operations::records;

pub const WRITER_ID: &str = "stream";

pub fn name(position: i64) -> String {
    format!("{WRITER_ID}-{position}")
}

/// What one run of the ingest delivered, and what it was told of that.
#[derive(Default)]
pub struct Heard {
    pub positions: Vec<i64>,
    /// The version of each of the first positions.
    pub versions: Vec<u64>,
}

struct Batches {
    batches: Vec<Rows>,
    heard: Arc<Mutex<Heard>>,
}

#[async_trait]
impl Source for Batches {
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        let delivered = &mut self.heard.lock().unwrap().positions;
        let from = delivered.last().copied().or_else(|| run.position(WRITER_ID));
        let position = from.map_or(0, |last| last + 1);
        let Some(rows) = self.batches.get(position as usize) else { return Ok(None) };
        delivered.push(position);
        Ok(Some(Data::values(records(rows)).delivered().advancing(WRITER_ID, from, position)))
    }
}

/// Lands those of `batches` that the table lacks.
pub async fn ingest(table: &Table, batches: &[Rows], heard: &Arc<Mutex<Heard>>) -> Result<()> {
    let (source, heard) =
        (Batches { batches: batches.to_vec(), heard: heard.clone() }, heard.clone());
    let listen = move |event: &IngestEvent| {
        if let IngestEvent::Committed(commit) = event {
            heard.lock().unwrap().versions.push(commit.version);
        }
    };
    table.ingest_from(source).writer_id(WRITER_ID).on_event(listen).await.map(drop)
}
