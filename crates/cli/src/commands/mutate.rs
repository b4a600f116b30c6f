//! `merge`, `apply`, `delete` and `update`.

use clap::Args;
use deltaic::{Change, ChangeReport, Result};

use crate::flags::changelog::ChangelogArgs;
use crate::flags::commit::{CommitArgs, NewTableArgs, with_commit, with_new_table};
use crate::flags::input::InputArgs;
use crate::parse::column_names;
use crate::session::Session;

#[derive(Args)]
pub struct Merge {
    #[command(flatten)]
    change: ChangeArgs,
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
}

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    changelog: ChangelogArgs,
    /// Add the columns that the table lacks
    #[arg(long)]
    evolve: bool,
    #[command(flatten)]
    new_table: NewTableArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    change: ChangeArgs,
    /// The predicate; 'true' deletes every row
    #[arg(long = "where", value_name = "SQL")]
    predicate: String,
}

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    change: ChangeArgs,
    /// An assignment such as 'price = price * 2'; may be repeated
    #[arg(long, value_name = "A = SQL", required = true)]
    set: Vec<String>,
    /// The predicate
    #[arg(long = "where", value_name = "SQL", default_value = "true")]
    predicate: String,
}

/// The flags of all four.
#[derive(Args)]
struct ChangeArgs {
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

impl Merge {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.change.table).await?;
        let merge = if is_condition(&self.on) {
            deltaic::Merge::on(self.on)
        } else {
            deltaic::Merge::on_keys(column_names(&self.on))
        };
        let merge = self.when.iter().fold(merge, deltaic::Merge::when).evolve(self.evolve);
        let change = table.merge(self.input.data(session)?, merge);
        self.change.run(with_new_table!(change, self.new_table), session).await
    }
}

impl Apply {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.change.table).await?;
        let changelog = self.changelog.changelog().expect("apply requires a key");
        let change = table.apply(self.input.data(session)?, changelog.evolve(self.evolve));
        self.change.run(with_new_table!(change, self.new_table), session).await
    }
}

impl Delete {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.change.table).await?;
        self.change.run(table.delete(self.predicate), session).await
    }
}

impl Update {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.change.table).await?;
        self.change.run(table.update(self.set, self.predicate), session).await
    }
}

impl ChangeArgs {
    async fn run(self, mut change: Change, session: &Session) -> Result<()> {
        if let (Some(writer_id), Some(epoch)) = (self.writer_id, self.epoch) {
            change = change.epoch(writer_id, epoch);
        }
        let report = session.working("changing rows", with_commit!(change, self.commit)).await?;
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
    if report.changes_ignored > 0 {
        others += &format!(", {} ignored as old", report.changes_ignored);
    }
    if report.rows_rejected > 0 {
        others += &format!(", {} rejected", report.rows_rejected);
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
