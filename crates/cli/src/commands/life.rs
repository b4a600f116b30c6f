//! `convert`, `clone`, `purge` and `repair`.

use clap::Args;
use deltaic::{Result, Table, Version};

use crate::flags::commit::{CommitArgs, with_commit};
use crate::output::printable;
use crate::parse;
use crate::session::Session;
use crate::words::{bytes, count};

#[derive(Args)]
pub struct Convert {
    /// The folder's path or URL
    folder: String,
    /// The partition columns, such as 'year INT, day DATE' [default: inferred from the folders]
    #[arg(long, value_name = "DDL")]
    partition_schema: Option<String>,
    /// A table property; may be repeated
    #[arg(long = "property", value_name = "K=V", value_parser = parse::KeyValue)]
    properties: Vec<(String, String)>,
    #[command(flatten)]
    commit: CommitArgs,
}

#[derive(Args)]
pub struct CloneTable {
    /// The table to copy
    from: String,
    /// An empty location, or an earlier clone of that table
    to: String,
    /// Name the table's files, and copy none; a vacuum there may then take files that the clone needs
    #[arg(long)]
    shallow: bool,
    /// Clone this version instead of the newest
    #[arg(long, value_name = "N")]
    version: Option<Version>,
    /// Also replace rows that were changed in an earlier clone
    #[arg(long)]
    force: bool,
    /// A storage option for the target alone, over those of --option; may be repeated
    #[arg(long = "to-option", value_name = "K=V", value_parser = parse::KeyValue)]
    to_options: Vec<(String, String)>,
    /// The same for the source
    #[arg(long = "from-option", value_name = "K=V", value_parser = parse::KeyValue)]
    from_options: Vec<(String, String)>,
    #[command(flatten)]
    commit: CommitArgs,
}

#[derive(Args)]
pub struct Purge {
    /// The table's path or URL
    table: String,
    /// Do it; without this, only say what it costs
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    commit: CommitArgs,
}

#[derive(Args)]
pub struct Repair {
    /// The table's path or URL
    table: String,
    /// Do it; without this, only list the files
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    commit: CommitArgs,
}

impl Convert {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.folder).await?;
        let mut convert = with_commit!(table.convert(), self.commit);
        if let Some(ddl) = self.partition_schema {
            convert = convert.partition_schema(ddl);
        }
        for (key, value) in self.properties {
            convert = convert.property(key, value);
        }
        let report = session.working("Converting", convert).await?;
        let rows = count(report.rows_added, "row");
        let files = count(report.files_added, "file");
        let summary = if report.committed {
            format!("Converted {table}: {rows} in {files} ({})", bytes(report.bytes_added))
        } else {
            format!("{table} is a table already, at version {}", report.version)
        };
        session.report(&report, summary);
        Ok(())
    }
}

impl CloneTable {
    pub async fn run(self, session: &Session) -> Result<()> {
        let source = connect(&self.from, self.from_options, session).await?;
        let target = connect(&self.to, self.to_options, session).await?;
        let mut clone = source.clone_to(&target).shallow(self.shallow).force(self.force);
        if let Some(version) = self.version {
            clone = clone.version(version);
        }
        let report = session.working("Cloning", with_commit!(clone, self.commit)).await?;
        let summary = if report.committed {
            format!(
                "Cloned version {} of {source} to {target} as version {}: copied {} ({})",
                report.source_version,
                report.version,
                count(report.files_copied, "file"),
                bytes(report.bytes_copied)
            )
        } else if report.files_copied > 0 {
            format!("Copied {} again that {target} had lost", count(report.files_copied, "file"))
        } else {
            format!("{target} is up to date, at version {}", report.version)
        };
        session.report(&report, summary);
        Ok(())
    }
}

/// The table at `location`, with `options` over those of the session.
async fn connect(
    location: &str,
    options: Vec<(String, String)>,
    session: &Session,
) -> Result<Table> {
    let mut builder = session.builder(location)?;
    for (key, value) in options {
        builder = builder.option(key, value);
    }
    builder.connect().await
}

impl Purge {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let purge = with_commit!(table.purge().force(self.force), self.commit);
        let report = session.working("Purging", purge).await?;
        let versions = count(report.versions_lost, "version");
        let rewritten = count(report.files_rewritten, "file");
        let deleted =
            format!("{} ({})", count(report.files_deleted, "file"), bytes(report.bytes_deleted));
        let summary = if report.committed {
            format!(
                "Purged {table}: rewrote {rewritten}, deleted {deleted}, and ended {versions} of \
                 history. It is at version {}",
                report.version
            )
        } else {
            format!(
                "A purge of {table} would rewrite {rewritten}, delete {deleted}, and end time travel, \
                 restore and the change feed for {versions}. Nothing was erased; pass --force to do it"
            )
        };
        session.report(&report, summary);
        Ok(())
    }
}

impl Repair {
    pub async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let repair = with_commit!(table.repair().force(self.force), self.commit);
        let report = session.working("Looking for files", repair).await?;
        let rows = |rows: Option<u64>| {
            rows.map_or("an unknown number of rows".into(), |n| count(n, "row"))
        };
        let mut summary = String::new();
        for file in &report.files {
            let cause =
                if file.missing == file.path { "" } else { ", whose deletion vector is gone" };
            summary += &format!("{}{cause}: {}\n", printable(&file.path), rows(file.rows));
        }
        let lost =
            format!("{} with {}", count(report.files.len() as u64, "file"), rows(report.rows_lost));
        summary += &if report.files.is_empty() {
            format!("{table} has lost no file")
        } else if report.committed {
            format!("Removed {lost} from {table}: version {}", report.version)
        } else {
            format!("{table} has lost {lost}. Put them back, or pass --force to give them up")
        };
        session.report(&report, summary);
        Ok(())
    }
}
