//! `describe`, `files`, `history`, `checkpoint` and `verify`.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use clap::{Args, Subcommand};
use deltaic::{
    ColumnDescription, CommitInfo, DataFile, Description, Error, ErrorKind, Result, Snapshot,
    Version,
};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::Session;
use crate::output::printable;
use crate::parse::{bytes, count};

/// How many lines are printed with one write.
const LINES_PER_WRITE: usize = 4096;

#[derive(Subcommand)]
pub enum Command {
    /// Show a table's schema, features and size, and what maintenance would help
    Describe {
        #[command(flatten)]
        target: Target,
    },
    /// List a table's data files, one a line
    Files {
        #[command(flatten)]
        target: Target,
        /// Only the files that may hold a row matching this SQL predicate
        #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
        predicate: Option<String>,
    },
    /// List a table's commits, newest first
    History {
        /// The table's path or URL
        table: String,
        /// Only the newest N
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Checkpoint the newest version, and delete log files that have expired
    Checkpoint {
        /// The table's path or URL
        table: String,
        /// Do not delete expired log files
        #[arg(long)]
        keep_log: bool,
        /// Write a log compaction file of these versions instead, such as 101..150
        #[arg(long, value_name = "FIRST..LAST", value_parser = versions, conflicts_with = "keep_log")]
        compact: Option<RangeInclusive<Version>>,
    },
    /// Check a table against the Delta protocol; exits with 1 if anything is found
    Verify {
        /// The table's path or URL
        table: String,
        /// Also read every row, to check statistics and deletion vectors
        #[arg(long)]
        data: bool,
    },
}

/// One version of a table.
#[derive(Args)]
pub struct Target {
    /// The table's path or URL
    table: String,
    /// This version rather than the newest
    #[arg(long, value_name = "N")]
    version: Option<Version>,
    /// The version that was current at this time, such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "T", conflicts_with = "version", value_parser = deltaic::text::parse_timestamp)]
    timestamp: Option<i64>,
}

impl Target {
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

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Describe { target } => {
                if let Some(shared) = target.shared(session)? {
                    return print_description(session, &shared.describe().await?);
                }
                let describe = async { target.snapshot(session).await?.describe().await };
                print_description(session, &session.working("Reading the log", describe).await?)
            }
            Self::Files { target, predicate } => {
                if let Some(shared) = target.shared(session)? {
                    let files = shared.files(predicate.as_deref()).await?;
                    return print_files(session, futures::stream::iter(files).map(Ok)).await;
                }
                let snapshot = session.working("Reading the log", target.snapshot(session)).await?;
                match predicate {
                    Some(predicate) => {
                        print_files(session, snapshot.files_where(&predicate)?).await
                    }
                    None => print_files(session, snapshot.files()).await,
                }
            }
            Self::History { table, limit } => {
                let history =
                    session.table(&table).await?.recent_history(limit.unwrap_or(usize::MAX));
                let commits: Vec<_> =
                    session.working("Reading the log", history.try_collect()).await?;
                print(session, &commits, |out| {
                    commits.iter().try_for_each(|c| write_commit(out, c))
                })
            }
            Self::Checkpoint { table, compact: Some(versions), .. } => {
                let (table, (first, last)) =
                    (session.table(&table).await?, versions.clone().into_inner());
                let size =
                    session.working("Compacting the log", table.compact_log(versions)).await?;
                let report =
                    serde_json::json!({ "first": first, "last": last, "size_bytes": size });
                session.report(
                    &report,
                    format!("Compacted versions {first} to {last} into {}", bytes(size)),
                );
                Ok(())
            }
            Self::Checkpoint { table, keep_log, compact: None } => {
                checkpoint(session, &table, keep_log).await
            }
            Self::Verify { table, data } => verify(session, &table, data).await,
        }
    }
}

fn versions(text: &str) -> Result<RangeInclusive<Version>, &'static str> {
    let range = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..=b.parse().ok()?));
    range.ok_or("expected two versions, such as 101..150")
}

async fn checkpoint(session: &Session, table: &str, keep_log: bool) -> Result<()> {
    let checkpoint = session.table(table).await?.checkpoint().keep_log(keep_log);
    let report = session.working("Writing the checkpoint", checkpoint).await?;
    let (version, files) = (report.version, count(report.num_files, "file"));
    let mut summary = match report.written {
        true => format!(
            "Checkpointed version {version}: {files} listed in {}",
            bytes(report.size_bytes)
        ),
        false => format!("Version {version} has a checkpoint already, of {files}"),
    };
    if report.cleanup.num_files > 0 {
        summary += &format!("; deleted {}", count(report.cleanup.num_files, "expired log file"));
    }
    session.report(&report, summary);
    Ok(())
}

async fn verify(session: &Session, table: &str, data: bool) -> Result<()> {
    let table = session.table(table).await?;
    let report = session.working("Verifying", table.verify().data(data)).await?;
    print(session, &report, |out| {
        report
            .findings
            .iter()
            .try_for_each(|finding| writeln!(out, "{}", printable(&finding.to_string())))?;
        let mut checked = vec![
            count(report.commits, "commit"),
            count(report.checkpoints, "checkpoint"),
            count(report.checksums, "checksum"),
            count(report.files, "file"),
        ];
        checked.extend(data.then(|| count(report.rows, "row")));
        let verdict = if report.is_sound() { "is sound" } else { "has findings" };
        writeln!(out, "Version {} {verdict}: checked {}", report.version, checked.join(", "))
    })?;
    if report.is_sound() {
        return Ok(());
    }
    let findings = count(report.num_findings, "finding");
    Err(Error::new(ErrorKind::Corrupt, format!("{table} breaks the protocol: {findings}")))
}

/// Prints `report` as JSON or as `text`. The output is the command's whole work, so it can fail.
fn print(
    session: &Session,
    report: &impl serde::Serialize,
    text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    session.print(|out| if session.json() { write_json(out, report) } else { text(out) }).map(drop)
}

fn write_json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// One line a file: its path, or under `--json` all that is known of it.
pub async fn print_files(
    session: &Session,
    files: impl Stream<Item = Result<DataFile>> + Unpin,
) -> Result<()> {
    let mut chunks = files.try_ready_chunks(LINES_PER_WRITE);
    while let Some(files) = chunks.try_next().await.map_err(|failed| failed.1)? {
        let write = |out: &mut dyn Write, file: &DataFile| match session.json() {
            true => write_json(out, file),
            false => writeln!(out, "{}", printable(&file.path())),
        };
        if !session.print(|out| files.iter().try_for_each(|file| write(out, file)))? {
            break;
        }
    }
    Ok(())
}

fn write_commit(out: &mut dyn Write, commit: &CommitInfo) -> io::Result<()> {
    let mut details = commit.parameters();
    details.extend(commit.metrics());
    details.retain(|(_, value)| !matches!(value.as_str(), "" | "0" | "[]" | "{}" | "null"));
    let details: Vec<_> = details.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let (version, time) = (commit.version(), utc(commit.timestamp_ms()));
    let line = format!(
        "{version:>6}  {time}  {:<10} {}",
        commit.operation().unwrap_or("-"),
        details.join(" ")
    );
    writeln!(out, "{}", printable(line.trim_end()))
}

pub fn print_description(session: &Session, table: &Description) -> Result<()> {
    print(session, table, |out| {
        for (label, text) in summary(table).iter().filter(|(_, text)| !text.is_empty()) {
            writeln!(out, "{label:<15} {}", printable(text))?;
        }
        let columns =
            table.columns.iter().map(|column| (column.name.as_str(), declaration(column)));
        write_section(out, "Columns", columns.collect())?;
        write_section(
            out,
            "Properties",
            table.properties.iter().map(|(k, v)| (&**k, v.clone())).collect(),
        )?;
        let writers =
            table.writers.iter().map(|(id, epoch)| (id.as_str(), format!("epoch {epoch}")));
        write_section(out, "Writers", writers.collect())?;
        write_section(
            out,
            "Advice",
            table.advice.iter().map(|advice| ("-", advice.clone())).collect(),
        )
    })
}

/// Labels and their texts; an empty text is left out.
fn summary(table: &Description) -> Vec<(&'static str, String)> {
    let only_if = |wanted: bool, text: String| if wanted { text } else { String::new() };
    let committed =
        table.timestamp_ms.map(|ms| format!(", committed {}", utc(ms))).unwrap_or_default();
    let rows = table
        .num_rows
        .map_or("unknown: some files have no statistics".into(), |rows| count(rows, "row"));
    let deleted =
        format!(", and {} hidden by deletion vectors", count(table.num_deleted_rows, "row"));
    let files = format!("{} in {}", bytes(table.size_bytes), count(table.num_files, "file"));
    let sizes = format!(
        "median {}, {}",
        bytes(table.median_file_bytes),
        count(table.num_small_files, "small file")
    );
    let partitions = format!(
        "{} ({})",
        table.partition_columns.join(", "),
        count(table.num_partitions, "partition")
    );
    let removed =
        format!("{} in {}", bytes(table.removed_bytes), count(table.num_removed_files, "file"));
    vec![
        ("Name", table.name.clone().unwrap_or_default()),
        ("Comment", table.comment.clone().unwrap_or_default()),
        ("Id", table.id.clone()),
        ("Version", format!("{}{committed}", table.version)),
        (
            "Protocol",
            format!("reader {}, writer {}", table.min_reader_version, table.min_writer_version),
        ),
        ("Features", table.features.join(", ")),
        ("Rows", rows + &only_if(table.num_deleted_rows > 0, deleted)),
        ("Size", files),
        ("File sizes", only_if(table.num_files > 0, sizes)),
        ("Removed", only_if(table.num_removed_files > 0, removed)),
        ("Partitioned by", only_if(!table.partition_columns.is_empty(), partitions)),
        ("Clustered by", table.clustering_columns.join(", ")),
    ]
}

fn declaration(column: &ColumnDescription) -> String {
    let mut words = vec![column.data_type.clone()];
    words.extend((!column.nullable).then(|| "NOT NULL".into()));
    words.extend(column.generated.as_ref().map(|sql| format!("GENERATED ALWAYS AS ({sql})")));
    words.extend(column.identity.then(|| "IDENTITY".into()));
    words.extend(column.default.as_ref().map(|sql| format!("DEFAULT {sql}")));
    words.extend(column.comment.as_ref().map(|comment| format!("-- {comment}")));
    words.join(" ")
}

fn write_section(out: &mut dyn Write, title: &str, rows: Vec<(&str, String)>) -> io::Result<()> {
    let Some(width) = rows.iter().map(|(name, _)| name.chars().count()).max() else {
        return Ok(());
    };
    writeln!(out, "\n{title}")?;
    let width = width.min(60);
    rows.iter().try_for_each(|(name, text)| {
        writeln!(out, "  {:<width$}  {}", printable(name), printable(text))
    })
}

fn utc(ms: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(ms);
    time.map_or_else(
        || format!("{ms} ms"),
        |time| time.format("%Y-%m-%dT%H:%M:%S%.3fZ").to_string(),
    )
}
