//! `convert`, `clone`, `purge` and `repair`.

use clap::{Args, Subcommand};
use deltaic::{Result, Version};

use super::commit::{CommitArgs, with_commit};
use crate::Session;
use crate::output::printable;
use crate::parse::{self, bytes, count};

#[derive(Subcommand)]
pub enum Command {
    /// Make a folder of Parquet files a table, in place
    Convert(Convert),
    /// Copy a table, or bring an earlier copy up to date
    Clone(CloneTable),
    /// Erase deleted rows, dropped columns and all history
    Purge(Purge),
    /// Give up the files that a table has lost, so that the rest can be read
    Repair(Repair),
}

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

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Convert(command) => command.run(session).await,
            Self::Clone(command) => command.run(session).await,
            Self::Purge(command) => command.run(session).await,
            Self::Repair(command) => command.run(session).await,
        }
    }
}

impl Convert {
    async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.folder).await?;
        let mut convert = with_commit!(table.convert(), self.commit);
        if let Some(ddl) = self.partition_schema {
            convert = convert.partition_schema(ddl);
        }
        for (key, value) in self.properties {
            convert = convert.property(key, value);
        }
        let report = session.working("Converting", convert).await?;
        let (rows, files) = (count(report.rows_added, "row"), count(report.files_added, "file"));
        let summary = match report.committed {
            true => format!("Converted {table}: {rows} in {files} ({})", bytes(report.bytes_added)),
            false => format!("{table} is a table already, at version {}", report.version),
        };
        session.report(&report, summary);
        Ok(())
    }
}

impl CloneTable {
    async fn run(self, session: &Session) -> Result<()> {
        let connect = |location: &str, options: Vec<(String, String)>| {
            super::share::refuse(location)?;
            let builder = session.builder(location);
            Result::<_>::Ok(
                options.into_iter().fold(builder, |table, (key, value)| table.option(key, value)),
            )
        };
        let source = connect(&self.from, self.from_options)?.connect().await?;
        let target = connect(&self.to, self.to_options)?.connect().await?;
        let mut clone = source.clone_to(&target).shallow(self.shallow).force(self.force);
        if let Some(version) = self.version {
            clone = clone.version(version);
        }
        let report = session.working("Cloning", with_commit!(clone, self.commit)).await?;
        let summary = match report.committed {
            true => format!(
                "Cloned version {} of {source} to {target} as version {}: copied {} ({})",
                report.source_version,
                report.version,
                count(report.files_copied, "file"),
                bytes(report.bytes_copied)
            ),
            false => format!("{target} is up to date, at version {}", report.version),
        };
        session.report(&report, summary);
        Ok(())
    }
}

impl Purge {
    async fn run(self, session: &Session) -> Result<()> {
        let table = session.table(&self.table).await?;
        let purge = with_commit!(table.purge().force(self.force), self.commit);
        let report = session.working("Purging", purge).await?;
        let versions = count(report.versions_lost, "version");
        let rewritten = count(report.files_rewritten, "file");
        let deleted =
            format!("{} ({})", count(report.files_deleted, "file"), bytes(report.bytes_deleted));
        let summary = match report.committed {
            true => format!(
                "Purged {table}: rewrote {rewritten}, deleted {deleted}, and ended {versions} of \
                 history. It is at version {}",
                report.version
            ),
            false => format!(
                "A purge of {table} would rewrite {rewritten}, delete {deleted}, and end time travel, \
                 restore and the change feed for {versions}. Nothing was erased; pass --force to do it"
            ),
        };
        session.report(&report, summary);
        Ok(())
    }
}

impl Repair {
    async fn run(self, session: &Session) -> Result<()> {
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
        summary += &match (report.files.is_empty(), report.committed) {
            (true, _) => format!("{table} has lost no file"),
            (_, true) => format!("Removed {lost} from {table}: version {}", report.version),
            (_, false) => {
                format!("{table} has lost {lost}. Put them back, or pass --force to give them up")
            }
        };
        session.report(&report, summary);
        Ok(())
    }
}
