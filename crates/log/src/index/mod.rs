//! The files of a snapshot: a checkpoint and the runs of commits after it, read on demand.
//!
//! `columns` is the form that file actions are held in, `run` reads commits into it, and `tail`
//! reconciles them.

pub(crate) mod builder;
pub(crate) mod columns;
mod run;
pub(crate) mod tail;

use std::sync::Arc;

use deltaic_protocol::Version;
use deltaic_storage::{Resources, Share, TableStore};

pub(crate) use self::run::{BYTES_PER_ACTION, Run};
use crate::checkpoint::CheckpointReader;
use crate::commit::Commit;
use crate::listing::Checkpoint;
use crate::segment::{Segment, TailFile};

/// Snapshots of one table share their checkpoint and earlier runs, and what was read of them.
#[derive(Clone, Default)]
pub(crate) struct Index {
    checkpoint: Option<CheckpointReader>,
    newest: Option<Arc<Link>>,
}

struct Link {
    run: Arc<Run>,
    earlier: Option<Arc<Link>>,
}

/// Unlinks in a loop, since a long tail would overflow the stack.
impl Drop for Link {
    fn drop(&mut self) {
        let mut next = self.earlier.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.earlier.take();
        }
    }
}

impl Index {
    pub fn new(store: &TableStore, segment: &Segment) -> Self {
        let base = segment.checkpoint.clone().map(|found| Self::of_checkpoint(store, found));
        base.unwrap_or_default().with_files(store, &segment.tail)
    }

    pub fn of_checkpoint(store: &TableStore, checkpoint: Checkpoint) -> Self {
        Self { checkpoint: Some(CheckpointReader::new(store, checkpoint)), newest: None }
    }

    pub fn with_files(&self, store: &TableStore, files: &[TailFile]) -> Self {
        let kept_bytes = store.context().memory().share(Share::KeptCommits).available() as u64;
        Run::of_files(files, kept_bytes).into_iter().fold(self.clone(), Self::with_run)
    }

    pub fn with_commit(&self, commit: &Commit) -> Self {
        Run::of_commit(commit).into_iter().fold(self.clone(), Self::with_run)
    }

    fn with_run(self, run: Run) -> Self {
        let link = Link { run: Arc::new(run), earlier: self.newest };
        Self { checkpoint: self.checkpoint, newest: Some(Arc::new(link)) }
    }

    pub fn checkpoint(&self) -> Option<&CheckpointReader> {
        self.checkpoint.as_ref()
    }

    /// The runs that reach `version` or beyond, oldest first.
    pub fn runs_from(&self, version: Version) -> Vec<Arc<Run>> {
        let links = std::iter::successors(self.newest.as_ref(), |link| link.earlier.as_ref());
        let wanted = links.take_while(|link| link.run.last_version() >= version);
        let mut runs: Vec<_> = wanted.map(|link| link.run.clone()).collect();
        runs.reverse();
        runs
    }
}
