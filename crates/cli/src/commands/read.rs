//! `read` and `changes`: a table's rows, on standard output or in a file.

use std::io::Write;
use std::ops::Bound;
use std::pin::pin;
use std::time::Duration;

use clap::{Args, ValueEnum};
use deltaic::{Error, ErrorKind, Result, Scan, ScanReport, Table, Version};

use super::share;
use crate::flags::set;
use crate::output::{self, Format, OutputArgs};
use crate::parse;
use crate::session::Session;
use crate::words::{bytes, count};

const FOLLOW_PAUSE: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Read {
    /// The table
    table: String,
    /// Read this version instead of the newest
    #[arg(long, value_name = "N", conflicts_with = "timestamp")]
    version: Option<Version>,
    /// Read the table as it was at this time, such as 2025-06-30T12:00:00Z
    #[arg(long, value_name = "T", value_parser = deltaic::text::parse_timestamp)]
    timestamp: Option<i64>,
    #[command(flatten)]
    rows: RowArgs,
}

#[derive(Args)]
pub struct Changes {
    /// The table
    table: String,
    /// The first version
    #[arg(long, value_name = "N", required_unless_present = "since")]
    from: Option<Version>,
    /// Begin with the first version at or after this time
    #[arg(long, value_name = "T", value_parser = deltaic::text::parse_timestamp, conflicts_with = "from")]
    since: Option<i64>,
    /// The last version [default: the newest]
    #[arg(long, value_name = "N")]
    to: Option<Version>,
    /// Go on to print the changes of each new version, as NDJSON or CSV
    #[arg(long, conflicts_with_all = ["to", "limit", "stats", "output"])]
    follow: bool,
    #[command(flatten)]
    rows: RowArgs,
}

#[derive(Args)]
struct RowArgs {
    /// Only these columns or paths, such as id,address.city,payload:kind; put a name that holds a comma in `backticks`
    #[arg(long, value_name = "A,B")]
    columns: Option<String>,
    /// Only rows of which this Spark SQL condition is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    condition: Option<String>,
    /// At most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    #[command(flatten)]
    output: OutputArgs,
    /// The form of variants in Arrow and Parquet; the other formats always have JSON
    #[arg(long, value_name = "FORM", default_value = "binary")]
    variant: VariantForm,
    /// Say on standard error what was read and what was skipped
    #[arg(long)]
    stats: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum VariantForm {
    Binary,
    Json,
}

impl Read {
    pub async fn run(self, session: &Session) -> Result<()> {
        if let Some(shared) = share::table_at(&self.table, self.version, self.timestamp, session)? {
            return self.rows.print(shared.scan(), session).await;
        }
        let table = session.table(&self.table).await?;
        let scan = match (self.version, self.timestamp) {
            (Some(version), _) => table.snapshot_at(version).await?.scan(),
            (None, Some(timestamp_ms)) => table.snapshot_as_of(timestamp_ms).await?.scan(),
            (None, None) => table.scan(),
        };
        self.rows.print(scan, session).await
    }
}

impl Changes {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Self { table, from, since, to, follow, rows } = self;
        let last = to.map_or(Bound::Unbounded, Bound::Included);
        if let Some(shared) = share::table_at(&table, None, None, session)? {
            if follow {
                let message = "a shared table cannot be followed; leave out --follow";
                return Err(Error::new(ErrorKind::Unsupported, message).context(&table));
            }
            let first = match since {
                Some(time_ms) => shared.version_since(time_ms).await?,
                None => from.unwrap_or_default(),
            };
            return rows.print(shared.changes((Bound::Included(first), last)), session).await;
        }
        let table = session.table(&table).await?;
        if follow && let Some(time_ms) = since {
            wait_until(time_ms, &table).await?;
        }
        let first = match since {
            Some(time_ms) => table.first_version_since(time_ms).await?,
            None => from.unwrap_or_default(),
        };
        if follow {
            return rows.follow(&table, first, session).await;
        }
        if since.is_some() && first > table.version().await? {
            return Ok(());
        }
        rows.print(table.changes((Bound::Included(first), last)), session).await
    }
}

/// Which version is the first at a time is known only once that time has come.
async fn wait_until(time_ms: i64, table: &Table) -> Result<()> {
    let Ok(wait_ms) = u64::try_from(time_ms.saturating_sub(table.context().now_ms())) else {
        return Ok(());
    };
    // A mistyped table is to show now.
    table.version().await?;
    tracing::warn!("--since is in the future, so nothing is printed for {} s", wait_ms / 1000);
    tokio::time::sleep(Duration::from_millis(wait_ms)).await;
    Ok(())
}

impl RowArgs {
    fn shaped(&self, scan: Scan, format: Format) -> Scan {
        // Printing needs no NOT NULL, and some writers leave files that break theirs.
        let as_json = format.is_text() || self.variant == VariantForm::Json;
        let mut scan = scan.all_nullable(true).variants_as_json(as_json);
        scan = set(scan, self.columns.as_deref().map(parse::column_names), Scan::columns);
        scan = set(scan, self.condition.as_ref(), Scan::filter);
        set(scan, self.limit, Scan::limit)
    }

    /// Prints the changes from version `first` on, until a signal comes or nobody reads them.
    async fn follow(self, table: &Table, mut first: Version, session: &Session) -> Result<()> {
        let format = self.output.format.unwrap_or(Format::Ndjson);
        if !matches!(format, Format::Ndjson | Format::Csv) {
            let message = "--follow prints lines as they come, so it needs --format ndjson or csv";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let mut stop = pin!(crate::signals::stop_requested()?);
        let mut last_schema = None;
        loop {
            let newest = table.version().await?;
            if newest >= first {
                let mut batches = self.shaped(table.changes(first..=newest), format).await?;
                // CSV gets another header when the columns change.
                let with_header = last_schema != Some(batches.schema());
                last_schema = Some(batches.schema());
                if !output::print_more(&mut batches, format, with_header, session).await? {
                    return Ok(());
                }
                first = newest + 1;
            }
            if tokio::time::timeout(FOLLOW_PAUSE, &mut stop).await.is_ok() {
                return Ok(());
            }
        }
    }

    async fn print(self, scan: Scan, session: &Session) -> Result<()> {
        let scan = self.shaped(scan, self.output.format(session)?);
        let read = async {
            let mut batches = scan.await?;
            self.output.write(&mut batches, session).await.map(|()| batches.report())
        };
        let report = session.working("reading", read).await?;
        if self.stats {
            let line = match serde_json::to_string(&report) {
                Ok(json) if session.json() => json,
                _ => summary(&report),
            };
            let _ = writeln!(std::io::stderr(), "{line}");
        }
        Ok(())
    }
}

fn summary(report: &ScanReport) -> String {
    format!(
        "version {}: {} from {} ({}); skipped {}, {} and {} in pages",
        report.version,
        count(report.rows, "row"),
        count(report.files_read, "file"),
        bytes(report.bytes_read),
        count(report.files_skipped, "file"),
        count(report.row_groups_skipped, "row group"),
        count(report.rows_skipped_by_pages, "row"),
    )
}
