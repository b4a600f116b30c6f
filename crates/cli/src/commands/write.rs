//! `write` and `ingest`.

use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use deltaic::{IngestReport, Result, WriteMode, WriteReport};

use super::changelog::ChangelogArgs;
use super::commit::{CommitArgs, NewTableArgs, with_commit, with_new_table};
use crate::input::InputArgs;
use crate::parse::{self, count};
use crate::session::Session;

#[derive(Subcommand)]
pub enum Command {
    /// Write files of records to a table in one commit, creating it if there is none
    #[command(after_help = "Examples:
  deltaic write sales orders.ndjson --partition-by country
  deltaic write s3://lake/sales day.csv --replace-where \"day = '2025-06-30'\"
  producer | deltaic write sales - --evolve --writer-id producer --epoch 42")]
    Write(Write),
    /// Land files or a pipe in a table, a commit a batch, resuming where the last run stopped
    #[command(
        after_help = "SIGINT and SIGTERM commit what has been read; a second one stops at once.

Examples:
  deltaic ingest logs app.ndjson --writer-id app --follow --interval 30s
  consumer | deltaic ingest events - --writer-id topic-0 --position-column offset"
    )]
    Ingest(Ingest),
}

#[derive(Args)]
pub struct Write {
    /// The table's path or URL
    table: String,
    /// What happens to the rows that the table has [default: append]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// Overwrite only the rows for which this is true; it must be true of every new row
    #[arg(long, value_name = "SQL", group = "overwrite")]
    replace_where: Option<String>,
    /// Overwrite only the partitions that the new rows fall into
    #[arg(long, group = "overwrite")]
    replace_partitions: bool,
    /// Overwrite the schema and the partitioning too
    #[arg(long, group = "overwrite")]
    replace_schema: bool,
    /// With --epoch, skip the write if this writer has reached that epoch
    #[arg(long, value_name = "ID", requires = "epoch")]
    writer_id: Option<String>,
    /// The writer's position, recorded in the same commit
    #[arg(long, value_name = "N", requires = "writer_id", allow_negative_numbers = true)]
    epoch: Option<i64>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// Keep them
    Append,
    /// Replace them, and keep the history
    Overwrite,
    /// Delete the table's data and history, and start again at version 0
    Reset,
    /// Fail if the table exists
    Create,
}

#[derive(Args)]
pub struct Ingest {
    /// The table's path or URL
    table: String,
    /// Record the position under this name, and resume from it
    #[arg(long, value_name = "ID")]
    writer_id: Option<String>,
    /// The most records in a commit [default: 50000]
    #[arg(long, value_name = "N")]
    rows_per_commit: Option<std::num::NonZeroUsize>,
    /// The longest that a record waits for its commit [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    interval: Option<Duration>,
    /// Wait for more records at the end of the last file
    #[arg(long)]
    follow: bool,
    /// Take the position from this increasing integer column, such as a Kafka offset
    #[arg(long, value_name = "COLUMN", requires = "writer_id")]
    position_column: Option<String>,
    /// Merge small files now and then
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    changelog: ChangelogArgs,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Args)]
struct Layout {
    #[command(flatten)]
    new_table: NewTableArgs,
    /// Add the columns that the table lacks
    #[arg(long)]
    evolve: bool,
    /// Close a file at about this size [default: 256MB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    target_size: Option<u64>,
    /// Close a file at this many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_rows_per_file: Option<u64>,
    /// Log no bounds or null counts for the files
    #[arg(long)]
    no_stats: bool,
    #[command(flatten)]
    commit: CommitArgs,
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

fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}

impl Command {
    pub fn misuse(&self) -> Option<&'static str> {
        let Self::Write(write) = self else { return None };
        let contradicts =
            write.overwrite().is_some() && write.mode.is_some_and(|mode| mode != Mode::Overwrite);
        contradicts.then_some(
            "--replace-where, --replace-partitions and --replace-schema need --mode overwrite",
        )
    }

    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Write(write) => write.run(session).await,
            Self::Ingest(ingest) => ingest.run(session).await,
        }
    }
}

impl Write {
    fn overwrite(&self) -> Option<WriteMode> {
        (self.replace_where.clone().map(WriteMode::ReplaceWhere))
            .or(self.replace_partitions.then_some(WriteMode::OverwritePartitions))
            .or(self.replace_schema.then_some(WriteMode::OverwriteSchema))
    }

    async fn run(self, session: &Session) -> Result<()> {
        let mode = self.overwrite().unwrap_or(match self.mode {
            None | Some(Mode::Append) => WriteMode::Append,
            Some(Mode::Overwrite) => WriteMode::Overwrite,
            Some(Mode::Reset) => WriteMode::Reset,
            Some(Mode::Create) => WriteMode::Create,
        });
        let table = session.table(&self.table).await?;
        let write = with_layout!(table.write(self.input.data(session)?).mode(mode), self.layout);
        let write =
            set(write, self.writer_id.zip(self.epoch), |write, (id, epoch)| write.epoch(id, epoch));
        let report = session.working("writing", write).await?;
        session.report(&report, write_summary(&report));
        Ok(())
    }
}

fn write_summary(report: &WriteReport) -> String {
    let version = report.version;
    if report.skipped {
        return format!(
            "skipped: this epoch is committed already; the table is at version {version}"
        );
    }
    let mut summary = match report.committed {
        true => format!(
            "version {version}: wrote {} in {} ({})",
            count(report.rows_written, "row"),
            count(report.files_added, "file"),
            parse::bytes(report.bytes_written)
        ),
        false => format!("no rows to write; the table is at version {version}"),
    };
    if report.files_removed > 0 {
        summary += &format!(", replacing {}", count(report.rows_deleted, "row"));
    }
    if !report.new_columns.is_empty() {
        summary += &format!("; added {}", report.new_columns.join(", "));
    }
    summary + &rejected(report.rows_rejected)
}

fn rejected(records: u64) -> String {
    if records == 0 { String::new() } else { format!("; rejected {}", count(records, "record")) }
}

impl Ingest {
    async fn run(self, session: &Session) -> Result<()> {
        let stop = crate::signals::stop_requested()?;
        let table = session.table(&self.table).await?;
        let ingest =
            table.ingest(self.input.data(session)?).follow(self.follow).compact(self.compact);
        let mut ingest = with_layout!(ingest.until(stop), self.layout);
        ingest = set(ingest, self.writer_id, |ingest, id| ingest.writer_id(id));
        ingest =
            set(ingest, self.rows_per_commit, |ingest, rows| ingest.rows_per_commit(rows.get()));
        ingest = set(ingest, self.changelog.changelog(), deltaic::Ingest::changelog);
        ingest = set(ingest, self.interval, deltaic::Ingest::interval);
        ingest = set(ingest, self.position_column, |ingest, column| ingest.position_column(column));
        let report = session.working("ingesting", ingest).await?;
        session.report(&report, ingest_summary(&report));
        Ok(())
    }
}

fn ingest_summary(report: &IngestReport) -> String {
    let mut summary = match report.version {
        Some(version) if report.commits > 0 => {
            format!(
                "version {version}: wrote {} in {}",
                count(report.rows_written, "row"),
                count(report.commits, "commit")
            )
        }
        Some(version) => format!("no new records; the table is at version {version}"),
        None => "no records, so there is no table yet".into(),
    };
    if report.rows_deleted > 0 {
        summary += &format!("; deleted {}", count(report.rows_deleted, "row"));
    }
    if report.changes_ignored > 0 {
        summary += &format!("; ignored {}", count(report.changes_ignored, "old change"));
    }
    if let Some(position) = report.resumed_after {
        summary += &format!("; resumed after position {position}");
    }
    if report.rows_skipped > 0 {
        summary += &format!(", passing over {}", count(report.rows_skipped, "record"));
    }
    summary + &rejected(report.rows_rejected)
}
