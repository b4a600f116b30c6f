//! `describe`, `files`, `history`, `checkpoint` and `verify`.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use clap::Args;
use deltaic::{DataFile, Error, ErrorKind, Result, Snapshot, Version};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::output::overview::{write_commit, write_description};
use crate::output::printable;
use crate::session::{Session, write_json};
use crate::words::{bytes, count};

/// How many lines are printed with one write.
const LINES_PER_WRITE: usize = 4096;

#[derive(Args)]
pub struct Describe {
    #[command(flatten)]
    table: TableVersion,
}

#[derive(Args)]
pub struct Files {
    #[command(flatten)]
    table: TableVersion,
    /// Only the files that may hold a row matching this SQL predicate
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    predicate: Option<String>,
}

#[derive(Args)]
pub struct History {
    /// The table's path or URL
    table: String,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Args)]
pub struct Checkpoint {
    /// The table's path or URL
    table: String,
    /// Do not delete expired log files
    #[arg(long)]
    keep_log: bool,
    /// Write a log compaction file of these versions instead, such as 101..150
    #[arg(long, value_name = "FIRST..LAST", value_parser = versions, conflicts_with = "keep_log")]
    compact: Option<RangeInclusive<Version>>,
}

#[derive(Args)]
pub struct Verify {
    /// The table's path or URL
    table: String,
    /// Also read every row, to check statistics and deletion vectors
    #[arg(long)]
    data: bool,
}

/// One version of a table.
#[derive(Args)]
struct TableVersion {
    /// The table's path or URL
    table: String,
    /// This version rather than the newest
    #[arg(long, value_name = "N")]
    version: Option<Version>,
    /// The version that was current at this time, such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "T", conflicts_with = "version", value_parser = deltaic::text::parse_timestamp)]
    timestamp: Option<i64>,
}

impl TableVersion {
    fn shared(&self, session: &Session) -> Result<Option<deltaic::sharing::SharedTable>> {
        super::share::table_at(&self.table, self.version, self.timestamp, session)
    }

    async fn snapshot(&self, session: &Session) -> Result<Snapshot> {
        let table = session.table(&self.table).await?;
        match (self.version, self.timestamp) {
            (Some(version), _) => table.snapshot_at(version).await,
            (None, Some(timestamp_ms)) => table.snapshot_as_of(timestamp_ms).await,
            (None, None) => table.snapshot().await,
        }
    }
}

impl Describe {
    pub async fn run(self, session: &Session) -> Result<()> {
        let description = match self.table.shared(session)? {
            Some(shared) => shared.describe().await?,
            None => {
                let describe = async { self.table.snapshot(session).await?.describe().await };
                session.working("Reading the log", describe).await?
            }
        };
        print(session, &description, |out| write_description(out, &description))
    }
}

impl Files {
    pub async fn run(self, session: &Session) -> Result<()> {
        if let Some(shared) = self.table.shared(session)? {
            let files = shared.files(self.predicate.as_deref()).await?;
            return print_files(session, futures::stream::iter(files).map(Ok)).await;
        }
        let snapshot = session.working("Reading the log", self.table.snapshot(session)).await?;
        match self.predicate {
            Some(predicate) => print_files(session, snapshot.files_where(&predicate)?).await,
            None => print_files(session, snapshot.files()).await,
        }
    }
}

impl History {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let history = table.recent_history(self.limit.unwrap_or(usize::MAX));
        let commits: Vec<_> = session.working("Reading the log", history.try_collect()).await?;
        print(session, &commits, |out| {
            commits.iter().try_for_each(|commit| write_commit(out, commit))
        })
    }
}

fn versions(text: &str) -> Result<RangeInclusive<Version>, &'static str> {
    let ends = text.split_once("..");
    let range = ends.and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    range.ok_or("expected two versions, such as 101..150")
}

impl Checkpoint {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        if let Some(versions) = self.compact {
            let (first, last) = (*versions.start(), *versions.end());
            let size = session.working("Compacting the log", table.compact_log(versions)).await?;
            let report = serde_json::json!({ "first": first, "last": last, "size_bytes": size });
            let summary = format!("Compacted versions {first} to {last} into {}", bytes(size));
            session.report(&report, summary);
            return Ok(());
        }
        let checkpoint = table.checkpoint().keep_log(self.keep_log);
        let report = session.working("Writing the checkpoint", checkpoint).await?;
        let version = report.version;
        let files = count(report.num_files, "file");
        let mut summary = if report.written {
            format!(
                "Checkpointed version {version}: {files} listed in {}",
                bytes(report.size_bytes)
            )
        } else {
            format!("Version {version} has a checkpoint already, of {files}")
        };
        if report.cleanup.num_files > 0 {
            summary +=
                &format!("; deleted {}", count(report.cleanup.num_files, "expired log file"));
        }
        session.report(&report, summary);
        Ok(())
    }
}

impl Verify {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let report = session.working("Verifying", table.verify().data(self.data)).await?;
        print(session, &report, |out| {
            for finding in &report.findings {
                writeln!(out, "{}", printable(&finding.to_string()))?;
            }
            let mut checked = vec![
                count(report.commits, "commit"),
                count(report.checkpoints, "checkpoint"),
                count(report.checksums, "checksum"),
                count(report.files, "file"),
            ];
            if self.data {
                checked.push(count(report.rows, "row"));
            }
            let verdict = if report.is_sound() { "is sound" } else { "has findings" };
            writeln!(out, "Version {} {verdict}: checked {}", report.version, checked.join(", "))
        })?;
        if report.is_sound() {
            return Ok(());
        }
        let findings = count(report.num_findings, "finding");
        Err(Error::new(ErrorKind::Corrupt, format!("{table} breaks the protocol: {findings}")))
    }
}

/// Prints `report` as JSON or as `text`. The output is the command's whole work, so it can fail.
fn print(
    session: &Session,
    report: &impl serde::Serialize,
    text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    session.print(|out| if session.json() { write_json(out, report) } else { text(out) }).map(drop)
}

/// One line a file: its path, or under `--json` all that is known of it.
async fn print_files(
    session: &Session,
    files: impl Stream<Item = Result<DataFile>> + Unpin,
) -> Result<()> {
    let mut chunks = files.try_ready_chunks(LINES_PER_WRITE);
    while let Some(files) = chunks.try_next().await.map_err(|failed| failed.1)? {
        let write = |out: &mut dyn Write, file: &DataFile| {
            if session.json() {
                write_json(out, file)
            } else {
                writeln!(out, "{}", printable(&file.path()))
            }
        };
        if !session.print(|out| files.iter().try_for_each(|file| write(out, file)))? {
            break;
        }
    }
    Ok(())
}
