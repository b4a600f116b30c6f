//! Writing rows: append, create, the overwrites, and reset.

use std::fmt;

use deltaic_land::{Epoch, Landing};
use deltaic_load::{Settings, WriteMode, WriteReport};
use serde::{Deserialize, Serialize};

use crate::builders::{commit_setters, runs_when_awaited, table_setters, write_setters};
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
        let data = data.into();
        let landing = Landing { scans: data.scans(), ..Landing::default() };
        Write { table: self.clone(), data, settings: Settings::default(), landing }
    }

    /// Stores one part of a plan, counted from 0, and commits nothing. Each run writes new files, so
    /// running a part twice does no harm. See [`WritePlan`].
    pub async fn run_write_task(
        &self,
        plan: &WritePlan,
        part: u32,
        data: impl Into<Data>,
    ) -> Result<WriteResult> {
        let data = data.into().into_records();
        plan.0.run_part(self.log().store(), part, data).await.map(WriteResult)
    }

    /// Commits all parts of a plan at once, and skips a plan that is committed already. Of several
    /// results of one part only the first counts; the files of the others are left to vacuum.
    pub async fn commit_write(
        &self,
        plan: &WritePlan,
        results: &[WriteResult],
    ) -> Result<WriteReport> {
        let results: Vec<_> = results.iter().map(|result| &result.0).collect();
        plan.0.commit(self.log(), &results).await
    }
}

/// A write that runs when it is awaited: see [`Table::write`].
#[must_use = "nothing is written until this is awaited"]
pub struct Write {
    table: Table,
    data: Data,
    settings: Settings,
    landing: Landing,
}

impl Write {
    /// Says what happens to the rows that the table has. By default they stay.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// Skips the write if this writer has reached `epoch`, and otherwise records the epoch in the
    /// same commit, even if there are no rows. Call it once for each writer that the rows advance,
    /// such as each partition of a queue.
    pub fn epoch(mut self, writer_id: impl Into<String>, epoch: i64) -> Self {
        self.landing.set_epoch(Epoch::new(writer_id, epoch));
        self
    }

    table_setters!();
    write_setters!();
    commit_setters!();

    /// Plans this write in `parts` parts instead of running it. Its data only gives the columns.
    pub async fn plan(self, parts: u32) -> Result<WritePlan> {
        let Self { table, data, settings, landing } = self;
        deltaic_load::WritePlan::new(table.log(), &settings, data.into_records(), landing, parts)
            .await
            .map(WritePlan)
    }

    async fn run(self) -> Result<WriteReport> {
        deltaic_load::write(self.table.log(), self.settings, self.data.into_records(), self.landing)
            .await
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write").field("table", &self.table).finish_non_exhaustive()
    }
}

runs_when_awaited!(Write => WriteReport);

/// A write whose parts are stored by workers and committed at once. It and its results are
/// serialisable, and hold no rows and no secrets.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
/// # let directory = tempfile::tempdir().unwrap();
/// # let table = deltaic::Table::connect(directory.path().to_str().unwrap()).await?;
/// use deltaic::Data;
///
/// // The data given here only shows the columns.
/// let plan = table.write(Data::csv("id\n0\n")).epoch("nightly", 7).plan(2).await?;
/// // On the workers:
/// let first = table.run_write_task(&plan, 0, Data::csv("id\n1\n2\n")).await?;
/// let second = table.run_write_task(&plan, 1, Data::csv("id\n3\n")).await?;
///
/// let report = table.commit_write(&plan, &[first, second]).await?;
/// assert_eq!(report.rows_written, 3);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WritePlan(deltaic_load::WritePlan);

impl WritePlan {
    /// Whether the plan's epoch was committed before, so that no part need run.
    pub fn is_replay(&self) -> bool {
        self.0.is_replay()
    }
}

/// The files that one run of one part of a [`WritePlan`] stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WriteResult(deltaic_load::WriteResult);
