//! Delta Lake tables in Rust: exactly-once writes, merges, fast scans and maintenance, on local
//! disk, S3, GCS or Azure.
//!
//! Start from a [`Table`]. Its operations are builders that run when they are awaited, on any tokio
//! runtime with the timer enabled, and each is one atomic commit. A [`Snapshot`] is the table at one
//! version. Every failure is an [`Error`], whose [kind](ErrorKind) says what to do about it.

mod builders;
mod catalog;
mod data;
mod ingest;
mod inspect;
mod maintain;
mod mutate;
mod optimize;
mod output;
mod scan;
#[cfg(feature = "sharing")]
pub mod sharing;
mod sink;
mod snapshot;
mod storage;
mod table;
pub mod text;
mod write;

pub use arrow;
pub use async_trait::async_trait;
pub use catalog::{ResolvedTable, resolve_table};
pub use data::{Data, DataOptions, DateOrder, DecimalMark, Format, Messages};
pub use deltaic_load::{
    Delivery, IngestCommit, IngestEvent, IngestReport, Run, Source, StartAt, WriteMode, WriteReport,
};
pub use deltaic_maintain::verify::{Finding, Rule, Verification};
pub use deltaic_protocol::{Error, ErrorKind, Remedy, Result, Version};
pub use ingest::Ingest;
pub use inspect::{
    Checkpoint, CheckpointReport, ColumnDescription, Commit, CommitInfo, DataFile, Description,
    LogCleanup, Verify,
};
pub use maintain::{
    AddFiles, Alter, AlterReport, CloneReport, CloneTo, Columns, Convert, ConvertReport, Create,
    CreateReport, LostFile, Purge, PurgeReport, Repair, RepairReport, Restore, RestoreReport,
    Vacuum, VacuumReport,
};
pub use mutate::{Change, ChangeReport, Changelog, Merge};
pub use object_store;
pub use optimize::{Optimize, OptimizeReport};
pub use output::OutputFile;
pub use scan::{Batches, Comparison, Predicate, Scan, ScanReport};
pub use sink::{Prepared, Sink, SinkBuilder};
pub use snapshot::{Protocol, Snapshot};
pub use storage::{Context, ContextBuilder, Credentials, StorageOptions};
pub use table::{Table, TableBuilder};
pub use write::Write;

/// Plans, tasks and results, by which another engine spreads one operation over its workers.
///
/// Each operation has the same three steps: one process *plans*, any process *runs tasks* and gets
/// small results, and one process *commits* them all at once. Everything that travels between the
/// steps is serialisable, names its format's version, and holds no rows and no secrets. Each run of
/// a task writes new files, so a task may be run twice, or abandoned.
pub mod distributed {
    pub use crate::mutate::{MergePart, MergePlan, MergeResult, MergeTask};
    pub use crate::optimize::{OptimizePlan, OptimizeResult, OptimizeTask};
    pub use crate::scan::{ScanPlan, ScanTask};
    pub use crate::write::{WritePlan, WriteResult};
}
