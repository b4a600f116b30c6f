//! Lands a source in a table, a commit a batch, and goes on where the table says it stopped.

mod table_source;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use deltaic_land::Landing;
use deltaic_load::{Destination, IngestLimits, Settings};
use deltaic_protocol::{bail, remedy};
use deltaic_records as records;
use futures::{FutureExt, future};

use self::table_source::TableSource;
use crate::builders::{commit_setters, runs_when_awaited, table_setters, write_setters};
use crate::{
    Changelog, Data, DataOptions, IngestEvent, IngestReport, Result, Source, StartAt, Table,
};

impl Table {
    /// Appends the records of `data` in batches, each a commit.
    ///
    /// With a [writer id](Ingest::writer_id), running it again after a crash, or when files have come
    /// or grown, adds exactly the records that are not in the table yet. A folder that is a Delta
    /// table is read as [one](Self::as_source).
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
    /// `InvalidInput` if a file or a pipe does not begin with the records that have landed from it.
    /// After any error, the batches before it stay committed.
    pub fn ingest(&self, data: impl Into<Data>) -> Ingest {
        Ingest {
            table: self.clone(),
            data: data.into().into_records(),
            source: None,
            position_column: None,
            settings: Settings::default(),
            landing: Landing::default(),
            limits: IngestLimits {
                writer_id: None,
                max_records: 50_000,
                interval: Duration::from_secs(10),
                follow: false,
                start: StartAt::Earliest,
                stop: future::pending().boxed().shared(),
                listener: None,
            },
            changelog: None,
            compact: false,
        }
    }

    /// Like [`ingest`](Self::ingest), for any [`Source`]: Kafka, another table, or a queue of your own.
    pub fn ingest_from(&self, source: impl Source + 'static) -> Ingest {
        Ingest { source: Some(Box::new(source)), ..self.ingest(Data::empty()) }
    }

    /// This table as the source of an ingest into another: its rows, and then those of each new
    /// version. For a [changelog](Ingest::changelog) those are its change feed. Otherwise they are
    /// its appends, and a version that changes or deletes rows is an error.
    pub fn as_source(&self) -> impl Source + 'static + use<> {
        TableSource::new(self.clone())
    }
}

/// An ingest that runs when it is awaited: see [`Table::ingest`].
#[must_use = "nothing is written until this is awaited"]
pub struct Ingest {
    table: Table,
    /// With a `source`, this holds no records, only the options to read them by.
    data: records::Data,
    source: Option<Box<dyn Source>>,
    position_column: Option<String>,
    settings: Settings,
    landing: Landing,
    limits: IngestLimits,
    changelog: Option<Changelog>,
    compact: bool,
}

impl Ingest {
    /// Records the position in each commit under this name, and resumes from it.
    pub fn writer_id(mut self, writer_id: impl Into<String>) -> Self {
        self.limits.writer_id = Some(writer_id.into());
        self
    }

    /// The most records in a commit: 50,000 by default. It may differ from run to run.
    pub fn rows_per_commit(mut self, rows: usize) -> Self {
        self.limits.max_records = rows;
        self
    }

    /// The longest that a record waits for more to arrive: 10 seconds by default.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.limits.interval = interval;
        self
    }

    /// Waits for more records and for new files, [until](Self::until) it is stopped.
    pub fn follow(mut self, follow: bool) -> Self {
        self.limits.follow = follow;
        self
    }

    /// Takes the position from an increasing integer column, such as a Kafka offset, rather than
    /// from the count of records. The input may then begin anywhere up to that position.
    pub fn position_column(mut self, column: impl Into<String>) -> Self {
        self.position_column = Some(column.into());
        self
    }

    /// Takes the records as inserts, updates and deletes rather than as new rows.
    pub fn changelog(self, changelog: Changelog) -> Self {
        Self { changelog: Some(changelog), ..self }
    }

    /// Merges small files now and then beside the stream, as `delta.autoOptimize.autoCompact` also
    /// asks. A failure to do so is only a warning.
    pub fn compact(self, compact: bool) -> Self {
        Self { compact, ..self }
    }

    /// When `stop` completes, commits the records that have been read and ends.
    pub fn until(mut self, stop: impl Future<Output = ()> + Send + 'static) -> Self {
        self.limits.stop = stop.boxed().shared();
        self
    }

    /// Where a queue or a table is read from, if the writer has no position yet.
    pub fn start(mut self, start: StartAt) -> Self {
        self.limits.start = start;
        self
    }

    /// Says how to read the records, in place of any options that they came with.
    pub fn options(self, options: DataOptions) -> Self {
        Self { data: options.apply_to(self.data), ..self }
    }

    /// Calls `listener` after each commit, and with news of the source. It must not block.
    pub fn on_event(mut self, listener: impl Fn(&IngestEvent) + Send + Sync + 'static) -> Self {
        self.limits.listener = Some(Arc::new(listener));
        self
    }

    table_setters!();
    write_setters!();
    commit_setters!();

    async fn run(self) -> Result<IngestReport> {
        let Self { table, mut data, mut source, position_column, .. } = self;
        let changelog = self.changelog.map(|changelog| changelog.inner);
        let log = table.log().clone();
        let destination =
            Destination::new(log, self.settings, changelog, self.landing.options, self.compact)?;

        let places = data.places(table.context()).await?;
        // A single folder that turns out to be a table is read as one.
        if let Some([place]) = places.as_deref()
            && let Some(folder) = place.folder()
        {
            let other = Table::at(folder).options(data.storage()).context(table.context().clone());
            let other = other.connect().await?;
            if other.exists().await? {
                if data.has_file_column() {
                    let remedy = remedy!(file_column(..));
                    bail!(InvalidInput, "{other} is a table, not files; leave out {remedy}");
                }
                source = Some(Box::new(other.as_source()));
            }
        }
        if source.is_some() && position_column.is_some() {
            let remedy = remedy!(position_column(..));
            bail!(InvalidInput, "this source has positions of its own; leave out {remedy}");
        }
        let options = data.of_files([]);
        let source =
            source.unwrap_or_else(|| deltaic_load::source_of(data, places, position_column));
        deltaic_load::ingest(&destination, source, options, self.limits).await
    }
}

impl fmt::Debug for Ingest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ingest").field("table", &self.table).finish_non_exhaustive()
    }
}

runs_when_awaited!(Ingest => IngestReport);
