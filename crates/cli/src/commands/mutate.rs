//! `merge`, `apply`, `delete` and `update`.

use clap::{Args, Subcommand};
use deltaic::{ChangeReport, Merge, Result};

use super::changelog::ChangelogArgs;
use super::commit::{CommitArgs, NewTableArgs, with_commit, with_new_table};
use crate::Session;
use crate::input::InputArgs;
use crate::parse::column_names;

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
    /// Apply a database's inserts, updates and deletes, creating the table if there is none
    #[command(mut_arg("key", |key| key.required(true)))]
    Apply {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        changelog: ChangelogArgs,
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
                let merge =
                    if is_condition(on) { Merge::on(on) } else { Merge::on_keys(column_names(on)) };
                table.merge(
                    input.data(session)?,
                    when.iter().fold(merge, Merge::when).evolve(*evolve),
                )
            }
            Self::Apply { changelog, evolve, input, .. } => {
                let changelog = changelog.changelog().expect("apply requires a key");
                table.apply(input.data(session)?, changelog.evolve(*evolve))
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

fn summary(report: &ChangeReport) -> String {
    let ChangeReport { version, rows_inserted, rows_updated, rows_deleted, .. } = report;
    let mut others = String::new();
    for (count, fate) in
        [(report.changes_ignored, "ignored as old"), (report.rows_rejected, "rejected")]
    {
        if count > 0 {
            others += &format!(", {count} {fate}");
        }
    }
    if report.committed {
        format!(
            "version {version}: {rows_inserted} inserted, {rows_updated} updated, {rows_deleted} deleted{others}"
        )
    } else if report.skipped {
        format!(
            "skipped: this writer has already reached the epoch; the table is at version {version}"
        )
    } else {
        format!("no row changed{others}; the table stays at version {version}")
    }
}
