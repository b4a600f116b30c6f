//! Changing the rows of a table: merge, changelogs, delete and update.
//!
//! Each is one commit. It goes on if another writer's commit conflicts with it, and takes a
//! writer id and an epoch to make a replay harmless. A table with `delta.enableDeletionVectors`
//! has its old rows marked; any other has the files that hold them rewritten.
//!
//! [`MergePlan`] spreads one merge over several processes.

mod change;
mod changelog;
mod plan;
mod report;
mod spec;

pub use self::change::Change;
pub use self::changelog::Changelog;
pub use self::plan::{MergePart, MergePlan, MergeResult, MergeTask};
pub use self::report::ChangeReport;
pub use self::spec::Merge;
