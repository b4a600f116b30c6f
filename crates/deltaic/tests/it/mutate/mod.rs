//! Merge, delete and update.

mod features;
mod merge;
mod model;
mod predicate;
mod races;
mod rebase;
mod scale;
mod types;
