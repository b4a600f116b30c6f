//! The flags of `apply`, and of an `ingest` of changes.

use std::time::Duration;

use clap::Args;
use deltaic::Changelog;

use super::set;
use crate::parse;

const HEADING: &str = "Applying changes";

#[derive(Args)]
#[group(skip)]
pub struct ChangelogArgs {
    /// Take the records as changes of the rows that these columns identify
    #[arg(long, value_name = "A,B", help_heading = HEADING)]
    key: Vec<String>,

    /// The column of I/U/D, insert/update/delete or c/r/u/d [default: that of Debezium, AWS DMS or
    /// a change feed, or else every change is an upsert]
    #[arg(long, value_name = "COLUMN", requires = "key", help_heading = HEADING)]
    op_column: Option<String>,

    /// The columns that order changes, also across commits, such as source.lsn [default: their arrival]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "key", help_heading = HEADING)]
    order_by: Vec<String>,

    /// How long to remember each key's position; an older change is refused [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = parse::duration, requires = "key", help_heading = HEADING)]
    order_retention: Option<Duration>,

    /// Remember positions under this name, apart from those of other databases
    #[arg(long, value_name = "NAME", requires = "key", help_heading = HEADING)]
    stream: Option<String>,

    /// Take only the messages of this table, such as public.orders or 'orders_*'; may be repeated
    #[arg(long, value_name = "NAME", requires = "key", help_heading = HEADING)]
    source_table: Vec<String>,

    /// Keep deleted rows, with true in this column
    #[arg(long, value_name = "COLUMN", requires = "key", help_heading = HEADING)]
    soft_delete: Option<String>,

    /// Keep every version of each row, from its __START_AT to its __END_AT
    #[arg(long, requires = "key", conflicts_with = "soft_delete", help_heading = HEADING)]
    keep_history: bool,
}

impl ChangelogArgs {
    /// `None` without `--key`.
    pub fn changelog(&self) -> Option<Changelog> {
        if self.key.is_empty() {
            return None;
        }
        let mut changelog =
            Changelog::new(self.key.iter().flat_map(|list| parse::column_names(list)));
        changelog = set(changelog, self.op_column.as_ref(), Changelog::op_column);
        changelog =
            self.order_by.iter().map(|name| name.trim()).fold(changelog, Changelog::order_by);
        changelog = set(changelog, self.order_retention, Changelog::order_retention);
        changelog = set(changelog, self.stream.as_ref(), Changelog::stream);
        changelog = self.source_table.iter().fold(changelog, Changelog::source_table);
        changelog = set(changelog, self.soft_delete.as_ref(), Changelog::soft_delete);
        Some(changelog.keep_history(self.keep_history))
    }
}
