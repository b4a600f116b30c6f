//! `write` and `ingest`.

use clap::{Args, Subcommand, ValueEnum};
use deltaic::{Result, WriteMode, WriteReport};

use super::commit::{with_commit, with_new_table};
use super::ingest::Ingest;
use super::layout::{Layout, set, with_layout};
use crate::input::InputArgs;
use crate::parse::{self, count, rejected};
use crate::session::Session;

#[derive(Subcommand)]
pub enum Command {
    /// Write files of records to a table in one commit, creating it if there is none
    #[command(after_help = "Examples:
  deltaic write sales orders.ndjson --partition-by country
  deltaic write s3://lake/sales day.csv --replace-where \"day = '2025-06-30'\"
  producer | deltaic write sales - --evolve --writer-id producer --epoch 42")]
    Write(Box<Write>),
    /// Land files, a pipe, Kafka or another table in a table, a commit a batch, resuming where the last run stopped
    #[command(
        after_help = "SIGINT and SIGTERM commit what has been read; a second one stops at once.

Examples:
  deltaic ingest logs app.ndjson --writer-id app --follow --interval 30s
  deltaic ingest events s3://landing/events --writer-id landing --follow
  deltaic ingest orders kafka://broker:9092/shop.orders --writer-id shop --key id --follow"
    )]
    Ingest(Box<Ingest>),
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
