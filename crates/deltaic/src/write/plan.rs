//! One write, spread over processes that share nothing but the table's store.

use std::collections::BTreeMap;

use deltaic_commit::{Epoch, Outcome, Reset, TableLog};
use deltaic_log::Snapshot;
use deltaic_protocol::{ErrorKind, FormatVersion, bail};
use deltaic_write::Written;
use futures::{FutureExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::{Draft, Progress, Write, WriteMode, WriteReport, outdated, reset};
use crate::data::{Input, Target};
use crate::{Data, Result, Table, Version};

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
pub struct WritePlan {
    format: FormatVersion,
    id: String,
    parts: u32,
    read_version: Option<Version>,
    replayed: bool,
    epoch: Option<Epoch>,
    draft: Draft,
}

/// The files that one run of one part of a [`WritePlan`] stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteResult {
    format: FormatVersion,
    plan: String,
    part: u32,
    written: Written,
    rejected: u64,
}

impl WritePlan {
    /// Whether the plan's epoch was committed before, so that no part need run.
    pub fn is_replay(&self) -> bool {
        self.replayed
    }

    /// The draft with one result of every part.
    fn assemble(&self, results: &[WriteResult]) -> Result<Draft> {
        let mut by_part = BTreeMap::new();
        for result in results {
            if result.plan != self.id {
                bail!(InvalidInput, "a result belongs to another plan; nothing was committed");
            }
            by_part.entry(result.part).or_insert(result);
        }
        if let Some(part) = (0..self.parts).find(|part| !by_part.contains_key(part)) {
            bail!(InvalidInput, "part {part} of {} has no result; run it, then commit", self.parts);
        }
        let mut draft = self.draft.clone();
        for result in by_part.into_values() {
            draft.add(result.written.clone())?;
            draft.rejected += result.rejected;
        }
        Ok(draft)
    }
}

impl Write {
    /// Plans this write in `parts` parts instead of running it. Its data only gives the columns.
    pub async fn plan(self, parts: u32) -> Result<WritePlan> {
        let Self { table, data, settings, epoch } = self;
        let (log, store) = (table.log(), table.log().store());
        let snapshot = current(log, &settings.mode).await?;
        if snapshot.is_none()
            && settings.mode == WriteMode::Reset
            && Reset::begin(log).await?.is_none()
        {
            reset::check_holds_nothing_else(store).await?;
        }
        let replayed = Outcome::if_replayed(epoch.as_ref(), snapshot.as_ref()).is_some();
        let snapshot = snapshot.filter(|_| settings.mode != WriteMode::Reset);
        let base = snapshot.as_ref().map(|snapshot| snapshot.config().clone());
        if let Some(base) = base.as_ref().filter(|_| !replayed) {
            settings.check(base, store.context())?;
        }
        let input =
            data.into_source(store.context())?.open(&settings.target(base.as_deref())).await?;
        Ok(WritePlan {
            format: FormatVersion,
            id: store.context().random_uuid().to_string(),
            parts,
            read_version: snapshot.as_ref().map(Snapshot::version),
            replayed,
            epoch,
            draft: Draft::new(log, &settings, base, &input.table_schema)?,
        })
    }
}

/// The table as it stands. A reset goes ahead even where it is damaged or half deleted.
async fn current(log: &TableLog, mode: &WriteMode) -> Result<Option<Snapshot>> {
    match mode {
        WriteMode::Reset => Ok(Reset::begin(log).await?.and_then(|reset| reset.old().cloned())),
        _ => log.try_latest().await,
    }
}

impl Table {
    /// Stores one part of a plan, counted from 0, and commits nothing. Each run writes new files, so
    /// running a part twice does no harm. See [`WritePlan`].
    pub async fn run_write_task(
        &self,
        plan: &WritePlan,
        part: u32,
        data: impl Into<Data>,
    ) -> Result<WriteResult> {
        if part >= plan.parts {
            bail!(InvalidInput, "there is no part {part} in a plan of {} parts", plan.parts);
        }
        let store = self.log().store();
        let mut source = data.into().into_source(store.context())?;
        let target = Target::new(Some(plan.draft.config.schema()), false).appending();
        let lane = (part, plan.parts);
        let write = |input: Input| plan.draft.write_files(store, input.batches, lane).boxed();
        let written = source.consume(&target, write).await?;
        Ok(WriteResult {
            format: FormatVersion,
            plan: plan.id.clone(),
            part,
            written,
            rejected: source.rejected(),
        })
    }

    /// Commits all parts of a plan at once. Of several results of one part only the first counts;
    /// the files of the others are left to vacuum.
    pub async fn commit_write(
        &self,
        plan: &WritePlan,
        results: &[WriteResult],
    ) -> Result<WriteReport> {
        let (log, progress) = (
            self.log(),
            Progress { plan: Some(plan.id.clone()), ..Progress::at(plan.epoch.clone()) },
        );
        let snapshot = current(log, &plan.draft.settings.mode).await?;
        if let Some(skipped) = progress.admit(snapshot.as_ref())? {
            return Ok(WriteReport::nothing(&skipped));
        }
        let draft = plan.assemble(results)?;
        let is_reset = draft.settings.mode == WriteMode::Reset;
        if let Some(snapshot) = snapshot.as_ref().filter(|_| plan.epoch.is_none()) {
            let landed = match is_reset {
                true => snapshot.config().metadata().id == draft.config.metadata().id,
                false => progress.plan_landed(plan.read_version, snapshot).await?,
            };
            if landed {
                return Ok(WriteReport {
                    version: snapshot.version(),
                    skipped: true,
                    ..WriteReport::default()
                });
            }
        }
        check_files_exist(log, &draft.written.adds).await?;
        match is_reset {
            true => reset::finish(log, Reset::begin(log).await?, &draft, &progress).await,
            false => draft.try_commit(log, snapshot, &progress).await?.ok_or_else(|| outdated(log)),
        }
    }
}

/// Files that waited for their commit may have been vacuumed, or stored for another table.
pub(crate) async fn check_files_exist(
    log: &TableLog,
    files: &[deltaic_protocol::Add],
) -> Result<()> {
    const HEADS_IN_FLIGHT: usize = 32;
    let files = files.iter().map(|add| log.store().file(&add.path, None)).collect::<Vec<_>>();
    let check = |file: deltaic_storage::StoredFile| async move {
        match file.size().await {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                NotFound,
                "{file} was written for this commit and is gone, perhaps vacuumed; nothing was \
                 committed, so write the rows again"
            ),
            found => found.map(drop),
        }
    };
    futures::stream::iter(files).try_for_each_concurrent(HEADS_IN_FLIGHT, check).await
}
