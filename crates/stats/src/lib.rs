//! Delta Lake file statistics and data skipping.
//!
//! A [`Collector`] folds what a writer knows of its columns into the `stats` JSON of an add action.
//! A [`Pruner`] decides from any [`Bounds`] (partitions, files, row groups or pages) which
//! containers may hold a row that matches a predicate. It may keep too much, never too little.

mod bounds;
mod checkpoint;
mod collect;
mod extreme;
mod files;
mod json;
mod loosen;
mod plan;
mod prune;
mod verdict;

pub use bounds::{Bounds, ColumnBounds};
pub use checkpoint::{struct_fields, to_json, to_struct};
pub use collect::{Chunk, Collector};
pub use deltaic_protocol::StatsColumn;
pub use extreme::Extreme;
pub use files::FileColumns;
pub use json::with_wide_bounds;
pub use prune::Pruner;
