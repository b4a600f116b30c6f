//! Lands a [`Source`] in a table, a commit a batch, and goes on where the table says it stopped.
//!
//! `landing` is the one loop. The sources for a [`Data`] are `files`, which remembers each file in
//! writer state, and `counted`, for what has no names: pipes, bytes and batches.

mod committer;
mod counted;
mod files;
mod landing;
mod raw_changes;
mod reader;
mod report;
mod run;
mod source;

use deltaic_records::{Data, Place};

use self::counted::Counted;
use self::files::FileSource;
pub use self::landing::ingest;
pub use self::report::{IngestCommit, IngestEvent, IngestReport, Listener};
pub use self::run::{Limits, Run, StartAt};
pub use self::source::{Delivery, Source, delivery};

/// The source that reads `data`, whose files are at `places` if it is all files.
pub fn source_of(
    data: Data,
    places: Option<Vec<Place>>,
    position_column: Option<String>,
) -> Box<dyn Source> {
    match places {
        Some(places) if position_column.is_none() => Box::new(FileSource::new(data, places)),
        _ => Box::new(Counted::new(data, position_column)),
    }
}
