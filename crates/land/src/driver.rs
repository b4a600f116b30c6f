//! Takes an operation to its version. This is the one place that runs anything again.

use deltaic_commit::{
    Conflict, Reset, TableLog, Transaction, Winners, Won, attempt, remove_strays,
};
use deltaic_log::{Snapshot, after_commit, write_checksum_of};
use deltaic_protocol::{Action, Actions, Error, ErrorKind, Result, bail, err};
use futures::future::BoxFuture;

use crate::admission::{Admission, PLAN_PARAMETER};
use crate::folder::{check_holds_nothing_else, warn_of_data_files};
use crate::landing::{Landing, Outcome, REJECTS_METRIC, Start};
use crate::operation::{Operation, Overtaken, Rebase};
use crate::patience::Patience;
use crate::presence::secure;

impl Landing {
    /// Stages `operation` and commits it, whatever other writers do meanwhile.
    ///
    /// Only an error of kind `CommitUnknown` leaves open whether it landed. The files that surely
    /// did not are deleted.
    pub fn run<'a>(
        self,
        log: &'a TableLog,
        operation: &'a mut dyn Operation,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            let mut driver = Driver::new(log, self, operation);
            let result = driver.change_table().await;
            driver.finish(result).await
        })
    }

    /// Like [`run`](Self::run), but deletes the table and its history, and stages `operation` as
    /// the first version of a new one.
    pub fn replace<'a>(
        self,
        log: &'a TableLog,
        operation: &'a mut dyn Operation,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            let mut driver = Driver::new(log, self, operation);
            let result = driver.replace_table().await;
            driver.finish(result).await
        })
    }

    /// Gives an operation's transaction what this landing adds to its commit.
    pub(crate) fn complete(&self, mut transaction: Transaction) -> Transaction {
        transaction.epochs.clone_from(&self.epochs);
        transaction.note.clone_from(&self.options.note);
        transaction.meta.clone_from(&self.options.meta);
        if self.rejected > 0 {
            transaction.metrics.insert(REJECTS_METRIC.to_owned(), self.rejected);
        }
        if let Some(plan) = &self.plan {
            transaction.parameters.insert(PLAN_PARAMETER.to_owned(), plan.id.clone());
        }
        for companion in &self.companions {
            let action = Action::Txn(companion.clone());
            // A rebased transaction may have it already.
            if !transaction.actions.header.contains(&action) {
                transaction.actions.push(action);
            }
        }
        transaction
    }
}

struct Driver<'a> {
    log: &'a TableLog,
    landing: Landing,
    operation: &'a mut dyn Operation,
    admission: Admission,
    patience: Patience,
    /// When the work began.
    since_ms: i64,
    /// The actions of the attempt that won, or may have.
    sent: Actions,
}

/// How the work on one staged transaction ended.
enum Round {
    Over(Outcome),
    Redo,
}

impl<'a> Driver<'a> {
    fn new(log: &'a TableLog, mut landing: Landing, operation: &'a mut dyn Operation) -> Self {
        let context = log.store().context();
        let timeout = landing.options.conflict_timeout.unwrap_or(log.conflict_timeout());
        let since_ms = *landing.files.since_ms.get_or_insert(context.now_ms());
        Self {
            log,
            since_ms,
            admission: Admission::new(log, &landing),
            patience: Patience::new(context, timeout),
            landing,
            operation,
            sent: Actions::default(),
        }
    }

    async fn change_table(&mut self) -> Result<Outcome> {
        self.landing.options.check()?;
        let mut base = self.newest_to_start_from().await?;
        if let Some(skipped) = self.admit(base.as_ref()).await? {
            return Ok(skipped);
        }
        match &self.landing.start {
            Start::At { table_id, version } => {
                self.check_is_table(base.as_ref(), table_id)?;
                base = Some(self.log.at(*version).await?);
                self.check_is_table(base.as_ref(), table_id)?;
            }
            Start::Missing if base.is_some() => bail!(
                Conflict,
                "the change would create {}, which another writer has done since; nothing was \
                 committed, so make it again",
                self.log.store()
            ),
            Start::Missing | Start::Known | Start::Latest => {}
        }
        if base.is_none() && !self.operation.adopts_files() {
            warn_of_data_files(self.log.store()).await;
        }
        loop {
            let began_ms = self.now_ms();
            let transaction = self.stage(base.as_ref()).await?;
            if let Round::Over(outcome) = self.commit(base, transaction).await? {
                return Ok(outcome);
            }
            self.patience.pause(began_ms).await;
            base = self.log.try_latest().await?;
            if let Some(skipped) = self.admit(base.as_ref()).await? {
                return Ok(skipped);
            }
        }
    }

    async fn newest_to_start_from(&mut self) -> Result<Option<Snapshot>> {
        if let Some(stored) = self.landing.relay.unchecked_base() {
            return Ok(Some(stored));
        }
        match self.landing.start {
            // A snapshot that is out of date could fail a condition which the table meets.
            Start::Known if self.landing.options.if_version.is_none() => Ok(self.log.known()),
            _ => self.log.try_latest().await,
        }
    }

    /// Tries one version after another, and rebases where the winners make that necessary.
    async fn commit(
        &mut self,
        base: Option<Snapshot>,
        mut transaction: Transaction,
    ) -> Result<Round> {
        if let Some(unchanged) = nothing_to_commit(base.as_ref(), &transaction) {
            return Ok(Round::Over(unchanged));
        }
        let mut began_ms = self.now_ms();
        let mut read_version = base.as_ref().map(Snapshot::version);
        let mut newer = self.look_before_first_attempt(base.as_ref()).await?;
        let mut parent = base;
        let mut winners = Winners::default();
        loop {
            if let Some(newest) = newer {
                if let Some(skipped) = self.admit(Some(&newest)).await? {
                    return Ok(Round::Over(skipped));
                }
                if let Some(conflict) =
                    winners.check(&transaction, parent.as_ref(), &newest).await?
                {
                    let Some(rebased) = self.rebase(&transaction, conflict, &newest).await? else {
                        return Ok(Round::Redo);
                    };
                    if let Some(unchanged) = nothing_to_commit(Some(&newest), &rebased) {
                        return Ok(Round::Over(unchanged));
                    }
                    transaction = rebased;
                    read_version = Some(newest.version());
                }
                parent = Some(newest);
            }
            if let Some(parent) = parent.as_ref().filter(|parent| parent.has_strays()) {
                remove_strays(parent).await;
            }
            let files = &mut self.landing.files;
            let send_by_ms =
                secure(self.log.store(), parent.as_ref(), &mut transaction, files).await?;
            let log = self.log;
            let relay = &self.landing.relay;
            let attempted =
                attempt(log, &transaction, read_version, parent.as_ref(), send_by_ms, relay).await;
            if let Some(ended) = attempted.transpose() {
                // Noted before the error is returned, since an unknown outcome keeps its files too.
                self.sent = transaction.actions;
                return Ok(Round::Over(self.follow_up(ended?).await));
            }
            self.wait_for_commit_ahead().await?;
            self.wait_after_lost_race(parent.as_ref(), began_ms).await?;
            began_ms = self.now_ms();
            newer = match &parent {
                Some(parent) => Some(self.log.load_after(Some(parent)).await?),
                None => self.log.try_latest().await?,
            };
        }
    }

    async fn replace_table(&mut self) -> Result<Outcome> {
        self.landing.options.check()?;
        let mut first = None;
        loop {
            let began_ms = self.now_ms();
            let reset = Reset::begin(self.log).await?;
            let old = reset.as_ref().and_then(Reset::old).cloned();
            // A damaged log cannot be judged, and an interrupted reset has met its conditions before.
            let is_unreadable = reset.is_some() && old.is_none();
            if !is_unreadable && let Some(skipped) = self.admit(old.as_ref()).await? {
                return Ok(skipped);
            }
            let Some(first) = &mut first else {
                match &reset {
                    Some(reset) => reset.check_may_delete().await?,
                    None => check_holds_nothing_else(self.log.store(), "reset").await?,
                }
                first = Some(self.stage(None).await?);
                // That may have taken long, so the table is looked at again.
                continue;
            };
            if let Some(old) = old.as_ref().filter(|old| makes_table(first, old.table_id())) {
                return Ok(Outcome::Skipped(old.clone()));
            }
            secure(self.log.store(), old.as_ref(), first, &mut self.landing.files).await?;
            let attempted = match reset {
                Some(reset) => {
                    reset.attempt(first, &self.landing.files.named_by(&first.actions)).await
                }
                None => attempt(self.log, first, None, None, None, &self.landing.relay).await,
            };
            if let Some(ended) = attempted.transpose() {
                self.sent = std::mem::take(&mut first.actions);
                return Ok(self.follow_up(ended?).await);
            }
            self.wait_after_lost_race(old.as_ref(), began_ms).await?;
        }
    }

    /// `Skipped` if `table` has the work already, and an error if it may not land there.
    async fn admit(&mut self, table: Option<&Snapshot>) -> Result<Option<Outcome>> {
        if self.admission.has_landed(table).await? {
            return Ok(table.cloned().map(Outcome::Skipped));
        }
        self.admission.check(self.log, table).await?;
        Ok(None)
    }

    fn check_is_table(&self, table: Option<&Snapshot>, table_id: &str) -> Result<()> {
        if table.is_none_or(|table| table.table_id() != table_id) {
            bail!(
                Conflict,
                "the change was made for another table than {}, which may have been reset since; \
                 nothing was committed, so make it again",
                self.log.store()
            );
        }
        Ok(())
    }

    async fn stage(&mut self, base: Option<&Snapshot>) -> Result<Transaction> {
        let transaction = self.operation.stage(base, &mut self.landing.files).await?;
        Ok(self.adopt(transaction).await)
    }

    /// The transaction to go on with, or `None` if the operation is to be staged again.
    async fn rebase(
        &mut self,
        transaction: &Transaction,
        conflict: Conflict,
        newest: &Snapshot,
    ) -> Result<Option<Transaction>> {
        if !self.patience.has_time_after_conflict() {
            return Err(conflict.error);
        }
        tracing::debug!("going on after a conflict: {}", conflict.error);
        let added = conflict.added.as_deref();
        let overtaken = Overtaken { snapshot: newest, transaction, added };
        match self.operation.rebase(&overtaken, &mut self.landing.files).await? {
            Rebase::Keep(transaction) => Ok(Some(self.adopt(transaction).await)),
            Rebase::Redo => Ok(None),
            Rebase::Stop => Err(conflict.error),
        }
    }

    /// Goes on with `transaction` in place of the one before, which has surely not landed.
    async fn adopt(&mut self, transaction: Transaction) -> Transaction {
        let transaction = self.landing.complete(transaction);
        self.landing.files.discard_unless_named(self.log.store(), &transaction.actions).await;
        transaction
    }

    /// A later snapshot, if the next version after `base` is known not to be the one to try.
    async fn look_before_first_attempt(
        &mut self,
        base: Option<&Snapshot>,
    ) -> Result<Option<Snapshot>> {
        let unchecked = self.landing.relay.unchecked_base();
        if unchecked.is_some_and(|stored| self.log.was_just_seen(&stored)) {
            return Ok(None);
        }
        self.wait_for_commit_ahead().await?;
        self.log.newer_than(base, self.since_ms).await
    }

    async fn wait_for_commit_ahead(&mut self) -> Result<()> {
        if !self.landing.relay.ahead_has_landed().await {
            bail!(
                Conflict,
                "the writer's commit before this one has failed; nothing was committed"
            );
        }
        Ok(())
    }

    async fn wait_after_lost_race(
        &mut self,
        parent: Option<&Snapshot>,
        began_ms: i64,
    ) -> Result<()> {
        if !self.patience.has_time_after_lost_race() {
            return Err(outraced(parent));
        }
        self.patience.pause(began_ms).await;
        Ok(())
    }

    /// Nothing here can fail a commit that has won.
    async fn follow_up(&mut self, Won { proposal, snapshot, has_checksum }: Won) -> Outcome {
        if let Err(error) = self.log.publish(&proposal).await {
            let version = snapshot.version();
            tracing::warn!("version {version} is committed but not yet published: {error}");
            return Outcome::Committed(snapshot);
        }
        if !has_checksum {
            write_checksum_of(&snapshot, &proposal.commit).await;
        }
        let snapshot = after_commit(&snapshot, &proposal.commit).await;
        self.log.remember(&snapshot);
        Outcome::Committed(snapshot)
    }

    /// Deletes the new files, except those of a commit that has landed or may have.
    async fn finish(mut self, result: Result<Outcome>) -> Result<Outcome> {
        let needed = match &result {
            Ok(Outcome::Committed(_)) => &self.sent,
            Err(error) if error.kind() == ErrorKind::CommitUnknown => &self.sent,
            Ok(Outcome::Skipped(_) | Outcome::Unchanged(_)) | Err(_) => &Actions::default(),
        };
        self.landing.files.discard_unless_named(self.log.store(), needed).await;
        result
    }

    fn now_ms(&self) -> i64 {
        self.log.store().context().now_ms()
    }
}

fn nothing_to_commit(table: Option<&Snapshot>, transaction: &Transaction) -> Option<Outcome> {
    let is_empty = transaction.actions.is_empty() && transaction.epochs.is_empty();
    if is_empty && !transaction.commits_if_empty {
        return table.cloned().map(Outcome::Unchanged);
    }
    None
}

fn makes_table(transaction: &Transaction, table_id: &str) -> bool {
    let is_its_metadata =
        |action: &Action| matches!(action, Action::Metadata(metadata) if metadata.id == table_id);
    transaction.actions.header.iter().any(is_its_metadata)
}

fn outraced(parent: Option<&Snapshot>) -> Error {
    let version = parent.map_or(0, |parent| parent.version() + 1);
    if parent.is_some_and(Snapshot::has_strays) {
        return err!(
            Conflict,
            "a late commit of the table that was here before a reset may hold version {version}, \
             and could not be removed; nothing was committed. Allow deletes, or try again in an hour"
        );
    }
    err!(
        Conflict,
        "other writers took every version up to {version} first, and nothing was committed; try \
         again, with fewer writers or larger batches"
    )
}
