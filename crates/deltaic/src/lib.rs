//! Delta Lake tables in Rust: exactly-once writes, merges, fast scans and maintenance, on local
//! disk, S3, GCS or Azure.
//!
//! Start from a [`Table`]. Its operations are builders that run when they are awaited, on any tokio
//! runtime with the timer enabled, and each is one atomic commit. A [`Snapshot`] is the table at one
//! version. Every failure is an [`Error`], whose [kind](ErrorKind) says what to do about it.

mod data;
mod mutate;
mod optimize;
mod scan;
#[cfg(feature = "sharing")]
pub mod sharing;
mod snapshot;
mod table;
pub mod text;

pub use arrow;
pub use data::{Data, DataOptions, DateOrder, DecimalMark, Format};
pub use deltaic_protocol::{Error, ErrorKind, Result, Version};
pub use deltaic_storage::{Context, ContextBuilder, StorageOptions};
pub use mutate::{Change, ChangeReport, Changelog, Merge};
pub use object_store;
pub use optimize::{OptimizeBuilder, OptimizeOutput, OptimizePlan, OptimizeReport, OptimizeTask};
pub use scan::{Batches, Scan, ScanPlan, ScanReport, ScanTask};
pub use snapshot::{Protocol, Snapshot};
pub use table::{Table, TableBuilder};
