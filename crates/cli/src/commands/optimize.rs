//! `optimize`.

use clap::Args;
use deltaic::{OptimizeReport, Result};
use serde_json::json;

use crate::flags::commit::{CommitArgs, with_commit};
use crate::flags::set;
use crate::parse;
use crate::session::Session;
use crate::words::{bytes, count};

#[derive(Args)]
pub struct Optimize {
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
}

impl Optimize {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut optimize = session.table(&self.table).await?.optimize().z_order_by(self.zorder_by);
        optimize = set(optimize, self.partitions, deltaic::Optimize::partitions);
        optimize = set(optimize, self.target_size, deltaic::Optimize::target_size);
        if self.dry_run {
            return show_plan(optimize, session).await;
        }
        let report = session.working("Optimizing", with_commit!(optimize, self.commit)).await?;
        session.report(&report, summary(&report));
        Ok(())
    }
}

async fn show_plan(optimize: deltaic::Optimize, session: &Session) -> Result<()> {
    let plan = session.working("Planning", optimize.plan()).await?;
    let report =
        json!({"version": plan.version(), "files": plan.num_files(), "bytes": plan.size()});
    let summary =
        format!("Would rewrite {} ({})", count(plan.num_files(), "file"), bytes(plan.size()));
    session.report(&report, summary);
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
