//! The flags that `write` and `ingest` have in common.

use clap::Args;

use super::commit::{CommitArgs, NewTableArgs};
use crate::parse;

#[derive(Args)]
pub struct WritingArgs {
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

/// Applies [`WritingArgs`] to a write or an ingest, which have these setters in common.
macro_rules! with_writing {
    ($builder:expr, $args:expr) => {{
        use $crate::flags::commit::{with_commit, with_new_table};
        let args: $crate::flags::writing::WritingArgs = $args;
        let mut builder = $builder.evolve(args.evolve).statistics(!args.no_stats);
        if let Some(bytes) = args.target_size {
            builder = builder.target_file_size(bytes);
        }
        if let Some(rows) = args.max_rows_per_file {
            builder = builder.max_rows_per_file(rows);
        }
        with_commit!(with_new_table!(builder, args.new_table), args.commit)
    }};
}
pub(crate) use with_writing;
