//! The files that a statement may change, which are also what it has read for the sake of conflicts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::bind::Program;
use crate::search::Cover;

pub(crate) struct Candidates {
    /// True of every row that matters to the statement. None when no row does.
    pub filter: Option<Expr>,
    files: BoxStream<'static, Result<Vec<Add>>>,
    skipped: Arc<AtomicU64>,
}

impl Candidates {
    /// Exactly these.
    pub fn of(files: Vec<Add>) -> Self {
        Self { filter: None, files: stream::iter([Ok(files)]).boxed(), skipped: Arc::default() }
    }

    /// `cover` spans the source's keys; an empty source has none.
    pub async fn find(
        snapshot: &Snapshot,
        program: &Program,
        cover: Option<&Cover>,
    ) -> Result<Self> {
        // A column that the statement itself adds has no statistics, so it rules no file out.
        let schema = snapshot.config().schema();
        let is_stored = |condition: &Expr| {
            condition.columns().into_iter().all(|column| schema.walk(column).is_ok())
        };
        let may_match = cover.map(|cover| {
            let conditions = program.on_target.iter().cloned().chain(cover.conditions(program));
            Expr::all(conditions.filter(is_stored))
        });
        let unmatched = program
            .unmatched
            .iter()
            .map(|clause| Expr::all(clause.on_target.clone().filter(is_stored)));
        let reasons: Vec<_> = may_match.into_iter().chain(unmatched).collect();
        if reasons.is_empty() {
            let skipped = Arc::new(snapshot.count().await?.files.into());
            return Ok(Self { skipped, ..Self::of(Vec::new()) });
        }
        let filter = Expr::any(reasons);
        let skipped = Arc::<AtomicU64>::default();
        let files = snapshot.files_counting(Some(&filter), skipped.clone()).fuse().boxed();
        Ok(Self { filter: Some(filter), files, skipped })
    }

    /// The next files: a few more than `wanted`, or all that are left.
    pub async fn next(&mut self, wanted: usize) -> Result<Option<Vec<Add>>> {
        let mut files = Vec::new();
        while files.len() <= wanted
            && let Some(more) = self.files.try_next().await?
        {
            files.extend(more);
        }
        Ok((!files.is_empty()).then_some(files))
    }

    /// How many files the filter has ruled out so far.
    pub fn skipped(&self) -> u64 {
        self.skipped.load(Ordering::Relaxed)
    }
}
