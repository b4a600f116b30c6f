//! `write`.

use clap::{Args, ValueEnum};
use deltaic::{Result, WriteMode, WriteReport};

use crate::flags::input::InputArgs;
use crate::flags::writing::{WritingArgs, with_writing};
use crate::session::Session;
use crate::words::{added, bytes, count, rejected};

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
    writing: WritingArgs,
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

impl Write {
    /// The kind of overwrite that a `--replace-` flag asks for.
    fn overwrite(&self) -> Option<WriteMode> {
        match &self.replace_where {
            Some(predicate) => Some(WriteMode::ReplaceWhere(predicate.clone())),
            None if self.replace_partitions => Some(WriteMode::OverwritePartitions),
            None if self.replace_schema => Some(WriteMode::OverwriteSchema),
            None => None,
        }
    }

    pub fn contradicts_its_mode(&self) -> bool {
        self.overwrite().is_some() && self.mode.is_some_and(|mode| mode != Mode::Overwrite)
    }

    pub async fn run(self, session: &Session) -> Result<()> {
        let mode = self.overwrite().unwrap_or(match self.mode {
            None | Some(Mode::Append) => WriteMode::Append,
            Some(Mode::Overwrite) => WriteMode::Overwrite,
            Some(Mode::Reset) => WriteMode::Reset,
            Some(Mode::Create) => WriteMode::Create,
        });
        let table = session.table(&self.table).await?;
        let mut write =
            with_writing!(table.write(self.input.data(session)?).mode(mode), self.writing);
        if let (Some(writer_id), Some(epoch)) = (self.writer_id, self.epoch) {
            write = write.epoch(writer_id, epoch);
        }
        let report = session.working("writing", write).await?;
        session.report(&report, summary(&report));
        Ok(())
    }
}

fn summary(report: &WriteReport) -> String {
    let version = report.version;
    if report.skipped {
        return format!(
            "skipped: this epoch is committed already; the table is at version {version}"
        );
    }
    let mut summary = if report.committed {
        format!(
            "version {version}: wrote {} in {} ({})",
            count(report.rows_written, "row"),
            count(report.files_added, "file"),
            bytes(report.bytes_written)
        )
    } else {
        format!("no rows to write; the table is at version {version}")
    };
    if report.files_removed > 0 {
        summary += &format!(", replacing {}", count(report.rows_deleted, "row"));
    }
    summary += &added(&report.new_columns);
    summary + &rejected(report.rows_rejected)
}
