//! Runs a whole statement in this process, and extends it over the files that others add meanwhile.

use std::sync::Arc;

use async_trait::async_trait;
use deltaic_commit::check_not_append_only;
use deltaic_expr::Expr;
use deltaic_land::{NewFiles, Operation, Overtaken, ReadSet, Rebase, Transaction, existing};
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, Result, TableConfig, err};
use deltaic_storage::TableStore;
use futures::future::BoxFuture;
use roaring::RoaringTreemap;

use crate::apply::{Changes, Output, change_files, insert_unmatched, remove_files};
use crate::candidates::Candidates;
use crate::job::{Basis, Job};
use crate::metrics::Metrics;
use crate::partitions::{decided_by_partitions, in_partitions};
use crate::search::{self, Cover, Found};
use crate::source::Source;
use crate::statement::Statement;
use crate::time_zone::{ZoneCheck, check_rules};

/// A statement and its source, as an operation that can be staged any number of times.
pub struct Mutation {
    store: TableStore,
    statement: Statement,
    source: Source,
    config: Option<Arc<TableConfig>>,
    progress: Option<Box<StatementState>>,
}

/// What a statement has made of the files that it has seen.
struct StatementState {
    before: Option<Arc<TableConfig>>,
    basis: Basis,
    job: Job,
    zone: ZoneCheck,
    /// True of every row that matters to the statement. None when no row does.
    filter: Option<Expr>,
    files_skipped: u64,
    /// The files in which a row matched or changed. The outcome depends on no other.
    decisive: Vec<Add>,
    /// The numbers of the source rows that have a match.
    matched: RoaringTreemap,
    changed: Changes,
    /// `None` where the inserted rows share their files with the changed ones.
    inserted: Option<Changes>,
}

impl Mutation {
    /// The statement, for the table in `store`.
    pub fn new(store: &TableStore, statement: Statement, source: Source) -> Self {
        Self { store: store.clone(), statement, source, config: None, progress: None }
    }

    /// Has the next staging work under `config`, and commit that, in place of the table's own. With
    /// one, the table need not exist.
    pub fn set_config(&mut self, config: Option<Arc<TableConfig>>) {
        self.config = config;
    }

    /// What committing its latest transaction does.
    pub fn metrics(&self) -> Metrics {
        self.progress.as_ref().map(|progress| progress.metrics()).unwrap_or_default()
    }

    /// Applies the statement to `added` too, and reads no file again in which nothing matched.
    pub fn extend<'a>(
        &'a mut self,
        added: &'a [Add],
        files: &'a mut NewFiles,
    ) -> BoxFuture<'a, Result<Transaction>> {
        Box::pin(async move {
            let unstaged = || err!(Internal, "a statement was extended before it was staged");
            let progress = self.progress.as_mut().ok_or_else(unstaged)?;
            progress.extend(&mut Candidates::of(added.to_vec()), files).await?;
            progress.transaction()
        })
    }
}

#[async_trait]
impl Operation for Mutation {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        self.progress = None;
        let config = match &self.config {
            Some(config) => config,
            None => existing(base, &self.store)?.config(),
        };
        let statement = self.statement.clone();
        let basis = Basis::new(&self.store, base, config, statement, self.source.schema())?;
        let job = Job::new(&self.store, &basis, self.source.clone())?;
        if job.program.predicate.is_some() {
            check_not_append_only(&job.program.config)?;
        }
        let zone = match base {
            Some(base) => check_rules(base, |rule| job.program.computes(rule)).await?,
            None => ZoneCheck::default(),
        };
        // A table without columns has no files, and could not bind the filter.
        let mut candidates = match base.filter(|base| !base.config().schema().fields.is_empty()) {
            Some(base) => {
                Candidates::find(base, &job.program, Cover::of(&job).await?.as_ref()).await?
            }
            None => Candidates::of(Vec::new()),
        };
        let progress = self.progress.insert(Box::new(StatementState {
            before: base.map(|base| base.config().clone()),
            basis,
            job,
            zone,
            filter: candidates.filter.clone(),
            files_skipped: 0,
            decisive: Vec::new(),
            matched: RoaringTreemap::new(),
            changed: Changes::default(),
            inserted: None,
        }));
        progress.begin(&mut candidates, files).await?;
        progress.files_skipped = candidates.skipped();
        progress.transaction()
    }

    async fn rebase(&mut self, overtaken: &Overtaken<'_>, files: &mut NewFiles) -> Result<Rebase> {
        match overtaken.added {
            Some(added) => self.extend(added, files).await.map(Rebase::Keep),
            None => Ok(Rebase::Redo),
        }
    }
}

impl StatementState {
    async fn begin(&mut self, candidates: &mut Candidates, files: &mut NewFiles) -> Result<()> {
        if let Some(predicate) = self.job.program.predicate.clone() {
            return self.change_where(&predicate, candidates, files).await;
        }
        let found = self.search(candidates).await?;
        let output = Output::new(&self.job);
        let mut work = change_files(&self.job, &output, found).await;
        // Inserts go into the files that are still open, which keeps the files few. If none is, they
        // get files of their own, and can then be redone alone.
        let shares_files = output.has_open_files().await;
        if shares_files && work.is_ok() {
            let feeds = output.has_fed().await;
            work = insert_unmatched(&self.job, &output, &self.matched, feeds).await;
        }
        self.changed = finish(output, work, files).await?;
        if shares_files { Ok(()) } else { self.insert(files).await }
    }

    async fn extend(&mut self, added: &mut Candidates, files: &mut NewFiles) -> Result<()> {
        if let Some(predicate) = self.job.program.predicate.clone() {
            return self.change_where(&predicate, added, files).await;
        }
        let matched_before = self.matched.len();
        let mut found = self.search(added).await?;
        // A commit with any change file is read from those alone, so its inserts must be there too.
        let starts_feed =
            self.job.program.feeds && !found.is_empty() && !self.changed.wrote_change_files();
        let has_new_matches = self.matched.len() > matched_before;
        let spoils_inserts = self.metrics().rows_inserted > 0 && (has_new_matches || starts_feed);
        if spoils_inserts && self.inserted.is_none() {
            // The inserted rows share their files with the changed ones, so all are written again.
            self.changed = Changes::default();
            let decisive = std::mem::take(&mut self.decisive);
            found = self.search(&mut Candidates::of(decisive)).await?;
        }
        let output = Output::new(&self.job);
        let work = change_files(&self.job, &output, found).await;
        self.changed.add(finish(output, work, files).await?);
        if spoils_inserts { self.insert(files).await } else { Ok(()) }
    }

    /// Joins `candidates` with the source, and returns those in which a row changes.
    async fn search(&mut self, candidates: &mut Candidates) -> Result<Vec<search::FileChanges>> {
        let mut changing = Vec::new();
        while let Some(files) = candidates.next(self.job.budget.candidates()).await? {
            let Found { files, decisive, matched } =
                search::by_source(&self.job, files, self.filter.as_ref()).await?;
            changing.extend(files);
            self.decisive.extend(decisive);
            self.matched |= matched;
        }
        Ok(changing)
    }

    /// Writes the source rows that have no match to files of their own, in place of any before.
    async fn insert(&mut self, files: &mut NewFiles) -> Result<()> {
        let output = Output::new(&self.job);
        let feeds = self.changed.wrote_change_files();
        let work = insert_unmatched(&self.job, &output, &self.matched, feeds).await;
        self.inserted = Some(finish(output, work, files).await?);
        Ok(())
    }

    /// Carries out a delete or an update in `candidates`. The files that decide are those it removes.
    async fn change_where(
        &mut self,
        predicate: &Expr,
        candidates: &mut Candidates,
        files: &mut NewFiles,
    ) -> Result<()> {
        let job = &self.job;
        let program = &self.job.program;
        let only_deletes = program.changes().all(|clause| clause.projection.is_none());
        let output = Output::new(job);
        let takes_whole_files = only_deletes && decided_by_partitions(&program.config, predicate);
        let work = async {
            while let Some(files) = candidates.next(job.budget.candidates()).await? {
                if takes_whole_files {
                    let files = in_partitions(&program.config, files, predicate)?;
                    remove_files(job, &output, files).await?;
                } else {
                    let found = search::by_predicate(job, files, predicate).await?;
                    change_files(job, &output, found).await?;
                }
            }
            Ok(())
        };
        let work = work.await;
        self.changed.add(finish(output, work, files).await?);
        Ok(())
    }

    fn metrics(&self) -> Metrics {
        let mut metrics = Metrics {
            source_rows: self.job.source.rows(),
            files_skipped: self.files_skipped,
            ..self.changed.metrics.clone()
        };
        if let Some(inserted) = &self.inserted {
            metrics.add(&inserted.metrics);
        }
        metrics
    }

    fn transaction(&self) -> Result<Transaction> {
        let mut changes = self.changed.clone();
        changes.add(self.inserted.clone().unwrap_or_default());
        changes.metrics = self.metrics();
        let reads = ReadSet::of_files(self.filter.clone(), &self.decisive);
        let now_ms = self.job.store.context().now_ms();
        let mut transaction =
            changes.transaction(&self.basis, self.before.as_deref(), reads, now_ms)?;
        self.zone.note_in(&mut transaction);
        Ok(transaction)
    }
}

/// Ends a task, and notes its files in `files` if its `work` succeeded.
async fn finish(output: Output, work: Result<()>, files: &mut NewFiles) -> Result<Changes> {
    let changes = output.finish(work).await?;
    changes.note_in(files);
    Ok(changes)
}
