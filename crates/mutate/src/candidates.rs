//! The files that a statement may change, which are also what it has read for the sake of conflicts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use deltaic_commit::ReadSet;
use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, Result};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::bind::Program;
use crate::search::Cover;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Candidates {
    /// True of every row that matters to the statement. None when no row does.
    pub filter: Option<Expr>,
    pub files: Vec<Add>,
    pub skipped: u64,
}

impl Candidates {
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
            return Ok(Self { skipped: snapshot.count().await?.files, ..Self::default() });
        }
        let filter = Expr::any(reasons);
        let skipped = Arc::new(AtomicU64::new(0));
        let files = snapshot.files_counting(Some(&filter), skipped.clone()).try_concat().await?;
        let skipped = skipped.load(Ordering::Relaxed);
        Ok(Self { filter: Some(filter), files, skipped })
    }

    pub fn read_set(&self) -> ReadSet {
        ReadSet {
            predicates: self.filter.iter().cloned().collect(),
            whole_table: false,
            files: self.files.iter().map(Add::key).collect(),
        }
    }
}
