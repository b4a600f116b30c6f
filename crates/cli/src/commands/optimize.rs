//! `optimize`.

use clap::Subcommand;
use deltaic::{Optimize, OptimizeReport, Result};
use serde_json::json;

use super::commit::{CommitArgs, with_commit};
use crate::Session;
use crate::parse::{self, bytes, count};

#[derive(Subcommand)]
pub enum Command {
    /// Join small files, purge deleted rows, and Z-order or cluster
    ///
    /// No row changes, and appends may go on meanwhile. A clustered table is clustered by its own
    /// columns. The old files stay until `vacuum` deletes them.
    Optimize {
        /// The table's path or URL
        table: String,
        /// Order rows so that a filter on any of these columns skips most files
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        zorder_by: Vec<String>,
        /// Only these partitions, such as "day >= '2026-01-01'"
        #[arg(long = "where", value_name = "SQL")]
        partitions: Option<String>,
        /// The size that files should have [default: delta.targetFileSize, or 256MB]
        #[arg(long, value_name = "SIZE", value_parser = parse::size)]
        target_size: Option<u64>,
        /// Say what would be rewritten, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        commit: CommitArgs,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Self::Optimize { table, zorder_by, partitions, target_size, dry_run, commit } = self;
        let mut optimize = session.table(&table).await?.optimize().z_order_by(zorder_by);
        if let Some(sql) = partitions {
            optimize = optimize.partitions(sql);
        }
        if let Some(size) = target_size {
            optimize = optimize.target_size(size);
        }
        if dry_run {
            return show_plan(optimize, session).await;
        }
        let report = session.working("Optimizing", with_commit!(optimize, commit)).await?;
        session.report(&report, summary(&report));
        Ok(())
    }
}

async fn show_plan(optimize: Optimize, session: &Session) -> Result<()> {
    let plan = session.working("Planning", optimize.plan()).await?;
    let report =
        json!({"version": plan.version(), "files": plan.num_files(), "bytes": plan.size()});
    session.report(
        &report,
        format!("Would rewrite {} ({})", count(plan.num_files(), "file"), bytes(plan.size())),
    );
    Ok(())
}

fn summary(report: &OptimizeReport) -> String {
    if !report.committed {
        return format!("Nothing to optimize in version {}", report.version);
    }
    let purged = match report.deleted_rows_purged {
        0 => String::new(),
        rows => format!(", purging {}", count(rows, "deleted row")),
    };
    format!(
        "Rewrote {} ({}) as {} ({}){purged}: version {}",
        count(report.files_removed, "file"),
        bytes(report.bytes_removed),
        count(report.files_added, "file"),
        bytes(report.bytes_added),
        report.version
    )
}
