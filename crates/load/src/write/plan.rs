//! One write, spread over processes that share nothing but the table's store.

use std::collections::BTreeMap;

use deltaic_commit::Reset;
use deltaic_land::{CommitOptions, Epoch, Landing, PlanMark, TableLog, check_holds_nothing_else};
use deltaic_log::Snapshot;
use deltaic_maintain::optimize::auto_compact;
use deltaic_mutate::check_time_zone;
use deltaic_protocol::{FormatVersion, Result, Version, bail};
use deltaic_records::{Data, Ending, Input, Source, Target};
use deltaic_storage::{Resources, TableStore};
use deltaic_write::Written;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::operation::Writing;
use super::report::WriteReport;
use super::settings::{Settings, WriteMode};

/// A write whose parts are stored by workers and committed at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WritePlan {
    format: FormatVersion,
    id: String,
    parts: u32,
    read_version: Option<Version>,
    replayed: bool,
    epochs: Vec<Epoch>,
    options: CommitOptions,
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
    ending: Ending,
}

impl WritePlan {
    /// Plans a write in `parts` parts. `data` only gives the columns.
    pub async fn new(
        log: &TableLog,
        settings: &Settings,
        data: Data,
        landing: Landing,
        parts: u32,
    ) -> Result<Self> {
        let context = log.store().context();
        landing.options.check()?;
        let is_reset = settings.mode == WriteMode::Reset;
        let snapshot = if is_reset { before_reset(log).await? } else { log.try_latest().await? };
        let replayed = landing.replayed_in(snapshot.as_ref())?.is_some();
        let snapshot = if is_reset { None } else { snapshot };
        let base = snapshot.as_ref().map(|snapshot| snapshot.config().clone());
        if let Some(table) = &snapshot
            && !replayed
        {
            settings.check(table.config(), context)?;
            if settings.mode != WriteMode::OverwriteSchema {
                check_time_zone(table).await?;
            }
        }
        let input = Source::new(data, context)?.open(&settings.target(base.as_deref())).await?;
        Ok(Self {
            format: FormatVersion,
            id: context.random_uuid().to_string(),
            parts,
            read_version: snapshot.as_ref().map(Snapshot::version),
            replayed,
            epochs: landing.epochs,
            options: landing.options,
            draft: Draft::new(log, settings, base, &input.table_schema)?,
        })
    }

    /// Whether the plan's epoch was committed before, so that no part need run.
    pub fn is_replay(&self) -> bool {
        self.replayed
    }

    /// Stores one part, counted from 0, and commits nothing.
    pub fn run_part<'a>(
        &'a self,
        store: &'a TableStore,
        part: u32,
        data: Data,
    ) -> BoxFuture<'a, Result<WriteResult>> {
        Box::pin(async move {
            if part >= self.parts {
                bail!(InvalidInput, "there is no part {part} in a plan of {} parts", self.parts);
            }
            let mut source = Source::new(data, store.context())?;
            let target = Target::new(Some(self.draft.config.schema()), false).appending();
            let lane = (part, self.parts);
            let write = |input: Input| self.draft.write_files(store, input.batches, lane).boxed();
            let written = source.consume(&target, write).await?;
            Ok(WriteResult {
                format: FormatVersion,
                plan: self.id.clone(),
                part,
                written,
                rejected: source.rejected(),
                ending: source.ending(),
            })
        })
    }

    /// Commits all parts at once. Of several results of one part, the first counts.
    pub fn commit<'a>(
        &'a self,
        log: &'a TableLog,
        results: &'a [&'a WriteResult],
    ) -> BoxFuture<'a, Result<WriteReport>> {
        Box::pin(async move {
            let mut landing =
                Landing { epochs: self.epochs.clone(), ..Landing::new(self.options.clone()) };
            let is_reset = self.draft.settings.mode == WriteMode::Reset;
            // An epoch tells as much, and so does the id of the table that a reset makes.
            if self.epochs.is_empty() && !is_reset {
                landing.plan =
                    Some(PlanMark { id: self.id.clone(), read_version: self.read_version });
            }
            let draft = match self.assemble(results) {
                Ok(draft) => draft,
                // A replay needs no results.
                Err(error) if !self.epochs.is_empty() => {
                    return match landing.replayed_in(log.try_latest().await?.as_ref())? {
                        Some(skipped) => Ok(WriteReport::default().after(&skipped)),
                        None => Err(error),
                    };
                }
                Err(error) => return Err(error),
            };
            landing.files = draft.files().shared();
            let report = Writing::of_draft(log, draft, None).land(landing).await?;
            if report.committed {
                auto_compact(log).await;
            }
            Ok(report)
        })
    }

    /// The draft with one result of every part.
    fn assemble(&self, results: &[&WriteResult]) -> Result<Draft> {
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
            draft.ending.add(result.ending.clone());
        }
        Ok(draft)
    }
}

/// The table that a reset would replace. It goes ahead even where that is damaged or half deleted.
async fn before_reset(log: &TableLog) -> Result<Option<Snapshot>> {
    let Some(reset) = Reset::begin(log).await? else {
        return check_holds_nothing_else(log.store(), "reset").await.map(|()| None);
    };
    reset.check_may_delete().await?;
    Ok(reset.old().cloned())
}
