//! Writing rows: append, create, the overwrites, and reset.
//!
//! Every write first stores its files as a `Draft`, then commits that. [`Sink`](crate::Sink),
//! ingest and [`WritePlan`] use the same two halves, with time or a network between them.

mod commit;
mod draft;
mod plan;
mod rebase;
mod replace;
mod report;
mod reset;
mod settings;

use std::fmt;

use deltaic_commit::Epoch;
use futures::future::BoxFuture;

pub(crate) use self::commit::{Follows, Progress, compact_after, outdated};
pub(crate) use self::draft::Draft;
pub(crate) use self::plan::check_files_exist;
pub use self::plan::{WritePlan, WriteResult};
pub use self::report::WriteReport;
pub use self::settings::WriteMode;
pub(crate) use self::settings::{Settings, setters};
use crate::{Data, Result, Table};

impl Table {
    /// Writes rows in one commit, creating the table if there is none.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let location = directory.path().to_str().unwrap();
    /// use deltaic::{Data, Table};
    ///
    /// let table = Table::connect(location).await?;
    /// let orders = || Data::ndjson(r#"{"id": 1, "country": "NO"}"#);
    ///
    /// let report = table.write(orders()).partition_by(["country"]).epoch("loader", 1).await?;
    /// assert_eq!((report.version, report.rows_written), (0, 1));
    ///
    /// let replay = table.write(orders()).epoch("loader", 1).await?;
    /// assert!(replay.skipped);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidData` if a row does not fit the table. After any error but `CommitUnknown`, nothing
    /// was committed and the new files are deleted.
    pub fn write(&self, data: impl Into<Data>) -> Write {
        Write { table: self.clone(), data: data.into(), settings: Settings::default(), epoch: None }
    }
}

/// A write that runs when it is awaited: see [`Table::write`].
#[must_use = "nothing is written until this is awaited"]
pub struct Write {
    table: Table,
    data: Data,
    settings: Settings,
    epoch: Option<Epoch>,
}

impl Write {
    /// Says what happens to the rows that the table has. By default they stay.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// Skips the write if this writer has reached `epoch`, and otherwise records the epoch in the
    /// same commit, even if there are no rows.
    pub fn epoch(mut self, writer_id: impl Into<String>, epoch: i64) -> Self {
        self.epoch = Some(Epoch::new(writer_id, epoch));
        self
    }

    setters!();

    async fn run(self) -> Result<WriteReport> {
        let (log, progress) = (self.table.log(), Progress::at(self.epoch));
        let mut source = self.data.into_source(self.table.context())?;
        if self.settings.mode == WriteMode::Reset {
            return reset::run(log, &self.settings, &mut source, &progress).await;
        }
        let snapshot = log.try_latest().await?;
        if let Some(skipped) = progress.admit(snapshot.as_ref())? {
            return Ok(WriteReport::nothing(&skipped));
        }
        let base = snapshot.map(|snapshot| snapshot.config().clone());
        let draft = Draft::stage(log, &self.settings, base, &mut source).await?;
        draft.commit_or_replay(log, &mut source, &progress).await
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write").field("table", &self.table).finish_non_exhaustive()
    }
}

impl IntoFuture for Write {
    type Output = Result<WriteReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
