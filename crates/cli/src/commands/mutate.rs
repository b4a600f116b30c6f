//! `merge`, `apply`, `delete` and `update`.

use clap::{Args, Subcommand};
use deltaic::{ChangeReport, Changelog, Merge, Result};

use super::commit::{CommitArgs, NewTableArgs, with_commit, with_new_table};
use crate::Session;
use crate::input::InputArgs;

#[derive(Subcommand)]
pub enum Command {
    /// Update, delete and insert rows by joining the table (t) with a source (s), creating the
    /// table if there is none
    Merge {
        #[command(flatten)]
        target: Target,
        /// Key columns such as 'id,region', or a condition such as 't.id <=> s.id'
        #[arg(long, value_name = "A,B|SQL")]
        on: String,
        /// A clause such as 'MATCHED AND s.gone THEN DELETE'; may be repeated [default: an upsert]
        #[arg(long, value_name = "CLAUSE")]
        when: Vec<String>,
        /// Add the columns that the clauses assign and the table lacks
        #[arg(long)]
        evolve: bool,
        #[command(flatten)]
        new_table: NewTableArgs,
        #[command(flatten)]
        input: InputArgs,
    },
    /// Apply a changelog of inserts, updates and deletes; the last change of each key counts
    Apply {
        #[command(flatten)]
        target: Target,
        /// The columns that identify a row
        #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
        key: Vec<String>,
        /// The column of I/U/D, insert/update/delete or c/r/u/d [default: that of a Debezium
        /// envelope or a change feed, or else every change is an upsert]
        #[arg(long, value_name = "COLUMN")]
        op_column: Option<String>,
        /// The column that orders the changes of a key [default: their arrival]
        #[arg(long, value_name = "COLUMN")]
        order_by: Option<String>,
        /// Add the columns that the table lacks
        #[arg(long)]
        evolve: bool,
        #[command(flatten)]
        new_table: NewTableArgs,
        #[command(flatten)]
        input: InputArgs,
    },
    /// Delete the rows for which a predicate is true
    Delete {
        #[command(flatten)]
        target: Target,
        /// The predicate; 'true' deletes every row
        #[arg(long = "where", value_name = "SQL")]
        predicate: String,
    },
    /// Set columns in the rows for which a predicate is true
    Update {
        #[command(flatten)]
        target: Target,
        /// An assignment such as 'price = price * 2'; may be repeated
        #[arg(long, value_name = "A = SQL", required = true)]
        set: Vec<String>,
        /// The predicate
        #[arg(long = "where", value_name = "SQL", default_value = "true")]
        predicate: String,
    },
}

#[derive(Args)]
pub struct Target {
    /// The table's path or URL
    table: String,
    /// This writer's name, under which the table remembers its epoch
    #[arg(long, value_name = "ID", requires = "epoch")]
    writer_id: Option<String>,
    /// Skip the change if the writer has reached this epoch
    #[arg(long, value_name = "N", requires = "writer_id")]
    epoch: Option<i64>,
    #[command(flatten)]
    commit: CommitArgs,
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (Self::Merge { target, .. }
        | Self::Apply { target, .. }
        | Self::Delete { target, .. }
        | Self::Update { target, .. }) = &self;
        let table = session.table(&target.table).await?;
        let mut change = match &self {
            Self::Merge { on, when, evolve, input, .. } => {
                let merge = if is_condition(on) {
                    Merge::on(on)
                } else {
                    Merge::on_keys(on.split(',').map(name))
                };
                table.merge(
                    input.data(session)?,
                    when.iter().fold(merge, Merge::when).evolve(*evolve),
                )
            }
            Self::Apply { key, op_column, order_by, evolve, input, .. } => {
                let changelog = op_column
                    .iter()
                    .fold(Changelog::new(key.iter().map(|key| name(key))), Changelog::op_column);
                table.apply(
                    input.data(session)?,
                    order_by.iter().fold(changelog, Changelog::order_by).evolve(*evolve),
                )
            }
            Self::Delete { predicate, .. } => table.delete(predicate),
            Self::Update { set, predicate, .. } => table.update(set, predicate),
        };
        if let (Some(writer_id), Some(epoch)) = (&target.writer_id, target.epoch) {
            change = change.epoch(writer_id, epoch);
        }
        if let Self::Merge { new_table, .. } | Self::Apply { new_table, .. } = &self {
            change = with_new_table!(change, new_table.clone());
        }
        let change = with_commit!(change, target.commit.clone());
        let report = session.working("changing rows", change).await?;
        session.report(&report, summary(&report));
        Ok(())
    }
}

/// Tells SQL from a list of names, which may hold anything between backticks.
fn is_condition(on: &str) -> bool {
    let unquoted = on.split('`').step_by(2).collect::<String>().to_lowercase();
    let is_qualified = |word: &str| word.starts_with("t.") || word.starts_with("s.");
    unquoted.contains(['=', '<', '>', '('])
        || unquoted.split_whitespace().any(is_qualified)
        || matches!(unquoted.trim(), "true" | "false")
}

fn name(text: &str) -> &str {
    text.trim().trim_matches('`')
}

fn summary(report: &ChangeReport) -> String {
    let ChangeReport { version, rows_inserted, rows_updated, rows_deleted, rows_rejected, .. } =
        report;
    let rejected =
        if *rows_rejected > 0 { format!(", {rows_rejected} rejected") } else { String::new() };
    match (report.committed, report.skipped) {
        (true, _) => format!(
            "version {version}: {rows_inserted} inserted, {rows_updated} updated, {rows_deleted} deleted{rejected}"
        ),
        (_, true) => format!(
            "skipped: this writer has already reached the epoch; the table is at version {version}"
        ),
        _ => format!("no row changed{rejected}; the table stays at version {version}"),
    }
}
