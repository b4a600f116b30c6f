//! The flags of every command that commits.

use std::time::Duration;

use clap::Args;
use deltaic::Version;

use crate::parse;

#[derive(Args)]
pub struct CommitArgs {
    /// Commit only if the table is still at this version
    #[arg(long, value_name = "N")]
    pub if_version: Option<Version>,
    /// Leave a note in the history
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// Add a field of your own to the commit's entry in the history; may be repeated
    #[arg(long, value_name = "K=V", value_parser = parse::KeyValue)]
    pub meta: Vec<(String, String)>,
    /// How long to go on after conflicts with other writers; 0s stops at the first [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    pub conflict_timeout: Option<Duration>,
}

/// Applies [`CommitArgs`] to any of the library's builders, which have these setters in common.
macro_rules! with_commit {
    ($builder:expr, $args:expr) => {{
        let args: $crate::flags::commit::CommitArgs = $args;
        let mut builder = $builder;
        if let Some(version) = args.if_version {
            builder = builder.if_version(version);
        }
        if let Some(note) = args.note {
            builder = builder.note(note);
        }
        for (key, value) in args.meta {
            builder = builder.meta(key, value);
        }
        if let Some(timeout) = args.conflict_timeout {
            builder = builder.conflict_timeout(timeout);
        }
        builder
    }};
}
pub(crate) use with_commit;

/// The flags that shape a table which a command has to create.
#[derive(Args)]
pub struct NewTableArgs {
    /// Partition a new table by these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub partition_by: Option<Vec<String>>,
    /// Set a property of a new table; may be repeated
    #[arg(long = "property", value_name = "K=V", value_parser = parse::KeyValue)]
    pub properties: Vec<(String, String)>,
}

/// Applies [`NewTableArgs`] to a write, an ingest or a change.
macro_rules! with_new_table {
    ($builder:expr, $args:expr) => {{
        let args: $crate::flags::commit::NewTableArgs = $args;
        let mut builder = $builder;
        if let Some(columns) = args.partition_by {
            builder = builder.partition_by(columns.iter().map(|column| column.trim()));
        }
        for (key, value) in args.properties {
            builder = builder.property(key, value);
        }
        builder
    }};
}
pub(crate) use with_new_table;
