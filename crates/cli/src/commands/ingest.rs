//! `ingest`.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use deltaic::{IngestCommit, IngestEvent, IngestReport, Result, StartAt};

use super::changelog::ChangelogArgs;
use super::commit::{with_commit, with_new_table};
use super::kafka::KafkaArgs;
use super::layout::{Layout, set, with_layout};
use crate::input::InputArgs;
use crate::metrics::{self, Metrics};
use crate::parse::{self, count, rejected};
use crate::session::Session;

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
    layout: Layout,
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
            if let (true, IngestEvent::Committed(commit)) = (prints_commits, event) {
                print_commit(commit);
            }
        });
        let mut ingest = with_layout!(ingest.until(stop), self.layout);
        ingest = set(ingest, self.writer_id, |ingest, id| ingest.writer_id(id));
        ingest =
            set(ingest, self.rows_per_commit, |ingest, rows| ingest.rows_per_commit(rows.get()));
        ingest = set(ingest, self.changelog.changelog(), deltaic::Ingest::changelog);
        ingest = set(ingest, self.start, deltaic::Ingest::start);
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

/// The commit stands whether or not anybody reads of it.
fn print_commit(commit: &IngestCommit) {
    let mut line = serde_json::json!(commit);
    line["event"] = "commit".into();
    _ = writeln!(std::io::stdout(), "{line}");
}
