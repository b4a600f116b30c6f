//! Merge, delete and update on Delta Lake tables.
//!
//! Every [`Statement`] takes the same steps:
//!
//! 1. `bind` checks it against the table and the source.
//! 2. `candidates` rules out files by their statistics and the ranges of the source's keys.
//! 3. `search` reads the columns that decide, and finds the positions of the rows that change.
//! 4. `apply` marks those rows in deletion vectors or rewrites their files, and writes the new rows.
//!
//! A [`Mutation`] does all that in this process, and repeats steps 3 and 4 on the files that other
//! writers add before it commits. A [`MergePlan`] cuts those two steps into tasks for others.

mod apply;
mod bind;
mod budget;
mod candidates;
mod columns;
mod job;
mod metrics;
mod mutation;
mod partitions;
mod plan;
mod search;
mod source;
mod statement;
mod time_zone;

pub use columns::{batch_of, is_computed, named};
pub use metrics::Metrics;
pub use mutation::Mutation;
pub use partitions::removal_writes_change_data;
pub use plan::{MergePlan, MergeResult, MergeTask, StagedPart};
pub use search::covering;
pub use source::{Block, BlockWriter, Reach, Source, SourceWriter};
pub use statement::{Merge, Statement, source_column, target_column};
pub use time_zone::{ZoneCheck, check_time_zone};
