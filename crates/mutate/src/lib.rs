//! Merge, changelog, delete and update on Delta Lake tables.
//!
//! Every [`Statement`] takes the same steps:
//!
//! 1. `bind` checks it against the table and the source.
//! 2. `candidates` rules out files by their statistics and the ranges of the source's keys.
//! 3. `search` reads the columns that decide, and finds the positions of the rows that change.
//! 4. `apply` marks those rows in deletion vectors or rewrites their files, and writes the new rows.
//! 5. The actions are committed, and on a conflict all steps run again on the same [`Source`].
//!
//! [`execute`] does all that in this process. A [`MergePlan`] cuts steps 3 and 4 into tasks for others.

mod apply;
mod bind;
mod budget;
mod candidates;
mod changelog;
mod columns;
mod job;
mod local;
mod metrics;
mod plan;
mod search;
mod source;
mod statement;

pub use changelog::Changelog;
pub use local::{
    NewFiles, Prepared, Removal, execute, prepare, removal_writes_change_data, remove_where,
};
pub use metrics::Metrics;
pub use plan::{MergePlan, MergeResult, MergeTask, StagedPart};
pub use source::{Reach, Source};
pub use statement::{Merge, Statement};
