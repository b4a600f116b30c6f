//! A merge cut into tasks that other processes run.
//!
//! Workers stage parts of the source in the table's store. The plan then has two rounds of tasks:
//! the first joins a share of the files with the whole source and changes them, and the second
//! inserts a share of the source rows that no task of the first matched. Only file names, ranges
//! of keys and row numbers travel between the processes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic_expr::Expr;
use deltaic_land::{Fixed, Landing, NewFiles, Outcome, PlanMark, ReadSet, Start, TableLog};
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, FormatVersion, Result, Schema, TableConfig, Version, bail, err};
use deltaic_storage::{BatchStream, Resources, TableStore};
use futures::future::BoxFuture;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::apply::{Changes, Output, change_files, insert_unmatched};
use crate::budget::groups;
use crate::candidates::Candidates;
use crate::job::{Basis, Job};
use crate::metrics::Metrics;
use crate::search::{self, Cover};
use crate::source::{Reach, Source};
use crate::statement::{Merge, Statement};
use crate::time_zone::check_rules;

/// A part of a merge's source, kept in the table's store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedPart {
    format: FormatVersion,
    /// The ON condition that `cover` is for.
    on: String,
    cover: Option<Cover>,
    source: Source,
    /// The records of its input that were set aside.
    #[serde(default)]
    pub rejected: u64,
}

/// A merge into one version of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergePlan {
    shared: Common,
    version: Version,
    /// The table at that version.
    before: Arc<TableConfig>,
    source: Source,
    /// True of every row that matters to the merge. None when no row does.
    filter: Option<Expr>,
    /// The files that may have such a row, and the number of the others.
    files: Vec<Add>,
    files_skipped: u64,
    file_shares: Vec<Range<usize>>,
    block_shares: Vec<Range<usize>>,
    #[serde(default)]
    rejected: u64,
}

/// What a plan hands to each of its tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Common {
    format: FormatVersion,
    plan: String,
    basis: Basis,
}

/// One share of a [`MergePlan`]'s work. Running it twice does no harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergeTask {
    shared: Common,
    number: usize,
    source: Source,
    work: TaskWork,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum TaskWork {
    Change { files: Vec<Add>, filter: Option<Expr> },
    Insert { matched: RowNumbers, feeds: bool },
}

/// What one run of a [`MergeTask`] wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergeResult {
    format: FormatVersion,
    plan: String,
    number: usize,
    changes: Changes,
    matched: RowNumbers,
}

impl StagedPart {
    /// Stores `batches`, whose columns are `schema`, beside the table.
    pub fn write<'a>(
        snapshot: &'a Snapshot,
        merge: &'a Merge,
        schema: Schema,
        batches: BatchStream,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let store = snapshot.store();
            let source = Source::collect(store, schema, batches, Reach::Cluster).await?;
            let cover = async {
                if source.rows() == 0 {
                    return Ok(None);
                }
                let basis = basis_of(snapshot, merge, &source)?;
                Cover::of(&Job::new(store, &basis, source.clone())?).await
            };
            let cover = match cover.await {
                Ok(cover) => cover,
                Err(error) => {
                    source.staged_files().discard(store).await;
                    return Err(error);
                }
            };
            Ok(Self { format: FormatVersion, on: merge.on.to_string(), cover, source, rejected: 0 })
        })
    }
}

impl MergePlan {
    /// Plans the merge of all `parts`, with about `tasks` tasks in a round.
    pub async fn new(
        snapshot: &Snapshot,
        merge: &Merge,
        parts: &[&StagedPart],
        tasks: usize,
    ) -> Result<Self> {
        if let Some(other) = parts.iter().find(|part| part.on != merge.on.to_string()) {
            bail!(
                InvalidInput,
                "a part was staged for a merge on `{}`; stage and plan with the same merge",
                other.on
            );
        }
        let store = snapshot.store();
        let source = Source::concat(parts.iter().map(|part| part.source.clone()).collect())?;
        let basis = basis_of(snapshot, merge, &source)?;
        let Job { program, source, .. } = Job::new(store, &basis, source)?;
        check_rules(snapshot, |rule| program.computes(rule)).await?;
        let covers: Vec<_> = parts.iter().filter_map(|part| part.cover.as_ref()).collect();
        let cover = Cover::union(&program, &covers)?;
        let mut candidates = Candidates::find(snapshot, &program, cover.as_ref()).await?;
        let files = candidates.next(usize::MAX).await?.unwrap_or_default();
        // One task hands out all identity values, so that they are unique.
        let fields = &basis.config.schema().fields;
        let has_identity = fields.iter().any(|field| field.identity().is_some());
        let inserters = if has_identity { 1 } else { tasks };
        let inserted = if program.inserts.is_empty() { &[] } else { &source.blocks[..] };
        let plan = store.context().random_uuid().to_string();
        Ok(Self {
            shared: Common { format: FormatVersion, plan, basis },
            version: snapshot.version(),
            before: snapshot.config().clone(),
            file_shares: shares(files.iter().map(|file| file.size).collect(), tasks),
            block_shares: shares(
                inserted.iter().map(|block| block.rows as u64).collect(),
                inserters,
            ),
            source,
            files,
            files_skipped: candidates.skipped(),
            filter: candidates.filter,
            rejected: parts.iter().map(|part| part.rejected).sum(),
        })
    }

    /// The records of all parts that were set aside.
    pub fn rejected(&self) -> u64 {
        self.rejected
    }

    /// The tasks that can run now and have no result yet. When there are none, commit.
    pub fn next_tasks(&self, results: &[&MergeResult]) -> Result<Vec<MergeTask>> {
        let done = self.by_task(results)?;
        let task =
            |number, source, work| MergeTask { shared: self.shared.clone(), number, source, work };
        let mut tasks = Vec::new();
        for (number, share) in self.file_shares.iter().enumerate() {
            if !done.contains_key(&number) {
                let files = self.files[share.clone()].to_vec();
                let work = TaskWork::Change { files, filter: self.filter.clone() };
                tasks.push(task(number, self.source.clone(), work));
            }
        }
        if !tasks.is_empty() {
            return Ok(tasks);
        }
        let first_round = || done.range(..self.file_shares.len()).map(|(_, result)| result);
        let matched =
            first_round().fold(RoaringTreemap::new(), |all, result| all | &result.matched.0);
        let feeds = first_round().any(|result| result.changes.wrote_change_files());
        let mut first_row = 0;
        for (number, blocks) in (self.file_shares.len()..).zip(&self.block_shares) {
            let source = self.source.slice(blocks.clone());
            let rows = first_row..first_row + source.rows();
            first_row = rows.end;
            let mut own = matched.iter();
            own.advance_to(rows.start);
            let matched: RoaringTreemap =
                own.take_while(|row| rows.contains(row)).map(|row| row - rows.start).collect();
            if matched.len() < source.rows() && !done.contains_key(&number) {
                let work = TaskWork::Insert { matched: RowNumbers(matched), feeds };
                tasks.push(task(number, source, work));
            }
        }
        Ok(tasks)
    }

    /// Commits the results of all tasks at once, and then deletes the staged source.
    ///
    /// After a conflict the source stays, to be planned again.
    pub async fn commit(
        &self,
        log: &TableLog,
        results: &[&MergeResult],
        landing: Landing,
    ) -> Result<(Outcome, Metrics)> {
        let missing = self.next_tasks(results)?.len();
        if missing > 0 {
            bail!(
                InvalidInput,
                "{missing} of the merge's tasks have no result; run its next tasks until there are none"
            );
        }
        let mut changes = Changes::default();
        self.by_task(results)?.into_values().for_each(|result| changes.add(result.changes.clone()));
        changes.metrics.source_rows = self.source.rows();
        changes.metrics.files_skipped = self.files_skipped;
        let Common { plan, basis, .. } = &self.shared;
        let reads = ReadSet::of_files(self.filter.clone(), &self.files);
        let now_ms = log.store().context().now_ms();
        let transaction = changes.transaction(basis, Some(&self.before), reads, now_ms)?;
        let mut files = NewFiles::default();
        changes.note_in(&mut files);
        let landing = Landing {
            plan: Some(PlanMark { id: plan.clone(), read_version: Some(self.version) }),
            start: Start::At { table_id: self.before.metadata().id.clone(), version: self.version },
            files: files.shared(),
            rejected: self.rejected,
            ..landing
        };
        let outcome = landing.run(log, &mut Fixed(transaction)).await?;
        self.source.staged_files().discard(log.store()).await;
        let metrics = if outcome.is_skipped() { Metrics::default() } else { changes.metrics };
        Ok((outcome, metrics))
    }

    /// The first result of each task that has any.
    fn by_task<'a>(&self, results: &[&'a MergeResult]) -> Result<BTreeMap<usize, &'a MergeResult>> {
        if results.iter().any(|result| result.plan != self.shared.plan) {
            bail!(
                InvalidInput,
                "a result comes from another plan's task; after planning again, run all tasks again"
            );
        }
        let mut by_task = BTreeMap::new();
        for &result in results {
            by_task.entry(result.number).or_insert(result);
        }
        Ok(by_task)
    }
}

impl MergeTask {
    /// Writes the task's files to `store`, which must be that of the plan's table.
    pub fn run<'a>(&'a self, store: &'a TableStore) -> BoxFuture<'a, Result<MergeResult>> {
        Box::pin(async move {
            let Common { plan, basis, .. } = &self.shared;
            let job = Job::new(store, basis, self.source.clone())?;
            let output = Output::new(&job);
            let mut matched = RoaringTreemap::new();
            let work = match &self.work {
                TaskWork::Change { files, filter } => {
                    let found = search::by_source(&job, files.clone(), filter.as_ref()).await?;
                    matched = found.matched;
                    change_files(&job, &output, found.files).await
                }
                TaskWork::Insert { matched, feeds } => {
                    insert_unmatched(&job, &output, &matched.0, *feeds).await
                }
            };
            let changes = output.finish(work).await?;
            Ok(MergeResult {
                format: FormatVersion,
                plan: plan.clone(),
                number: self.number,
                changes,
                matched: RowNumbers(matched),
            })
        })
    }
}

fn basis_of(snapshot: &Snapshot, merge: &Merge, source: &Source) -> Result<Basis> {
    let statement = Statement::Merge(merge.clone());
    Basis::new(snapshot.store(), Some(snapshot), snapshot.config(), statement, source.schema())
}

/// Cuts a list into about `count` consecutive shares of similar size.
fn shares(sizes: Vec<u64>, count: usize) -> Vec<Range<usize>> {
    let share = sizes.iter().sum::<u64>().div_ceil(count.max(1) as u64);
    groups(sizes, share)
}

/// Numbers of source rows, serialised as a compressed bitmap.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct RowNumbers(RoaringTreemap);

impl From<RowNumbers> for String {
    fn from(RowNumbers(mut rows): RowNumbers) -> String {
        rows.optimize();
        let mut bytes = Vec::with_capacity(rows.serialized_size());
        rows.serialize_into(&mut bytes).expect("a vector takes any write");
        STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for RowNumbers {
    type Error = deltaic_protocol::Error;

    fn try_from(text: String) -> Result<Self> {
        let damaged =
            || err!(InvalidInput, "the row numbers in a merge's task or result are damaged");
        let bytes = STANDARD.decode(text).map_err(|_| damaged())?;
        RoaringTreemap::deserialize_from(&bytes[..]).map(Self).map_err(|_| damaged())
    }
}
