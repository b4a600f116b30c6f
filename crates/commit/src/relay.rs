//! Lets a writer send its next commit while the checks after the last one run.
//!
//! No check is left out, and no commit is reported before its own and those of the one ahead have
//! passed. If they fail, the second commit is like any other request that was on its way.

use deltaic_log::Snapshot;
use tokio::sync::watch;

/// A commit's place in a line of one writer's commits. The default is a commit on its own.
#[derive(Clone, Debug, Default)]
pub struct Relay {
    own: Option<watch::Sender<CommitProgress>>,
    ahead: Option<Ahead>,
}

/// A commit that is under way, as the one behind it sees it.
#[derive(Clone, Debug)]
pub struct Ahead(watch::Receiver<CommitProgress>);

#[derive(Debug, Default)]
struct CommitProgress {
    /// The table after the commit, once the store has that and the next may be sent.
    stored: Option<Snapshot>,
    has_landed: bool,
}

impl Relay {
    /// The place after `ahead`, which must be [stored](Ahead::stored), and how the next commit sees it.
    pub fn after(ahead: Option<Ahead>) -> (Self, Ahead) {
        let (own, seen) = watch::channel(CommitProgress::default());
        (Self { own: Some(own), ahead }, Ahead(seen))
    }

    /// The table as the commit ahead leaves it, while that is still being checked.
    pub fn unchecked_base(&self) -> Option<Snapshot> {
        let progress = self.ahead.as_ref()?.0.borrow();
        if progress.has_landed { None } else { progress.stored.clone() }
    }

    /// Whether it was begun before the commit ahead had ended.
    pub fn is_behind_another(&self) -> bool {
        self.ahead.is_some()
    }

    /// Waits for the checks of the commit ahead, if there is one. False if they have failed.
    pub async fn ahead_has_landed(&self) -> bool {
        let Some(Ahead(mut ahead)) = self.ahead.clone() else { return true };
        ahead.wait_for(|progress| progress.has_landed).await.is_ok()
    }

    pub(crate) fn let_next_follow(&self, stored: &Snapshot) {
        if let Some(own) = &self.own {
            own.send_modify(|progress| progress.stored = Some(stored.clone()));
        }
    }

    pub(crate) fn note_landed(&self) {
        if let Some(own) = &self.own {
            own.send_modify(|progress| progress.has_landed = true);
        }
    }
}

impl Ahead {
    /// Completes when the next commit may be sent. If this one must end first, it never does.
    pub async fn stored(&mut self) {
        if self.0.wait_for(|progress| progress.stored.is_some()).await.is_err() {
            std::future::pending().await
        }
    }
}
