//! Looking at a table: its files, history and health, and the upkeep of its log.

mod describe;
mod files;
mod history;
mod upkeep;
mod verify;

pub use describe::{ColumnDescription, Description};
pub use files::DataFile;
pub(crate) use files::display_path;
pub use history::{Commit, CommitInfo};
pub use upkeep::{Checkpoint, CheckpointReport, LogCleanup};
pub use verify::Verify;
