//! `ingest`.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use deltaic::{IngestCommit, IngestEvent, IngestReport, Result, StartAt};

use crate::flags::changelog::ChangelogArgs;
use crate::flags::input::InputArgs;
use crate::flags::kafka::KafkaArgs;
use crate::flags::set;
use crate::flags::writing::{WritingArgs, with_writing};
use crate::metrics::{self, Metrics};
use crate::parse;
use crate::session::Session;
use crate::words::{added, count, rejected};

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
    /// Wait for more records and new files
    #[arg(long)]
    follow: bool,
    /// Take the position from this increasing integer column, such as a Kafka offset
    #[arg(long, value_name = "COLUMN", requires = "writer_id")]
    position_column: Option<String>,
    /// Where a new writer begins in Kafka or a table: earliest, latest, an offset or version, or a time
    #[arg(long, value_name = "WHERE", value_parser = start_at)]
    start: Option<StartAt>,
    /// Serve /metrics for Prometheus and /health on this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    /// Merge small files now and then
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    changelog: ChangelogArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(flatten)]
    writing: WritingArgs,
    #[command(flatten)]
    input: InputArgs,
}

fn start_at(text: &str) -> Result<StartAt> {
    Ok(match text.to_ascii_lowercase().as_str() {
        "earliest" => StartAt::Earliest,
        "latest" => StartAt::Latest,
        _ => match text.parse::<u64>() {
            Ok(position) => StartAt::Position(position.try_into().unwrap_or(i64::MAX)),
            Err(_) => StartAt::Time(deltaic::text::parse_timestamp(text)?),
        },
    })
}

impl Ingest {
    pub async fn run(self, session: &Session) -> Result<()> {
        let stop = crate::signals::stop_requested()?;
        let table = session.table(&self.table).await?;
        let ingest = match self.input.kafka_address()? {
            Some(address) => {
                self.kafka.ingest(&table, address)?.options(self.input.options(session))
            }
            None => {
                self.kafka.check_unused()?;
                table.ingest(self.input.data(session)?)
            }
        };
        let metrics = Arc::new(Metrics::default());
        if let Some(address) = &self.metrics {
            metrics::serve(address, metrics.clone()).await?;
        }
        let prints_commits = session.json();
        let ingest = ingest.follow(self.follow).compact(self.compact).on_event(move |event| {
            metrics.note(event);
            if prints_commits && let IngestEvent::Committed(commit) = event {
                print_commit(commit);
            }
        });
        let mut ingest = with_writing!(ingest.until(stop), self.writing);
        ingest = set(ingest, self.writer_id, deltaic::Ingest::writer_id);
        ingest =
            set(ingest, self.rows_per_commit, |ingest, rows| ingest.rows_per_commit(rows.get()));
        ingest = set(ingest, self.changelog.changelog(), deltaic::Ingest::changelog);
        ingest = set(ingest, self.start, deltaic::Ingest::start);
        ingest = set(ingest, self.interval, deltaic::Ingest::interval);
        ingest = set(ingest, self.position_column, deltaic::Ingest::position_column);
        let report = session.working("ingesting", ingest).await?;
        session.report(&report, summary(&report));
        Ok(())
    }
}

fn summary(report: &IngestReport) -> String {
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
    summary += &added(&report.new_columns);
    if let Some(position) = report.resumed_after {
        summary += &format!("; resumed after position {position}");
    }
    if report.rows_skipped > 0 {
        summary += &format!(", passing over {}", count(report.rows_skipped, "record"));
    }
    summary + &rejected(report.rows_rejected)
}

/// A failure to print is ignored, as the commit has landed all the same.
fn print_commit(commit: &IngestCommit) {
    let mut line = serde_json::json!(commit);
    line["event"] = "commit".into();
    _ = writeln!(std::io::stdout(), "{line}");
}
