//! Writing rows: append, create, the overwrites, and reset.
//!
//! Every write first stores its files as a [`Draft`], which [`Writing`] then commits. A sink, an
//! ingest and a [`WritePlan`] use the same two halves, with time or a network between them.

mod draft;
mod fit;
mod matching;
mod operation;
mod plan;
mod replace;
mod report;
mod settings;

pub(crate) use self::draft::Draft;
pub use self::operation::write;
pub(crate) use self::operation::{Writing, check_has_columns};
pub use self::plan::{WritePlan, WriteResult};
pub use self::report::WriteReport;
pub use self::settings::{Settings, WriteMode};
