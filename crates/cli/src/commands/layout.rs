//! The flags that `write` and `ingest` have in common.

use clap::Args;

use super::commit::{CommitArgs, NewTableArgs};
use crate::parse;

#[derive(Args)]
pub struct Layout {
    #[command(flatten)]
    pub new_table: NewTableArgs,
    /// Add the columns that the table lacks
    #[arg(long)]
    pub evolve: bool,
    /// Close a file at about this size [default: 256MB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    pub target_size: Option<u64>,
    /// Close a file at this many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_rows_per_file: Option<u64>,
    /// Log no bounds or null counts for the files
    #[arg(long)]
    pub no_stats: bool,
    #[command(flatten)]
    pub commit: CommitArgs,
}

/// Applies [`Layout`] to a write or an ingest, which have these setters in common.
macro_rules! with_layout {
    ($builder:expr, $layout:expr) => {{
        let layout = $layout;
        let mut builder = $builder.evolve(layout.evolve).statistics(!layout.no_stats);
        builder = set(builder, layout.target_size, |b, size| b.target_file_size(size));
        builder = set(builder, layout.max_rows_per_file, |b, rows| b.max_rows_per_file(rows));
        with_commit!(with_new_table!(builder, layout.new_table), layout.commit)
    }};
}

pub(super) use with_layout;

pub fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
