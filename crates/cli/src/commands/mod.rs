//! The command line, with the list of its subcommands. The modules have their flags and their `run`.

mod ingest;
mod inspect;
mod life;
mod maintain;
mod mutate;
mod optimize;
mod read;
mod share;
mod sql;
mod write;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use deltaic::Result;

use crate::session::{Session, SessionArgs};

const AFTER_HELP: &str = "\
TABLE is a path, a URL (file, s3, gs, az, abfss, webhdfs, swebhdfs), uc://catalog.schema.table,
glue://database.table, or PROFILE#share.schema.table.

Exit status: 0 done, a skipped replay included; 1 refused or failed, nothing committed;
2 wrong usage; 3 lost a conflict; 4 the commit's outcome is unknown.";

/// Write, merge, read and maintain Delta Lake tables
#[derive(Parser)]
#[command(name = "deltaic", bin_name = "deltaic", version, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub session: SessionArgs,
}

impl Arguments {
    /// Parses the arguments, and also refuses a mix of flags that clap's own rules cannot.
    pub fn checked(
        words: impl IntoIterator<Item: Into<OsString> + Clone>,
    ) -> Result<Self, clap::Error> {
        let arguments = Self::try_parse_from(words)?;
        if let Command::Write(write) = &arguments.command
            && write.contradicts_its_mode()
        {
            let message =
                "--replace-where, --replace-partitions and --replace-schema need --mode overwrite";
            return Err(Self::command().error(ErrorKind::ArgumentConflict, message));
        }
        Ok(arguments)
    }
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process has one")]
pub enum Command {
    /// Write files of records to a table in one commit, creating it if there is none
    #[command(after_help = "Examples:
  deltaic write sales orders.ndjson --partition-by country
  deltaic write s3://lake/sales day.csv --replace-where \"day = '2025-06-30'\"
  producer | deltaic write sales - --evolve --writer-id producer --epoch 42")]
    Write(write::Write),
    /// Land files, a pipe, Kafka or another table in a table, a commit a batch, resuming where the last run stopped
    #[command(
        after_help = "SIGINT and SIGTERM commit what has been read; a second one stops at once.

Examples:
  deltaic ingest logs app.ndjson --writer-id app --follow --interval 30s
  deltaic ingest events s3://landing/events --writer-id landing --follow
  deltaic ingest orders kafka://broker:9092/shop.orders --writer-id shop --key id --follow"
    )]
    Ingest(ingest::Ingest),
    /// Print a table's rows
    #[command(
        after_help = "Example: deltaic read sales --columns id,total --where \"day >= '2025-01-01'\" --format csv"
    )]
    Read(read::Read),
    /// Print the rows that changed in a range of versions
    #[command(
        after_help = "The table needs delta.enableChangeDataFeed=true in all of those versions."
    )]
    Changes(read::Changes),
    /// Query and change tables with SQL
    Sql(sql::Sql),
    /// Look at a Delta Sharing server
    #[command(subcommand)]
    Share(share::Share),
    /// Join small files, purge deleted rows, and Z-order or cluster
    ///
    /// No row changes, and appends may go on meanwhile. A clustered table is clustered by its own
    /// columns. The old files stay until `vacuum` deletes them.
    Optimize(optimize::Optimize),
    /// Update, delete and insert rows by joining the table (t) with a source (s), creating the
    /// table if there is none
    Merge(mutate::Merge),
    /// Apply a database's inserts, updates and deletes, creating the table if there is none
    #[command(mut_arg("key", |key| key.required(true)))]
    Apply(mutate::Apply),
    /// Delete the rows for which a predicate is true
    Delete(mutate::Delete),
    /// Set columns in the rows for which a predicate is true
    Update(mutate::Update),
    /// Show a table's schema, features and size, and what maintenance would help
    Describe(inspect::Describe),
    /// List a table's data files, one a line
    Files(inspect::Files),
    /// List a table's commits, newest first
    History(inspect::History),
    /// Checkpoint the newest version, and delete log files that have expired
    Checkpoint(inspect::Checkpoint),
    /// Check a table against the Delta protocol; exits with 1 if anything is found
    Verify(inspect::Verify),
    /// Create an empty table
    Create(maintain::Create),
    /// Change a table's columns, constraints, clustering, properties or features
    Alter(maintain::Alter),
    /// Delete the files that no version within the retention needs
    Vacuum(maintain::Vacuum),
    /// Bring back an earlier version as a new one
    Restore(maintain::Restore),
    /// Make a folder of Parquet files a table, in place
    Convert(life::Convert),
    /// Copy a table, or bring an earlier copy up to date
    Clone(life::CloneTable),
    /// Erase deleted rows, dropped columns and all history
    Purge(life::Purge),
    /// Give up the files that a table has lost, so that the rest can be read
    Repair(life::Repair),
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Whether it computes on the runtime's threads, and not only on the context's.
    pub fn needs_runtime_threads(&self) -> bool {
        matches!(self, Self::Sql(_))
    }

    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Write(command) => command.run(session).await,
            Self::Ingest(command) => command.run(session).await,
            Self::Read(command) => command.run(session).await,
            Self::Changes(command) => command.run(session).await,
            Self::Sql(command) => command.run(session).await,
            Self::Share(command) => command.run(session).await,
            Self::Optimize(command) => command.run(session).await,
            Self::Merge(command) => command.run(session).await,
            Self::Apply(command) => command.run(session).await,
            Self::Delete(command) => command.run(session).await,
            Self::Update(command) => command.run(session).await,
            Self::Describe(command) => command.run(session).await,
            Self::Files(command) => command.run(session).await,
            Self::History(command) => command.run(session).await,
            Self::Checkpoint(command) => command.run(session).await,
            Self::Verify(command) => command.run(session).await,
            Self::Create(command) => command.run(session).await,
            Self::Alter(command) => command.run(session).await,
            Self::Vacuum(command) => command.run(session).await,
            Self::Restore(command) => command.run(session).await,
            Self::Convert(command) => command.run(session).await,
            Self::Clone(command) => command.run(session).await,
            Self::Purge(command) => command.run(session).await,
            Self::Repair(command) => command.run(session).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "deltaic", &mut script);
                session.print(|out| out.write_all(&script)).map(drop)
            }
        }
    }
}
