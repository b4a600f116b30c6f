//! The loop that takes a transaction to a version.

use deltaic_log::{Snapshot, after_commit};
use deltaic_protocol::{ErrorKind, Feature, Result, Version, bail};

use crate::put::{Verdict, put};
use crate::stamp::stamp;
use crate::table_log::continues;
use crate::{Epoch, Proposal, TableLog, Transaction, conflict, freed};

/// How an operation ended, when it did not fail.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It made this version.
    Committed(Snapshot),
    /// Its epoch had been committed before, so it did nothing.
    Skipped {
        /// The version that showed it.
        snapshot: Snapshot,
        /// The writer's last committed epoch.
        last_epoch: i64,
    },
    /// It found nothing to do in this version.
    Unchanged(Snapshot),
}

impl Outcome {
    /// `Skipped`, if `snapshot` has reached `epoch`.
    pub fn if_replayed(epoch: Option<&Epoch>, snapshot: Option<&Snapshot>) -> Option<Self> {
        let last_epoch = epoch?.reached_in(snapshot?)?;
        Some(Self::Skipped { snapshot: snapshot?.clone(), last_epoch })
    }

    /// The table as the operation left it.
    pub fn snapshot(&self) -> &Snapshot {
        let (Self::Committed(snapshot)
        | Self::Skipped { snapshot, .. }
        | Self::Unchanged(snapshot)) = self;
        snapshot
    }

    /// The version of [`snapshot`](Self::snapshot).
    pub fn version(&self) -> Version {
        self.snapshot().version()
    }

    /// Whether it made a version.
    pub fn is_committed(&self) -> bool {
        matches!(self, Self::Committed(_))
    }

    /// Whether it was a replay.
    pub fn is_skipped(&self) -> bool {
        matches!(self, Self::Skipped { .. })
    }
}

impl TableLog {
    /// Commits a transaction that was derived from `base`, or that creates the table.
    ///
    /// Only an error of kind `CommitUnknown` leaves open whether it landed; after that one, its
    /// data files must stay.
    pub async fn commit(
        &self,
        base: Option<&Snapshot>,
        transaction: Transaction,
    ) -> Result<Outcome> {
        let mut attempts = self.attempts();
        let mut parent = base.cloned();
        let mut newer = self.newer_than(base).await?;
        loop {
            let epoch = transaction.epoch.as_ref();
            if let Some(skipped) = Outcome::if_replayed(epoch, newer.as_ref().or(parent.as_ref())) {
                return Ok(skipped);
            }
            if let Some(newer) = newer.take() {
                conflict::check(&transaction, parent.as_ref(), &newer).await?;
                parent = Some(newer);
            }
            transaction.check_allowed(parent.as_ref().map(|parent| &**parent.config()))?;
            let read_version = base.map(Snapshot::version);
            let (proposal, after) =
                stamp(self.store(), &transaction, read_version, parent.as_ref()).await?;
            check_committer(parent.as_ref(), &after)?;
            let sent_ms = self.store().context().now_ms();
            let verdict = put(self, &proposal).await?;
            match (verdict, &parent) {
                (Verdict::Won, Some(parent)) => freed::confirm_won(self, parent, &proposal).await?,
                (Verdict::Lost, Some(parent)) => freed::confirm_lost(self, parent, sent_ms)?,
                (_, None) => {}
            }
            if verdict == Verdict::Won {
                return Ok(Outcome::Committed(self.follow_up(&proposal, after).await));
            }
            if !attempts.pause().await {
                bail!(
                    Conflict,
                    "other writers took every version up to {} first, and nothing was committed; \
                     try again, with fewer writers or larger batches",
                    after.version()
                );
            }
            newer = Some(self.load_after(parent.as_ref()).await?);
        }
    }

    /// Runs `attempt` on the newest snapshot and commits its transaction at `epoch`, again and
    /// again while other writers' commits conflict with it. A replayed epoch gives no `T`.
    pub async fn run<T, F>(
        &self,
        epoch: Option<Epoch>,
        mut attempt: impl FnMut(Snapshot) -> F,
    ) -> Result<(Outcome, Option<T>)>
    where
        F: Future<Output = Result<(Option<Transaction>, T)>>,
    {
        let mut reruns = self.reruns();
        loop {
            let snapshot = self.latest().await?;
            if let Some(skipped) = Outcome::if_replayed(epoch.as_ref(), Some(&snapshot)) {
                return Ok((skipped, None));
            }
            snapshot.config().check_writable()?;
            let (transaction, value) = attempt(snapshot.clone()).await?;
            let Some(mut transaction) = transaction else {
                return Ok((Outcome::Unchanged(snapshot), Some(value)));
            };
            transaction.epoch = epoch.clone().or(transaction.epoch);
            match self.commit(Some(&snapshot), transaction).await {
                Ok(outcome) if outcome.is_skipped() => return Ok((outcome, None)),
                Ok(outcome) => return Ok((outcome, Some(value))),
                Err(error) if error.kind() == ErrorKind::Conflict && reruns.pause().await => {
                    tracing::debug!("running again: {error}");
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// A later snapshot, if the next version after `base` is known not to be the one to try.
    async fn newer_than(&self, base: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        let Some(base) = base else { return self.try_latest().await };
        let known =
            self.known().filter(|known| known.version() > base.version() && continues(base, known));
        match known.as_ref().unwrap_or(base) {
            newest if freed::has_its_successor(newest).await? => Ok(known),
            newest => self.load_after(Some(newest)).await.map(Some),
        }
    }

    async fn follow_up(&self, won: &Proposal, after: Snapshot) -> Snapshot {
        self.remember(&after);
        if let Err(error) = self.committer.publish(won).await {
            tracing::warn!(
                "version {} is committed but not yet published: {error}",
                after.version()
            );
            return after;
        }
        let after = after_commit(&after, &won.commit).await;
        self.remember(&after);
        after
    }
}

/// A table gains or loses its catalog only through that catalog.
pub(crate) fn check_committer(parent: Option<&Snapshot>, after: &Snapshot) -> Result<()> {
    after.config().check_writable()?;
    if after.is_catalog_managed() != parent.is_some_and(Snapshot::is_catalog_managed) {
        bail!(
            Unsupported,
            "only a catalog can add or drop the feature {}; do it through the catalog",
            Feature::CatalogManaged
        );
    }
    Ok(())
}
