//! Lands files or a pipe in a table, a commit a batch, and goes on where the table says it stopped.

use std::fmt;
use std::time::Duration;

use deltaic_land::Landing;
use deltaic_load::{Destination, IngestReport, Settings};
use deltaic_records::TailOptions;
use futures::future::BoxFuture;
use futures::{FutureExt, future};

use crate::setters::{commit_setters, table_setters, write_setters};
use crate::{Changelog, Data, Result, Table};

impl Table {
    /// Appends the records of `data` in batches, each a commit.
    ///
    /// With a [writer id](Ingest::writer_id), running it again after a crash, or when a file has
    /// grown, adds exactly the records that are not in the table yet.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let table = deltaic::Table::connect(directory.path().to_str().unwrap()).await?;
    /// use deltaic::Data;
    ///
    /// table.ingest(Data::csv("id\n1\n2\n")).writer_id("export").await?;
    /// let grown = table.ingest(Data::csv("id\n1\n2\n3\n")).writer_id("export").await?;
    /// assert_eq!(grown.rows_written, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` if the input does not begin with the records that the writer has committed.
    /// After any error, the batches before it stay committed.
    pub fn ingest(&self, data: impl Into<Data>) -> Ingest {
        Ingest {
            table: self.clone(),
            data: data.into(),
            settings: Settings::default(),
            landing: Landing::default(),
            writer_id: None,
            options: TailOptions {
                max_records: 50_000,
                max_wait: Some(Duration::from_secs(10)),
                ..TailOptions::default()
            },
            changelog: None,
            compact: false,
            stop: future::pending().boxed(),
        }
    }
}

/// An ingest that runs when it is awaited: see [`Table::ingest`].
#[must_use = "nothing is written until this is awaited"]
pub struct Ingest {
    table: Table,
    data: Data,
    settings: Settings,
    landing: Landing,
    writer_id: Option<String>,
    options: TailOptions,
    changelog: Option<Changelog>,
    compact: bool,
    stop: BoxFuture<'static, ()>,
}

impl Ingest {
    /// Records the position in each commit under this name, and resumes from it.
    pub fn writer_id(self, writer_id: impl Into<String>) -> Self {
        Self { writer_id: Some(writer_id.into()), ..self }
    }

    /// The most records in a commit: 50,000 by default. It may differ from run to run.
    pub fn rows_per_commit(mut self, rows: usize) -> Self {
        self.options.max_records = rows;
        self
    }

    /// The longest that a record waits for more to arrive: 10 seconds by default.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.options.max_wait = Some(interval);
        self
    }

    /// Waits at the end of the last file for more records, [until](Self::until) it is stopped.
    pub fn follow(mut self, follow: bool) -> Self {
        self.options.follow = follow;
        self
    }

    /// Takes the position from an increasing integer column, such as a Kafka offset, rather than
    /// from the count of records. The input may then begin anywhere up to that position.
    pub fn position_column(mut self, column: impl Into<String>) -> Self {
        self.options.position_column = Some(column.into());
        self
    }

    /// Takes the records as inserts, updates and deletes rather than as new rows.
    pub fn changelog(self, changelog: Changelog) -> Self {
        Self { changelog: Some(changelog), ..self }
    }

    /// Merges small files now and then after a commit, as `delta.autoOptimize.autoCompact` also
    /// asks. A failure to do so is only a warning.
    pub fn compact(self, compact: bool) -> Self {
        Self { compact, ..self }
    }

    /// When `stop` completes, commits the records that have been read and ends.
    pub fn until(self, stop: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { stop: stop.boxed(), ..self }
    }

    table_setters!();
    write_setters!();
    commit_setters!();

    async fn run(self) -> Result<IngestReport> {
        let Self { table, data, settings, landing, writer_id, options, changelog, compact, stop } =
            self;
        let changelog = changelog.map(|changelog| changelog.inner);
        let destination =
            Destination::new(table.log().clone(), settings, changelog, landing.options, compact)?;
        deltaic_load::Ingest { data: data.into_records(), writer_id, options, stop }
            .run(&destination)
            .await
    }
}

impl fmt::Debug for Ingest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ingest").field("table", &self.table).finish_non_exhaustive()
    }
}

impl IntoFuture for Ingest {
    type Output = Result<IngestReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
