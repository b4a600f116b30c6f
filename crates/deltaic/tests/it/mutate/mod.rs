//! Merge, changelog, delete and update.

mod changelog;
mod features;
mod fixture;
mod merge;
mod model;
mod predicate;
mod races;
mod rebase;
mod scale;
mod types;
