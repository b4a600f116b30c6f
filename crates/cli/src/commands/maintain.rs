//! `create`, `alter`, `vacuum` and `restore`.

use std::time::Duration;

use clap::{ArgGroup, Args};
use deltaic::{Result, Version};

use crate::flags::commit::{CommitArgs, with_commit};
use crate::output::printable;
use crate::parse;
use crate::session::Session;
use crate::words::{bytes, count};

#[derive(Args)]
#[command(after_help = "Example:
  deltaic create sales --partition-by day --property delta.enableDeletionVectors=true \\
    --schema 'id BIGINT NOT NULL, at TIMESTAMP, day DATE GENERATED ALWAYS AS (CAST(at AS DATE))'")]
pub struct Create {
    /// The table's path or URL
    table: String,
    /// The columns in Spark's DDL, with NOT NULL, DEFAULT, GENERATED, IDENTITY and COMMENT
    #[arg(long, value_name = "DDL")]
    schema: String,
    /// Partition by these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    partition_by: Vec<String>,
    /// Cluster by up to four columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    cluster_by: Vec<String>,
    /// A table property, such as delta.appendOnly=true; may be repeated
    #[arg(long = "property", value_name = "K=V", value_parser = parse::KeyValue)]
    properties: Vec<(String, String)>,
    /// The table's comment
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Accept a table that is there already, as it is
    #[arg(long)]
    if_not_exists: bool,
    #[command(flatten)]
    commit: CommitArgs,
}

#[derive(Args)]
#[command(after_help = "Clauses:
  ADD COLUMNS (a TYPE [COMMENT 'text'] [FIRST | AFTER b], ...)
  DROP COLUMNS [IF EXISTS] (a, ...)
  RENAME COLUMN a TO b
  ALTER COLUMN a TYPE t | COMMENT 'text' | FIRST | AFTER b
  ALTER COLUMN a SET NOT NULL | DROP NOT NULL | SET DEFAULT sql | DROP DEFAULT
  ALTER COLUMN a SYNC IDENTITY
  ADD CONSTRAINT name CHECK (sql)
  DROP CONSTRAINT [IF EXISTS] name
  SET TBLPROPERTIES ('key' = 'value', ...)
  UNSET TBLPROPERTIES [IF EXISTS] ('key', ...)
  CLUSTER BY (a, ...) | NONE
  COMMENT 'text'
  DROP FEATURE name")]
pub struct Alter {
    /// The table's path or URL
    table: String,
    /// Clauses of Spark's ALTER TABLE, each in its own quotes; all go into one commit
    #[arg(value_name = "CLAUSE", required = true)]
    clauses: Vec<String>,
    #[command(flatten)]
    commit: CommitArgs,
}

#[derive(Args)]
pub struct Vacuum {
    /// The table's path or URL
    table: String,
    /// How long removed files stay, such as 30d [default: the table's retention, or 7d]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    retain: Option<Duration>,
    /// Accept a retention below the table's; running readers and writers may lose their files
    #[arg(long)]
    force: bool,
    /// List the files, and delete none
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub struct Restore {
    /// The table's path or URL
    table: String,
    /// The version to bring back
    #[arg(long, value_name = "N", group = "target")]
    version: Option<Version>,
    /// Bring back the version of this time, such as 2025-06-30T12:00:00Z
    #[arg(long, value_name = "TIME", group = "target", value_parser = deltaic::text::parse_timestamp)]
    timestamp: Option<i64>,
    /// Accept a version whose files are past the table's retention; no vacuum may run meanwhile
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    commit: CommitArgs,
}

impl Create {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let mut create =
            table.create(self.schema).partition_by(self.partition_by).cluster_by(self.cluster_by);
        for (key, value) in self.properties {
            create = create.property(key, value);
        }
        if let Some(comment) = self.comment {
            create = create.comment(comment);
        }
        let report = with_commit!(create.if_not_exists(self.if_not_exists), self.commit).await?;
        let summary = if report.created {
            format!("Created {table}")
        } else {
            format!("{table} exists already, at version {}", report.version)
        };
        session.report(&report, summary);
        Ok(())
    }
}

impl Alter {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        // A clause that was not quoted arrives word by word, and no clause is a single word.
        let is_split =
            self.clauses.first().is_some_and(|first| !first.contains(char::is_whitespace));
        let clauses = if is_split { vec![self.clauses.join(" ")] } else { self.clauses };
        let alter = with_commit!(table.alter(clauses), self.commit);
        let report = session.working("Altering", alter).await?;
        let summary = if report.committed {
            format!("Altered {table}: version {}", report.version)
        } else {
            format!("Nothing to change: {table} stays at version {}", report.version)
        };
        session.report(&report, summary);
        Ok(())
    }
}

impl Vacuum {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let mut vacuum = table.vacuum().force(self.force).dry_run(self.dry_run);
        if let Some(retention) = self.retain {
            vacuum = vacuum.retain(retention);
        }
        let report = session.working("Vacuuming", vacuum).await?;
        if report.dry_run && !session.json() {
            session.print(|out| {
                report.paths.iter().try_for_each(|path| writeln!(out, "{}", printable(path)))
            })?;
        }
        let verb = if report.dry_run { "Would delete" } else { "Deleted" };
        let files = count(report.files_deleted, "file");
        let size = bytes(report.bytes_deleted);
        session.report(&report, format!("{verb} {files} ({size}) from {table}"));
        Ok(())
    }
}

impl Restore {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let restore = match self.timestamp {
            Some(timestamp_ms) => table.restore_as_of(timestamp_ms),
            None => table.restore(self.version.unwrap_or_default()),
        };
        let restore = with_commit!(restore.force(self.force), self.commit);
        let report = session.working("Restoring", restore).await?;
        let restored = count(report.files_restored, "file");
        let removed = count(report.files_removed, "file");
        let summary = format!(
            "Restored version {} of {table} as version {}: {restored} back, {removed} removed",
            report.restored_version, report.version
        );
        session.report(&report, summary);
        Ok(())
    }
}
