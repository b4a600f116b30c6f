//! Takes records into a table: the engine of writes, merges, sinks and ingests.
//!
//! `records` reads the input, `write` and `mutate` make files of it, and `land` commits them. This
//! crate has what lies between: which table a write makes, what an overwrite takes out, when a
//! stream's batch ends and which position it carries.
//!
//! A [`Sink`] and an [`Ingest`] differ only in where their batches come from. Both hand them to a
//! [`Destination`].

mod changes;
mod destination;
mod ingest;
mod input;
mod merge;
mod sink;
mod write;

pub use changes::apply;
pub use destination::Destination;
pub use ingest::{
    Delivery, IngestCommit, IngestEvent, IngestReport, Limits as IngestLimits, Listener, Run,
    Source, StartAt, delivery, ingest, source_of,
};
pub use merge::{Merged, change, merge, stage_merge_part};
pub use sink::{Limits, Prepared, Sink};
pub use write::{Settings, WriteMode, WritePlan, WriteReport, WriteResult, write};
