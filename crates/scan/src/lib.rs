//! Runs file tasks into Arrow batches.
//!
//! A [`FileTask`] says which rows of which file to read; a [`Scanner`] says which columns and which
//! predicate. This crate knows nothing of the log, so Delta Sharing and remote workers use it too.
//!
//! | module | its job |
//! | --- | --- |
//! | `shape` | the options, checked against the table |
//! | `sources` | where each column comes from: the file, the task, or the row's position |
//! | `prune` | skips files, row groups and pages by their statistics |
//! | `file_scan` | turns one file into pieces for the decoding pipeline |
//! | `filter` | evaluates the predicate on rows |
//! | `assemble` | adds the columns that the file does not hold |
//! | `changes` | turns a commit into the tasks of its change feed |
//! | `schema_fit` | checks that older changes fit a later schema |
//! | `find` | looks for one row that breaks a rule |

mod assemble;
mod changes;
mod file_scan;
mod filter;
mod find;
mod metrics;
mod prune;
mod scanner;
mod schema_fit;
mod shape;
mod sources;
mod task;

pub use changes::{ChangeTasks, change_tasks};
pub use find::find_row;
pub use metrics::Metrics;
pub use scanner::Scanner;
pub use schema_fit::{check_changes_readable, check_columns_kept, check_removed_readable};
pub use shape::ScanOptions;
pub use task::{Change, ChangeType, FileTask};
