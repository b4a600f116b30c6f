//! Commits a draft, again and again while other writers get in its way.

use deltaic_commit::{Epoch, Outcome, PLAN_PARAMETER, TableLog, Transaction, plan_of};
use deltaic_log::Snapshot;
use deltaic_protocol::{Action, ErrorKind, TableConfig, Txn, bail, err, keys};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::replace::{self, Removal};
use super::{WriteMode, WriteReport};
use crate::data::Source;
use crate::{Error, Result, Version};

/// What a commit records of its writer, and what it expects that writer to have recorded before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub epoch: Option<Epoch>,
    pub follows: Follows,
    /// More of the writer's position, under an application id of its own.
    pub companion: Option<Txn>,
    /// The id of the plan that it commits.
    pub plan: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Follows {
    #[default]
    Anything,
    /// This earlier epoch would be skipped for ever if it were not committed first.
    AtLeast(i64),
    /// The rows begin where this epoch ended, so after any other they would overlap or leave a gap.
    Exactly(Option<i64>),
}

impl Progress {
    pub fn at(epoch: Option<Epoch>) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// Whether a version after `read_version`, up to `snapshot`, has committed the plan.
    pub async fn plan_landed(
        &self,
        read_version: Option<Version>,
        snapshot: &Snapshot,
    ) -> Result<bool> {
        let Some(plan) = &self.plan else { return Ok(false) };
        let first = read_version.map_or(0, |version| version + 1);
        let mut commits = snapshot.commits(first..=snapshot.version());
        while let Some(commit) = commits.try_next().await? {
            if plan_of(&commit) == Some(plan.as_str()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `Skipped` for a replay, and an error for a commit that is out of turn.
    pub fn admit(&self, snapshot: Option<&Snapshot>) -> Result<Option<Outcome>> {
        let Some(Epoch { writer_id, epoch }) = &self.epoch else { return Ok(None) };
        let last = snapshot.and_then(|snapshot| snapshot.txn(writer_id)).map(|txn| txn.version);
        match self.follows {
            Follows::Exactly(expected) if last != expected => bail!(
                Conflict,
                "another process is writing as `{writer_id}`; stop one of them, then run this again"
            ),
            Follows::AtLeast(earlier) if last < Some(earlier) => bail!(
                InvalidInput,
                "epoch {earlier} of `{writer_id}` was prepared before epoch {epoch} and is not \
                 committed; commit it first, or recover and push its records again"
            ),
            _ => Ok(Outcome::if_replayed(self.epoch.as_ref(), snapshot)),
        }
    }
}

impl Draft {
    /// Commits the files, starting from `snapshot`. `None` if they no longer fit the table.
    pub async fn try_commit(
        &self,
        log: &TableLog,
        mut snapshot: Option<Snapshot>,
        progress: &Progress,
    ) -> Result<Option<WriteReport>> {
        let mut reruns = log.reruns();
        loop {
            if let Some(skipped) = progress.admit(snapshot.as_ref())? {
                return Ok(Some(WriteReport::nothing(&skipped)));
            }
            let current = snapshot.as_ref().map(Snapshot::config);
            let Some(config) = self.config_on(current, log.store().context())? else {
                return Ok(None);
            };
            let mut removal = match &snapshot {
                Some(snapshot) => replace::removal(self, snapshot, &config).await?,
                None => Removal::default(),
            };
            let remainders = std::mem::take(&mut removal.files);
            let (transaction, report) =
                self.transaction(current.map(|c| &**c), &config, removal, progress)?;
            let read_version = snapshot.as_ref().map(Snapshot::version);
            let result = match snapshot {
                Some(snapshot) if transaction.actions.is_empty() && progress.epoch.is_none() => {
                    Ok(Outcome::Unchanged(snapshot))
                }
                base => log.commit(base.as_ref(), transaction).await,
            };
            let is_unknown = |error: &Error| error.kind() == ErrorKind::CommitUnknown;
            if !result.as_ref().map_or_else(is_unknown, Outcome::is_committed) {
                remainders.discard(log.store()).await;
            }
            match result {
                Ok(Outcome::Committed(after)) => {
                    return Ok(Some(WriteReport { version: after.version(), ..report }));
                }
                Ok(unchanged @ Outcome::Unchanged(_)) => {
                    return Ok(Some(WriteReport {
                        rows_rejected: self.rejected,
                        ..WriteReport::nothing(&unchanged)
                    }));
                }
                Ok(Outcome::Skipped { snapshot: newer, .. }) => snapshot = Some(newer),
                Err(error) if error.kind() == ErrorKind::Conflict && reruns.pause().await => {
                    snapshot = log.try_latest().await?;
                    if let Some(newer) = &snapshot
                        && progress.plan_landed(read_version, newer).await?
                    {
                        return Ok(Some(WriteReport {
                            version: newer.version(),
                            skipped: true,
                            ..WriteReport::default()
                        }));
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Commits files that only this call can commit, so it deletes them if it surely does not.
    /// If they no longer fit the table, it writes the rows of `source` again.
    pub async fn commit_or_replay(
        mut self,
        log: &TableLog,
        source: &mut Source,
        progress: &Progress,
    ) -> Result<WriteReport> {
        let mut reruns = log.reruns();
        loop {
            let result = self.try_commit(log, log.known(), progress).await;
            self.discard_unless_committed(log, result.as_ref().map(Option::as_ref)).await;
            match result? {
                Some(report) => return Ok(report),
                None if source.is_replayable() && reruns.pause().await => {
                    let base = log.try_latest().await?.map(|snapshot| snapshot.config().clone());
                    self = Self::stage(log, &self.settings, base, source).await?;
                }
                None => return Err(outdated(log)),
            }
        }
    }

    pub async fn discard_unless_committed(
        &self,
        log: &TableLog,
        result: Result<Option<&WriteReport>, &Error>,
    ) {
        let may_be_committed = match result {
            Ok(report) => report.is_some_and(|report| report.committed),
            Err(error) => error.kind() == ErrorKind::CommitUnknown,
        };
        if !may_be_committed {
            self.written.discard(log.store()).await;
        }
    }

    pub(super) fn transaction(
        &self,
        current: Option<&TableConfig>,
        config: &TableConfig,
        removal: Removal,
        progress: &Progress,
    ) -> Result<(Transaction, WriteReport)> {
        if config.schema().fields.is_empty() && progress.epoch.is_none() {
            bail!(
                InvalidData,
                "the input has no columns, so it cannot make a table; give a schema"
            );
        }
        let new_columns = current.map(|current| current.schema().new_columns(config.schema()));
        let report = WriteReport {
            committed: true,
            rows_written: self.written.rows,
            rows_deleted: removal.rows,
            rows_rejected: self.rejected,
            files_added: self.written.adds.len() as u64,
            files_removed: removal.actions.iter().filter(|a| matches!(a, Action::Remove(_))).count()
                as u64,
            bytes_written: self.written.bytes,
            new_columns: new_columns.iter().flatten().map(ToString::to_string).collect(),
            ..WriteReport::default()
        };
        let mut transaction = Transaction {
            parameters: self.parameters(config),
            metrics: report.metrics(),
            user_metadata: self.settings.note.clone(),
            actions: removal.actions,
            reads: removal.reads,
            epoch: progress.epoch.clone(),
            ..Transaction::new("WRITE")
        };
        transaction.parameters.extend(progress.plan.clone().map(|id| (PLAN_PARAMETER.into(), id)));
        transaction.set_config(current, config);
        transaction.actions.extend(self.written.adds.iter().cloned().map(Action::Add));
        transaction.actions.extend(self.written.cdcs.iter().cloned().map(Action::Cdc));
        transaction.actions.extend(progress.companion.clone().map(Action::Txn));
        Ok((transaction, report))
    }

    fn parameters(&self, config: &TableConfig) -> std::collections::BTreeMap<String, String> {
        let mode = match self.settings.mode {
            WriteMode::Append => "Append",
            WriteMode::Create => "ErrorIfExists",
            _ => "Overwrite",
        };
        let partition_by = serde_json::Value::from(config.partition_columns()).to_string();
        let predicate =
            self.replaces.as_ref().map(|predicate| ("predicate".into(), predicate.to_string()));
        [("mode".into(), mode.into()), ("partitionBy".into(), partition_by)]
            .into_iter()
            .chain(predicate)
            .collect()
    }
}

/// Merges small files now and then, if the writer or the table asks for that.
pub(crate) async fn compact_after(log: &TableLog, report: &WriteReport, asked: bool) {
    let Some(snapshot) = log.known().filter(|_| report.committed) else { return };
    let property = snapshot.config().properties().get(keys::AUTO_COMPACT);
    if asked || property.is_some_and(|value| !value.eq_ignore_ascii_case("false")) {
        deltaic_maintain::optimize::compact_if_due(log, &snapshot).await;
    }
}

/// The error for files that [`Draft::try_commit`] found not to fit, and that cannot be written again.
pub(crate) fn outdated(log: &TableLog) -> Error {
    let version = log.known().map_or(0, |snapshot| snapshot.version());
    err!(
        Conflict,
        "by version {version}, another writer had changed the schema, rules or identity of {}, so \
         the files written before do not fit it; nothing was committed, so write the rows again",
        log.store()
    )
}
